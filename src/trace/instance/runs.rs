//! The runs that can be made of a bound program: on nodes for the graphs, and on known values as their oracle.

use super::{Instance, Objection, View};
use crate::error::Error;
use crate::graph::{self, Graph, Real, Reason, Severity};
use crate::stan::ast::{Declaration, Statement, declarations};
use crate::trace::interpreter::{Drawn, Draws, Interpreter, Purpose};
use crate::trace::library::check;
use crate::trace::limits::afresh;
use crate::trace::parameters::{self, Cursor};
use crate::trace::{Failure, FailureKind, Result};

/// A Gibbs sweep computes a whole array again for each int that it depends on, though only a few of its rows may.
const MOST_INTS_WITH_ARRAYS: usize = 4;

/// What came of running the model on known values.
#[derive(Debug)]
pub struct Evaluation {
    /// The log density with its Jacobian, or the statement that objects to the point and why.
    pub log_density: Result<f64, Objection>,
    /// The output of `print`.
    pub printed: String,
}

/// What came of computing one draw's columns on known values.
#[derive(Debug)]
pub struct Generated {
    /// As in Stan, the generated quantities are NaN if they object.
    pub columns: Vec<f64>,
    /// What stopped them.
    pub objection: Option<Objection>,
    /// The output of their `print` statements.
    pub printed: String,
}

/// Where one draw's generated quantities get their random numbers.
#[derive(Clone, Debug)]
pub enum Randomness {
    /// From a generator with this seed.
    Seed(u64),
    /// Each number that an `_rng` function returns is the next of these.
    Given(Vec<f64>),
}

/// The graph of all the columns.
pub struct OutputGraph {
    /// Its outputs are the columns, and then whatever else `draws` names.
    pub graph: Graph,
    /// The numbers that `_rng` functions give in it, unless some are made in a loop of the shader.
    pub draws: Option<Vec<Drawn<usize>>>,
}

/// The blocks that have columns.
#[derive(Clone, Copy)]
enum Blocks {
    None = 0,
    UpToTransformed = 2,
    All = 3,
}

impl Instance {
    /// Defines the parameters from a point, and runs `transformed parameters`.
    fn transform(&self, interpreter: &mut Interpreter, coordinate: impl Fn(usize) -> Real) -> Result<()> {
        let mut cursor = Cursor::new(self.dimension);
        let mut jacobian = Vec::new();
        let start = |interpreter: &mut Interpreter, declaration: &Declaration| interpreter.blank(&declaration.sized);
        parameters::define(interpreter, &self.program.parameters, self.options, start, |part| {
            part.constrain(&cursor.advance(part)?.map(&coordinate).collect::<Vec<_>>(), &mut jacobian)
        })?;
        if interpreter.has_jacobian {
            jacobian.into_iter().try_for_each(|term| interpreter.add_to_target(term))?;
        }
        interpreter.run(&self.program.transformed_parameters)
    }

    /// The node for one coordinate.
    pub(super) fn input(&self, at: usize) -> Real {
        let input = graph::input(at);
        if at >= self.dimension {
            graph::declare_int(input, [self.coordinates[at].lower, self.coordinates[at].upper]);
            graph::rely_on_int(input);
        }
        input
    }

    /// Drops constants as Stan does, unless there is an int parameter, on which they may depend.
    pub(super) fn drop_constants(&self, interpreter: &mut Interpreter) {
        if self.discrete() == 0 {
            interpreter.drop_constants();
        }
    }

    fn run_density(&self, interpreter: &mut Interpreter, coordinate: impl Fn(usize) -> Real) -> Result<Real> {
        self.drop_constants(interpreter);
        self.run_model(interpreter, coordinate)
    }

    pub(super) fn run_model(&self, interpreter: &mut Interpreter, coordinate: impl Fn(usize) -> Real) -> Result<Real> {
        self.transform(interpreter, coordinate)?;
        interpreter.check_constraints(&self.program.transformed_parameters)?;
        if self.options.view == View::GivenDraws {
            return Ok(Real::ZERO);
        }
        interpreter.run(&self.program.model)?;
        graph::set_context(0);
        Ok(interpreter.target())
    }

    fn run_generated(&self, interpreter: &mut Interpreter) -> Result<()> {
        interpreter.run(&self.program.generated_quantities)?;
        interpreter.check_constraints(&self.program.generated_quantities)
    }

    /// The columns of the blocks that have run. The rest are NaN.
    fn collect(&self, interpreter: &mut Interpreter, blocks: Blocks) -> Result<Vec<Real>> {
        let program = &self.program;
        let all: [&[Statement]; 3] =
            [&program.parameters, &program.transformed_parameters, &program.generated_quantities];
        let mut scalars = Vec::with_capacity(self.columns().len());
        for declaration in all[..blocks as usize].iter().flat_map(|block| declarations(block)) {
            if !interpreter.blank(&declaration.sized)?.has_shape_of(interpreter.variable(declaration.slot)) {
                let message = format!("`{}` no longer has the size that it was declared with", declaration.name);
                return Err(Failure::invalid(message).at(declaration.span));
            }
            scalars.extend_from_slice(&interpreter.variable(declaration.slot).reals());
        }
        scalars.resize(self.columns.scalars, f64::NAN.into());
        Ok(self.columns.positions.iter().map(|&position| scalars[position]).collect())
    }

    fn trace_density(&self, has_arrays: bool) -> Result<Graph> {
        let mut interpreter = self.interpreter(Purpose::Density);
        interpreter.has_arrays = has_arrays;
        Graph::record(|| Ok(vec![self.run_density(&mut interpreter, |at| self.input(at))?]))
    }

