//! The one error type of the public interface.
//!
//! A variant says whose fault it was; its [`Explanation`] says what was wrong, where, why and what to try. A divergence
//! or a failure to converge is no error: it is recorded in the [`Fit`](crate::fit::Fit).

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use crate::{data, stan};

/// A result whose error is this crate's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a model could not be compiled, sampled, stored or read back.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The Stan program is invalid, or uses something that cannot be run.
    #[error(transparent)]
    Program(Box<Explanation>),
    /// The data, initial values or metric do not fit the program.
    #[error(transparent)]
    Data(Box<Explanation>),
    /// A setting is out of range, or two settings conflict.
    #[error("{0}")]
    Settings(String),
    /// No such device exists, or it failed.
    #[error(transparent)]
    Device(Box<Explanation>),
    /// Sampling could not start or go on, as when the program rejects every initial point.
    #[error(transparent)]
    Sampling(Box<Explanation>),
    /// A stored result is damaged, is in the way, or does not belong with this run.
    #[error(transparent)]
    Store(Box<Explanation>),
    /// The operating system refused to read or write a file.
    #[error("cannot {action} {}: {source}", path.display())]
    File {
        /// What was tried: "read" or "write".
        action: &'static str,
        /// The file or folder concerned.
        path: PathBuf,
        /// The operating system's reason.
        source: io::Error,
    },
    /// The run was cancelled before it had any draws.
    #[error("interrupted before any draws were kept")]
    Interrupted,
}

/// The parts of an error's message. Printing it joins them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Explanation {
    /// What is wrong.
    pub message: String,
    /// Where, in the program or in a data file.
    pub place: Option<Place>,
    /// What to try.
    pub help: Option<String>,
    /// The calls of user functions that led there, innermost first.
    pub calls: Vec<Place>,
    /// Whatever else may explain it, such as what the program last printed.
    pub notes: Vec<String>,
    /// The error behind this one, which [`source`](std::error::Error::source) gives.
    cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// A place in a file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// The file, as it was named.
    pub file: String,
    /// The line, from 1.
    pub line: usize,
    /// The column, from 1.
    pub column: usize,
    /// The bytes concerned, in a program.
    pub span: Option<std::ops::Range<usize>>,
    /// The line with that part underlined, unless it is too long.
    excerpt: Option<String>,
}

impl Error {
    /// The parts of the message, for an error that has more than a line of text.
    pub fn explanation(&self) -> Option<&Explanation> {
        match self {
            Self::Program(parts)
            | Self::Data(parts)
            | Self::Device(parts)
            | Self::Sampling(parts)
            | Self::Store(parts) => Some(parts),
            Self::Settings(_) | Self::File { .. } | Self::Interrupted => None,
        }
    }

    /// Whether a run that ends in it has found fault with the model, and not with its surroundings.
    pub(crate) fn is_of_the_model(&self) -> bool {
        matches!(self, Self::Program(_) | Self::Data(_) | Self::Sampling(_))
    }

    /// For `map_err` on a read of `path`.
    pub(crate) fn reading(path: &Path) -> impl Fn(io::Error) -> Error + '_ {
        |source| Error::File { action: "read", path: path.to_owned(), source }
    }

    /// For `map_err` on a write to `path`.
    pub(crate) fn writing(path: &Path) -> impl Fn(io::Error) -> Error + '_ {
        |source| Error::File { action: "write", path: path.to_owned(), source }
    }
}

impl Explanation {
    /// A message, and the error behind it.
    pub(crate) fn because(message: String, cause: impl std::error::Error + Send + Sync + 'static) -> Box<Self> {
        Box::new(Self { message, cause: Some(Arc::new(cause)), ..Self::default() })
    }

    /// An error of a lower layer, in its own words.
    pub(crate) fn of(cause: impl std::error::Error + Send + Sync + 'static) -> Box<Self> {
        Self::because(cause.to_string(), cause)
    }

    /// A mistake in a program.
    pub(crate) fn in_program(sources: &stan::Sources, diagnostic: stan::Diagnostic) -> Box<Self> {
        let stan::Diagnostic { span, message, help } = diagnostic;
        Box::new(Self { message, place: Some(Place::new(sources, span)), help, ..Self::default() })
    }

    /// The same, with some words on the occasion put first.
    pub(crate) fn after(mut self: Box<Self>, opening: &str) -> Box<Self> {
        self.message.insert_str(0, opening);
        self
    }
}

impl Place {
    pub(crate) fn new(sources: &stan::Sources, span: stan::Span) -> Self {
        let (file, line, column) = sources.position(span);
        let bytes = span.start as usize..span.end as usize;
        Self { file: file.into(), line, column, span: Some(bytes), excerpt: sources.excerpt(span) }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, output: &mut fmt::Formatter) -> fmt::Result {
        write!(output, "{}:{}:{}", self.file, self.line, self.column)
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, output: &mut fmt::Formatter) -> fmt::Result {
        let mut lines = vec![self.message.clone()];
        lines.extend(self.place.iter().map(|place| place.excerpt.clone().unwrap_or_else(|| format!("  at {place}"))));
        lines.extend(self.help.iter().map(|help| format!("  help: {help}")));
        lines.extend(self.calls.iter().map(|call| format!("  called from {call}")));
        lines.extend(self.notes.iter().map(|note| format!("  {note}")));
        // Control characters in a program must not reach a terminal.
        let is_unsafe = |character: char| character.is_control() && character != '\n';
        output.write_str(&lines.join("\n").replace(is_unsafe, "\u{fffd}"))
    }
}

impl std::error::Error for Explanation {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.as_deref().map(|cause| cause as _)
    }
}

impl From<String> for Box<Explanation> {
    fn from(message: String) -> Self {
        Box::new(Explanation { message, ..Explanation::default() })
    }
}

impl From<&str> for Box<Explanation> {
    fn from(message: &str) -> Self {
        message.to_owned().into()
    }
}

impl From<stan::Error> for Error {
    fn from(error: stan::Error) -> Self {
        let message = error.to_string();
        Self::Program(match error {
            stan::Error::Invalid { diagnostic, sources } => Explanation::in_program(&sources, diagnostic),
            stan::Error::Read { source, .. } | stan::Error::Thread(source) => Explanation::because(message, source),
        })
    }
}

impl From<data::Error> for Error {
    fn from(error: data::Error) -> Self {
        let text = error.to_string();
        Self::Data(match error {
            data::Error::Read { source, .. } => Explanation::because(text, source),
            data::Error::Syntax { name, line, column, message } => {
                let place = Some(Place { file: name, line, column, ..Place::default() });
                Box::new(Explanation { message, place, ..Explanation::default() })
            }
            data::Error::Mismatch { message, help } => {
                Box::new(Explanation { message, help, ..Explanation::default() })
            }
        })
    }
}
