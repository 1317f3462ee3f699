//! A cursor over the bytes of a data file, and the numbers that both formats share.

use super::Error;

/// How deeply arrays and tuples may nest.
pub const MAX_DEPTH: usize = 128;

/// The powers of ten that an f64 holds exactly.
const POWERS_OF_TEN: [f64; 16] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

pub struct Scanner<'a> {
    pub name: &'a str,
    pub text: &'a str,
    pub at: usize,
    /// Whether `#` starts a comment.
    pub comments: bool,
}

impl<'a> Scanner<'a> {
    /// The next byte that is not blank.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\t' | b'\r' | b'\n' => self.at += 1,
                b'#' if self.comments => drop(self.take_while(|byte| byte != b'\n' && byte != b'\r')),
                byte => return Some(byte),
            }
        }
    }

    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    pub fn expect(&mut self, byte: u8) -> Result<(), Error> {
        if self.eat(byte) { Ok(()) } else { Err(self.expected(&format!("`{}`", char::from(byte)))) }
    }

    /// After an item: takes a comma and says that more follow, or takes `close`.
    #[inline]
    pub fn more(&mut self, close: u8) -> Result<bool, Error> {
        match self.peek() {
            Some(byte) if byte == b',' || byte == close => {
                self.at += 1;
                if byte == b',' && self.peek() == Some(close) {
                    return Err(self.error("remove the comma before this, since nothing follows it"));
                }
                Ok(byte == b',')
            }
            _ => Err(self.expected(&format!("`,` or `{}`", char::from(close)))),
        }
    }

    /// `test` must treat all bytes outside ASCII alike.
    pub fn take_while(&mut self, test: impl Fn(u8) -> bool) -> &'a str {
        let rest = &self.text[self.at..];
        let taken = &rest[..rest.bytes().position(|byte| !test(byte)).unwrap_or(rest.len())];
        self.at += taken.len();
        taken
    }

    /// The string that starts here, with its quotes and escapes.
    pub fn quoted(&mut self) -> Result<&'a str, Error> {
        let start = self.at;
        let bytes = self.text.as_bytes();
        let mut end = start + 1;
        while *bytes.get(end).ok_or_else(|| self.error("this string is never closed"))? != bytes[start] {
            end += 1 + usize::from(bytes[end] == b'\\');
        }
        self.at = end + 1;
        Ok(&self.text[start..self.at])
    }

    /// The number that starts here, if one does: decimal digits, `Inf`, `Infinity` or `NaN`, with any sign.
    #[inline]
    pub fn number(&mut self) -> Option<f64> {
        let start = self.at;
        let bytes = self.text.as_bytes();
        let negative = bytes.get(start) == Some(&b'-');
        let mut end = start + usize::from(negative);
        let mut digits = 0;
        let mut mantissa = 0u64;
        let mut point = None;
        loop {
            match bytes.get(end) {
                Some(&digit @ b'0'..=b'9') => {
                    mantissa = mantissa.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
                    digits += 1;
                }
                Some(b'.') if point.is_none() => point = Some(digits),
                _ => break,
            }
            end += 1;
        }
        // `L` marks an int in R.
        let continues = |byte: &&u8| (byte.is_ascii_alphanumeric() || b"+-.".contains(byte)) && **byte != b'L';
        let tail = bytes[end..].iter().take_while(continues).count();
        let value = if tail == 0 && (1..POWERS_OF_TEN.len()).contains(&digits) {
            // Both operands are exact, so the quotient is correctly rounded.
            let size = mantissa as f64 / POWERS_OF_TEN[point.map_or(0, |point| digits - point)];
            if negative { -size } else { size }
        } else {
            self.text[start..end + tail].parse().ok()?
        };
        self.at = end + tail;
        Some(value)
    }

    pub fn expected(&mut self, what: &str) -> Error {
        self.peek();
        let word = self.text[self.at..].split([' ', '\t', '\r', '\n']).next().unwrap_or_default();
        let found = if word.is_empty() { "the end of the file".into() } else { format!("`{}`", excerpt(word)) };
        self.error(&format!("expected {what}, found {found}"))
    }

    pub fn error(&self, message: &str) -> Error {
        let before = &self.text[..self.at];
        let column = 1 + before.rsplit('\n').next().unwrap_or_default().chars().count();
        Error::Syntax {
            name: self.name.into(),
            line: 1 + before.matches('\n').count(),
            column,
            message: message.into(),
        }
    }
}

/// The start of some text, fit to be shown on a terminal.
pub fn excerpt(text: &str) -> String {
    text.chars().take(40).map(|character| if character.is_control() { '\u{fffd}' } else { character }).collect()
}
