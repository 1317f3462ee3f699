//! A program bound to its data, and the runs that can be made of it.

use std::cell::Cell;
use std::sync::Arc;

use super::columns::Columns;
use super::interpreter::{Interpreter, Purpose};
use super::library::check;
use super::limits::on_own_thread;
use super::parameters::{self, Coordinate, Cursor, Part};
use super::{Failure, FailureKind, Result, Value, support};
use crate::data::{self, Data};
use crate::draws::{Column, Role};
use crate::error::Error;
use crate::graph::{self, Graph, Real};
use crate::stan::ast::{Declaration, Statement, declarations};
use crate::stan::{Diagnostic, Program};

/// At how many random points a program is tried for what its graph does not check.
const PROBES: u64 = 4;

/// How a program is bound.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Seeds the random numbers of `transformed data`.
    pub seed: u64,
    /// Leaves parameters with `lower` and `upper` untransformed; their [`Coordinate`]s then have bounds.
    pub keep_bounds: bool,
}

/// What came of running the model on known values.
#[derive(Debug)]
pub struct Evaluation {
    /// The log density with its Jacobian and all constants, or the statement that rejected the point and why.
    pub log_density: Result<f64, Error>,
    /// The output of `print`.
    pub printed: String,
}

/// A program whose data have been read and checked, and whose `transformed data` has run.
pub struct Instance {
    program: Arc<Program>,
    keep_bounds: bool,
    /// The data and transformed data, by slot.
    globals: Vec<Value>,
    /// Whether `transformed data` drew random numbers.
    pub(crate) has_random_data: bool,
    printed: String,
    columns: Columns,
    coordinates: Vec<Coordinate>,
    dimension: usize,
}

/// A failure as the user sees it: the message, an excerpt, and the calls that led there.
fn render(program: &Program, failure: &Failure) -> String {
    let Some((&span, calls)) = failure.spans().split_first() else { return failure.to_string() };
    let mut diagnostic = Diagnostic::new(span, failure.message());
    if failure.kind() == FailureKind::Untraceable {
        diagnostic = diagnostic.with_help("only `generated quantities` can do that; use fixed sizes and `if` instead");
    }
    let calls = calls.iter().map(|&call| format!("\n  called from {}", program.sources.location(call)));
    std::iter::once(program.sources.render(&diagnostic)).chain(calls).collect()
}

/// The value that a file gives for a variable.
fn read_given(interpreter: &mut Interpreter, data: &Data, declaration: &Declaration) -> Result<Value> {
    let declared = interpreter.declared(&declaration.sized)?;
    let typed = data.get(&declaration.name, &declared).map_err(|error| match error {
        data::Error::Mismatch { message, help: Some(help) } => Failure::invalid(format!("{message}; {help}")),
        other => Failure::invalid(other.to_string()),
    })?;
    interpreter.given(&declaration.sized, &typed)
}

impl Instance {
    /// Checks that the program can be run, reads and checks the data, and runs `transformed data`.
    pub fn bind(program: Arc<Program>, data: &Data, options: Options) -> Result<Self, Error> {
        let (globals, printed, columns, coordinates) = Default::default();
        let keep_bounds = options.keep_bounds;
        let mut instance =
            Self { program, keep_bounds, globals, has_random_data: false, printed, columns, coordinates, dimension: 0 };
        let mut blame: fn(String) -> Error = Error::Program;
        let outcome = on_own_thread(|| {
            let program = instance.program.clone();
            support::check(&program)?;
            graph::seed(options.seed);
            let mut interpreter = Interpreter::new(&program, &[], Purpose::Evaluate);
            blame = Error::Data;
            for (at, declaration) in declarations(&program.data).enumerate() {
                let value = read_given(&mut interpreter, data, declaration).map_err(|f| f.at(declaration.span))?;
                interpreter.define(declaration.slot, value);
                interpreter.check_constraints(&program.data[at..=at])?;
            }
            blame = Error::Program;
            let block = &program.transformed_data;
            let outcome = interpreter.run(block).and_then(|()| interpreter.check_constraints(block));
            instance.printed = std::mem::take(&mut interpreter.printed);
            outcome?;
            instance.has_random_data = graph::has_drawn_since(options.seed);
            instance.globals = vec![Value::Void; program.slots.len()];
            for declaration in declarations(&program.data).chain(declarations(block)) {
                instance.globals[declaration.slot] = interpreter.variable(declaration.slot).clone();
            }
            Graph::record(|| instance.lay_out(&mut interpreter, &program).map(|()| Vec::new()))
        });
        match outcome {
            Ok(_) => Ok(instance),
            Err(failure) if instance.printed.is_empty() => Err(blame(instance.render(&failure))),
            Err(failure) => {
                // What was printed last is often meant to explain the failure.
                let lines: Vec<_> = instance.printed.lines().collect();
                let last = lines[lines.len().saturating_sub(10)..].join("\n    ");
                Err(blame(format!("{}\n  the program last printed:\n    {last}", instance.render(&failure))))
            }
        }
    }

