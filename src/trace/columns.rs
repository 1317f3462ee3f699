//! The scalar outputs of a program: their names as CmdStanPy gives them, in Stan's order.

use std::fmt::Write;

use super::{Result, Value, limits};
use crate::draws::{Column, Role};

/// The columns of the variables added so far.
#[derive(Default)]
pub struct Columns {
    pub columns: Vec<Column>,
    /// For each column, its position among the [`Value::reals`] of all the variables.
    pub positions: Vec<usize>,
}

impl Columns {
    /// Adds the columns of a variable of this shape.
    pub fn add(&mut self, name: &str, role: Role, shape: &Value) -> Result<()> {
        let start = self.columns.len();
        // A column's name takes several times the room of a number.
        limits::allow_container(&[start + shape.reals().len(), 4])
            .map_err(|_| super::Failure::limit(format!("`{name}` has too many elements to store its draws")))?;
        self.add_part(name, role, &shape.refill(&mut (start..).map(|position| (position as f64).into())));
        Ok(())
    }

    /// Adds a value whose scalars are their own positions. The first index runs fastest.
    fn add_part(&mut self, name: &str, role: Role, numbered: &Value) {
        let shape = numbered.shape();
        let mut index = vec![0; shape.len()];
        for _ in 0..shape.iter().product() {
            let mut name = name.to_owned();
            for (at, position) in index.iter().enumerate() {
                write!(name, "{}{}", if at == 0 { '[' } else { ',' }, position + 1).expect("a string takes any text");
            }
            name.extend((!index.is_empty()).then_some(']'));
            match element(numbered, &index) {
                Value::Tuple(fields) => {
                    for (at, field) in fields.iter().enumerate() {
                        self.add_part(&format!("{name}:{}", at + 1), role, field);
                    }
                }
                scalar => {
                    self.positions.extend(scalar.int().map(|position| position as usize));
                    self.columns.push(Column { name, role, integer: scalar.is_int() });
                }
            }
            for (position, &size) in index.iter_mut().zip(&shape) {
                *position = (*position + 1) % size;
                if *position > 0 {
                    break;
                }
            }
        }
    }
}

fn element(value: &Value, index: &[usize]) -> Value {
    match (value, index) {
        (Value::Array(elements), [at, rest @ ..]) => element(&elements[*at], rest),
        (Value::Vector(elements) | Value::RowVector(elements), [at]) => elements[*at].into(),
        (Value::Matrix(matrix), &[row, column]) => matrix[(row, column)].into(),
        _ => value.clone(),
    }
}
