//! Declarations: their sizes, their constraints, and their values from a data file.

use std::sync::Arc;

use super::Interpreter;
use crate::data::{Declared, Typed};
use crate::graph::Real;
use crate::stan::Type;
use crate::stan::ast::{Constraint, Declaration, Expr, SizedType, Statement, StatementKind};
use crate::trace::constraint::Rule;
use crate::trace::library::Rowwise;
use crate::trace::limits::allow_container;
use crate::trace::rows::Held;
use crate::trace::{Failure, Matrix, Result, Value};

/// What is done with each part of a variable that has one constraint: given its name, rule and value, it gives a value.
pub type Visitor<'a> = dyn FnMut(&str, &Rule, &Value) -> Result<Value> + 'a;

impl Interpreter<'_> {
    pub(super) fn declare(&mut self, declaration: &Declaration) -> Result<()> {
        let named = |failure: Failure| failure.within(&format!("`{}`", declaration.name));
        let blank = self.blank(&declaration.sized).map_err(named)?;
        self.define(declaration.slot, blank);
        let Some(value) = &declaration.value else { return Ok(()) };
        let value = self.hold(value)?;
        self.store_held(declaration.slot, value).map_err(named)
    }

    fn size(&mut self, expr: &Expr) -> Result<usize> {
        let size = self.known_int(expr)?;
        usize::try_from(size).map_err(|_| Failure::invalid(format!("the size is {size}, but must not be negative")))
    }

    fn sizes(&mut self, sizes: &[Expr]) -> Result<Vec<usize>> {
        sizes.iter().map(|size| self.size(size)).collect()
    }

    /// The value of a variable that has not been assigned to: NaN, or the least int.
    pub fn blank(&mut self, sized: &SizedType) -> Result<Value> {
        match sized {
            SizedType::Basic(Type::Int, ..) => Ok(Value::Int(f64::from(i32::MIN).into())),
            SizedType::Basic(Type::Real, ..) => Ok(Value::Real(f64::NAN.into())),
            _ => self.blank_inside(&mut Vec::new(), sized),
        }
    }

    /// [`Self::blank`], for the elements of an array with the dimensions `outer`.
    fn blank_inside(&mut self, outer: &mut Vec<usize>, sized: &SizedType) -> Result<Value> {
        let depth = outer.len();
        if let SizedType::Basic(_, sizes, _) | SizedType::Array(sizes, _) = sized {
            outer.extend(self.sizes(sizes)?);
            allow_container(outer)?;
        }
        let scalars = || vec![Real::from(f64::NAN); outer[depth..].iter().product()];
        let blank = match sized {
            SizedType::Basic(Type::Vector, ..) => Value::Vector(Arc::new(scalars())),
            SizedType::Basic(Type::RowVector, ..) => Value::RowVector(Arc::new(scalars())),
            SizedType::Basic(Type::Matrix, ..) => Matrix::new(outer[depth], outer[depth + 1], scalars()).into(),
            SizedType::Basic(Type::Int | Type::Real, ..) => self.blank(sized)?,
            SizedType::Basic(..) => {
                Value::tuple([f64::NAN; 2].map(|part| Real::from(part).into())).repeated(&outer[depth..])
            }
            SizedType::Array(_, element) => self.blank_inside(outer, element)?.repeated(&outer[depth..]),
            SizedType::Tuple(fields) => {
                Value::tuple(fields.iter().map(|field| self.blank_inside(outer, field)).collect::<Result<Vec<_>>>()?)
            }
        };
        self.budget.made(blank.size());
        outer.truncate(depth);
        Ok(blank)
    }

    /// What a data file must hold for this type.
    pub fn declared(&mut self, sized: &SizedType) -> Result<Declared> {
        Ok(match sized {
            SizedType::Basic(Type::Int, ..) => Declared::Int(Vec::new()),
            SizedType::Basic(ty, sizes, _) if ty.has_complex() => {
                Declared::Real([self.sizes(sizes)?, vec![2]].concat())
            }
            SizedType::Basic(_, sizes, _) => Declared::Real(self.sizes(sizes)?),
            SizedType::Tuple(fields) => {
                Declared::Tuple(Vec::new(), fields.iter().map(|field| self.declared(field)).collect::<Result<_>>()?)
            }
            SizedType::Array(sizes, element) => {
                let mut declared = self.declared(element)?;
                let (Declared::Int(shape) | Declared::Real(shape) | Declared::Tuple(shape, _)) = &mut declared;
                shape.splice(..0, self.sizes(sizes)?);
                declared
            }
        })
    }

    /// The variable that a data file holds.
    pub fn given(&mut self, sized: &SizedType, typed: &Typed) -> Result<Value> {
        if let (SizedType::Basic(Type::Matrix, sizes, _), Typed::Real(numbers)) = (sized, typed)
            && let [rows, columns] = self.sizes(sizes)?[..]
            && let Some(matrix) = Matrix::of_data(rows, columns, numbers.clone())
        {
            return Ok(matrix.into());
        }
        Ok(fill(&self.blank(sized)?, typed, &mut 0))
    }

    /// Rebuilds a variable by visiting its parts, in the order of Stan's unconstrained vector. Only tuples have several.
    pub fn map_constrained(
        &mut self,
        name: &str,
        sized: &SizedType,
        value: &Value,
        visit: &mut Visitor,
    ) -> Result<Value> {
        let element = if let SizedType::Array(_, element) = sized { element } else { sized };
        let mut parts = Vec::new();
        match (element, value) {
            (SizedType::Basic(_, _, constraint), _) => {
                let site = crate::graph::context();
                let rule = crate::graph::with_exactness(crate::graph::is_exact(), || self.rule(constraint))?;
                crate::graph::set_context(site);
                visit(name, &rule, value)
            }
            (SizedType::Tuple(fields), Value::Tuple(values)) => {
                for (at, (field, value)) in fields.iter().zip(values.iter()).enumerate() {
                    parts.push(self.map_constrained(&format!("{name}.{}", at + 1), field, value, visit)?);
                }
                Ok(Value::tuple(parts))
            }
            _ => {
                for (at, value) in value.elements().iter().enumerate() {
                    parts.push(self.map_constrained(&format!("{name}[{}]", at + 1), element, value, visit)?);
                }
                Ok(Value::array(parts))
            }
        }
    }

    fn rule(&mut self, constraint: &Constraint) -> Result<Rule> {
        let mut or = |expr: &Option<Expr>, default: f64| {
            expr.as_ref().map_or(Ok(Value::Real(default.into())), |expr| self.evaluate(expr))
        };
        Ok(match constraint {
            Constraint::None => Rule::Free,
            Constraint::Bounds(lower, upper) => Rule::Bounds(or(lower, f64::NEG_INFINITY)?, or(upper, f64::INFINITY)?),
            Constraint::Affine(offset, multiplier) => Rule::Affine(or(offset, 0.0)?, or(multiplier, 1.0)?),
            Constraint::Structured(structure) => Rule::Structured(*structure),
        })
    }

    /// Checks the constraints of the variables that these statements declare.
    pub fn check_constraints(&mut self, block: &[Statement]) -> Result<()> {
        for statement in block {
            if let StatementKind::Declare(declaration) = &statement.kind {
                let Declaration { name, sized, slot, span, .. } = &**declaration;
                let held = self.held(*slot).clone();
                let is_joint = matches!(sized, SizedType::Basic(_, _, Constraint::Structured(_)));
                let rowwise = (matches!(held, Held::Rows(_)) && !is_joint).then_some(Rowwise::SUMMED);
                let mut check = |name: &str, rule: &Rule, part: &Value| rule.check(name, part).map(|()| Value::Void);
                self.vectorised(statement.id, rowwise, &[held], |this, value| {
                    this.map_constrained(name, sized, &value[0], &mut check).map(|_| Real::ZERO.into())
                })
                .map_err(|failure| failure.at(*span))?;
            }
        }
        Ok(())
    }
}

/// Copies a file's elements from position `next` on, with the last index running fastest, into the shape of `blank`.
fn fill(blank: &Value, typed: &Typed, next: &mut usize) -> Value {
    let at = *next;
    if !matches!(blank, Value::Array(_)) {
        *next += if matches!(typed, Typed::Tuple(_)) { 1 } else { blank.size() };
    }
    match (blank, typed) {
        (Value::Array(elements), _) => Value::array(elements.iter().map(|element| fill(element, typed, next))),
        (_, Typed::Int(ints)) => Value::Int(f64::from(ints[at]).into()),
        (Value::Matrix(matrix), Typed::Real(reals)) => {
            Matrix::from_fn(matrix.rows(), matrix.columns(), |i, j| reals[at + i * matrix.columns() + j].into()).into()
        }
        (_, Typed::Real(reals)) => blank.with_reals(reals[at..].iter().map(|&x| x.into())),
        (_, Typed::Tuple(tuples)) => {
            Value::tuple(blank.elements().iter().zip(&tuples[at]).map(|(field, typed)| fill(field, typed, &mut 0)))
        }
    }
}
