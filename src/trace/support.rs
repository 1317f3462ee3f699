//! Refuses, before anything runs, a program that can reach something we do not have.

use super::library::Library;
use super::walk::{Part, Walk};
use super::{Failure, Result};
use crate::stan::Program;
use crate::stan::ast::{Callee, Statement, StatementKind};

/// Fails at the first unsupported use. Functions that are never called may hold anything.
pub fn check(program: &Program) -> Result<()> {
    let mut pending: Vec<&[Statement]> = vec![
        &program.generated_quantities,
        &program.model,
        &program.transformed_parameters,
        &program.parameters,
        &program.transformed_data,
        &program.data,
    ];
    let mut reached = vec![false; program.functions.len()];
    let mut first = None;
    while let Some(statements) = pending.pop() {
        let visit = |part| {
            let (what, span) = match part {
                Part::Use(Callee::User(index), ..) if !std::mem::replace(&mut reached[index], true) => {
                    return pending.push(&program.functions[index].body);
                }
                Part::Use(Callee::Library(index), arity, span) => match (&program.library[index].name, arity) {
                    (name, _) if !Library::has(name) => (format!("the function `{name}`"), span),
                    (name, Some(arity)) if Library::find(name, arity).is_none() => {
                        (format!("the function `{name}` with {arity} arguments"), span)
                    }
                    _ => return,
                },
                Part::Expr(expr) if expr.ty.has_complex() => ("a complex number".into(), expr.span),
                Part::Statement(Statement { kind: StatementKind::Declare(variable), .. })
                    if variable.ty.has_complex() =>
                {
                    (format!("the complex variable `{}`", variable.name), variable.span)
                }
                _ => return,
            };
            first.get_or_insert_with(|| Failure::unsupported(format!("{what} is not supported")).at(span));
        };
        Walk(visit).statements(statements);
    }
    first.map_or(Ok(()), Err)
}
