//! How a fit's variables are named and grouped for ArviZ.

use rustc_hash::FxHashSet;

use crate::draws::{Observed, Role, Statistic, Variable};
use crate::fit::{Array, Fit, Labels, Method, Source};

/// The endings by which a generated quantity is known to replicate the data variable that starts its name.
const REPLICATE_ENDINGS: [&str; 2] = ["_rep", "rep"];
/// The variables of a group must have the same draws, so the posterior's thinned ones have a group of their own.
const THINNED_POSTERIOR: &str = "posterior_thinned";
const STATISTICS: [(&str, ElementType); Statistic::COUNT] = [
    ("lp", ElementType::Real),
    ("acceptance_rate", ElementType::Real),
    ("step_size", ElementType::Real),
    ("tree_depth", ElementType::Integer),
    ("n_steps", ElementType::Integer),
    ("diverging", ElementType::Boolean),
    ("energy", ElementType::Real),
];

/// The type that an array's elements should be given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ElementType {
    /// 64-bit floating point.
    Real,
    /// 64-bit integer.
    Integer,
    /// True or false.
    Boolean,
}

impl ElementType {
    fn of(integer: bool) -> ElementType {
        if integer { ElementType::Integer } else { ElementType::Real }
    }
}

/// An array and its place among ArviZ's groups.
#[derive(Clone, Debug)]
pub struct Grouped<T = Array> {
    /// `posterior`, `sample_stats`, `log_likelihood`, `posterior_predictive`, `observed_data`, `constant_data` or
    /// `posterior_thinned`.
    pub group: &'static str,
    /// The name within the group.
    pub name: String,
    /// The name of each dimension.
    pub dimensions: Vec<String>,
    /// The type of the elements.
    pub kind: ElementType,
    /// Whether it has only the chains and draws of [`Fit::thinned`].
    pub thinned: bool,
    /// The elements.
    pub array: T,
}

/// What a file system asks of the names of arrays.
#[derive(Clone, Copy, Default)]
pub(super) struct Naming {
    /// It cannot tell `sigma` from `Sigma`.
    pub folds_case: bool,
    /// It takes `aux`, and `aux.1` too, for a device.
    pub avoids_devices: bool,
}

impl Naming {
    /// Names with one key are one file.
    pub fn key(self, name: &str) -> String {
        if self.folds_case { name.to_lowercase() } else { name.to_owned() }
    }

    /// Whether the part of a name before any dot is a device's.
    pub fn is_device(self, name: &str) -> bool {
        let stem = name.split('.').next().unwrap_or(name).trim_end().to_ascii_lowercase();
        let port = stem.strip_suffix(|last: char| last.is_ascii_digit());
        self.avoids_devices && (matches!(&*stem, "aux" | "con" | "nul" | "prn") || matches!(port, Some("com" | "lpt")))
    }
}

/// Where an array's elements come from.
pub(super) enum Content<'a> {
    /// Draws: the shape of one, and for each of its elements a place in [`Draws::vectors`](crate::draws::Draws).
    Draws(Vec<usize>, Vec<usize>),
    /// Whether each draw's tree reached the limit on its depth.
    Saturated,
    /// Data.
    Observed(&'a Observed),
}

/// All of a fit's arrays, named and grouped as in a Zarr store.
pub fn groups(fit: &Fit) -> Vec<Grouped> {
    labelled_groups(fit, &fit.source.labels)
}

/// The same, with other names for their dimensions.
pub fn labelled_groups(fit: &Fit, labels: &Labels) -> Vec<Grouped> {
    let fill = |Grouped { group, name, dimensions, kind, array, .. }| {
        let thinned = matches!(&array, Content::Draws(_, places) if places[0] >= fit.draws.vector_count());
        let array = match array {
            Content::Draws(shape, places) => {
                let column = |place: usize| place.checked_sub(STATISTICS.len());
                let vector =
                    |&place: &usize| column(place).map_or_else(|| fit.draws.vector(place), |at| fit.values(at));
                let chains = column(places[0]).map_or(&fit.draws, |column| fit.draws_with(column)).chains;
                Array::by_chain(&places.iter().map(vector).collect::<Vec<_>>(), chains, &shape)
            }
            Content::Saturated => {
                let flags = saturated(fit.draws.statistic(Statistic::TreeDepth), fit.record.max_depth);
                Array::by_chain(&[&flags], fit.draws.chains, &[])
            }
            Content::Observed(data) => Array { shape: data.shape.clone(), values: data.values.to_vec() },
        };
        let group = if thinned && group == "posterior" { THINNED_POSTERIOR } else { group };
        Grouped { group, name, dimensions, kind, thinned, array }
    };
    arrange(&fit.source, labels, Naming::default()).into_iter().map(fill).collect()
}

