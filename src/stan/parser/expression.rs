//! Expressions, by precedence climbing.

use super::{Parser, Result, is_keyword};
use crate::stan::Diagnostic;
use crate::stan::ast::{BinaryOperator, UnaryOperator};
use crate::stan::lexer::Kind;
use crate::stan::older::Removed;
use crate::stan::syntax::{Call, Expr, ExprKind, Index, Name};

const SUM: u8 = 5;

/// An operator that groups to the left, and how tightly it binds.
pub(super) fn infix(symbol: &str) -> Option<(BinaryOperator, u8)> {
    Some(match symbol {
        "||" => (BinaryOperator::Or, 1),
        "&&" => (BinaryOperator::And, 2),
        "==" => (BinaryOperator::Equal, 3),
        "!=" => (BinaryOperator::NotEqual, 3),
        "<" => (BinaryOperator::Less, 4),
        "<=" => (BinaryOperator::LessOrEqual, 4),
        ">" => (BinaryOperator::Greater, 4),
        ">=" => (BinaryOperator::GreaterOrEqual, 4),
        "+" => (BinaryOperator::Add, SUM),
        "-" => (BinaryOperator::Subtract, SUM),
        "*" => (BinaryOperator::Multiply, 6),
        "/" => (BinaryOperator::Divide, 6),
        "%" => (BinaryOperator::Modulo, 6),
        ".*" => (BinaryOperator::ElementMultiply, 6),
        "./" => (BinaryOperator::ElementDivide, 6),
        "%/%" => (BinaryOperator::IntDivide, 7),
        "\\" => (BinaryOperator::LeftDivide, 7),
        _ => return None,
    })
}

