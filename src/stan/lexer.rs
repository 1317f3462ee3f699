//! Splits a program into tokens, splicing in the files that it includes.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8};

use super::older::{OlderSyntax, Removed};
use super::{Diagnostic, MAX_NODES, SourceFile, Sources, Span};

/// The most text in a program, counting a file each time that it is included.
const MAX_BYTES: usize = 64 << 20;
const MAX_INCLUDES: usize = 1000;

/// Longest first, so that the first match is the right one.
const SYMBOLS: [&str; 41] = [
    "%/%", ".*=", "./=", ".*", "./", ".^", "||", "&&", "==", "!=", "<=", ">=", "+=", "-=", "*=", "/=", "{", "}", "(",
    ")", "[", "]", "<", ">", ",", ";", "|", "?", ":", "!", "-", "+", "^", "'", "*", "/", "%", "\\", "~", "=", ".",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An identifier or a keyword.
    Word,
    Int,
    /// Also `.1`, which may turn out to be a tuple index.
    Real,
    Imaginary,
    /// A string, with its quotes.
    Text,
    Symbol,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub kind: Kind,
    pub span: Span,
}

/// Reads a program's file: UTF-8, or UTF-16 with a byte order mark. Comments are often neither, so stray bytes are
/// replaced. The mark stays, since stored runs have it in their fingerprint.
pub fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    // A file that was cut short must stay too long.
    let marked = Encoding::for_bom(&bytes).filter(|_| bytes.len() <= MAX_BYTES);
    Ok(marked.map_or(UTF_8, |(encoding, _)| encoding).decode_without_bom_handling(&bytes).0.into_owned())
}

/// The file that `#include name` reads.
pub fn find_include(name: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    // Stan reads even `/a/b.stan` from an include folder.
    let places = |folder: &PathBuf| [folder.join(name.trim_start_matches('/')), folder.join(name)];
    folders.iter().flat_map(places).find(|path| path.is_file())
}

/// The tokens of the first file, ending with [`Kind::End`]. Included files are added to `sources`.
pub fn tokenize(sources: &mut Sources, folders: &[PathBuf], older: &mut OlderSyntax) -> Result<Vec<Token>, Diagnostic> {
    if sources.files.is_empty() {
        return Err(Diagnostic::new(Span::default(), "the program has no text"));
    }
    let mut lexer =
        Lexer { sources, folders, older, tokens: Vec::new(), open: Vec::new(), included: Vec::new(), bytes: 0 };
    lexer.file(0, Span::default())?;
    let last = lexer.tokens.last().map_or(Span::default(), |token| token.span);
    lexer.tokens.push(Token { kind: Kind::End, span: Span { start: last.end, ..last } });
    Ok(lexer.tokens)
}

struct Lexer<'a> {
    sources: &'a mut Sources,
    folders: &'a [PathBuf],
    older: &'a mut OlderSyntax,
    tokens: Vec<Token>,
    /// The files that are being read, outermost first.
    open: Vec<usize>,
    /// The name in each `#include` so far.
    included: Vec<String>,
    bytes: usize,
}

/// What starts at one place in the text.
pub enum Piece {
    Token(Kind),
    Blank,
    HashComment,
    Include(String),
    Mistake(String, &'static str),
}

impl Lexer<'_> {
    fn file(&mut self, file: usize, included_at: Span) -> Result<(), Diagnostic> {
        let too_long = |span| Diagnostic::new(span, "the program is too long").with_help("move numbers to a data file");
        self.bytes += self.sources.files[file].text.len();
        if self.bytes > MAX_BYTES {
            return Err(too_long(included_at));
        }
        self.open.push(file);
        let mut at = 0;
        while let Some((piece, length)) = next_piece(&self.sources.files[file].text[at..]) {
            let span = Span { file: file as u32, start: at as u32, end: (at + length) as u32 };
            match piece {
                Piece::Token(_) if self.tokens.len() == MAX_NODES => return Err(too_long(span)),
                Piece::Token(kind) => self.tokens.push(Token { kind, span }),
                Piece::Blank => {}
                Piece::HashComment => self.older.add(Removed::HashComment, span),
                Piece::Include(name) => self.include(name, span)?,
                Piece::Mistake(message, help) => return Err(Diagnostic::new(span, message).with_help(help)),
            }
            at += length;
        }
        self.open.pop();
        Ok(())
    }

