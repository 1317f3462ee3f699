//! The scalar outputs of a program: their names as CmdStanPy gives them, in Stan's order.

use std::fmt::Write;

use super::{Failure, Result, Value, limits};
use crate::draws::{Column, Role};
use crate::stan::Type;
use crate::stan::ast::Declaration;

/// The columns of the variables added so far.
#[derive(Default)]
pub struct Columns {
    pub columns: Vec<Column>,
    /// For each column, its position among the [`Value::reals`] of all the variables.
    pub positions: Vec<usize>,
    /// How many of those there are, with or without a column.
    pub scalars: usize,
}

impl Columns {
    /// Adds the columns of a variable of this shape.
    pub fn add(&mut self, Declaration { name, ty, .. }: &Declaration, role: Role, shape: &Value) -> Result<()> {
        let start = self.columns.len();
        // A column's name takes several times the room of a number.
        limits::allow_container(&[start + shape.reals().len(), 4])
            .map_err(|_| Failure::limit(format!("`{name}` has too many elements to store its draws")))?;
        self.add_part(name, ty, role, &shape.refill(&mut (start..).map(|position| (position as f64).into())));
        self.scalars = self.columns.len();
        Ok(())
    }

    /// Drops the columns that are not wanted.
    pub fn retain(&mut self, is_wanted: impl Fn(&Column) -> bool) {
        let all = std::mem::take(&mut self.columns).into_iter().zip(std::mem::take(&mut self.positions));
        (self.columns, self.positions) = all.filter(|(column, _)| is_wanted(column)).unzip();
    }

    /// Adds a value whose scalars are their own positions. The first index runs fastest.
    fn add_part(&mut self, name: &str, ty: &Type, role: Role, numbered: &Value) {
        let shape = numbered.shape();
        let mut index = vec![0; shape.len()];
        for _ in 0..shape.iter().product() {
            let mut name = name.to_owned();
            for (at, position) in index.iter().enumerate() {
                write!(name, "{}{}", if at == 0 { '[' } else { ',' }, position + 1).expect("a string takes any text");
            }
            let close = if index.is_empty() { "" } else { "]" };
            match (element(numbered, &index), ty.peel().0) {
                (Value::Tuple(fields), Type::Tuple(types)) => {
                    for (at, (field, ty)) in fields.iter().zip(types.iter()).enumerate() {
                        self.add_part(&format!("{name}{close}:{}", at + 1), ty, role, field);
                    }
                }
                (Value::Tuple(parts), _) => {
                    let open = if index.is_empty() { '[' } else { ',' };
                    self.add_scalar(format!("{name}{open}real]"), role, &parts[0]);
                    self.add_scalar(format!("{name}{open}imag]"), role, &parts[1]);
                }
                (scalar, _) => self.add_scalar(name + close, role, &scalar),
            }
            for (position, &size) in index.iter_mut().zip(&shape) {
                *position = (*position + 1) % size;
                if *position > 0 {
                    break;
                }
            }
        }
    }

    fn add_scalar(&mut self, name: String, role: Role, numbered: &Value) {
        self.positions.extend(numbered.int().map(|position| position as usize));
        self.columns.push(Column { name, role, integer: numbered.is_int() });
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
