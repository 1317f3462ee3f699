//! What a trace notes of a program's parameters and densities. Its graph is only read, and never run, so a density is
//! replaced by a node that stands for it.

use crate::graph::{self, Real, Unary};
use crate::stan::ast::Structure;
use crate::trace::constraint::{Rule, element_name, spread};
use crate::trace::parameters::Part;
use crate::trace::{Result, Value};

pub(super) const WHOLE_LINE: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];
/// These are recorded as sums, whose parts would pass for terms of the target.
const MIXTURES: [&str; 4] = ["log_mix", "log_sum_exp", "log_diff_exp", "hmm_marginal"];

/// The values that a declaration allows.
#[derive(Clone, Copy)]
pub(super) enum Space {
    Interval([Real; 2]),
    Ints([Real; 2]),
    Structured(Structure),
}

/// One scalar parameter, or one vector or matrix that is constrained as a whole.
pub(super) struct Unknown {
    pub name: String,
    pub scalars: Vec<Real>,
    pub space: Space,
}

/// A call of one of the library's densities, with an outcome that depends on a parameter.
pub(super) struct Density {
    /// The node that stands for its value.
    pub result: usize,
    /// Its name, without the suffix.
    pub family: String,
    /// Whether it is a distribution of ints.
    pub is_discrete: bool,
    pub arguments: Vec<Value>,
    /// The bounds of `T[lower, upper]`.
    pub truncation: [Real; 2],
}

/// The notes so far. Numbers are nodes.
#[derive(Default)]
pub struct Ledger {
    pub(super) unknowns: Vec<Unknown>,
    pub(super) densities: Vec<Density>,
    /// Densities and tail probabilities of data.
    pub(super) observations: Vec<usize>,
    pub(super) has_tails: bool,
    /// The values of the program's own densities of data.
    pub(super) own_likelihoods: Vec<usize>,
    /// Densities that drop constants.
    pub(super) unnormalized: Vec<usize>,
    /// Whether one of them drops a term of data that a parameter has chosen.
    pub(super) drops_chosen_data: bool,
}

/// The same value as a node of its own, which no simplification looks through.
fn sealed(x: Real) -> Real {
    graph::with_exactness(false, || x.unary(Unary::Copy))
}

/// A new node that depends on nothing.
fn placeholder() -> usize {
    graph::input(0).node().expect("an input is a node")
}

fn family_of(name: &str) -> Option<&str> {
    name.strip_suffix("_lpdf").or(name.strip_suffix("_lpmf"))
}

fn is_tail(name: &str) -> bool {
    ["_cdf", "_lcdf", "_lccdf"].iter().any(|suffix| name.ends_with(suffix))
}

impl Ledger {
    /// Notes a part of a parameter, and returns its value with a node for each scalar.
    pub fn declare(&mut self, part: &Part, value: &Value) -> Result<Value> {
        let value = value.refill(&mut value.reals().iter().copied().map(sealed));
        let bounds: Vec<[Real; 2]> = match part.rule {
            Rule::Structured(structure) => {
                self.declare_structured(part.name, *structure, &value);
                return Ok(value);
            }
            Rule::Bounds(lower, upper) => spread([lower, upper], &value)?.collect(),
            Rule::Free | Rule::Affine(..) => vec![WHOLE_LINE.map(Real::from); value.reals().len()],
        };
        for (at, (&scalar, bounds)) in value.reals().iter().zip(bounds).enumerate() {
            let space = if part.is_int() { Space::Ints(bounds) } else { Space::Interval(bounds) };
            self.unknowns.push(Unknown { name: element_name(part.name, &value, at), scalars: vec![scalar], space });
        }
        Ok(value)
    }

    fn declare_structured(&mut self, name: &str, structure: Structure, value: &Value) {
        let mut add = |scalars: Vec<Real>, structure| {
            if scalars.iter().any(|scalar| scalar.node().is_some()) {
                self.unknowns.push(Unknown { name: name.into(), scalars, space: Space::Structured(structure) });
            }
        };
        match (value, structure) {
            (Value::Array(elements), _) => {
                for (at, element) in (1..).zip(elements.iter()) {
                    self.declare_structured(&format!("{name}[{at}]"), structure, element);
                }
            }
            (Value::Matrix(matrix), Structure::RowStochastic) => {
                (0..matrix.rows()).for_each(|i| add(matrix.row(i), Structure::Simplex));
            }
            (Value::Matrix(matrix), Structure::ColumnStochastic) => {
                (0..matrix.columns()).for_each(|j| add(matrix.column(j).to_vec(), Structure::Simplex));
            }
            _ => add(value.reals().into_owned(), structure),
        }
    }

    /// What stands for a call of the library, unless the call is to be made.
    pub fn stand_in(&mut self, name: &str, arguments: &[Value], kept: Option<u64>) -> Option<Real> {
        if let Some(family) = family_of(name) {
            return Some(self.density(name, family, arguments, kept));
        }
        if arguments.iter().all(Value::is_known) {
            return None;
        }
        if is_tail(name) && arguments[0].is_known() {
            self.has_tails = true;
            return Some(self.observation());
        }
        let is_elementwise = name.ends_with("_exp") && arguments.len() == 2 && !arguments.iter().all(Value::is_scalar);
        let scalars = arguments.iter().flat_map(|argument| argument.reals().into_owned());
        (MIXTURES.contains(&name) && !is_elementwise).then(|| sealed(graph::sum(scalars)))
    }

    fn density(&mut self, name: &str, family: &str, arguments: &[Value], kept: Option<u64>) -> Real {
        let result = placeholder();
        if let Some(kept) = kept {
            self.unnormalized.push(result);
            let is_chosen_data = |(at, argument): (usize, &Value)| kept >> at & 1 == 0 && !argument.is_known();
            self.drops_chosen_data |= arguments.iter().enumerate().any(is_chosen_data);
        }
        if arguments[0].is_known() {
            self.observations.push(result);
        } else {
            self.densities.push(Density {
                result,
                family: family.into(),
                is_discrete: name.ends_with("_lpmf"),
                arguments: arguments.to_vec(),
                truncation: WHOLE_LINE.map(Real::from),
            });
        }
        Real::of_node(result)
    }

    fn observation(&mut self) -> Real {
        let node = placeholder();
        self.observations.push(node);
        Real::of_node(node)
    }

    /// What stands for the `value` of one of the program's functions.
    pub fn returned(&mut self, name: &str, arguments: &[Value], value: Value) -> Result<Value> {
        if family_of(name).is_none() && !is_tail(name) || !arguments[0].is_known() {
            return Ok(value);
        }
        let marked = sealed(value.real()? + self.observation());
        self.own_likelihoods.extend(marked.node());
        Ok(Value::Real(marked))
    }

    /// Notes the truncation of the last density, whose outcome this is.
    pub fn truncate(&mut self, outcome: &Value, bounds: [Option<Value>; 2]) -> Result<()> {
        let Some(density) = self.densities.last_mut().filter(|_| !outcome.is_known()) else { return Ok(()) };
        for (side, bound) in density.truncation.iter_mut().zip(bounds) {
            *side = bound.map_or(Ok(*side), |bound| bound.real())?;
        }
        Ok(())
    }
}
