//! Why running a Stan program stopped.

use std::fmt;

use crate::graph::Severity;
use crate::stan::Span;

/// The result of running part of a program.
pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// What follows from a [`Failure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// A value is outside its domain, or the program called `reject`: the point has zero density.
    Rejected,
    /// The program or its data is wrong: sizes that do not match, an index out of range, `fatal_error`.
    Invalid,
    /// Stan could compute it at this point, but our library cannot.
    Uncomputable,
    /// It runs on known values, but not on values that depend on parameters or random numbers.
    Untraceable,
    /// It is valid Stan that we cannot run.
    Unsupported,
    /// It goes past a limit on time, size or depth.
    Limit,
}

impl FailureKind {
    /// What follows when it happens at only some points. Other kinds are failures of the whole program.
    pub(super) fn severity(self) -> Option<Severity> {
        match self {
            Self::Rejected => Some(Severity::Rejection),
            Self::Uncomputable => Some(Severity::Limit),
            Self::Invalid => Some(Severity::Error),
            Self::Untraceable | Self::Unsupported | Self::Limit => None,
        }
    }
}

/// A failure and its place in the program. It is boxed to keep the interpreter's results small.
#[derive(Clone, Debug)]
pub struct Failure(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: FailureKind,
    message: String,
    spans: Vec<Span>,
}

impl Failure {
    /// A failure that has no place yet; the interpreter adds it.
    #[cold]
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), spans: Vec::new() }))
    }

    /// See [`FailureKind::Rejected`].
    pub fn rejected(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Rejected, message)
    }

    /// See [`FailureKind::Invalid`].
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Invalid, message)
    }

    /// See [`FailureKind::Untraceable`].
    pub fn untraceable(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Untraceable, message)
    }

    /// See [`FailureKind::Unsupported`].
    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Unsupported, message)
    }

    /// See [`FailureKind::Limit`].
    pub fn limit(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Limit, message)
    }

    /// What follows from it.
    pub fn kind(&self) -> FailureKind {
        self.0.kind
    }

    /// What went wrong, without the place.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Where it happened, then the calls of user functions that led there, innermost first.
    pub fn spans(&self) -> &[Span] {
        &self.0.spans
    }

    /// Places it at `span`, unless it has a place already.
    #[cold]
    pub(super) fn at(mut self, span: Span) -> Self {
        if self.0.spans.is_empty() {
            self.0.spans.push(span);
        }
        self
    }

    /// Notes that it passed through the call at `span`. Recursion is noted once.
    #[cold]
    pub(super) fn called_from(mut self, span: Span) -> Self {
        if !self.0.spans.contains(&span) {
            self.0.spans.push(span);
        }
        self
    }

    /// Starts the message with the name of what failed, unless the failure lies in the user's own code.
    #[cold]
    pub(super) fn within(mut self, name: &str) -> Self {
        if self.0.spans.is_empty() {
            self.0.message = format!("{name}: {}", self.0.message);
        }
        self
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl std::error::Error for Failure {}