impl<'a> Parser<'a> {
    pub(super) fn expression(&mut self) -> Result<Expr<'a>> {
        self.operand(|parser| {
            let condition = parser.binary(0)?;
            if !parser.eat("?") {
                return Ok(condition);
            }
            parser.wrap(condition, |parser, condition| {
                let then = parser.expression()?;
                parser.expect(":")?;
                Ok(ExprKind::Conditional(Box::new([condition, then, parser.expression()?])))
            })
        })
    }

    /// An expression inside `<...>`, where `>` is no operator.
    pub(super) fn bound(&mut self) -> Result<Expr<'a>> {
        self.operand(|parser| parser.binary(SUM))
    }

    /// Parses one level down, measuring the operand's depth apart from that of its siblings.
    pub(super) fn operand(&mut self, parse: impl FnOnce(&mut Self) -> Result<Expr<'a>>) -> Result<Expr<'a>> {
        let siblings = std::mem::take(&mut self.deepest);
        let operand = self.nested(parse);
        self.deepest = self.deepest.max(siblings);
        operand
    }

    /// Makes a node whose first child is what has been parsed of the current operand. `rest` parses the others.
    fn wrap(
        &mut self,
        first: Expr<'a>,
        rest: impl FnOnce(&mut Self, Expr<'a>) -> Result<ExprKind<'a>>,
    ) -> Result<Expr<'a>> {
        self.reach(self.deepest + 1)?;
        let start = first.span;
        Ok(Expr { kind: rest(self, first)?, span: self.since(start) })
    }

    fn binary(&mut self, least: u8) -> Result<Expr<'a>> {
        let mut left = self.unary()?;
        while let Some((operator, binding)) = infix(self.peek()).filter(|&(_, binding)| binding >= least) {
            let symbol = self.advance();
            left = self.wrap(left, |parser, left| {
                let right = parser.operand(|parser| parser.binary(binding + 1))?;
                Ok(ExprKind::Binary(operator, symbol, Box::new([left, right])))
            })?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Expr<'a>> {
        if !matches!(self.peek(), "-" | "!" | "+") {
            return self.power();
        }
        let symbol = self.advance();
        let operand = Box::new(self.operand(Self::unary)?);
        let kind = match symbol.text {
            "-" => ExprKind::Unary(UnaryOperator::Negate, operand),
            "!" => ExprKind::Unary(UnaryOperator::Not, operand),
            _ => ExprKind::Plus(operand),
        };
        Ok(Expr { span: self.since(symbol.span), kind })
    }

    fn power(&mut self) -> Result<Expr<'a>> {
        let mut base = self.indexed()?;
        while self.eat("'") {
            base = self.wrap(base, |_, base| Ok(ExprKind::Unary(UnaryOperator::Transpose, Box::new(base))))?;
        }
        let operator = match self.peek() {
            "^" => BinaryOperator::Power,
            ".^" => BinaryOperator::ElementPower,
            _ => return Ok(base),
        };
        let symbol = self.advance();
        self.wrap(base, |parser, base| {
            Ok(ExprKind::Binary(operator, symbol, Box::new([base, parser.operand(Self::unary)?])))
        })
    }

    pub(super) fn indexed(&mut self) -> Result<Expr<'a>> {
        let start = self.token().span;
        let mut value = Expr { kind: self.primary()?, span: self.since(start) };
        loop {
            value = if self.eat("[") {
                self.wrap(value, |parser, value| Ok(ExprKind::Index(Box::new(value), parser.list("]", Self::index)?)))?
            } else if self.token().kind == Kind::Real && self.peek().starts_with('.') {
                let position = self.peek()[1..].parse().map_err(|_| self.expected("a position in a tuple"))?;
                self.advance();
                self.wrap(value, |_, value| Ok(ExprKind::Field(Box::new(value), position)))?
            } else {
                return Ok(value);
            };
        }
    }

    fn index(&mut self) -> Result<Index<'a>> {
        let from = self.optional_expression()?;
        Ok(match (self.eat(":"), from) {
            (true, from) => Index::Range(from, self.optional_expression()?),
            (false, Some(value)) => Index::Value(value),
            (false, None) => Index::Range(None, None),
        })
    }

    pub(super) fn optional_expression(&mut self) -> Result<Option<Expr<'a>>> {
        if matches!(self.peek(), ":" | "," | "]" | ";") { Ok(None) } else { self.expression().map(Some) }
    }

    fn primary(&mut self) -> Result<ExprKind<'a>> {
        let kind = self.token().kind;
        if matches!(kind, Kind::Int | Kind::Real | Kind::Imaginary) {
            return literal(kind, self.advance());
        }
        if self.peek() == "lp__" {
            let span = self.advance().span;
            self.older.add(Removed::LogProbVariable, span);
            return Ok(ExprKind::Target);
        }
        if kind == Kind::Word && (!is_keyword(self.peek()) || self.name_follows()) {
            let name = self.name()?;
            return if self.eat("(") { self.call(name).map(ExprKind::Call) } else { Ok(ExprKind::Name(name)) };
        }
        if self.eat("target") {
            let misused =
                |error: Diagnostic| error.with_help("read it with `target()`; add to it with `target += ...;`");
            self.expect("(").and_then(|()| self.expect(")")).map_err(misused)?;
            Ok(ExprKind::Target)
        } else if self.eat("{") {
            self.list("}", Self::expression).map(ExprKind::Array)
        } else if self.eat("[") {
            self.optional_list("]", Self::expression).map(ExprKind::Row)
        } else if self.eat("(") {
            let first = self.expression()?;
            if self.peek() == "," {
                return self.tuple_after(first, Self::expression).map(ExprKind::Tuple);
            }
            self.expect(")")?;
            Ok(first.kind)
        } else {
            Err(self.expected("an expression"))
        }
    }

    /// The arguments of a call, after its `(`.
    fn call(&mut self, name: Name<'a>) -> Result<Call<'a>> {
        let mut arguments = if self.peek() == ")" { Vec::new() } else { self.commas(Self::expression)? };
        let bar = arguments.len() == 1 && self.eat("|");
        if bar {
            arguments.extend(self.optional_list(")", Self::expression)?);
        } else if !self.eat(")") {
            return Err(self.expected("`,` or `)`"));
        }
        Ok(Call { name, arguments, bar })
    }
}

fn literal<'a>(kind: Kind, token: Name) -> Result<ExprKind<'a>> {
    let digits = token.text.replace(['_', 'i'], "");
    let value = match kind {
        Kind::Int => digits.parse().ok().map(ExprKind::Int),
        Kind::Real => digits.parse().ok().map(ExprKind::Real),
        _ => digits.parse().ok().map(ExprKind::Imaginary),
    };
    value.ok_or_else(|| {
        Diagnostic::new(token.span, "this is too large for an int, which is at most 2147483647")
            .with_help("add `.0` to make it a real")
    })
}
