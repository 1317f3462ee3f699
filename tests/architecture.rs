//! Imports follow the data. `docs/architecture.md` has the reasons.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// Each module may import only those before it.
const PIPELINE: &str = "threads builtin stan data error draws diagnostics graph trace exec plan ensemble record verdict \
                        model approximate search evidence fit output adapt run methods cli";

/// Modules that may import less than that, and all that they may.
const NARROWER: [(&str, &str); 7] = [
    ("stan", "threads"),
    ("data", ""),
    ("diagnostics", ""),
    ("exec", "threads graph"),
    ("verdict", "threads draws diagnostics record"),
    ("fit", "threads error draws diagnostics record verdict"),
    ("output", "threads error draws diagnostics record verdict fit"),
];

/// The same for the parts of `output`.
const OUTPUT: &str =
    "number sharing disk groups labels files zarr stan_csv store read stream methods table json report";

/// The code in a file or folder, without comments.
fn code(path: &Path) -> String {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| code(&entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    text.lines().filter(|line| !line.trim_start().starts_with("//")).flat_map(|line| [line, "\n"]).collect()
}

/// For each module in a folder, those beside it that it names after one of these prefixes.
fn imports(folder: &str, prefixes: &[&str]) -> BTreeMap<String, BTreeSet<String>> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
    let mut modules: BTreeMap<String, String> = BTreeMap::new();
    for path in entries.map(|entry| entry.unwrap().path()) {
        *modules.entry(path.file_stem().unwrap().to_str().unwrap().into()).or_default() += &code(&path);
    }
    modules.retain(|name, _| !["lib", "main", "mod", "internals"].contains(&name.as_str()));
    let named = |(name, code): (&String, &String)| {
        let paths = prefixes.iter().flat_map(|prefix| code.split(prefix).skip(1));
        let others = paths.flat_map(first_segments).filter(|&other| other != name && modules.contains_key(other));
        (name.clone(), others.map(String::from).collect())
    };
    modules.iter().map(named).collect()
}

/// `a` from `a::b`, and `a` and `c` from `{a::b, c}`.
fn first_segments(path: &str) -> Vec<&str> {
    let list = path.strip_prefix('{').and_then(|rest| rest.split(';').next());
    let paths = list.map_or_else(|| vec![path], |list| list.split(',').map(str::trim).collect());
    paths.into_iter().filter_map(|path| path.split(|c: char| !c.is_alphanumeric() && c != '_').next()).collect()
}

fn assert_in_order(imports: &BTreeMap<String, BTreeSet<String>>, order: &str) {
    assert!(imports.values().any(|imported| !imported.is_empty()));
    let place = |name: &str| {
        order.split_whitespace().position(|stage| stage == name).unwrap_or_else(|| panic!("give `{name}` a place"))
    };
    for (module, imported) in imports {
        let own = place(module);
        let later: Vec<_> = imported.iter().filter(|other| place(other) > own).collect();
        assert!(later.is_empty(), "`{module}` imports {later:?}, against the pipeline");
    }
}

#[test]
fn no_import_runs_against_the_pipeline() {
    let imports = imports("src", &["crate::"]);
    assert_in_order(&imports, PIPELINE);
    for (module, allowed) in NARROWER {
        let others: Vec<_> =
            imports[module].iter().filter(|&other| allowed.split(' ').all(|name| name != other)).collect();
        assert!(others.is_empty(), "`{module}` should know nothing of {others:?}");
    }
}

#[test]
fn the_stored_formats_do_not_import_each_other_in_a_circle() {
    assert_in_order(&imports("src/output", &["super::", "crate::output::"]), OUTPUT);
}

/// What one run of a program left in any other would reach the next run on its thread.
#[test]
fn every_thread_local_of_the_interpreter_is_one_that_is_reset() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let code = code(&source.join("graph")) + &code(&source.join("trace"));
    let blocks = code.split("thread_local! {").skip(1).filter_map(|rest| rest.split("\n}").next());
    let declarations = blocks.flat_map(|block| block.split("static ").skip(1));
    let names = BTreeSet::from_iter(declarations.filter_map(|declaration| declaration.split(':').next()));
    let reset = ["BUILDER", "CHECKS", "CONTEXT", "GENERATOR", "GUARD", "IS_EXACT", "LIMIT_MET", "MEMORY", "TRAP"];
    assert_eq!(names, reset.into(), "see `reset_thread`");
}
