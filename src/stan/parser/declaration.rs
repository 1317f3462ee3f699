//! Declarations and types.

use std::ops::RangeInclusive;

use super::{Parser, Result};
use crate::stan::ast::{Constraint, SizedType, Structure};
use crate::stan::older::Removed;
use crate::stan::syntax::{Expr, Statement, StatementKind};
use crate::stan::{Diagnostic, Span, Type};

/// A constrained type: its constraint, its basic type, and how many sizes it is written with.
fn structured(keyword: &str) -> Option<(Structure, Type, RangeInclusive<usize>)> {
    Some(match keyword {
        "simplex" => (Structure::Simplex, Type::Vector, 1..=1),
        "ordered" => (Structure::Ordered, Type::Vector, 1..=1),
        "positive_ordered" => (Structure::PositiveOrdered, Type::Vector, 1..=1),
        "unit_vector" => (Structure::UnitVector, Type::Vector, 1..=1),
        "sum_to_zero_vector" => (Structure::SumToZeroVector, Type::Vector, 1..=1),
        "sum_to_zero_matrix" => (Structure::SumToZeroMatrix, Type::Matrix, 2..=2),
        "row_stochastic_matrix" => (Structure::RowStochastic, Type::Matrix, 2..=2),
        "column_stochastic_matrix" => (Structure::ColumnStochastic, Type::Matrix, 2..=2),
        "corr_matrix" => (Structure::Correlation, Type::Matrix, 1..=1),
        "cov_matrix" => (Structure::Covariance, Type::Matrix, 1..=1),
        "cholesky_factor_corr" => (Structure::CholeskyCorrelation, Type::Matrix, 1..=1),
        "cholesky_factor_cov" => (Structure::CholeskyCovariance, Type::Matrix, 1..=2),
        _ => return None,
    })
}

pub(super) fn starts_type(word: &str) -> bool {
    matches!(word, "array" | "tuple") || Type::named(word).is_some() || structured(word).is_some()
}

fn misplaced_constraint(span: Span) -> Diagnostic {
    Diagnostic::new(span, "local variables and functions cannot have constraints").with_help(
        "use a plain `int`, `real`, `vector` or `matrix`; only a block's top level has constraints, and `model` has none",
    )
}

