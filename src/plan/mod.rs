//! Folds a graph back into loops, differentiates them, and writes WGSL. The graph may grow with the data; the shader does
//! not.
//!
//! 1. `linear`, `squares` and `siblings` rewrite the graph to do less work, and `arrays` does the same for its sums over
//!    rows. `strips` takes out those whose rows are too large.
//! 2. `cut` divides it into *rows*, and `slots` gives the values that pass between rows a place in per-chain memory.
//! 3. `rows` groups rows of one shape into *templates*, with a table of what differs. `schedule` orders them into runs.
//! 4. `body` differentiates each template, `pass` prints it as a loop, and `writer` joins the loops.
//!
//! Terms of the target do their forward and reverse work in one pass and store nothing. Other rows recompute their inside
//! on the way back.

mod affine;
mod arrays;
mod body;
mod cost;
mod cut;
mod evaluations;
mod gibbs;
mod hessian;
mod linear;
mod pass;
mod print;
mod quads;
mod rows;
mod scan;
mod scatter;
mod schedule;
mod siblings;
mod sites;
mod slices;
mod slots;
mod squares;
mod strips;
mod sums;
mod tables;
mod tiles;
mod writer;

pub use cost::Cost;
pub(crate) use linear::{count_uses, linear_parts, sum_operands};

use std::borrow::Cow;
use std::sync::Arc;

use crate::exec::Slices;
use crate::graph::{Graph, Op, Real, Severity};
use arrays::Summands;
use linear::Linear;
use strips::Strips;
use writer::Writer;

const SUPPORT: &str = include_str!("../../shaders/model.wgsl");
/// The most nodes and operands in a graph derived from the density.
const LARGEST_DERIVED_GRAPH: usize = 60_000_000;
const ROOT_SITE: u32 = 0x726f_6f74;

/// How the work of one chain is shared out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Split {
    /// The invocations that share everything, in step.
    pub team: usize,
    /// The slices that share its long loops. `None` is as many as suit the CPU's threads.
    pub slices: Option<usize>,
}

impl From<usize> for Split {
    /// A team of this size. Only a lone invocation has slices.
    fn from(team: usize) -> Self {
        Self { team, slices: (team > 1).then_some(1) }
    }
}

/// Generated WGSL with what it needs. It suits both precisions.
#[derive(Clone, Debug)]
pub struct Code {
    /// The functions, to be joined with a kernel that calls them.
    pub source: String,
    /// What `data(i)` reads.
    pub data: Arc<Vec<f64>>,
    /// What `table(i)` reads.
    pub table: Arc<Vec<u32>>,
    /// How many work slots the functions use, from slot 0.
    pub work_slots: usize,
    /// How many invocations share a chain.
    pub team: usize,
    /// Whether every work slot is named by a constant.
    pub straight_line: bool,
    /// The slices that the density's functions wait for, if a kernel is given them.
    pub slices: Option<Slices>,
    /// Whether the log density comes with a residue, which makes it far finer than the numbers that it is summed in.
    pub is_compensated: bool,
    /// What a gradient costs.
    pub cost: Cost,
}

impl Code {
    /// Whether it has a loop whose length is not known in advance.
    pub(crate) fn has_open_loops(&self) -> bool {
        self.source.contains("& may_repeat()")
    }
}

/// Why a sampler's extra functions cannot be made for a density.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The Gibbs sweep would pass the size limit.
    #[error(
        "a Gibbs sweep over the int parameters is too large to compile: it evaluates each term several times for \
         every int that the term depends on; sum them out of the model"
    )]
    LargeSweep,
    /// The third derivatives would pass the size limit.
    #[error("the model's third derivatives are too large to compile; use another sampler")]
    LargeHessian,
    /// Part of the density has first derivatives only.
    #[error(
        "Riemannian HMC needs third derivatives, which large matrix decompositions and indices that depend on \
         parameters do not have; use another sampler"
    )]
    NoHessian,
}

/// A log density, ready to be folded.
pub struct Density {
    /// Its output is a sum of the target's terms.
    graph: Graph,
    dimension: usize,
    /// The bounds of each int parameter. They are the inputs after the continuous ones.
    discrete: Vec<(i64, i64)>,
    /// The constant that the kernels leave out, because it would cost f32 its accuracy.
    pub offset: f64,
    /// The nodes from this one on were made by rewriting. The squares among them each stand for many rows of data.
    pub first_collapsed: usize,
    /// The graph before it was rewritten, if it still has arrays.
    traced: Option<Graph>,
}

impl Density {
    /// Rewrites a graph whose one output is the log density.
    pub fn new(graph: Graph, dimension: usize, discrete: Vec<(i64, i64)>) -> Self {
        let traced = graph.has_arrays().then(|| graph.clone());
        let density = Self::rewritten(graph, dimension, discrete);
        let Some(traced) = traced.filter(|_| density.graph.has_arrays()) else { return density };
        let mut unwieldy = arrays::unwieldy(&density.graph, true);
        // A Gibbs sweep has no strips.
        unwieldy.retain(|&length, size| {
            !density.discrete.is_empty() || strips::terms(&density.graph, length, *size).is_none()
        });
        if unwieldy.is_empty() {
            return Self { traced: Some(traced), ..density };
        }
        Self::new(
            traced.unrolled(|length| unwieldy.contains_key(&length).then_some(length)),
            dimension,
            density.discrete,
        )
    }