    /// Finds the columns and the coordinates.
    fn lay_out(&mut self, interpreter: &mut Interpreter, program: &Program) -> Result<()> {
        let mut add = |interpreter: &mut Interpreter, declaration: &Declaration, role| {
            let shape = interpreter.blank(&declaration.sized)?;
            self.columns.add(declaration, role, &shape).map(|()| shape)
        };
        let mut ints = Vec::new();
        let mut positions = 0..;
        let start = |interpreter: &mut Interpreter, declaration: &Declaration| {
            let shape = add(interpreter, declaration, Role::Parameter)?;
            Ok(shape.refill(&mut positions.by_ref().map(|position: u32| f64::from(position).into())))
        };
        parameters::define(interpreter, &program.parameters, self.keep_bounds, start, |part| {
            if part.is_int() { &mut ints } else { &mut self.coordinates }.extend(part.coordinates()?);
            // Later bounds need only know that they depend on a parameter.
            Ok(part.value.refill(&mut std::iter::repeat(graph::input(0))))
        })?;
        for (block, role) in
            [(&program.transformed_parameters, Role::Transformed), (&program.generated_quantities, Role::Generated)]
        {
            for declaration in declarations(block) {
                add(interpreter, declaration, role).map_err(|failure| failure.at(declaration.span))?;
            }
        }
        self.dimension = self.coordinates.len();
        self.coordinates.extend(ints);
        let mut column_at = vec![0; self.columns.positions.len()];
        self.columns.positions.iter().enumerate().for_each(|(column, &position)| column_at[position] = column);
        self.coordinates.iter_mut().for_each(|coordinate| coordinate.column = column_at[coordinate.column]);
        Ok(())
    }

    fn render(&self, failure: &Failure) -> String {
        render(&self.program, failure)
    }

    fn program_error(&self, failure: Failure) -> Error {
        Error::Program(self.render(&failure))
    }

    /// The program.
    pub fn program(&self) -> &Arc<Program> {
        &self.program
    }

    /// What `transformed data` printed.
    pub fn printed(&self) -> &str {
        &self.printed
    }

    /// The parameters, transformed parameters and generated quantities, scalar by scalar.
    pub fn columns(&self) -> &[Column] {
        &self.columns.columns
    }

    /// The number of continuous coordinates.
    pub fn dimension(&self) -> usize {
        self.dimension
    }

    /// The number of int parameters.
    pub fn discrete(&self) -> usize {
        self.coordinates.len() - self.dimension
    }

    /// The numbers of a point: the continuous ones in Stan's order, then the ints.
    pub fn coordinates(&self) -> &[Coordinate] {
        &self.coordinates
    }