impl<'a> Parser<'a> {
    pub(super) fn declaration(&mut self, may_constrain: bool, may_assign: bool) -> Result<Statement<'a>> {
        let start = self.token().span;
        let mut sized = self.sized_type(may_constrain)?;
        let first = self.name()?;
        let sizes_follow = self.peek() == "[";
        if sizes_follow {
            sized = self.sizes_after_name(sized)?;
        }
        let mut first = Some(first);
        let variables = self.commas(|parser| {
            let name = first.take().map_or_else(|| parser.name(), Ok)?;
            if parser.peek() == "[" || sizes_follow && parser.peek() == "," {
                return Err(Diagnostic::new(
                    parser.token().span,
                    "a name with sizes after it needs a declaration of its own",
                )
                .with_help("put all the sizes before the type: `array[M, N] real x, y;`"));
            }
            if !may_assign && parser.peek() == "=" {
                return Err(Diagnostic::new(parser.token().span, "data and parameters cannot be given a value here")
                    .with_help("declare it in `transformed data` or `transformed parameters`"));
            }
            Ok((name, if parser.eat("=") { Some(parser.expression()?) } else { None }))
        })?;
        self.expect(";")?;
        Ok(Statement { span: self.since(start), kind: StatementKind::Declare(Box::new(sized), variables) })
    }

    fn sized_type(&mut self, may_constrain: bool) -> Result<SizedType<Expr<'a>>> {
        let inner = |parser: &mut Self| parser.nested(|parser| parser.sized_type(may_constrain));
        if self.eat("array") {
            self.expect("[")?;
            let sizes = self.list("]", Self::expression)?;
            let element = self.element(sizes.len(), inner)?;
            return Ok(SizedType::Array(sizes, Box::new(element)));
        }
        if self.eat("tuple") {
            return self.fields(inner).map(SizedType::Tuple);
        }
        let keyword = self.token().span;
        let (ty, constraint, counts) = if let Some((structure, ty, counts)) = structured(self.peek()) {
            self.advance();
            (ty, Constraint::Structured(structure), counts)
        } else {
            let ty = self.basic_type()?;
            let count =
                if ty.is_scalar() { 0 } else { 1 + usize::from(matches!(ty, Type::Matrix | Type::ComplexMatrix)) };
            (ty, self.constraint()?, count..=count)
        };
        if !may_constrain && !matches!(constraint, Constraint::None) {
            return Err(misplaced_constraint(self.since(keyword)));
        }
        let mut sizes = if !ty.is_scalar() && self.eat("[") { self.list("]", Self::expression)? } else { Vec::new() };
        if !counts.contains(&sizes.len()) {
            let (name, example) = (self.sources.text(keyword), if *counts.end() == 1 { "N" } else { "M, N" });
            return Err(Diagnostic::new(self.since(keyword), format!("this `{name}` has {} sizes", sizes.len()))
                .with_help(format!("write `{name}[{example}]`, with any bounds before the sizes")));
        }
        if ty == Type::Matrix && sizes.len() == 1 {
            sizes.push(sizes[0].clone());
        }
        Ok(SizedType::Basic(ty, sizes, constraint))
    }

    /// The element type of an array.
    fn element<T>(&mut self, dimensions: usize, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.peek() == "array" {
            return Err(self
                .expected("the type of the elements")
                .with_help("write all sizes in one list: `array[M, N]`"));
        }
        self.depth += dimensions;
        let element = self.nested(parse);
        self.depth -= dimensions;
        element
    }

    /// The fields of a tuple type.
    fn fields<T>(&mut self, field: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("(")?;
        let first = field(self)?;
        self.tuple_after(first, field)
    }

    fn basic_type(&mut self) -> Result<Type> {
        let ty = Type::named(self.peek()).ok_or_else(|| self.expected("a type"))?;
        self.advance();
        Ok(ty)
    }

    fn constraint(&mut self) -> Result<Constraint<Expr<'a>>> {
        const KEYS: [&str; 4] = ["lower", "upper", "offset", "multiplier"];
        let start = self.token().span;
        if !self.eat("<") {
            return Ok(Constraint::None);
        }
        let mut values = [const { None }; 4];
        self.list(">", |parser| {
            let key = KEYS.iter().position(|&key| key == parser.peek()).filter(|&key| values[key].is_none());
            let key =
                key.ok_or_else(|| parser.expected("`lower`, `upper`, `offset` or `multiplier`, each at most once"))?;
            parser.advance();
            parser.expect("=")?;
            values[key] = Some(parser.bound()?);
            Ok(())
        })?;
        match values {
            [lower, upper, None, None] => Ok(Constraint::Bounds(lower, upper)),
            [None, None, offset, multiplier] => Ok(Constraint::Affine(offset, multiplier)),
            _ => Err(Diagnostic::new(self.since(start), "bounds cannot be combined with an offset or a multiplier")),
        }
    }

    /// A type in a function's signature.
    pub(super) fn unsized_type(&mut self) -> Result<Type> {
        let start = self.token().span;
        if self.eat("array") {
            let dimensions = self.dimensions()?;
            return Ok(self.element(dimensions, Self::unsized_type)?.array(dimensions));
        }
        if self.eat("tuple") {
            return Ok(Type::Tuple(self.fields(|parser| parser.nested(Self::unsized_type))?.into()));
        }
        if structured(self.peek()).is_some() || self.peek_at(1) == "<" {
            return Err(misplaced_constraint(start));
        }
        let ty = self.basic_type()?;
        if self.peek() != "[" {
            return Ok(ty);
        }
        self.older.add(Removed::ArrayBrackets, start);
        let dimensions = self.dimensions()?;
        self.reach(self.depth + dimensions)?;
        Ok(ty.array(dimensions))
    }

    /// `[,,]`, counted.
    fn dimensions(&mut self) -> Result<usize> {
        self.expect("[")?;
        let dimensions = self.commas(|_| Ok(()))?.len();
        self.expect("]").map_err(|error| error.with_help("types in a function's signature have no sizes"))?;
        Ok(dimensions)
    }
}
