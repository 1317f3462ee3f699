//! A failure as the user sees it.

use std::fmt::Write;

use super::Instance;
use crate::error::Error;
use crate::graph::Severity;
use crate::stan::ast::declarations;
use crate::stan::{Diagnostic, Span};
use crate::trace::constraint::element_name;
use crate::trace::{Failure, FailureKind};

/// Why the program gives no result at one point.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Objection {
    /// What follows from it.
    pub severity: Severity,
    /// The statement or expression that objects, if it is known.
    pub span: Option<Span>,
    /// The cause, an excerpt of the program, and the calls that led there.
    pub message: String,
}

impl From<Objection> for Error {
    fn from(objection: Objection) -> Self {
        Self::Program(objection.message)
    }
}

impl Instance {
    /// The message, an excerpt, the calls that led there, and the data that may be to blame.
    pub(super) fn render(&self, failure: &Failure) -> String {
        let sources = &self.program.sources;
        let Some((&span, calls)) = failure.spans().split_first() else { return failure.to_string() };
        let mut diagnostic = Diagnostic::new(span, failure.message());
        if failure.kind() == FailureKind::Untraceable {
            diagnostic =
                diagnostic.with_help("only `generated quantities` can do that; use fixed sizes and `if` instead");
        }
        if failure.kind() == FailureKind::Uncomputable {
            diagnostic =
                diagnostic.with_help("this is a limit of gpu-hmc, and rejecting the point would cut the posterior");
        }
        let mut text = sources.render(&diagnostic);
        for &call in calls {
            let _ = write!(text, "\n  called from {}", sources.location(call));
        }
        let mut words = failure.message().split(|character: char| !character.is_alphabetic());
        if words.any(|word| matches!(word, "nan" | "NaN" | "inf")) {
            text.extend(self.data_that_are_not_finite());
        }
        text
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
            Some(format!("\n  in the data, `{}` is {first:?}{others}", element_name(&declaration.name, value, at)))
        })
    }

    pub(super) fn program_error(&self, failure: Failure) -> Error {
        Error::Program(self.render(&failure))
    }

    pub(super) fn objection(&self, failure: Failure) -> Objection {
        Objection {
            severity: failure.kind().severity().unwrap_or(Severity::Limit),
            span: failure.spans().first().copied(),
            message: self.render(&failure),
        }
    }
}
