# Every method of cmdstanr on the folder, with no C++ compiler: Rscript cmdstanr.R FOLDER

source("tests/cmdstan/support.R")
suppressMessages(library(cmdstanr))
use_folder()

quietly <- function(code) {
  console <- console_of(result <- code)
  if (!exists("result", inherits = FALSE)) stop(console)
  result
}
compiled <- function(program, ...) cmdstan_model(write_stan_file(program), ...)

# The posterior of theta is Beta(3, 9), and that of b is normal.
includes <- file.path(tempdir(), "two words")
dir.create(includes)
writeLines("real twice(real x) { return 2 * x; }", file.path(includes, "twice.stan"))
model <- compiled(include_paths = includes, "
  functions {
    #include twice.stan
  }
  data { int N; array[N] int y; }
  parameters { real<lower=0, upper=1> theta; vector[2] b; }
  model { y ~ bernoulli(theta); b ~ normal([1, 2], 1); }
  generated quantities { real doubled = twice(theta); }")
data <- list(N = 10, y = c(0, 1, 0, 0, 0, 0, 0, 0, 0, 1))
means <- c(theta = 0.25, `b[1]` = 1, `b[2]` = 2)
sds <- c(sqrt(27 / 144 / 13), 1, 1)

is_exact <- function(fit) {
  found <- fit$summary(c("theta", "b"), "mean", "mcse_mean", "rhat")
  all(abs(found$mean - means) < 5 * found$mcse_mean, found$rhat < 1.01)
}
is_near <- function(fit) all(abs(fit$summary(c("theta", "b"), "mean")$mean - means) < sds / 3)

check("sample gives four chains of 1000 draws, and its tools read them", {
  fit <- quietly(model$sample(data, seed = 1, parallel_chains = 4, save_metric = TRUE, save_cmdstan_config = TRUE))
  stopifnot(dim(fit$draws("theta")) == c(1000, 4, 1), is_exact(fit), fit$diagnostic_summary()$num_divergent == 0)
  stopifnot(fit$time()$chains$total >= 0, dim(fit$inv_metric()[[4]]) == 3, file.exists(fit$metric_files(), fit$config_files()))
  stopifnot(grepl("no problems detected", console_of(fit$cmdstan_diagnose())), grepl("doubled", console_of(fit$cmdstan_summary())))
  stopifnot(identical(as_cmdstan_fit(fit$output_files())$draws(), fit$draws()))
})
check("sample takes initial values, thinning, saved warm-up, a dense metric and threads", {
  threaded <- compiled(c(model$code(), ""), include_paths = includes, cpp_options = list(stan_threads = TRUE))
  other <- quietly(threaded$sample(
    data, seed = 1, parallel_chains = 4, threads_per_chain = 2, init = function() list(theta = 0.5), iter_warmup = 30,
    iter_sampling = 3000, thin = 3, save_warmup = TRUE, metric = "dense_e", adapt_delta = 0.9, save_latent_dynamics = TRUE
  ))
  stopifnot(dim(other$draws("theta", inc_warmup = TRUE)) == c(1010, 4, 1), is_exact(other))
  stopifnot(abs(other$inv_metric()[[1]][2:3, 2:3] - diag(2)) < 0.3, file.exists(other$latent_dynamics_files()))
})
check("sample goes on with an earlier fit's tuning", {
  again <- quietly(model$sample(
    data, seed = 1, parallel_chains = 4, init = fit, adapt_engaged = FALSE, iter_warmup = 0, step_size = 0.5,
    inv_metric = fit$inv_metric(matrix = FALSE)[[1]]
  ))
  stopifnot(again$metadata()$step_size_adaptation == 0.5, is_exact(again))
})
check("fixed_param and generate_quantities", {
  fixed <- quietly(model$sample(data, chains = 1, fixed_param = TRUE, init = list(list(theta = 0.3, b = c(0, 0)))))
  stopifnot(dim(fixed$draws("doubled")) == c(1000, 1, 1), abs(fixed$draws("doubled") - 0.6) < 1e-7)
  generated <- quietly(model$generate_quantities(fit, data, parallel_chains = 4))
  stopifnot(abs(generated$draws("doubled") - fit$draws("doubled")) < 1e-6)
})
check("optimize, laplace, pathfinder and variational", {
  stopifnot(abs(quietly(model$optimize(data, seed = 1))$mle(c("theta", "b")) - c(0.2, 1, 2)) < 1e-3)
  stopifnot(abs(quietly(model$optimize(data, seed = 1, jacobian = TRUE))$mle("theta") - 0.25) < 1e-3)
  stopifnot(is_near(quietly(model$laplace(data, seed = 1))), is_near(quietly(model$variational(data, seed = 1))))
  paths <- quietly(model$pathfinder(data, seed = 1))
  stopifnot(is_near(paths), is_exact(quietly(model$sample(data, seed = 1, parallel_chains = 4, init = paths))))
})
check("diagnose, variables, check_syntax and format", {
  gradients <- quietly(model$diagnose(data, init = list(list(theta = 0.5, b = c(0, 0)))))$gradients()
  stopifnot(gradients$model == c(-3, 1, 2), model$variables()$parameters$b$dimensions == 1)
  stopifnot(quietly(model$check_syntax()), grepl("\n  b ~ normal([1, 2], 1);\n", console_of(model$format()), fixed = TRUE))
  stopifnot(grepl("return 2 * x;", console_of(model$format(canonicalize = TRUE, max_line_length = 60)), fixed = TRUE))
})
check("mistakes in the program and the data are shown", {
  stopifnot(grepl("`sigma`", console_of(compiled("parameters { real x; } model { x ~ normal(0, sigma); }"))))
  stopifnot(grepl("`y`", console_of(model$sample(list(N = 3, y = c(0, 1)), chains = 1, show_exceptions = FALSE))))
})
check("an improper posterior looks bad on the console, in summary and in diagnose", {
  improper <- compiled("parameters { real a; real b; } model { a + b ~ normal(0, 1); }")
  console <- console_of(bad <- improper$sample(seed = 1, parallel_chains = 4, refresh = 0, show_exceptions = FALSE))
  stopifnot(grepl("do not trust", c(console, console_of(bad$cmdstan_diagnose()))), max(bad$summary()$rhat) > 1.05)
})
check("what needs C++ says so", {
  stopifnot(grepl("compile C++", c(console_of(model$expose_functions()), console_of(fit$log_prob(c(0, 0, 0)))), fixed = TRUE))
  header <- file.path(tempdir(), "external.hpp")
  file.create(header)
  stopifnot(grepl("external C++", console_of(compiled("functions { real f(real x); }", user_header = header)), fixed = TRUE))
})
if (requireNamespace("rstan", quietly = TRUE)) {
  check("rstan reads the files", {
    stopifnot(as.vector(as.array(rstan::read_stan_csv(fit$output_files()))[, , "theta"]) == as.vector(fit$draws("theta")))
    stopifnot(dim(rstan::read_stan_csv(other$output_files()))[1:2] == c(1000, 4))
  })
}
