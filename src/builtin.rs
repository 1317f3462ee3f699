//! The built-in models: ordinary Stan programs and their data, embedded from `models/`.

/// A built-in model.
#[derive(Clone, Copy, Debug)]
pub struct Builtin {
    /// What `--model` calls it.
    pub name: &'static str,
    /// One line about it.
    pub description: &'static str,
    /// Its Stan program.
    pub program: &'static str,
    /// Its data, as JSON.
    pub data: &'static str,
}

macro_rules! builtin {
    ($name:literal, $description:literal, data = $data:literal) => {
        Builtin { data: include_str!(concat!("../models/", $data, ".json")), ..builtin!($name, $description) }
    };
    ($name:literal, $description:literal) => {
        Builtin {
            name: $name,
            description: $description,
            program: include_str!(concat!("../models/", $name, ".stan")),
            data: "{}",
        }
    };
}

/// Every built-in model.
pub static ALL: &[Builtin] = &[
    builtin!("eight_schools", "Eight schools, non-centred", data = "eight_schools"),
    builtin!("eight_schools_centered", "Eight schools, centred", data = "eight_schools"),
    builtin!("eight_schools_flat", "Eight schools, centred, with flat priors", data = "eight_schools"),
    builtin!("correlated_gaussian", "Two normals with correlation 0.95"),
    builtin!("funnel", "Neal's funnel in ten dimensions"),
    builtin!("logistic", "Logistic regression, 1000 rows by 25 columns", data = "logistic"),
    builtin!("hierarchical", "Varying intercepts, 2000 rows in 100 groups", data = "hierarchical"),
    builtin!("stochastic_volatility", "500 returns with an AR(1) log variance", data = "stochastic_volatility"),
    builtin!("mixture", "Two normals, with an int parameter for each of 100 points", data = "mixture"),
];

/// The built-in model with this name.
pub fn find(name: &str) -> Option<&'static Builtin> {
    ALL.iter().find(|model| model.name == name)
}

/// The built-in model whose name is most like this one, if any is close.
pub fn nearest(name: &str) -> Option<&'static Builtin> {
    let name = name.to_lowercase();
    let scored = ALL.iter().map(|model| (strsim::jaro_winkler(&name, model.name), model));
    scored.filter(|&(score, _)| score > 0.75).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, model)| model)
}
