//! Reads a density as squares and linear terms in the latent coordinates, and a remainder.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::TooDear;
use super::forms::{Algebra, Atom, Entry, Form};
use super::operation::{Degree, Degrees, Operation};
use super::roles::Roles;
use crate::graph::{self, Graph, Op, Operand, Real, select};
use crate::plan::linear_parts;

/// Forms can grow as the square of the graph, as a running sum's do. Reading gives up after adding this many entries,
/// and this many for each of the graph's nodes.
const MOST_WORK: (usize, usize) = (200_000, 16);

/// A term of minus the log density: `weight * factor` times a sum of atoms, or times half the square of that.
#[derive(Clone)]
pub struct Row {
    pub entries: Rc<[Entry]>,
    pub weight: f64,
    pub factor: Real,
    pub power: Power,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Power {
    Linear,
    Square,
    /// A square that comes from a prior, whose factor grows without limit in a funnel's neck.
    Prior,
}

/// An affine node that the remainder reads.
pub struct Predictor {
    pub node: usize,
    pub form: Form,
    /// The square of the form's scale.
    pub squared_scale: Real,
    pub is_prior: bool,
}

pub struct Reading {
    /// Computes every factor from the given coordinates.
    pub factors: Graph,
    pub atoms: Vec<Atom>,
    pub rows: Vec<Row>,
    /// The target's other terms, with their weights.
    pub remainder: Vec<(f64, usize)>,
    /// In the order of their nodes.
    pub predictors: Vec<Predictor>,
}

/// A part of the target, and what it is multiplied by.
#[derive(Clone, Copy)]
struct Part {
    operand: Operand,
    weight: f64,
    factor: Real,
    is_prior: bool,
}

struct Reader<'a> {
    graph: &'a Graph,
    roles: &'a Roles,
    degrees: Degrees,
    algebra: Algebra,
    /// Of the given nodes.
    values: Vec<Real>,
    finite_values: FxHashMap<(usize, bool), Real>,
    /// Of the affine ones.
    forms: Vec<Option<Form>>,
    rows: Vec<Row>,
    remainder: Vec<(f64, usize)>,
}

impl Reading {
    pub fn of(graph: &Graph, roles: &Roles) -> Result<Self, TooDear> {
        let live = graph.reach(graph.outputs.iter().copied());
        let mut reader = Reader {
            graph,
            roles,
            degrees: Degrees::of(graph, &live, roles),
            algebra: Algebra::default(),
            values: vec![Real::ZERO; live.len()],
            finite_values: FxHashMap::default(),
            forms: vec![None; live.len()],
            rows: Vec::new(),
            remainder: Vec::new(),
        };
        let mut predictors = Vec::new();
        let factors = Graph::record(|| {
            (0..live.len()).filter(|&node| live[node]).try_for_each(|node| reader.visit(node))?;
            reader.split_target()?;
            predictors = reader.predictors();
            let of_atoms = reader.algebra.atoms.iter().map(|atom| atom.factor);
            let of_rows = reader.rows.iter().map(|row| row.factor);
            let of_predictors = predictors.iter().flat_map(|it: &Predictor| [it.form.scale, it.squared_scale]);
            Ok(of_atoms.chain(of_rows).chain(of_predictors).filter(|factor| factor.node().is_some()).collect())
        })?;
        Ok(Self { factors, atoms: reader.algebra.atoms, rows: reader.rows, remainder: reader.remainder, predictors })
    }
}

