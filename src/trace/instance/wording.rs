//! A failure as the user sees it.

use super::Instance;
use crate::error::{Error, Explanation, Place};
use crate::graph::Severity;
use crate::stan::ast::declarations;
use crate::stan::{Diagnostic, Span};
use crate::trace::constraint::element_name;
use crate::trace::{Failure, FailureKind};

/// Why the program gives no result at one point.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{explanation}")]
pub struct Objection {
    /// What follows from it.
    pub severity: Severity,
    /// The statement or expression that objects, if it is known.
    pub span: Option<Span>,
    /// The cause, an excerpt of the program, and the calls that led there.
    pub explanation: Box<Explanation>,
}

impl From<Objection> for Error {
    fn from(objection: Objection) -> Self {
        Self::Program(objection.explanation)
    }
}

impl Instance {
    /// The message, an excerpt, the calls that led there, and the data that may be to blame.
    pub(super) fn render(&self, failure: &Failure) -> Box<Explanation> {
        let sources = &self.program.sources;
        let Some((&span, calls)) = failure.spans().split_first() else { return failure.message().into() };
        let mut diagnostic = Diagnostic::new(span, failure.message());
        if failure.kind() == FailureKind::Untraceable {
            diagnostic =
                diagnostic.with_help("only `generated quantities` can do that; use fixed sizes and `if` instead");
        }
        if failure.kind() == FailureKind::Uncomputable {
            diagnostic =
                diagnostic.with_help("this is a limit of gpu-hmc, and rejecting the point would cut the posterior");
        }
        let mut explanation = Explanation::in_program(sources, diagnostic);
        explanation.calls = calls.iter().map(|&call| Place::new(sources, call)).collect();
        let mut words = failure.message().split(|character: char| !character.is_alphabetic());
        if words.any(|word| matches!(word, "nan" | "NaN" | "inf")) {
            explanation.notes.extend(self.data_that_are_not_finite());
        }
        explanation
    }

    /// A line for each variable that has such an element. They may be harmless, as marks of what is missing.
    fn data_that_are_not_finite(&self) -> impl Iterator<Item = String> {
        declarations(&self.program.data).filter_map(|declaration| {
            let value = &self.globals[declaration.slot];
            let scalars = value.reals();
            let mut odd = scalars.iter().enumerate().filter(|(_, x)| x.is_finite().is(0.0));
            let (at, first) = odd.next()?;
            let others = match odd.count() {
                0 => String::new(),
                more => format!(", and {more} more of its elements are not finite"),
            };
            Some(format!("in the data, `{}` is {first:?}{others}", element_name(&declaration.name, value, at)))
        })
    }

    pub(super) fn program_error(&self, failure: Failure) -> Error {
        Error::Program(self.render(&failure))
    }

    pub(super) fn objection(&self, failure: Failure) -> Objection {
        Objection {
            severity: failure.kind().severity().unwrap_or(Severity::Limit),
            span: failure.spans().first().copied(),
            explanation: self.render(&failure),
        }
    }
}