    fn include(&mut self, name: String, span: Span) -> Result<(), Diagnostic> {
        let repeated = self.included.contains(&name);
        self.included.push(name.clone());
        if self.included.len() > MAX_INCLUDES {
            return Err(Diagnostic::new(span, format!("the program has more than {MAX_INCLUDES} includes")));
        }
        match self.sources.files.iter().skip(1).position(|file| file.name == name).map(|index| index + 1) {
            Some(file) if self.open.contains(&file) => Err(Diagnostic::new(span, format!("`{name}` includes itself"))),
            // As in Stan, a file of functions counts only the first time.
            Some(_) if repeated && name.ends_with(".stanfunctions") => Ok(()),
            Some(file) => self.file(file, span),
            None => {
                let text = self.load(&name, span)?;
                self.sources.files.push(SourceFile { name, text });
                self.file(self.sources.files.len() - 1, span)
            }
        }
    }

    fn load(&self, name: &str, span: Span) -> Result<String, Diagnostic> {
        let path = find_include(name, self.folders).ok_or_else(|| {
            Diagnostic::new(span, format!("cannot find the included file `{name}`"))
                .with_help("put it beside the program's file, or add its folder to the include paths")
        })?;
        read_text(&path).map_err(|error| Diagnostic::new(span, format!("cannot read {}: {error}", path.display())))
    }
}

/// The piece at the start of `text`, with its length.
pub fn next_piece(text: &str) -> Option<(Piece, usize)> {
    let first = text.chars().next()?;
    let run = |test: fn(char) -> bool| text.find(|character| !test(character)).unwrap_or(text.len());
    let in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let in_line = |c: char| c != '\n' && c != '\r';
    let mistake = |message: &str, help, length| (Piece::Mistake(message.into(), help), length);
    Some(match first {
        _ if first.is_ascii_whitespace() || first == '\u{feff}' => (Piece::Blank, first.len_utf8()),
        _ if first.is_ascii_alphabetic() => (Piece::Token(Kind::Word), run(in_word)),
        '0'..='9' => number(text.as_bytes()),
        '.' if text.as_bytes().get(1).is_some_and(u8::is_ascii_digit) => number(text.as_bytes()),
        '/' if text.starts_with("//") => (Piece::Blank, run(in_line)),
        '/' if text.starts_with("/*") => match text[2..].find("*/") {
            Some(end) => (Piece::Blank, end + 4),
            None => mistake("this comment is never closed", "end it with `*/`", 2),
        },
        '"' => match enclosed(text, '"') {
            Some(inner) => (Piece::Token(Kind::Text), inner.len() + 2),
            None => mistake("this string is never closed", "end it with `\"` on the same line", 1),
        },
        '#' if text[1..].split(|c| !in_word(c)).next() == Some("include") => include(text)
            .unwrap_or_else(|| mistake("this `#include` names no file", "write `#include \"file.stan\"`", 1)),
        '#' => (Piece::HashComment, run(in_line)),
        _ => match SYMBOLS.iter().find(|symbol| text.starts_with(**symbol)) {
            Some(symbol) => (Piece::Token(Kind::Symbol), symbol.len()),
            None => mistake(
                &format!("unexpected character {first:?}"),
                "names start with an ASCII letter, and go on with letters, digits and `_`",
                first.len_utf8(),
            ),
        },
    })
}

/// What lies between the first character and `close`, if that is on the same line.
fn enclosed(text: &str, close: char) -> Option<&str> {
    let (inner, rest) = text[1..].split_at(text[1..].find([close, '\n', '\r'])?);
    rest.starts_with(close).then_some(inner)
}

fn include(text: &str) -> Option<(Piece, usize)> {
    let rest = text.strip_prefix("#include")?.strip_prefix(char::is_whitespace)?.trim_start();
    let (name, quotes) = match rest.chars().next() {
        Some('"') => (enclosed(rest, '"')?, 2),
        Some('<') => (enclosed(rest, '>')?, 2),
        _ => (rest.split(char::is_whitespace).next()?, 0),
    };
    Some((Piece::Include(name.into()), text.len() - rest.len() + name.len() + quotes))
}

fn number(text: &[u8]) -> (Piece, usize) {
    let digit = |at: usize| text.get(at).is_some_and(u8::is_ascii_digit);
    let digits = |start: usize| {
        let separator = |at: usize| at > start && text.get(at) == Some(&b'_') && digit(at + 1);
        (start..).find(|&at| !digit(at) && !separator(at)).unwrap_or(start)
    };
    let whole = digits(0);
    let mut end = if text.get(whole) == Some(&b'.') { digits(whole + 1) } else { whole };
    let exponent = end + 1 + usize::from(matches!(text.get(end + 1), Some(b'+' | b'-')));
    if matches!(text.get(end), Some(b'e' | b'E')) && digit(exponent) {
        end = digits(exponent);
    }
    match text.get(end) {
        Some(b'i') => (Piece::Token(Kind::Imaginary), end + 1),
        _ => (Piece::Token(if end == whole { Kind::Int } else { Kind::Real }), end),
    }
}
