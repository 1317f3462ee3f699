//! Joins a kernel to its prelude, and keeps only the declarations that the entry point reaches.
//!
//! Parsing is most of the time that a small kernel takes to load, and a kernel uses little of the maths it is given.

use rustc_hash::FxHashMap;

use super::{ExecError, Kernel, Precision};

const ROWS: &str = include_str!("../../shaders/prelude/rows.wgsl");
const ELEMENTARY: &str = include_str!("../../shaders/math/elementary.wgsl");
const ELEMENTARY_F32: &str = include_str!("../../shaders/math/elementary_f32.wgsl");
const ELEMENTARY_F64: &str = include_str!("../../shaders/math/elementary_f64.wgsl");

/// The WGSL built-ins that the CPU executor runs as their `real_` namesakes.
const BORROWED: [(&str, &str); 7] = [
    ("exp", "real_exp"),
    ("log", "real_log"),
    ("sin", "real_sin"),
    ("cos", "real_cos"),
    ("tanh", "real_tanh"),
    ("atan", "real_atan"),
    ("pow", "real_pow"),
];

/// One declaration at module scope.
struct Declaration<'a> {
    name: &'a str,
    text: &'a str,
}

/// The whole module for `kernel`: what `entry` needs of `prelude`, the shared maths and the kernel's own source.
pub(super) fn assemble(kernel: &Kernel, prelude: &[&str], entry: &str) -> String {
    let (directive, series) = match kernel.precision {
        Precision::F32 => ("", ELEMENTARY_F32),
        Precision::F64 => ("enable wgpu_f64;\n", ELEMENTARY_F64),
    };
    let sources = prelude.iter().copied().chain([ROWS, series, ELEMENTARY, &kernel.source]);
    let declarations: Vec<Declaration> = sources.flat_map(declarations).collect();
    let mut module = format!("{directive}alias real = {};\nconst TEAM: u32 = {}u;\n", kernel.precision, kernel.team);
    for (declaration, _) in declarations.iter().zip(reachable(&declarations, entry)).filter(|pair| pair.1) {
        for line in code(declaration.text) {
            module.push_str(line);
            module.push('\n');
        }
    }
    module
}

pub(super) fn parse(source: &str) -> Result<naga::Module, ExecError> {
    naga::front::wgsl::parse_str(source).map_err(|error| ExecError::InvalidShader(error.emit_to_string(source)))
}

fn reachable(declarations: &[Declaration], entry: &str) -> Vec<bool> {
    // A name declared twice keeps both declarations, so that the parser reports it.
    let mut unreached: FxHashMap<&str, Vec<usize>> = FxHashMap::default();
    for (index, declaration) in declarations.iter().enumerate() {
        unreached.entry(declaration.name).or_default().push(index);
    }
    for (builtin, function) in BORROWED {
        let indices = unreached.get(function).cloned().unwrap_or_default();
        unreached.entry(builtin).or_default().extend(indices);
    }
    let mut needed = vec![false; declarations.len()];
    // What has no name is an assertion or a mistake, and the parser should see both.
    let mut pending = vec![entry, ""];
    while let Some(name) = pending.pop() {
        for index in unreached.remove(name).unwrap_or_default() {
            needed[index] = true;
            pending.extend(words(declarations[index].text));
        }
    }
    needed
}

/// The lines of `text`, without indentation or comments.
fn code(text: &str) -> impl Iterator<Item = &str> {
    text.split('\n')
        .map(|line| {
            let comment = line.as_bytes().windows(2).position(|pair| pair == b"//");
            line[..comment.unwrap_or(line.len())].trim_ascii()
        })
        .filter(|line| !line.is_empty())
}

/// The names and keywords in `text`.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let pieces =
        code(text).flat_map(|line| line.split(|c: char| c.is_ascii() && !c.is_ascii_alphanumeric() && c != '_'));
    pieces.filter(|piece| piece.starts_with(|c: char| !c.is_ascii_digit()))
}

/// Cuts `source` after each `;` or `}` at module scope. Kernels have no block comments.
fn declarations(mut source: &str) -> impl Iterator<Item = Declaration<'_>> {
    std::iter::from_fn(move || {
        let (mut bytes, mut depth) = (source.as_bytes().iter(), 0);
        while let Some(&byte) = bytes.find(|byte| matches!(byte, b'{' | b'}' | b';' | b'/')) {
            match byte {
                b'/' if bytes.as_slice().starts_with(b"/") => drop(bytes.find(|&&byte| byte == b'\n')),
                b'{' => depth += 1,
                b'}' if depth > 1 => depth -= 1,
                b'}' => break,
                b';' if depth == 0 => break,
                _ => {}
            }
        }
        let text;
        (text, source) = source.split_at(source.len() - bytes.len());
        (!text.is_empty()).then(|| Declaration { name: declared_name(text), text })
    })
}

fn declared_name(text: &str) -> &str {
    let keyword = |word: &&str| matches!(*word, "fn" | "const" | "var" | "struct" | "alias");
    let qualifier =
        |word: &&str| matches!(*word, "private" | "workgroup" | "uniform" | "storage" | "read" | "read_write");
    words(text).skip_while(|word| !keyword(word)).skip(1).find(|word| !qualifier(word)).unwrap_or("")
}
