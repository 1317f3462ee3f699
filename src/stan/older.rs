//! The syntax that Stan has removed, and the one note that tells of its use.
//!
//! The lexer, the parser and the checker read it with its old meaning, and only where today's Stan would refuse the
//! program. So no valid program changes its meaning.

use super::types::list;
use super::{Sources, Span};

/// A kind of syntax that Stan once had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removed {
    HashComment,
    ArrayBrackets,
    Arrow,
    KeywordAsName,
    LogProbVariable,
    /// A function that was renamed or replaced.
    Function {
        old: &'static str,
        new: &'static str,
    },
    LogSuffix,
    CdfComma,
    RealCondition,
    NestedSlice,
    LibraryName,
    JacobianSuffix,
}

impl Removed {
    fn describe(self) -> String {
        let (old, new) = match self {
            Self::HashComment => ("# ...", "// ..."),
            Self::ArrayBrackets => ("real y[N]", "array[N] real y"),
            Self::Arrow => ("<-", "="),
            Self::LogProbVariable => ("lp__", "target"),
            Self::Function { old, new } => (old, new),
            Self::LogSuffix => ("f_log(y, ...)", "f_lpdf(y | ...)"),
            Self::CdfComma => ("f_cdf(y, ...)", "f_cdf(y | ...)"),
            Self::RealCondition => ("if (x)", "if (x != 0)"),
            Self::NestedSlice => ("x[a:b][j] =", "x[a:b, j] ="),
            Self::KeywordAsName => return "a name that is now a keyword".into(),
            Self::LibraryName => return "a function whose name is now the library's".into(),
            Self::JacobianSuffix => return "an ordinary function whose name ends in `_jacobian`".into(),
        };
        format!("`{old}` for `{new}`")
    }
}

/// The first use of each kind of removed syntax in a program.
#[derive(Clone, Debug, Default)]
pub struct OlderSyntax(Vec<(Removed, Span)>);

impl OlderSyntax {
    pub(super) fn add(&mut self, kind: Removed, span: Span) {
        if self.0.iter().all(|&(seen, _)| seen != kind) {
            self.0.push((kind, span));
        }
    }

    pub(super) fn is_used(&self) -> bool {
        !self.0.is_empty()
    }

    pub(super) fn note(&self, sources: &Sources) -> Option<String> {
        let uses = self.0.iter().map(|&(kind, span)| format!("{} ({})", kind.describe(), sources.location(span)));
        self.is_used()
            .then(|| format!("older syntax that Stan has removed is read with its old meaning: {}", list(uses)))
    }
}