impl Reader<'_> {
    fn check_work(&self) -> Result<(), TooDear> {
        if self.algebra.work > MOST_WORK.0 + MOST_WORK.1 * self.values.len() { Err(TooDear) } else { Ok(()) }
    }

    fn visit(&mut self, node: usize) -> Result<(), TooDear> {
        let graph = self.graph;
        match (self.degrees.of_node(node), Operation::of(graph, node, &self.roles.is_logit)) {
            (Degree::Given, _) if let Op::Input(at) = graph.nodes[node].op => {
                self.values[node] = graph::input(at as usize)
            }
            (Degree::Given, _) => {
                let value = |operand| graph.value(operand, &self.values);
                self.values[node] = graph.redo(node, value, &mut FxHashMap::default());
            }
            (Degree::Affine, Operation::Input(at)) => self.forms[node] = Some(self.algebra.latent(at)),
            (Degree::Affine, Operation::Linear) => {
                let mut terms = Vec::new();
                linear_parts(graph, node, |weight, part| terms.push((weight, self.form(part))));
                self.forms[node] = Some(self.algebra.sum(&terms));
            }
            (Degree::Affine, operation) => {
                let (scaled, factor) = self.scaling(operation).expect("an affine node is a sum or a scaling");
                let form = self.form(scaled);
                self.forms[node] = Some(self.algebra.scaled(&form, factor));
            }
            _ => {}
        }
        self.check_work()
    }

    /// A given operand or its reciprocal. It may be NaN in a branch that is not taken, where the map must still hold.
    fn given(&mut self, operand: Operand, inverted: bool) -> Real {
        let value = self.graph.value(operand, &self.values);
        let finite = || {
            let value = if inverted { value.recip() } else { value };
            select(value.is_finite(), value, 0.0)
        };
        operand.node().map_or_else(finite, |node| *self.finite_values.entry((node, inverted)).or_insert_with(finite))
    }

    fn form(&mut self, operand: Operand) -> Form {
        let known = operand.node().and_then(|node| self.forms[node].clone());
        known.unwrap_or_else(|| {
            let value = self.given(operand, false);
            self.algebra.offset(value)
        })
    }

    /// The operand that an operation multiplies by a given factor, and that factor.
    fn scaling(&mut self, operation: Operation) -> Option<(Operand, Real)> {
        let is_given = |operand| self.degrees.of_operand(operand) == Degree::Given;
        match operation {
            Operation::Product([scaled, scale] | [scale, scaled]) if is_given(scale) => {
                Some((scaled, self.given(scale, false)))
            }
            Operation::Quotient([scaled, divisor]) => Some((scaled, self.given(divisor, true))),
            _ => None,
        }
    }

    fn split_target(&mut self) -> Result<(), TooDear> {
        let graph = self.graph;
        let mut pending = vec![Part { operand: graph.outputs[0], weight: 1.0, factor: Real::ONE, is_prior: false }];
        while let Some(part) = pending.pop() {
            let Some(node) = part.operand.node() else { continue };
            self.algebra.work += 1;
            self.check_work()?;
            match (self.degrees.of_node(node), Operation::of(graph, node, &self.roles.is_logit)) {
                (Degree::Given, _) => {}
                (Degree::Affine, _) => {
                    let form = self.form(part.operand);
                    self.add_row(part, &form, -1.0, Power::Linear);
                }
                (_, Operation::Linear) => {
                    let add = |weight, operand| pending.push(Part { operand, weight: part.weight * weight, ..part });
                    linear_parts(graph, node, add);
                }
                (_, Operation::Supported(operand)) => pending.push(Part { operand, ..part }),
                (Degree::Quadratic, operation) => pending.extend(self.split_quadratic(part, node, operation)),
                (Degree::Other, _) => self.remainder.push((part.weight, node)),
            }
        }
        Ok(())
    }

    /// Adds a quadratic node's rows, or returns the part that it scales.
    fn split_quadratic(&mut self, part: Part, node: usize, operation: Operation) -> Option<Part> {
        if let Some((operand, factor)) = self.scaling(operation) {
            let factor = self.algebra.product(part.factor, factor);
            let is_prior = part.is_prior || self.roles.priors.contains(&node);
            return Some(Part { operand, factor, is_prior, ..part });
        }
        match operation {
            Operation::Square(base) => {
                let is_prior = part.is_prior || base.node().is_some_and(|base| self.roles.priors.contains(&base));
                let form = self.form(base);
                self.add_row(
                    part,
                    &form,
                    -2.0,
                    if is_prior && part.weight < 0.0 { Power::Prior } else { Power::Square },
                );
            }
            Operation::Product([left, right]) => {
                // 4 a b = (a + b)² - (a - b)²
                for sign in [1.0, -1.0] {
                    let terms = [(1.0, self.form(left)), (sign, self.form(right))];
                    let form = self.algebra.sum(&terms);
                    self.add_row(part, &form, -0.5 * sign, Power::Square);
                }
            }
            _ => unreachable!("a quadratic node is a sum, a scaling, a square or a product"),
        }
        None
    }

    fn add_row(&mut self, part: Part, form: &Form, weight: f64, power: Power) {
        let scale = if power == Power::Linear { form.scale } else { self.algebra.product(form.scale, form.scale) };
        let factor = self.algebra.product(part.factor, scale);
        self.rows.push(Row { entries: form.entries.clone(), weight: weight * part.weight, factor, power });
    }

    fn predictors(&mut self) -> Vec<Predictor> {
        let mut is_read = vec![false; self.values.len()];
        self.remainder.iter().for_each(|&(_, node)| is_read[node] = true);
        let mut predictors = Vec::new();
        for node in (0..is_read.len()).rev() {
            match &self.forms[node] {
                _ if !is_read[node] => {}
                Some(form) => {
                    let squared_scale = self.algebra.product(form.scale, form.scale);
                    let is_prior = self.roles.priors.contains(&node);
                    predictors.push(Predictor { node, form: form.clone(), squared_scale, is_prior });
                }
                None => self.graph.sources(node).for_each(|source| is_read[source] = true),
            }
        }
        predictors.reverse();
        predictors
    }
}
