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
    /// Every identifier in it.
    mentions: Vec<&'a str>,
}

/// The whole module for `kernel`: what `entry` needs of `prelude`, the shared maths and the kernel's own source.
pub(super) fn assemble(kernel: &Kernel, prelude: &[&str], entry: &str) -> String {
    let (directive, series) = match kernel.precision {
        Precision::F32 => ("", ELEMENTARY_F32),
        Precision::F64 => ("enable wgpu_f64;\n", ELEMENTARY_F64),
    };
    let mut declarations = Vec::new();
    for source in prelude.iter().chain(&[ROWS, series, ELEMENTARY, &kernel.source]) {
        split(source, &mut declarations);
    }
    let mut module = format!("{directive}alias real = {};\nconst TEAM: u32 = {}u;\n", kernel.precision, kernel.team);
    for (declaration, needed) in declarations.iter().zip(reachable(&declarations, entry)) {
        if needed {
            module.push_str(declaration.text);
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
            pending.extend(&declarations[index].mentions);
        }
    }
    needed
}

/// Cuts `source` after each `;` or `}` at module scope.
fn split<'a>(source: &'a str, declarations: &mut Vec<Declaration<'a>>) {
    let bytes = source.as_bytes();
    let in_word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii();
    let skip_past = |at: usize, end: &str| source[at..].find(end).map_or(source.len(), |found| at + found + end.len());
    let (mut at, mut depth, mut start, mut mentions) = (0, 0, None, Vec::new());
    while let Some(&byte) = bytes.get(at) {
        let from = at;
        at += 1;
        match (byte, bytes.get(at)) {
            (b' ' | b'\t' | b'\r' | b'\n', _) => continue,
            (b'/', Some(next @ (b'/' | b'*'))) => {
                at = skip_past(at + 1, if *next == b'/' { "\n" } else { "*/" });
                continue;
            }
            (b'{', _) => depth += 1,
            (b'}', _) => depth -= 1,
            _ if in_word(byte) => {
                at += bytes[at..].iter().take_while(|&&byte| in_word(byte)).count();
                if !byte.is_ascii_digit() {
                    mentions.push(&source[from..at]);
                }
            }
            _ => {}
        }
        let first = *start.get_or_insert(from);
        if depth == 0 && matches!(byte, b';' | b'}') {
            let mentions = std::mem::take(&mut mentions);
            declarations.push(Declaration { name: declared_name(&mentions), text: &source[first..at], mentions });
            start = None;
        }
    }
    if let Some(first) = start {
        declarations.push(Declaration { name: "", text: &source[first..], mentions });
    }
}

fn declared_name<'a>(words: &[&'a str]) -> &'a str {
    let keyword = |word: &&str| matches!(*word, "fn" | "const" | "var" | "struct" | "alias");
    let qualifier =
        |word: &&str| matches!(*word, "private" | "workgroup" | "uniform" | "storage" | "read" | "read_write");
    words.iter().copied().skip_while(|word| !keyword(word)).skip(1).find(|word| !qualifier(word)).unwrap_or("")
}
