//! The description of a program that `stanc --info` prints.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::stan::ast::{Call, Callee, ExprKind, Statement, StatementKind, declarations};
use crate::stan::{Program, Type, find_include};
use crate::trace::walk::{Part, Walk};

const DISTRIBUTION_SUFFIXES: [&str; 7] = ["_lpdf", "_lpmf", "_lupdf", "_lupmf", "_cdf", "_lcdf", "_lccdf"];

/// `folders` are where its includes were looked for.
pub fn describe(program: &Program, folders: &[PathBuf]) -> Value {
    let is_distribution = |name: &String| DISTRIBUTION_SUFFIXES.iter().any(|suffix| name.ends_with(suffix));
    let (distributions, functions): (Vec<String>, Vec<String>) =
        library_calls(program).into_iter().partition(is_distribution);
    let included = program.sources.files[1..].iter().filter_map(|file| find_include(&file.name, folders));
    json!({
        "inputs": variables(&program.data),
        "parameters": variables(&program.parameters),
        "transformed parameters": variables(&program.transformed_parameters),
        "generated quantities": variables(&program.generated_quantities),
        "functions": functions,
        "distributions": distributions,
        "included_files": included.map(|path| path.display().to_string()).collect::<Vec<_>>(),
    })
}

fn variables(block: &[Statement]) -> Value {
    declarations(block).map(|declaration| (declaration.name.clone(), shape(&declaration.ty))).collect()
}

fn shape(ty: &Type) -> Value {
    let (element, array_dimensions) = ty.peel();
    let own_dimensions = match element {
        Type::Vector | Type::RowVector | Type::ComplexVector | Type::ComplexRowVector => 1,
        Type::Matrix | Type::ComplexMatrix => 2,
        _ => 0,
    };
    let scalar = match element {
        Type::Tuple(fields) => fields.iter().map(shape).collect(),
        Type::Int => json!("int"),
        _ if element.has_complex() => json!("complex"),
        _ => json!("real"),
    };
    json!({"type": scalar, "dimensions": array_dimensions + own_dimensions})
}

/// The library's functions that the program calls, with `~` as a call to `_lupdf` or `_lupmf`.
fn library_calls(program: &Program) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    let mut add = |call: &Call| {
        if let Callee::Library(index) = call.callee {
            let name = &program.library[index].name;
            names.insert(if call.unnormalized {
                name.replace("_lpdf", "_lupdf").replace("_lpmf", "_lupmf")
            } else {
                name.clone()
            });
        }
    };
    let mut walk = Walk(|part| match part {
        Part::Expr(expr) if let ExprKind::Call(call) = &expr.kind => add(call),
        Part::Statement(statement)
            if let StatementKind::Call(call) | StatementKind::Tilde(call, _) = &statement.kind =>
        {
            add(call)
        }
        _ => {}
    });
    let blocks = [
        &program.data,
        &program.transformed_data,
        &program.parameters,
        &program.transformed_parameters,
        &program.model,
        &program.generated_quantities,
    ];
    let bodies = program.functions.iter().map(|function| &function.body);
    blocks.into_iter().chain(bodies).for_each(|block| walk.statements(block));
    names
}