    fn trace_outputs(&self) -> Result<OutputGraph> {
        let mut interpreter = self.interpreter(Purpose::Outputs);
        interpreter.draws = Draws::Listed(Vec::new());
        let mut draws = None;
        let graph = Graph::record(|| {
            self.transform(&mut interpreter, |at| self.input(at))?;
            // Every draw has passed the checks so far.
            graph::forget_checks();
            self.run_generated(&mut interpreter)?;
            let mut outputs = self.collect(&mut interpreter, Blocks::All)?;
            draws = interpreter.draws.among(&mut outputs);
            Ok(outputs)
        })?;
        Ok(OutputGraph { graph, draws })
    }

    /// The graph of the log density with its Jacobian. Its inputs are the [coordinates](Self::coordinates).
    pub fn density(&self) -> Result<Graph, Error> {
        // A fault needs the checks in the order of their rows.
        let is_sound = |graph: &Graph| graph.gravest == Severity::Rejection || !graph.has_arrays();
        match afresh(|| self.trace_density(self.discrete() <= MOST_INTS_WITH_ARRAYS)) {
            Ok(graph) if is_sound(&graph) => Ok(graph),
            Err(failure) if failure.kind() == FailureKind::Limit => Err(self.program_error(failure)),
            _ => self.scalar_density(),
        }
    }

    /// The same with no arrays.
    fn scalar_density(&self) -> Result<Graph, Error> {
        afresh(|| self.trace_density(false)).map_err(|failure| self.program_error(failure))
    }

    /// The graph of all [columns](Self::columns), or `None` if they need [`Self::generate`].
    pub fn outputs(&self) -> Result<Option<OutputGraph>, Error> {
        if let View::Optimum { .. } = self.options.view {
            return Ok(None);
        }
        match afresh(|| self.trace_outputs()) {
            Ok(graph) => Ok(Some(graph)),
            Err(failure) if matches!(failure.kind(), FailureKind::Untraceable | FailureKind::Limit) => Ok(None),
            Err(failure) => Err(self.program_error(failure)),
        }
    }

    /// Words a check of [`Self::density`]. Whatever depends on the point is shown as `?`.
    pub fn explain_density(&self, reason: Reason) -> Objection {
        self.explain(reason, || self.trace_density(false).map(drop))
    }

    /// Words a check of [`Self::outputs`] likewise.
    pub fn explain_outputs(&self, reason: Reason) -> Objection {
        self.explain(reason, || self.trace_outputs().map(drop))
    }

    fn explain(&self, reason: Reason, trace: impl FnOnce() -> Result<()> + Send) -> Objection {
        let outcome = afresh(|| {
            check::set_trap(reason);
            trace()
        });
        let failure = outcome.err().unwrap_or_else(|| Failure::rejected("a check failed"));
        Objection { severity: reason.severity, ..self.objection(failure) }
    }

    /// Runs the model at a point on known values.
    pub fn evaluate(&self, point: &[f64]) -> Evaluation {
        let mut printed = String::new();
        let outcome = afresh(|| {
            check::same_size("the point", point.len(), "the parameters", self.coordinates.len())?;
            let mut interpreter = self.interpreter(Purpose::Evaluate);
            let target = self.run_density(&mut interpreter, |at| point[at].into());
            printed = interpreter.printed;
            Ok(target?.known().unwrap_or(f64::NAN))
        });
        Evaluation { log_density: outcome.map_err(|failure| self.objection(failure)), printed }
    }

    /// The columns of draw after draw, on known values. `points` holds one point after another.
    pub fn generate(&self, points: &[f64], randomness: Vec<Randomness>) -> Result<Vec<Generated>, Error> {
        let width = self.coordinates.len();
        let outcome = afresh(|| {
            check::same_size("the points", points.len(), "the draws' parameters", randomness.len() * width)?;
            let one = |(draw, randomness)| self.generate_one(&points[draw * width..][..width], randomness);
            randomness.into_iter().enumerate().map(one).collect()
        });
        outcome.map_err(|failure| self.program_error(failure))
    }

    /// Just the columns of [`Self::generate`], one draw after another, for draws that have these seeds.
    pub fn evaluate_outputs(&self, points: &[f64], seeds: &[u64]) -> Result<Vec<f64>, Error> {
        let draws = self.generate(points, seeds.iter().copied().map(Randomness::Seed).collect())?;
        Ok(draws.into_iter().flat_map(|draw| draw.columns).collect())
    }

    fn generate_one(&self, point: &[f64], randomness: Randomness) -> Result<Generated> {
        let mut interpreter = self.interpreter(Purpose::Evaluate);
        match randomness {
            Randomness::Seed(seed) => graph::seed(seed),
            Randomness::Given(values) => interpreter.draws = Draws::Given(values.into_iter()),
        }
        let transformed = self.transform(&mut interpreter, |at| point[at].into());
        let blocks = if transformed.is_ok() { Blocks::UpToTransformed } else { Blocks::None };
        interpreter.printed.clear();
        let failure = transformed.and_then(|()| self.run_generated(&mut interpreter)).err();
        let columns = self.collect(&mut interpreter, if failure.is_none() { Blocks::All } else { blocks })?;
        Ok(Generated {
            columns: columns.iter().map(|x| x.known().unwrap_or(f64::NAN)).collect(),
            objection: failure.map(|failure| self.objection(failure)),
            printed: interpreter.printed,
        })
    }
}

impl Objection {
    /// Whether the run must end.
    pub fn is_fatal(&self) -> bool {
        self.severity != Severity::Rejection
    }
}
