//! What CmdStan 2.39 writes around each method's rows: its statistics, its configuration and its closing comments.

use serde_json::{Value, json};

use crate::draws::Statistic;
use crate::fit::{Method, Problem, Record, Source};
use crate::output::files::State;

/// Stan's names for a sampler's [`Statistic`]s.
pub(crate) const STATISTICS: [&str; Statistic::COUNT] =
    ["lp__", "accept_stat__", "stepsize__", "treedepth__", "n_leapfrog__", "divergent__", "energy__"];

/// The first columns of a method's file, each with what it holds unless that is always 0.
pub fn statistics(method: Method) -> Vec<(&'static str, Option<Statistic>)> {
    let density = Some(Statistic::LogDensity);
    let approximate = Some(Statistic::LOG_APPROXIMATION);
    match method {
        Method::Sample => STATISTICS.into_iter().zip(Statistic::ALL.map(Some)).collect(),
        Method::FixedParam => vec![("lp__", density), ("accept_stat__", None)],
        Method::Generate => vec![],
        Method::Optimize => vec![("lp__", density), ("converged__", Some(Statistic::TERMINATION))],
        Method::Laplace => vec![("log_p__", density), ("log_q__", approximate)],
        Method::Pathfinder => vec![("lp_approx__", approximate), ("lp__", density), ("path__", Some(Statistic::PATH))],
        Method::Variational => vec![("lp__", None), ("log_p__", density), ("log_g__", approximate)],
    }
}

/// CmdStan's name for a method.
pub fn stan_name(method: Method) -> String {
    match method {
        Method::FixedParam => "sample".into(),
        Method::Generate => "generate_quantities".into(),
        _ => method.name(),
    }
}

/// A model's name, made safe for a file name and for a comment line.
pub fn identifier(name: &str) -> String {
    let name: String = name.chars().map(|c| if c.is_alphanumeric() || c == '-' { c } else { '_' }).collect();
    if name.is_empty() { "model".into() } else { name }
}

/// The argument of a method that counts its draws, and its value.
fn count(method: Method, draws: usize, record: &Record) -> (&'static str, usize) {
    match method {
        Method::Sample | Method::FixedParam => ("num_samples", draws * record.thin.max(1)),
        Method::Generate | Method::Laplace => ("draws", draws),
        Method::Optimize => ("iter", record.warmup.max(1)),
        Method::Pathfinder => ("num_psis_draws", draws),
        Method::Variational => ("output_samples", draws),
    }
}

/// Its other arguments that readers look for.
fn arguments(method: Method, record: &Record) -> Value {
    let settings = &record.settings;
    let jacobian = settings["jacobian"] == true;
    let thin = record.thin.max(1);
    match method {
        // Readers know the statistics' columns only as those of Stan's NUTS, so the true sampler has a line of its own.
        Method::Sample => json!({
            "num_warmup": record.warmup, "save_warmup": false, "thin": thin, "algorithm": "hmc", "engine": "nuts",
            "max_depth": record.max_depth.max(1), "metric": "diag_e",
        }),
        Method::FixedParam => json!({"num_warmup": 0, "save_warmup": false, "thin": thin, "algorithm": "fixed_param"}),
        Method::Generate => json!({"fitted_params": "fit"}),
        Method::Optimize => {
            json!({"algorithm": "lbfgs", "jacobian": jacobian, "save_iterations": settings["save_iterations"] == true})
        }
        Method::Laplace => json!({"mode": "found", "jacobian": jacobian, "calculate_lp": true}),
        Method::Pathfinder => json!({
            "num_paths": settings["paths"], "psis_resample": settings["resample"] == true, "calculate_lp": true,
        }),
        Method::Variational => json!({"algorithm": record.sampler, "eta": 1}),
    }
}

/// The opening lines, whose length never changes.
pub fn counts(method: Method, draws: usize, record: &Record) -> String {
    let name = stan_name(method);
    let (key, count) = count(method, draws, record);
    format!(
        "# stan_version_major = 2\n# stan_version_minor = 39\n# stan_version_patch = 0\n\
         # method = {name}\n#   {name}\n#     {key} = {count:<12}\n"
    )
}

/// The rest of the configuration.
pub fn configuration(source: &Source, record: &Record) -> String {
    configuration_of(source.method, source, record)
}

pub fn configuration_of(method: Method, source: &Source, record: &Record) -> String {
    let arguments = arguments(method, record);
    let line = |(key, value): (&String, &Value)| match value {
        // RStan reads only numbers here.
        Value::Bool(flag) => format!("#     {key} = {}\n", u8::from(*flag)),
        Value::String(text) => format!("#     {key} = {text}\n"),
        number => format!("#     {key} = {number}\n"),
    };
    format!(
        "{}# model = {}\n# seed = {}\n# gpu_hmc_version = {}\n# gpu_hmc_sampler = {}\n",
        String::from_iter(arguments.as_object().into_iter().flatten().map(line)),
        identifier(&source.name),
        record.seeds.first().unwrap_or(&0),
        env!("CARGO_PKG_VERSION"),
        record.sampler,
    )
}

/// The same as a document, for CmdStanPy.
pub fn config(source: &Source, method: Method, state: &State, files: &str) -> Value {
    let name = stan_name(method);
    let (key, count) = count(method, state.draws, &state.record);
    let mut arguments = arguments(method, &state.record);
    arguments[key] = count.into();
    arguments["num_chains"] = state.chains.into();
    json!({
        "stan_major_version": "2", "stan_minor_version": "39", "stan_patch_version": "0",
        "gpu_hmc_version": env!("CARGO_PKG_VERSION"), "model_name": identifier(&source.name), "id": 1,
        "output": {"file": files}, "method": {"value": name, &name: arguments},
    })
}

/// The comments between the names and the rows.
pub fn adaptation(method: Method, record: &Record) -> String {
    match method {
        Method::Sample => {
            let metric =
                Vec::from_iter(record.inverse_metric.iter().map(|x| zmij::Buffer::new().format(*x).to_owned()));
            format!(
                "# Adaptation terminated\n# Step size = {}\n# Diagonal elements of inverse mass matrix:\n# {}\n",
                record.step_size,
                metric.join(", ")
            )
        }
        // We have no step size, but readers expect one.
        Method::Variational => "# Stepsize adaptation complete.\n# eta = 1\n".into(),
        _ => String::new(),
    }
}

/// The comments after the rows.
pub fn closing(method: Method, record: &Record, problems: &[Problem]) -> String {
    let first = record.seconds.warmup;
    let second = record.seconds.sampling;
    let total = first + second;
    match method {
        Method::Sample | Method::FixedParam => format!(
            "# \n#  Elapsed Time: {first:.6} seconds (Warm-up)\n#                {second:.6} seconds (Sampling)\n\
             #                {total:.6} seconds (Total)\n# \n"
        ),
        Method::Generate => {
            format!("# \n#  Elapsed Time: {:.6} seconds (Generated Quantities)\n# \n", record.seconds.generated)
        }
        Method::Pathfinder => format!(
            "# \n# Elapsed Time: {first:.6} seconds (Pathfinders)\n#               {second:.6} seconds (PSIS)\n\
             #               {total:.6} seconds (Total)\n# \n"
        ),
        Method::Optimize => match problems.iter().find(|problem| problem.fatal) {
            Some(problem) => format!("# Optimization terminated with error: {}\n", problem.kind),
            None => "# Optimization terminated normally: Convergence detected\n".into(),
        },
        Method::Laplace | Method::Variational => String::new(),
    }
}
