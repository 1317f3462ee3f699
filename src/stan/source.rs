//! Program text, places in it, and messages that point to them.

use std::ops::Range;

use codespan_reporting::diagnostic::{self, Label};
use codespan_reporting::files::{self, Files, SimpleFiles};
use codespan_reporting::term;

/// A range of bytes in one of a program's files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    /// The index of the file; the main one is 0.
    pub file: u32,
    /// The first byte.
    pub start: u32,
    /// One past the last byte.
    pub end: u32,
}

impl Span {
    /// From the start of this span to the end of `last`, if they are in one file.
    pub fn to(self, last: Span) -> Span {
        if self.file == last.file { Span { end: last.end.max(self.end), ..self } } else { self }
    }

    fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// A mistake in a program, found when it is checked or when it runs.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Diagnostic {
    /// Where it is.
    pub span: Span,
    /// What is wrong.
    pub message: String,
    /// What to try.
    pub help: Option<String>,
}

impl Diagnostic {
    /// A message without advice.
    pub fn new(span: Span, message: impl Into<String>) -> Self {
        Self { span, message: message.into(), help: None }
    }

    /// Adds advice.
    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

/// One file of a program.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct SourceFile {
    /// Its name in messages: as given for the main file, and as written after `#include` for the others.
    pub name: String,
    /// Its text.
    pub text: String,
}

/// The main file of a program, then the files that it includes. [`Program::from_sources`](super::Program::from_sources)
/// rebuilds the program from them without reading a disk.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Sources {
    /// The files, indexed by [`Span::file`].
    pub files: Vec<SourceFile>,
}

/// Longer lines are not worth quoting in a message.
const LONGEST_EXCERPT: usize = 400;

impl Sources {
    /// The text that a span covers.
    pub fn text(&self, span: Span) -> &str {
        self.files.get(span.file as usize).and_then(|file| file.text.get(span.range())).unwrap_or_default()
    }

    /// The file, line and column of the start of a span.
    pub fn position(&self, span: Span) -> (&str, usize, usize) {
        let Some(file) = self.files.get(span.file as usize) else { return ("", 1, 1) };
        let place = files::SimpleFile::new("", &file.text).location((), span.start as usize);
        place.map_or((&file.name, 1, 1), |at| (&file.name, at.line_number, at.column_number))
    }

    /// `file:line:column` of the start of a span.
    pub fn location(&self, span: Span) -> String {
        let (file, line, column) = self.position(span);
        format!("{file}:{line}:{column}")
    }

    /// The message, then file, line, an excerpt with a caret, and the advice. It has no leading `error:`.
    pub fn render(&self, diagnostic: &Diagnostic) -> String {
        let place = self.excerpt(diagnostic.span).unwrap_or_else(|| format!("  at {}", self.location(diagnostic.span)));
        let help = diagnostic.help.as_ref().map_or(String::new(), |help| format!("\n  help: {help}"));
        // Control characters in a program must not reach a terminal.
        let text = format!("{}\n{place}{help}", diagnostic.message);
        text.replace(|character: char| character.is_control() && character != '\n', "\u{fffd}")
    }

    /// The first line of a span, underlined.
    pub fn excerpt(&self, span: Span) -> Option<String> {
        let file = self.files.get(span.file as usize)?;
        let (before, after) = file.text.split_at_checked(span.start as usize)?;
        let rest = after.find(['\r', '\n']).unwrap_or(after.len());
        if before.rsplit('\n').next()?.len() + rest > LONGEST_EXCERPT {
            return None;
        }
        let mut files = SimpleFiles::new();
        let label =
            Label::primary(files.add(&file.name, &file.text), before.len()..span.range().end.min(before.len() + rest));
        let report = diagnostic::Diagnostic::error().with_label(label);
        let text = term::emit_into_string(&term::Config::default(), &files, &report).ok()?;
        Some(text.split_once('\n')?.1.trim_end().to_owned())
    }
}
