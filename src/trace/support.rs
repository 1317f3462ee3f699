//! Refuses, before anything runs, a program that can reach something we do not have.

use super::interpreter::complex;
use super::library::Library;
use super::walk::{Part, Walk};
use super::{Failure, Result};
use crate::stan::ast::{Callee, Statement, declarations};
use crate::stan::{Program, Type};

/// Fails at the first unsupported use. Functions that are never called may hold anything.
pub fn check(program: &Program) -> Result<()> {
    // Its unconstrained numbers go column by column, and we hold it row by row.
    if let Some(found) = declarations(&program.parameters).find(|d| d.ty.any_leaf(&|ty| *ty == Type::ComplexMatrix)) {
        return Err(Failure::unsupported("a `complex_matrix` parameter is not supported").at(found.span));
    }
    let mut pending: Vec<&[Statement]> = vec![
        &program.generated_quantities,
        &program.model,
        &program.transformed_parameters,
        &program.parameters,
        &program.transformed_data,
        &program.data,
    ];
    if pending.iter().all(|block| block.is_empty()) {
        return Err(Failure::invalid("the program is empty: it declares no variable, and has no statement to run"));
    }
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
                    (name, Some(arity))
                        if Library::find(name, arity).or(Library::find_complex(name, arity)).is_none() =>
                    {
                        (format!("the function `{name}` with {arity} arguments"), span)
                    }
                    _ => return,
                },
                Part::Expr(expr) => match complex::operation(expr, &program.library) {
                    Some((name, operands))
                        if Library::has(name) && Library::find_complex(name, operands.len()).is_none() =>
                    {
                        (format!("`{name}` of complex numbers"), expr.span)
                    }
                    _ => return,
                },
                _ => return,
            };
            first.get_or_insert_with(|| Failure::unsupported(format!("{what} is not supported")).at(span));
        };
        Walk(visit).statements(statements);
    }
    first.map_or(Ok(()), Err)
}
