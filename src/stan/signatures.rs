//! The types of Stan's library functions, read from `signatures.txt`, which explains its notation.
//!
//! Only the names are indexed at start-up. A function's forms are parsed when a program first calls it.

use std::borrow::Cow;
use std::fmt;
use std::sync::{LazyLock, OnceLock};

use rustc_hash::FxHashMap;

use super::types::{Type, list};

const CLASSES: [(&str, &str); 7] = [
    ("reals", "real|real[]|vector|row_vector"),
    ("ints", "int|int[]"),
    ("vectors", "vector|row_vector|vector[]|row_vector[]"),
    ("Real", "real|vector|row_vector|matrix"),
    ("Complex", "complex|complex_vector|complex_row_vector|complex_matrix"),
    ("Any", "int|Real|Complex"),
    ("Options", "(vector,real,int,int,int,int)"),
];

/// A type whose number of array dimensions may be left open.
#[derive(Debug)]
pub struct Shape {
    pub element: Type,
    pub dimensions: usize,
    /// Whether the form's open number of dimensions is added.
    pub open: bool,
}

/// What one argument must be.
#[derive(Debug)]
pub enum Pattern {
    /// One of these types.
    Value { options: Vec<Shape>, data_only: bool },
    /// A user function that is passed these arguments, and perhaps the caller's further ones.
    Callback { arguments: Vec<Pattern>, forwards: bool, returns: Shape },
    /// The further arguments of the last callback, one by one.
    Forwarded,
    /// The same, in a tuple.
    ForwardedTuple { data_only: bool },
}

/// One way to call a function.
#[derive(Debug)]
pub struct Form {
    pub arguments: Vec<Pattern>,
    pub returns: Shape,
    /// Whether the result is an array when any argument is a container.
    pub broadcasts: bool,
    /// Whether any type has an open number of dimensions.
    pub open: bool,
}

#[derive(Default)]
struct Entry {
    text: Vec<&'static str>,
    forms: OnceLock<Vec<Form>>,
}

static TABLE: LazyLock<FxHashMap<Cow<'static, str>, Entry>> = LazyLock::new(|| {
    let mut table = FxHashMap::<_, Entry>::with_capacity_and_hasher(640, Default::default());
    let mut rest = include_str!("signatures.txt");
    while !rest.is_empty() {
        let end = rest.match_indices('\n').find(|(at, _)| !rest[at + 1..].starts_with(' '));
        let line;
        (line, rest) = rest.split_at(end.map_or(rest.len(), |(at, _)| at + 1));
        let Some((names, forms)) = line.split_once(':').filter(|_| !line.starts_with('#')) else { continue };
        for name in names.split_ascii_whitespace() {
            let mut add = |name| table.entry(name).or_default().text.push(forms);
            let suffixes: &[&str] = match name.as_bytes().last() {
                Some(b'%') => &["cdf", "lcdf", "lccdf"],
                Some(b'~') => &["constrain", "jacobian"],
                _ => {
                    add(Cow::Borrowed(name));
                    continue;
                }
            };
            suffixes.iter().for_each(|suffix| add(Cow::Owned([&name[..name.len() - 1], suffix].concat())));
        }
    }
    table
});

/// The name of every function in Stan's library, in no particular order.
pub fn library_names() -> impl Iterator<Item = &'static str> {
    TABLE.keys().map(|name| &**name)
}

/// The forms of a library function; none if there is no such function.
pub fn forms(name: &str) -> &'static [Form] {
    TABLE.get(name).map_or(&[], |entry| {
        entry.forms.get_or_init(|| entry.text.iter().flat_map(|text| text.split(';')).flat_map(instances).collect())
    })
}

/// One form for each value of `T`.
fn instances(text: &str) -> Vec<Form> {
    match text.trim().strip_prefix("T=").and_then(|generic| generic.split_once(' ')) {
        Some((values, body)) => alternatives(values).iter().map(|value| form(&body.replace('T', value))).collect(),
        None => vec![form(text)],
    }
}

fn form(text: &str) -> Form {
    let (arguments, returns) = text.rsplit_once('>').expect("every form in the table has a result");
    Form {
        arguments: arguments.split_ascii_whitespace().map(pattern).collect(),
        returns: shape(&alternatives(returns.trim().trim_end_matches('?'))[0]),
        broadcasts: returns.contains('?'),
        open: text.contains('*'),
    }
}

fn pattern(text: &str) -> Pattern {
    if let Some((arguments, returns)) = text.strip_prefix('{').and_then(|inner| inner.split_once('>')) {
        return Pattern::Callback {
            forwards: arguments.ends_with("..."),
            arguments: arguments.split(',').filter(|&argument| argument != "...").map(pattern).collect(),
            returns: shape(returns.trim_end_matches('}')),
        };
    }
    let data_only = text.starts_with('!');
    match text.trim_start_matches('!') {
        "..." => Pattern::Forwarded,
        "(...)" => Pattern::ForwardedTuple { data_only },
        types => Pattern::Value { options: alternatives(types).iter().map(|text| shape(text)).collect(), data_only },
    }
}

/// Splits `a|b`, spelling out the classes.
fn alternatives(text: &str) -> Vec<String> {
    let spell_out = |option: &str| {
        let (name, suffix) = option.split_at(option.find(['*', '[']).unwrap_or(option.len()));
        match CLASSES.iter().find(|(class, _)| *class == name) {
            Some((_, members)) => alternatives(members).into_iter().map(|member| member + suffix).collect(),
            None => vec![option.to_owned()],
        }
    };
    text.split('|').flat_map(spell_out).collect()
}

fn shape(text: &str) -> Shape {
    if let Some(fields) = text.strip_prefix('(') {
        let fields = fields.trim_end_matches(')').split(',').map(|field| shape(field).with(0));
        return Shape { element: Type::Tuple(fields.collect()), dimensions: 0, open: false };
    }
    let element = Type::named(text.trim_end_matches(['*', '[', ']'])).expect("the table names only Stan's types");
    Shape { element, dimensions: text.matches('[').count(), open: text.contains('*') }
}

impl Shape {
    /// The number of array dimensions, given the form's open number.
    pub fn depth(&self, open: usize) -> usize {
        self.dimensions + if self.open { open } else { 0 }
    }

    /// The type, given the form's open number of dimensions.
    pub fn with(&self, open: usize) -> Type {
        self.element.clone().array(self.depth(open))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Pattern::Value { options, data_only } => {
                let options: Vec<_> = options.iter().map(|option| option.with(0).to_string()).collect();
                let options = options.join(" | ").replace("real | array[] real | vector | row_vector", "reals");
                write!(f, "{}{options}", if *data_only { "data " } else { "" })
            }
            Pattern::Callback { arguments, forwards, returns } => {
                let arguments = arguments.iter().map(Pattern::to_string).chain(forwards.then(|| "...".into()));
                write!(f, "{} f({})", returns.with(0), list(arguments))
            }
            Pattern::Forwarded => f.write_str("..."),
            Pattern::ForwardedTuple { .. } => f.write_str("tuple(...)"),
        }
    }
}
