# brms on the folder, with no C++ compiler: Rscript brms.R FOLDER CMDSTAN CACHE
# Each model's estimates are compared with those from the real CMDSTAN, which are kept in the folder CACHE.

source("tests/cmdstan/support.R")
suppressMessages(library(brms))
options(brms.backend = "cmdstanr")

set.seed(1)
n <- 150
made <- data.frame(x = runif(n, -2, 2), z = rnorm(n), group = factor(rep(1:15, each = 10)), time = rep(1:10, 15))
effects <- matrix(rnorm(30), 15) %*% chol(matrix(c(1, 0.3, 0.3, 0.5), 2))
made <- within(made, {
  curved <- sin(2 * x) + rnorm(n, sd = 0.4)
  sloped <- effects[group, 1] + (1 + effects[group, 2]) * z + rnorm(n)
  first <- x + rnorm(n)
  second <- 0.5 * first - z + rnorm(n)
  gapped <- ifelse(runif(n) < 0.15, NA, first)
  zeros <- rbinom(n, 1, 0.7) * rnbinom(n, mu = exp(1 + 0.5 * x), size = 3)
  share <- rbeta(n, 10 * plogis(x / 2), 10 * plogis(-x / 2))
  kind <- factor(apply(cbind(0, x, z) - log(-log(matrix(runif(3 * n), n))), 1, which.max))
  spread <- rnorm(n, x, exp(0.4 * z))
  decay <- 2 * exp(-0.7 * (x + 2)) + rnorm(n, sd = 0.2)
  serial <- z + as.vector(replicate(15, arima.sim(list(ar = 0.6), 10)))
})

models <- list(
  `Poisson, varying intercepts` = list(count ~ zAge + (1 | patient), epilepsy, poisson()),
  `correlated effects` = list(sloped ~ z + (1 + z | group), made),
  spline = list(curved ~ s(x), made, control = list(adapt_delta = 0.99)),
  ordinal = list(rating ~ period + carry + treat, inhaler, cumulative()),
  `censored lognormal` = list(time | cens(censored) ~ age + sex, kidney, lognormal()),
  multivariate = list(bf(mvbind(first, second) ~ x + z) + set_rescor(TRUE), made),
  `missing data` = list(bf(second ~ mi(gapped) + z) + bf(gapped | mi() ~ x) + set_rescor(FALSE), made),
  `zero-inflated negative binomial` = list(zeros ~ x, made, zero_inflated_negbinomial()),
  categorical = list(kind ~ x + z, made, categorical()),
  `distributional Student` = list(bf(spread ~ x, sigma ~ z), made, student()),
  `non-linear` = list(
    bf(decay ~ a * exp(-b * (x + 2)), a + b ~ 1, nl = TRUE), made,
    prior = prior(normal(2, 1), nlpar = a) + prior(normal(1, 0.5), nlpar = b)
  ),
  autoregressive = list(serial ~ z + ar(time, group), made)
)

fit <- function(model, ...) do.call(brm, c(model, list(seed = 1, refresh = 0, silent = 2, ...)))

estimates <- function(fit) {
  posterior::summarise_draws(posterior::as_draws_array(fit), "mean", "sd", "mcse_mean", "mcse_sd", "rhat")
}

reference <- function(name) {
  path <- file.path(arguments[3], paste0(make.names(name), ".rds"))
  if (!file.exists(path)) {
    cat("CmdStan is compiling and sampling:", name, "\n")
    suppressMessages(cmdstanr::set_cmdstan_path(arguments[2]))
    saveRDS(estimates(fit(models[[name]])), path)
  }
  readRDS(path)
}

# The greatest difference in a mean or a standard deviation, in Monte Carlo standard errors. It fails if that is too
# great for chance: at the 0.001 level over all the script's comparisons, with a tenth added for the errors' own error.
disagreement <- function(ours, theirs) {
  stopifnot(identical(ours$variable, theirs$variable), max(ours$rhat, na.rm = TRUE) < 1.01)
  errors <- c(
    (ours$mean - theirs$mean) / sqrt(ours$mcse_mean^2 + theirs$mcse_mean^2),
    (ours$sd - theirs$sd) / sqrt(ours$mcse_sd^2 + theirs$mcse_sd^2)
  )
  greatest <- max(abs(errors), na.rm = TRUE)
  stopifnot(greatest < 1.1 * qnorm(0.0005 / length(errors) / length(models), lower.tail = FALSE))
  greatest
}

dir.create(arguments[3], showWarnings = FALSE, recursive = TRUE)
references <- sapply(names(models), reference, simplify = FALSE)
use_folder()

fits <- list()
for (name in names(models)) {
  check(sprintf("%s: %d quantities, at most %.1f MCSE from CmdStan's", name, nrow(references[[name]]), greatest), {
    fits[[name]] <- fit(models[[name]])
    greatest <- disagreement(estimates(fits[[name]]), references[[name]])
  })
}

ordinal <- fits$ordinal
check("loo, and kfold near it", {
  by_loo <- loo(ordinal)$estimates["elpd_loo", ]
  console_of(by_folds <- kfold(ordinal, K = 5))
  stopifnot(abs(by_loo[["Estimate"]] - by_folds$estimates["elpd_kfold", "Estimate"]) < by_loo[["SE"]])
})
check("predict follows the curve", {
  predicted <- predict(fits$spline, newdata = data.frame(x = c(-0.8, 0.8)))
  stopifnot(abs(predicted[, "Estimate"] - sin(c(-1.6, 1.6))) < predicted[, "Est.Error"])
})
check("update, with new data and with a new formula", {
  console_of(halved <- update(ordinal, newdata = inhaler[1:286, ]))
  console_of(smaller <- update(ordinal, . ~ . - carry))
  stopifnot(nobs(halved) == 286, ndraws(halved) == 4000, ndraws(smaller) == 4000, !"b_carry" %in% variables(smaller))
})
check("threads = threading(2)", {
  disagreement(estimates(fit(models[[1]], threads = threading(2))), references[[1]])
})
for (algorithm in c("pathfinder", "laplace", "meanfield", "fullrank")) {
  check(sprintf('algorithm = "%s" is within half a standard deviation', algorithm), {
    console_of(approximate <- fit(models$ordinal, algorithm = algorithm))
    stopifnot(abs(fixef(approximate)[, "Estimate"] - fixef(ordinal)[, "Estimate"]) < fixef(ordinal)[, "Est.Error"] / 2)
  })
}
check("an improper posterior looks bad on the console and in summary", {
  separated <- data.frame(x = c(-2, -1, 1, 2), y = c(0, 0, 1, 1))
  console <- console_of(improper <- brm(y ~ x, separated, bernoulli(), seed = 1, refresh = 0))
  stopifnot(grepl("do not trust", console), grepl("not converged|divergent transitions after", console_of(summary(improper))))
})
check("expose_functions says that it needs C++", {
  stopifnot(grepl("compile C++", console_of(expose_functions(fits[[1]])), fixed = TRUE))
})
