//! The constants that a log density lacks, and that its integral needs.

use super::Instance;
use crate::error::Error;
use crate::graph::Graph;
use crate::stan::ast::{Constraint, Declaration, SizedType, Statement, StatementKind};
use crate::trace::Result;
use crate::trace::interpreter::{Interpreter, Purpose};
use crate::trace::limits::afresh;
use crate::trace::parameters::{self, Cursor};
use crate::trace::priors::{Ledger, Normalisation};
use crate::trace::walk::{Part, Walk};

impl Instance {
    /// What `~` and `_lupdf` leave out of the log density, at a point where that is finite.
    pub(crate) fn dropped_constants(&self, point: &[f64]) -> Result<f64, Error> {
        let in_full = afresh(|| self.run_model(&mut self.interpreter(Purpose::Evaluate), |at| point[at].into()));
        let in_full = in_full.map_err(|failure| self.program_error(failure))?.known().unwrap_or(f64::NAN);
        Ok(in_full - self.evaluate(point).log_density?)
    }

    /// What makes the prior integrate to one. It fails if nothing can.
    pub(crate) fn normalisation(&self) -> Result<Normalisation, Error> {
        let read = || {
            let mut found = Normalisation::default();
            Graph::record(|| {
                found = self.read_prior()?;
                Result::<_>::Ok(Vec::new())
            })?;
            Ok(found)
        };
        afresh(read).map_err(|failure| self.program_error(failure))
    }

    fn read_prior(&self) -> Result<Normalisation> {
        let program = &self.program;
        let mut interpreter = self.interpreter(Purpose::Density);
        self.drop_constants(&mut interpreter);
        let mut ledger = Ledger::default();
        let mut cursor = Cursor::new(self.dimension);
        let start = |interpreter: &mut Interpreter, declaration: &Declaration| interpreter.blank(&declaration.sized);
        parameters::define(&mut interpreter, &program.parameters, self.options, start, |part| {
            let coordinates = Vec::from_iter(cursor.advance(part)?.map(|at| self.input(at)));
            ledger.declare(part, &part.constrain(&coordinates, &mut Vec::new())?)
        })?;
        interpreter.ledger = Some(ledger);
        interpreter.run(&program.transformed_parameters)?;

        // A bound that the parameters' own bounds imply makes no check.
        let checks = || Graph::inspect(|graph| graph.checks.len());
        let earlier_checks = checks();
        for statement in program.transformed_parameters.iter().filter(|statement| declares_bounds(statement)) {
            interpreter.check_constraints(std::slice::from_ref(statement))?;
        }
        let mut may_reject = checks() > earlier_checks;
        let mut walk = Walk(|part| {
            may_reject |= matches!(part, Part::Statement(Statement { kind: StatementKind::Reject(_), .. }))
        });
        walk.statements(&program.transformed_parameters);
        walk.statements(&program.model);

        interpreter.run(&program.model)?;
        let target = interpreter.target();
        let ledger = interpreter.ledger.take().unwrap_or_default();
        Ok(Normalisation { may_reject, ..Normalisation::of(&ledger, target, &mut interpreter)? })
    }
}

fn declares_bounds(statement: &Statement) -> bool {
    let StatementKind::Declare(declaration) = &statement.kind else { return false };
    let element = if let SizedType::Array(_, element) = &declaration.sized { element } else { &declaration.sized };
    matches!(element, SizedType::Basic(_, _, Constraint::Bounds(..)))
}