    /// The density with a node for each row, if it has arrays. A longer array than `most_rows` is estimated from so many.
    pub fn unrolled(&self, most_rows: usize) -> Option<Self> {
        let graph = self.traced.as_ref()?.unrolled(|length| Some(length.min(most_rows)));
        Some(Self::new(graph, self.dimension, self.discrete.clone()))
    }

    fn rewritten(mut graph: Graph, dimension: usize, discrete: Vec<(i64, i64)>) -> Self {
        let uses = linear::count_uses(&graph, graph.outputs[0].node().into_iter());
        sites::separate_hubs(&mut graph, &uses);
        let linear = Linear::new(&graph);
        let (mut terms, mut offset) = linear::target_terms(&graph, &linear);
        let first_collapsed = graph.nodes.len();
        let (mut summands, constant) = Summands::take(&graph, &linear, &mut terms);
        let mut terms = linear::merged(&graph, terms);
        offset += constant + squares::collapse(&mut graph, &linear, &mut terms);
        offset += summands.collapse(&mut graph, &mut terms);
        if !offset.is_finite() {
            graph.reject_all();
            offset = 0.0;
        }
        let terms = [siblings::join(&mut graph, terms), summands.join(&mut graph)].concat();
        set_root(&mut graph, Op::Sum, &linear::sum_operands(&terms, None));
        arrays::absorb_columns(&mut graph);
        Self { graph, dimension, discrete, offset, first_collapsed, traced: None }
    }

    /// The density of other continuous coordinates, from which `map` gives these and then the log Jacobian.
    pub fn after(&self, map: &Graph) -> Self {
        let mut graph = self.graph.after(map, self.dimension);
        let terms = Vec::from_iter(graph.outputs.iter().flat_map(|&term| [Real::ONE, graph.real(term)]));
        let target = graph.push(Op::Sum, ROOT_SITE, &terms);
        graph.outputs = vec![graph.operand(target)];
        let mapped = Self::new(graph, self.dimension, self.discrete.clone());
        Self { offset: mapped.offset + self.offset, ..mapped }
    }

    /// The density functions, for chains whose work is split in this way.
    ///
    /// With int parameters there is `gibbs_sweep` too, and with `curvature` there are `hessian` and `hessian_gradient`.
    pub fn code(&self, split: impl Into<Split>, curvature: bool) -> Result<Code, Refusal> {
        let Split { team, slices } = split.into();
        let mut writer = Writer::new(team);
        let mut graph = Cow::Borrowed(&self.graph);
        // A team has no spans, so its rows are larger.
        for (length, operations) in arrays::unwieldy(&graph, team == 1) {
            match strips::terms(&graph, length, operations) {
                Some(terms) => {
                    let strips = Strips::take(graph.to_mut(), length, &terms, writer.strips.len());
                    writer.strips.push(strips.into());
                }
                None => graph = Cow::Owned(with_terms(graph.unrolled(|rows| (rows == length).then_some(rows)))),
            }
        }
        if graph.gravest != Severity::Rejection {
            graph.to_mut().report_faults();
        }
        // Riemannian HMC evaluates the density in many places, and would not carry its residue.
        writer.density(&graph, self.inputs(), if curvature { Some(1) } else { slices }, !curvature);
        if !self.discrete.is_empty() {
            gibbs::write(self, &mut writer)?;
        }
        if curvature {
            hessian::write(self, &mut writer)?;
        }
        writer.constant("DIMENSION", self.dimension);
        writer.constant("DISCRETE", self.discrete.len());
        writer.constant("POSITION", 0);
        writer.constant("LOOP_BODIES", self.graph.bodies.len());
        writer.constant("MODEL_WORK", writer.end);
        Ok(writer.finish())
    }

    /// The graph, whose output is the log density less the [offset](Self::offset).
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    fn inputs(&self) -> usize {
        self.dimension + self.discrete.len()
    }
}

/// Code for `fn results()`, which computes a graph's outputs into the slots from `RESULTS`, from its inputs in the first
/// slots. It leaves `is_valid` false if a check fails.
pub fn results(graph: Graph, inputs: usize) -> Code {
    let mut writer = Writer::new(1);
    writer.end = inputs;
    let first = writer.results("results", &packed(graph), (0..inputs).collect());
    writer.constant("RESULTS", first);
    writer.finish()
}

/// The graph with its outputs in one pack.
fn packed(mut graph: Graph) -> Graph {
    let outputs: Vec<_> = graph.outputs.iter().map(|&output| graph.real(output)).collect();
    set_root(&mut graph, Op::Pack, &outputs);
    graph
}

/// The graph with the terms of its output under one root.
fn with_terms(mut graph: Graph) -> Graph {
    let (terms, constant) = linear::target_terms(&graph, &Linear::new(&graph));
    set_root(&mut graph, Op::Sum, &linear::sum_operands(&terms, Some(constant)));
    graph
}

/// Makes a new node the graph's only output, and flattens the sums below it.
fn set_root(graph: &mut Graph, op: Op, operands: &[Real]) {
    let root = graph.push(op, ROOT_SITE, operands);
    graph.outputs = vec![graph.operand(root)];
    linear::flatten(graph, graph.nodes.len() - 1);
}