    fn interpreter(&self, purpose: Purpose) -> Interpreter<'_> {
        let mut interpreter = Interpreter::new(&self.program, &self.globals, purpose);
        interpreter.ranges.inputs = &self.coordinates;
        interpreter
    }

    /// Defines the parameters from a point, and runs `transformed parameters`.
    fn transform(&self, interpreter: &mut Interpreter, coordinate: impl Fn(usize) -> Real) -> Result<()> {
        let (mut cursor, mut jacobian) = (Cursor::new(self.dimension), Vec::new());
        let start = |interpreter: &mut Interpreter, declaration: &Declaration| interpreter.blank(&declaration.sized);
        parameters::define(interpreter, &self.program.parameters, self.keep_bounds, start, |part| {
            part.constrain(&cursor.advance(part)?.map(&coordinate).collect::<Vec<_>>(), &mut jacobian)
        })?;
        jacobian.into_iter().try_for_each(|term| interpreter.add_to_target(term))?;
        interpreter.run(&self.program.transformed_parameters)
    }

    fn run_density(&self, interpreter: &mut Interpreter, coordinate: impl Fn(usize) -> Real) -> Result<Real> {
        self.transform(interpreter, coordinate)?;
        interpreter.check_constraints(&self.program.transformed_parameters)?;
        interpreter.run(&self.program.model)?;
        graph::set_context(0);
        Ok(interpreter.target())
    }

    fn run_generated(&self, interpreter: &mut Interpreter) -> Result<()> {
        interpreter.run(&self.program.generated_quantities)?;
        interpreter.check_constraints(&self.program.generated_quantities)
    }

    /// The columns, once the first `blocks` of the three have run. The rest are NaN.
    fn collect(&self, interpreter: &mut Interpreter, blocks: usize) -> Result<Vec<Real>> {
        let program = &self.program;
        let all: [&[Statement]; 3] =
            [&program.parameters, &program.transformed_parameters, &program.generated_quantities];
        let mut scalars = Vec::with_capacity(self.columns().len());
        for declaration in all[..blocks].iter().flat_map(|block| declarations(block)) {
            if !interpreter.blank(&declaration.sized)?.has_shape_of(interpreter.variable(declaration.slot)) {
                let message = format!("`{}` no longer has the size that it was declared with", declaration.name);
                return Err(Failure::invalid(message).at(declaration.span));
            }
            scalars.extend_from_slice(&interpreter.variable(declaration.slot).reals());
        }
        scalars.resize(self.columns().len(), f64::NAN.into());
        Ok(self.columns.positions.iter().map(|&position| scalars[position]).collect())
    }

    /// The graph of the log density with its Jacobian, up to a constant. Its inputs are the [coordinates](Self::coordinates).
    pub fn density(&self) -> Result<Graph, Error> {
        let purpose = Purpose::Density { discrete: self.discrete() > 0 };
        on_own_thread(|| {
            let graph = Graph::record(|| Ok(vec![self.run_density(&mut self.interpreter(purpose), graph::input)?]))?;
            self.probe(|interpreter, point| self.run_density(interpreter, |at| point[at]).map(drop))?;
            Ok(graph)
        })
        .map_err(|failure| self.program_error(failure))
    }

    /// The graph of all [columns](Self::columns), or `None` if they need [`Self::evaluate_outputs`].
    pub fn outputs(&self) -> Result<Option<Graph>, Error> {
        let run = |interpreter: &mut Interpreter, coordinate: &dyn Fn(usize) -> Real| {
            self.transform(interpreter, coordinate)?;
            self.run_generated(interpreter)?;
            self.collect(interpreter, 3)
        };
        let outcome = on_own_thread(|| {
            let graph = Graph::record(|| run(&mut self.interpreter(Purpose::Outputs), &graph::input))?;
            // Generated quantities need to work only where the posterior is, so an error elsewhere proves nothing.
            let excuse = |failure: Failure| failure.into_kind(FailureKind::Rejected);
            self.probe(|interpreter, point| run(interpreter, &|at| point[at]).map(drop).map_err(excuse))?;
            Ok(graph)
        });
        match outcome {
            Ok(graph) => Ok(Some(graph)),
            Err(failure) if matches!(failure.kind(), FailureKind::Untraceable | FailureKind::Limit) => Ok(None),
            Err(failure) => Err(self.program_error(failure)),
        }
    }

    /// Tries `run` at random points, if the last recording could not settle everything. It fails if the program is in
    /// error at any of them, or if an equality keeps it from succeeding at all.
    fn probe(&self, run: impl Fn(&mut Interpreter, &[Real]) -> Result<()>) -> Result<()> {
        if !check::take_deferred().needs_probing {
            return Ok(());
        }
        let (mut unequal, mut succeeded) = (None, false);
        for probe in 0..PROBES {
            graph::seed(probe);
            let point: Vec<_> = self.coordinates.iter().enumerate().map(|(at, c)| self.draw(at, c)).collect();
            match run(&mut self.interpreter(Purpose::Evaluate), &point) {
                Ok(()) => succeeded = true,
                Err(failure) if failure.kind() == FailureKind::Invalid => return Err(failure),
                Err(failure) if check::take_deferred().unequal => unequal = Some(failure),
                Err(_) => {}
            }
        }
        unequal.filter(|_| !succeeded).map_or(Ok(()), Err)
    }

    /// A random value of a coordinate, within its bounds. A continuous one is as near to the origin as they allow.
    fn draw(&self, at: usize, &Coordinate { lower, upper, .. }: &Coordinate) -> Real {
        if at >= self.dimension {
            return (graph::uniform() * (upper - lower + 1.0) + lower).floor();
        }
        let low = lower.max((upper - 2.0).min(-1.0));
        graph::uniform() * (upper.min(low + 2.0) - low) + low
    }

    /// Runs the model at a point on known values.
    pub fn evaluate(&self, point: &[f64]) -> Evaluation {
        let mut printed = String::new();
        let outcome = on_own_thread(|| {
            check::same_size("the point", point.len(), "the parameters", self.coordinates.len())?;
            let mut interpreter = self.interpreter(Purpose::Evaluate);
            let target = self.run_density(&mut interpreter, |at| point[at].into());
            printed = interpreter.printed;
            Ok(target?.known().unwrap_or(f64::NAN))
        });
        let blame = |failure: Failure| match failure.kind() {
            FailureKind::Invalid => self.program_error(failure),
            _ => Error::Sampling(self.render(&failure)),
        };
        Evaluation { log_density: outcome.map_err(blame), printed }
    }

    /// The columns of draw after draw, on known values. Each draw has a point in `points` and a seed. As in Stan, its
    /// generated quantities are NaN if they reject it.
    pub fn evaluate_outputs(&self, points: &[f64], seeds: &[u64]) -> Result<Vec<f64>, Error> {
        let width = self.coordinates.len();
        on_own_thread(|| {
            check::same_size("the points", points.len(), "the seeds' parameters", seeds.len() * width)?;
            let mut rows = Vec::with_capacity(seeds.len() * self.columns().len());
            for (draw, &seed) in seeds.iter().enumerate() {
                graph::seed(seed);
                let mut interpreter = self.interpreter(Purpose::Evaluate);
                let mut blocks = 0;
                let outcome = self.transform(&mut interpreter, |at| points[draw * width + at].into()).and_then(|()| {
                    blocks = 2;
                    self.run_generated(&mut interpreter)
                });
                match outcome {
                    Ok(()) => blocks = 3,
                    Err(failure) if failure.kind() == FailureKind::Rejected => {}
                    Err(failure) => return Err(failure),
                }
                rows.extend(self.collect(&mut interpreter, blocks)?.iter().map(|x| x.known().unwrap_or(f64::NAN)));
            }
            Ok(rows)
        })
        .map_err(|failure| self.program_error(failure))
    }

    /// The point with these initial values. A parameter that they leave out keeps its coordinates in `fallback`.
    ///
    /// Those may be NaN, to see what was left out, unless the bounds of a given parameter depend on them.
    pub fn unconstrain(&self, inits: &Data, fallback: &[f64]) -> Result<Vec<f64>, Error> {
        on_own_thread(|| {
            check::same_size("the point", fallback.len(), "the parameters", self.coordinates.len())?;
            let (mut point, mut cursor, is_given) = (fallback.to_vec(), Cursor::new(self.dimension), Cell::new(false));
            let start = |interpreter: &mut Interpreter, declaration: &Declaration| {
                is_given.set(inits.value(&declaration.name).is_some());
                if is_given.get() {
                    read_given(interpreter, inits, declaration)
                } else {
                    interpreter.blank(&declaration.sized)
                }
            };
            let finish = |part: &Part| {
                let own = &mut point[cursor.advance(part)?];
                if is_given.get() {
                    own.copy_from_slice(&part.unconstrain()?);
                    return Ok(part.value.clone());
                }
                let own: Vec<_> = own.iter().map(|&x| Real::from(x)).collect();
                Ok(part.constrain(&own, &mut Vec::new()).unwrap_or_else(|_| part.value.clone()))
            };
            let mut interpreter = self.interpreter(Purpose::Evaluate);
            parameters::define(&mut interpreter, &self.program.parameters, self.keep_bounds, start, finish)?;
            Ok(point)
        })
        .map_err(|failure| Error::Data(format!("in the initial values, {}", self.render(&failure))))
    }
}