/// The statistics that a method has, each with its name and type.
fn statistics(method: Method) -> Vec<(Statistic, (&'static str, ElementType))> {
    let all = Statistic::ALL.into_iter().zip(STATISTICS);
    let approximate = (Statistic::LOG_APPROXIMATION, ("lp_approx", ElementType::Real));
    let own = match method {
        Method::Sample | Method::Generate => return all.collect(),
        Method::FixedParam => vec![],
        Method::Optimize => vec![(Statistic::TERMINATION, ("termination", ElementType::Integer))],
        Method::Laplace | Method::Variational => vec![approximate],
        Method::Pathfinder => vec![approximate, (Statistic::PATH, ("path", ElementType::Integer))],
    };
    all.take(1).chain(own).collect()
}

pub(super) fn saturated(depths: &[f64], max_depth: u32) -> Vec<f64> {
    depths.iter().map(|&depth| f64::from(depth >= max_depth.max(1).into())).collect()
}

/// The data variable that `variable` replicates, as `y_rep` does `y`.
pub(super) fn replicated<'a>(source: &'a Source, variable: &Variable) -> Option<&'a Observed> {
    let generated = source.columns[variable.columns[0]].role == Role::Generated;
    let stem = REPLICATE_ENDINGS.iter().find_map(|ending| variable.name.strip_suffix(ending)).filter(|_| generated)?;
    let fits = |data: &&Observed| data.shape == variable.shape;
    let named = |name: &str| source.observed.iter().filter(fits).find(|data| data.name == name);
    // brms calls the outcome Y.
    named(stem).or_else(|| named(&stem.to_uppercase()))
}

/// Places every variable, under a name of its own.
pub(super) fn arrange<'a>(source: &'a Source, labels: &Labels, naming: Naming) -> Vec<Grouped<Content<'a>>> {
    let variables = Variable::group(&source.columns);
    let mut outcomes: Vec<&Observed> = variables.iter().filter_map(|variable| replicated(source, variable)).collect();
    if outcomes.is_empty() {
        outcomes.extend(source.observed.iter().filter(|data| data.name.eq_ignore_ascii_case("y")));
    }

    let mut arrays = Vec::new();
    let mut taken = FxHashSet::default();
    let key = |name: &str| naming.key(name);
    let named: FxHashSet<String> = labels.dims.values().flatten().map(|dimension| key(dimension)).collect();
    // A variable is labelled by its name in the program, or by the one that it is stored under.
    let mut add = |group, [declared, name]: [&str; 2], rank: usize, kind, array| {
        let given = labels.dims.get(declared).or(labels.dims.get(name)).map_or(&[][..], Vec::as_slice);
        // A colon cannot be in a file name everywhere. A clash with a coordinate's name would hide the variable.
        let mut name = name.replace(':', ".");
        if naming.is_device(&name) {
            name.insert(name.find('.').unwrap_or(name.len()), '_');
        }
        let is_coordinate = |name: &str| {
            let is_index = name.rsplit_once("_dim_").is_some_and(|(_, number)| number.parse::<u8>().is_ok());
            is_index || ["chain", "draw", "superchain"].contains(&name) || named.contains(name)
        };
        while is_coordinate(&key(&name)) || !taken.insert((group, key(&name))) {
            name.push('_');
        }
        let sample = if matches!(array, Content::Observed(_)) { &[][..] } else { &["chain", "draw"] };
        let own = (0..rank).map(|axis| given.get(axis).cloned().unwrap_or_else(|| format!("{name}_dim_{axis}")));
        let dimensions = sample.iter().map(|&dimension| dimension.to_owned()).chain(own).collect();
        arrays.push(Grouped { group, name, dimensions, kind, thinned: false, array });
    };

    for variable in &variables {
        let column = &source.columns[variable.columns[0]];
        let mut alike = outcomes.iter().filter(|data| data.shape == variable.shape);
        let (group, name) = match (replicated(source, variable), &variable.name[..]) {
            (Some(data), _) => ("posterior_predictive", &data.name[..]),
            (None, "y_rep") if column.role == Role::Generated => ("posterior_predictive", "y_rep"),
            (None, "log_lik") if column.role != Role::Parameter => match (alike.next(), alike.next()) {
                (Some(data), None) => ("log_likelihood", &data.name[..]),
                _ => ("log_likelihood", "log_lik"),
            },
            (None, name) => ("posterior", name),
        };
        let places = variable.columns.iter().map(|column| STATISTICS.len() + column).collect();
        add(
            group,
            [&variable.name, name],
            variable.shape.len(),
            ElementType::of(column.integer),
            Content::Draws(variable.shape.clone(), places),
        );
    }
    for (statistic, (name, kind)) in statistics(source.method) {
        add("sample_stats", [name; 2], 0, kind, Content::Draws(Vec::new(), vec![statistic as usize]));
    }
    if matches!(source.method, Method::Sample | Method::Generate) {
        add("sample_stats", ["reached_max_treedepth"; 2], 0, ElementType::Boolean, Content::Saturated);
    }
    for data in source.observed.iter().filter(|data| !data.shape.contains(&0)) {
        let is_outcome = outcomes.is_empty() || outcomes.iter().any(|outcome| outcome.name == data.name);
        let group = if is_outcome { "observed_data" } else { "constant_data" };
        add(group, [&data.name; 2], data.shape.len(), ElementType::of(data.integer), Content::Observed(data));
    }
    arrays
}
