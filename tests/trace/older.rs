//! Syntax that Stan has removed means what its replacement means, and today's programs are read as before.

use gpu_hmc::internals::stan::Program;
use gpu_hmc::model::Options;

use crate::{bind, bind_with};

/// A program of two parameters, with these functions and this model.
fn program(functions: &str, model: &str) -> String {
    format!("functions {{ {functions} }} parameters {{ real a; real<lower=0> s; }} model {{ {model}\n}}")
}

/// The log density at two points, and the note.
fn run(text: &str) -> ([f64; 2], Option<String>) {
    let instance = bind(text);
    let density = |point: [f64; 2]| instance.evaluate(&point).log_density.unwrap_or_else(|error| panic!("{error}"));
    ([[0.3, -0.4], [-1.5, 0.2]].map(density), instance.program().note())
}

fn assert_same(older: &str, current: &str) {
    let (found, note) = run(older);
    assert!(note.is_some(), "{older}");
    assert_eq!(run(current), (found, None), "{older}");
}

#[test]
fn older_statements_mean_what_replaced_them() {
    for (older, current) in [
        ("real x[2, 3]; x[2][3] <- a; x[1, 1]<--s; target += x[2, 3] * x[1, 1];", "target += a * -s;"),
        ("vector[2] v[3] = rep_array([a, s]', 3); target += v[3][2];", "target += s;"),
        ("int k; k <- a<-1; target += k;", "target += a < -1;"),
        ("# target += 1; /* \n#included\n target += a; #", "target += a;"),
        ("increment_log_prob([a, s]); increment_log_prob(get_lp());", "target += [a, s]; target += target();"),
        ("lp__ <- lp__ - a ^ 2 + s;", "target += -a ^ 2 + s;"),
        ("target += if_else(a > 0, a, 2) + if_else(1, 3, 4) / 2;", "target += (a > 0 ? a : 2) + 1;"),
        ("target += fabs(a) + fabs(-3) / 2;", "target += abs(a) + 1.5;"),
        (
            "target += multiply_log(a, s) + binomial_coefficient_log(5, s);",
            "target += lmultiply(a, s) + lchoose(5, s);",
        ),
        ("target += cov_exp_quad({a, 1}, s, 2);", "target += gp_exp_quad_cov({a, 1}, s, 2);"),
        ("target += cov_exp_quad({[a, 1], [0, s]}, s, 2);", "target += gp_exp_quad_cov({[a, 1]', [0, s]'}, s, 2);"),
        ("target += normal_log(a, 1, s);", "target += normal_lpdf(a | 1, s);"),
        (
            "target += poisson_log(2, s) * poisson_log_log(2, a);",
            "target += poisson_lpmf(2 | s) * poisson_log_lpmf(2 | a);",
        ),
        (
            "target += normal_cdf_log(a, 0, s) * gamma_ccdf_log(s, 2, 1);",
            "target += normal_lcdf(a | 0, s) * gamma_lccdf(s | 2, 1);",
        ),
        ("target += normal_cdf(a, 0, s);", "target += normal_cdf(a | 0, s);"),
        ("if (a) target += 1; if (!fmax(a, 0) && s || 0.0) target += 2;", "target += 1 + 2 * (a <= 0);"),
        ("real offset = a; real lower = 2; real upper = s; target += offset * lower * upper;", "target += a * 2 * s;"),
        (
            "vector[1] array; array[1] real tuple; array[1] = a; tuple[1] = s; target += array[1] * tuple[1];",
            "target += a * s;",
        ),
        ("real jacobian = a; real profile; profile = s; jacobian += profile; target += jacobian;", "target += a + s;"),
        ("real x[2, 2]; x[:][1] = {a, s}; target += x[2, 1];", "target += s;"),
    ] {
        assert_same(&program("", older), &program("", current));
    }
}

#[test]
fn older_functions_mean_what_replaced_them() {
    let tails = "real f_log(real y, real r) { return log(r) - r * y; }
                 real f_cdf_log(real y, real r) { return log1m_exp(-r * y); }
                 real f_ccdf_log(real y, real r) { return -r * y; }";
    let current = tails.replace("_ccdf_log", "_lccdf").replace("_cdf_log", "_lcdf").replace("f_log", "f_lpdf");
    for model in ["2 ~ f(s);", "2.0 ~ f(s) T[1, ];", "2.0 ~ f(s) T[, 3];", "2.0 ~ f(s) T[1, 3];"] {
        assert_same(&program(tails, model), &program(&current, model));
    }
    for (functions, older, current) in [
        ("real[] pick(real[ , ] x, int[] i) { return x[i[1]]; }", "target += pick({{a}, {s}}, {2});", "target += s;"),
        (
            "real loglogistic_log(real y, real a, real b) { return y; }",
            "s ~ loglogistic(1, 2); a ~ normal(fabs(0), 1);",
            "target += s; a ~ normal(0, 1);",
        ),
        ("real log1m(real x) { return x; }", "# old\n target += log1m(s);", "target += s;"),
        ("real log_jacobian(real x) { return x; }", "# old\n target += log_jacobian(s);", "target += s;"),
    ] {
        assert_same(&program(functions, older), &program("", current));
    }
}

#[test]
fn todays_programs_keep_their_meaning() {
    for (functions, model, plain) in [
        ("", "if (a<-1) target += 1;", "target += a < -1;"),
        ("", "a<-1 ~ bernoulli(0.2 * inv_logit(s));", "(a < -1) ~ bernoulli(0.2 * inv_logit(s));"),
        ("real fabs(real x) { return x; }", "target += fabs(a);", "target += a;"),
        ("real normal_log(real y, real m, real s) { return y; }", "target += normal_log(a, 0, 1);", "target += a;"),
        ("real normal_log(real y, real m, real s) { return y; }", "a ~ normal(0, s);", "a ~ normal(0, s);"),
        ("real if_else(int c, real x, real y) { return y; }", "target += if_else(1, a, s);", "target += s;"),
        ("void increment_log_prob(real x) {}", "increment_log_prob(a);", ""),
        ("", "2 ~ poisson_log(a);", "target += poisson_log_lupmf(2 | a);"),
    ] {
        assert_eq!(run(&program(functions, model)), run(&program("", plain)), "{model}");
    }
}

#[test]
fn one_note_gives_the_first_use_of_each_kind() {
    let text = "data { real lower; real<lower=lower> y[2]; }\nmodel { real x[1];\nx[1] <- 1; x[1] <- fabs(2); }";
    assert_eq!(
        Program::parse("old.stan", text, &[]).unwrap().note().unwrap(),
        "older syntax that Stan has removed is read with its old meaning: a name that is now a keyword (old.stan:1:13), \
         `real y[N]` for `array[N] real y` (old.stan:1:39), `<-` for `=` (old.stan:3:6), `fabs` for `abs` (old.stan:3:20)"
    );
}

#[test]
fn an_empty_program_is_an_error() {
    for text in ["", "// nothing\n/* at all */", "# nothing", "functions { void f() {} } model {}"] {
        let error = bind_with(text, "{}", Options::default()).err().expect(text);
        assert!(error.to_string().contains("the program is empty"), "{error}");
    }
}
