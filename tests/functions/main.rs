//! Stan's scalar functions and distributions, run through compiled kernels.

mod draws;
mod edges;
mod limits;
mod matrices;
mod values;

use gpu_hmc::fit::Role;
use gpu_hmc::model::Model;
use gpu_hmc::model::Options;

fn compile(program: &str) -> Model {
    Model::from_text(program, "{}", Options::default()).unwrap_or_else(|error| panic!("{error}\n{program}"))
}

/// The last column of the program's outputs, for `count` draws at which its one parameter is 1.
fn last_column(model: &Model, count: usize) -> Vec<f64> {
    let keys: Vec<_> = (0..count as u64).collect();
    model.outputs(&vec![1.0; count], &keys, Role::Generated).unwrap().pop().unwrap()
}

/// The expression with each literal that has a decimal point replaced, in order.
fn replace_literals(expression: &str, mut replace: impl FnMut(f64) -> String) -> String {
    let is_literal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let words = expression.split_inclusive(|c| !is_literal(c)).map(|piece| {
        let word = piece.trim_end_matches(|c| !is_literal(c));
        match word.parse() {
            Ok(value) if word.contains('.') => replace(value) + &piece[word.len()..],
            _ => piece.to_owned(),
        }
    });
    words.collect()
}

/// The same expression, with each literal that has a decimal point made to depend on the parameter `p`.
fn on_parameter(expression: &str) -> String {
    replace_literals(expression, |literal| format!("({literal:e} + (p - p))"))
}
