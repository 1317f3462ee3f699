//! A program bound to its data.

mod constants;
mod runs;
mod wording;

use std::cell::Cell;
use std::sync::Arc;

pub use runs::{Evaluation, Generated, OutputGraph, Randomness};
pub use wording::Objection;

use super::columns::Columns;
use super::interpreter::{Interpreter, Marks, Purpose};
use super::library::check;
use super::limits::afresh;
use super::parameters::{self, Coordinate, Cursor, Part};
use super::{Failure, Result, Value, support};
use crate::data::{self, Data};
use crate::draws::{Column, Role};
use crate::error::{Error, Explanation};
use crate::graph::{self, Graph, Real};
use crate::stan::Program;
use crate::stan::ast::{Declaration, declarations};

/// How a program is bound.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Seeds the random numbers of `transformed data`.
    pub seed: u64,
    /// Leaves parameters with `lower` and `upper` untransformed; their coordinates then have bounds.
    pub keep_bounds: bool,
    /// What the program is compiled for. A method that needs another view compiles it again, so this only saves time.
    pub view: View,
}

/// What a point is, and what the density there includes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum View {
    /// The posterior of the unconstrained parameters.
    #[default]
    Posterior,
    /// The same without the Jacobian, whose mode is that of the constrained parameters.
    WithoutJacobian,
    /// One of those two, for a caller that wants the columns of only a few points. They are interpreted, not compiled.
    Optimum {
        /// Whether it is the first.
        jacobian: bool,
    },
    /// A point holds the parameters' own values. The `model` block is left out, so the density is 0 where they are valid.
    GivenDraws,
}

/// A program whose data have been read and checked, and whose `transformed data` has run.
pub struct Instance {
    program: Arc<Program>,
    marks: Arc<Marks>,
    options: Options,
    /// The variables that were asked for, or none if all have columns.
    pub(crate) variables: Vec<String>,
    /// The data and transformed data, by slot.
    globals: Vec<Value>,
    /// Whether `transformed data` drew random numbers.
    pub(crate) has_random_data: bool,
    printed: String,
    columns: Columns,
    coordinates: Vec<Coordinate>,
    dimension: usize,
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
        let marks = Arc::new(Marks::new(&program));
        let mut instance = Self {
            program,
            marks,
            options,
            variables: Vec::new(),
            globals,
            has_random_data: false,
            printed,
            columns,
            coordinates,
            dimension: 0,
        };
        let mut blame: fn(Box<Explanation>) -> Error = Error::Program;
        let outcome = afresh(|| {
            let program = instance.program.clone();
            support::check(&program)?;
            graph::seed(options.seed);
            let marks = instance.marks.clone();
            let mut interpreter = Interpreter::new(&program, &marks, &[], Purpose::Evaluate);
            instance.globals = vec![Value::Void; program.slots.len()];
            blame = Error::Data;
            for (at, declaration) in declarations(&program.data).enumerate() {
                let value = read_given(&mut interpreter, data, declaration).map_err(|f| f.at(declaration.span))?;
                instance.globals[declaration.slot] = value.clone();
                interpreter.define(declaration.slot, value);
                interpreter.check_constraints(&program.data[at..=at])?;
            }
            blame = Error::Program;
            let block = &program.transformed_data;
            let outcome = interpreter.run(block).and_then(|()| interpreter.check_constraints(block));
            instance.printed = std::mem::take(&mut interpreter.printed);
            outcome?;
            instance.has_random_data = graph::has_drawn_since(options.seed);
            for declaration in declarations(block) {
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
                let mut explanation = instance.render(&failure);
                explanation.notes.push(format!("the program last printed:\n    {last}"));
                Err(blame(explanation))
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
        parameters::define(interpreter, &program.parameters, self.options, start, |part| {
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

    /// Drops the columns that belong neither to a parameter nor to one of these variables.
    pub(crate) fn keep_only(&mut self, variables: &[String]) {
        self.columns.retain(|column| column.role == Role::Parameter || column.is_among(variables));
        self.variables = variables.to_vec();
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
        let mut interpreter = Interpreter::new(&self.program, &self.marks, &self.globals, purpose);
        interpreter.has_jacobian = matches!(self.options.view, View::Posterior | View::Optimum { jacobian: true });
        interpreter
    }

    /// The point with these initial values. A parameter that they leave out keeps its coordinates in `fallback`.
    ///
    /// Those may be NaN, to see what was left out, unless the bounds of a given parameter depend on them.
    pub fn unconstrain(&self, inits: &Data, fallback: &[f64]) -> Result<Vec<f64>, Error> {
        afresh(|| {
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
            parameters::define(&mut interpreter, &self.program.parameters, self.options, start, finish)?;
            Ok(point)
        })
        .map_err(|failure| Error::Data(self.render(&failure).after("in the initial values, ")))
    }
}
