//! Data and initial values: named arrays of numbers, read from JSON or R dump or built in memory.
//!
//! A reader keeps what the file holds, whatever its type. A value is judged only when a program asks for it with its
//! declared type and sizes ([`Data::get`]), so unused variables may hold anything.

mod declared;
mod json;
mod rdump;
mod scanner;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use declared::{Declared, Typed};
use serde::{Deserialize, Serialize};

/// A value as it was given, before a declaration says what it must be.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Value {
    /// A scalar (empty shape) or a rectangular array. Ints and booleans are held as reals, which is exact.
    Numbers {
        /// The sizes, outermost first.
        shape: Vec<usize>,
        /// The elements, with the last index running fastest.
        #[serde(with = "bits")]
        values: Arc<Vec<f64>>,
    },
    /// A tuple.
    Tuple(Vec<Value>),
    /// An array whose elements are not numbers of one shape: tuples, or a mistake.
    List(Vec<Value>),
    /// Something that no Stan variable can hold, described for a message: `null`, `the text "NA"`.
    Other(String),
}

impl Value {
    /// A scalar.
    pub fn scalar(value: f64) -> Value {
        Value::array(Vec::new(), vec![value])
    }

    /// An array from elements with the last index running fastest.
    pub fn array(shape: Vec<usize>, values: Vec<f64>) -> Value {
        Value::Numbers { shape, values: Arc::new(values) }
    }

    /// A tuple, if the keys are `"1"`, `"2"` and so on.
    pub fn from_fields(mut fields: BTreeMap<String, Value>) -> Value {
        let tuple: Option<Vec<_>> = (1..=fields.len()).map(|position| fields.remove(&position.to_string())).collect();
        tuple.map_or_else(|| Value::Other("an object with keys other than \"1\", \"2\", ...".into()), Value::Tuple)
    }
}

/// Reals as their bits, since JSON has no infinities or NaN.
mod bits {
    use std::sync::Arc;

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(values: &[f64], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(values.iter().map(|value| value.to_bits()))
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Arc<Vec<f64>>, D::Error> {
        Ok(Arc::new(Vec::<u64>::deserialize(deserializer)?.into_iter().map(f64::from_bits).collect()))
    }
}

/// Named values. Cloning shares the numbers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Data {
    variables: BTreeMap<String, Value>,
}

/// Why data were refused.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file could not be read.
    #[error("cannot read {}: {source}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// The cause.
        source: std::io::Error,
    },
    /// The text is neither JSON nor R dump.
    #[error("{name}:{line}:{column}: {message}")]
    Syntax {
        /// The file.
        name: String,
        /// The line, from one.
        line: usize,
        /// The column, from one.
        column: usize,
        /// What is wrong.
        message: String,
    },
    /// A variable is missing or does not fit its declaration.
    #[error("{message}")]
    Mismatch {
        /// What is wrong, naming the variable and the index.
        message: String,
        /// What to try.
        help: Option<String>,
    },
}

impl Error {
    /// Names the variable in which a syntax error lies, if `depth` is that of a variable.
    fn within(mut self, variable: &str, depth: usize) -> Error {
        if let (Error::Syntax { message, .. }, 0) = (&mut self, depth) {
            *message = format!("in `{}`: {message}", scanner::excerpt(variable));
        }
        self
    }
}

/// Reads a file or a pipe, but only the start of one that is plainly not text, since it may have no end.
fn read_bytes(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut file = BufReader::new(std::fs::File::open(path)?);
    let start = file.fill_buf()?;
    // UTF-16 has runs of two zero bytes, where a character such as U+4E00 follows a Latin one.
    if start.windows(3).any(|run| run == [0, 0, 0]) {
        return Ok(start.to_vec());
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl Data {
    /// Reads a JSON or R dump file, telling them apart by their content.
    pub fn read(path: &Path) -> Result<Data, Error> {
        let bytes = read_bytes(path).map_err(|source| Error::Read { path: path.into(), source })?;
        Data::parse(&path.display().to_string(), &bytes)
    }

    /// Parses JSON or R dump text, which messages call `name`.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Data, Error> {
        // A byte order mark, as PowerShell writes, turns this to UTF-16. Stray bytes can only matter in names and
        // strings, and are replaced.
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        let mut scanner = scanner::Scanner { name, text: &text, at: 0, comments: false };
        match scanner.peek() {
            Some(b'{') => json::parse(&mut scanner),
            Some(b'[') => Err(scanner.error("expected one JSON object of named variables, found an array")),
            _ => rdump::parse(&mut scanner::Scanner { comments: true, ..scanner }),
        }
    }

    /// Adds or replaces a variable.
    pub fn insert(&mut self, name: impl Into<String>, value: Value) {
        self.variables.insert(name.into(), value);
    }

    /// The value of a variable, as it was given.
    pub fn value(&self, name: &str) -> Option<&Value> {
        self.variables.get(name)
    }

    /// All variables, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.variables.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// The value of a variable, checked against its declaration. One without elements may be absent.
    pub fn get(&self, name: &str, declared: &Declared) -> Result<Typed, Error> {
        declared::get(self, name, declared)
    }
}
