//! Statements.

use super::expression::infix;
use super::{Parser, Result};
use crate::stan::Diagnostic;
use crate::stan::lexer::Kind;
use crate::stan::syntax::{Call, Expr, ExprKind, Printable, Statement, StatementKind};

impl<'a> Parser<'a> {
    /// A statement, or the declaration of local variables.
    pub(super) fn statement(&mut self) -> Result<Statement<'a>> {
        if self.declaration_follows() {
            return self.declaration(false, true);
        }
        let start = self.token().span;
        let kind = self.nested(Self::compound)?;
        Ok(Statement { span: self.since(start), kind })
    }

    fn compound(&mut self) -> Result<StatementKind<'a>> {
        if self.eat("if") {
            let (condition, then) = (self.condition()?, self.body()?);
            Ok(StatementKind::If(condition, then, if self.eat("else") { Some(self.body()?) } else { None }))
        } else if self.eat("while") {
            Ok(StatementKind::While(self.condition()?, self.body()?))
        } else if self.eat("for") {
            self.expect("(")?;
            let name = self.name()?;
            self.expect("in")?;
            let from = self.expression()?;
            let to = if self.eat(":") { Some(self.expression()?) } else { None };
            self.expect(")")?;
            Ok(StatementKind::For(name, from, to, self.body()?))
        } else if (!self.name_follows() || self.peek_at(2).starts_with('"')) && self.eat("profile") {
            self.expect("(")?;
            self.string().ok_or_else(|| self.expected("a name in quotes"))?;
            self.expect(")")?;
            self.braced(Self::statement).map(StatementKind::Block)
        } else if self.peek() == "{" && !self.array_follows() {
            self.braced(Self::statement).map(StatementKind::Block)
        } else {
            let kind = self.simple()?;
            self.expect(";")?;
            Ok(kind)
        }
    }

    /// Whether the next `{` opens an array, as in `{a, b} ~ normal(0, 1)`. Unlike a block, it closes before any `;`.
    fn array_follows(&self) -> bool {
        let mut ahead = (1..).map(|ahead| self.peek_at(ahead)).skip_while(|&text| text == "{").take(10_000);
        !matches!(ahead.next(), Some("}" | ";" | "if" | "for" | "while" | "profile" | ""))
            && ahead.find(|text| matches!(*text, "}" | ";" | "~" | "=" | "")) == Some("}")
            && ahead.find(|text| matches!(*text, ";" | "~" | "")) == Some("~")
    }

    fn condition(&mut self) -> Result<Expr<'a>> {
        self.expect("(")?;
        let condition = self.expression()?;
        self.expect(")")?;
        Ok(condition)
    }

    fn body(&mut self) -> Result<Box<Statement<'a>>> {
        self.statement().map(Box::new)
    }

    fn string(&mut self) -> Option<&'a str> {
        (self.token().kind == Kind::Text).then(|| self.advance().text.trim_matches('"'))
    }

    /// A statement that ends in `;`, without it.
    fn simple(&mut self) -> Result<StatementKind<'a>> {
        match (self.peek(), self.peek_at(1)) {
            (";", _) => Ok(StatementKind::Empty),
            ("lp__", _) => self.log_prob_assignment(),
            _ if self.name_follows() => self.starting_with_expression(),
            (keyword @ ("target" | "jacobian"), "+=") => {
                self.at += 2;
                self.expression().map(if keyword == "target" { StatementKind::Target } else { StatementKind::Jacobian })
            }
            (keyword @ ("print" | "reject" | "fatal_error"), _) => {
                self.advance();
                self.expect("(")?;
                let items = self.list(")", |parser| match parser.string() {
                    Some(text) => Ok(Printable::Text(text)),
                    None => parser.expression().map(Printable::Value),
                })?;
                Ok(StatementKind::Message(keyword, items))
            }
            _ if self.eat("break") => Ok(StatementKind::Break),
            _ if self.eat("continue") => Ok(StatementKind::Continue),
            _ if self.eat("return") => self.optional_expression().map(StatementKind::Return),
            _ => self.starting_with_expression(),
        }
    }

    fn starting_with_expression(&mut self) -> Result<StatementKind<'a>> {
        if let Some(assignment) = self.arrow_assignment()? {
            return Ok(assignment);
        }
        let left = self.expression()?;
        match (self.peek(), left) {
            (text @ ("=" | "+=" | "-=" | "*=" | "/=" | ".*=" | "./="), left) => {
                let symbol = self.advance();
                let operator = infix(text.trim_end_matches('=')).map(|(operator, _)| (operator, symbol));
                Ok(StatementKind::Assign(left, operator, self.expression()?))
            }
            ("~", left) => self.tilde(left),
            (_, Expr { kind: ExprKind::Call(call), .. }) if !call.bar => Ok(StatementKind::Call(call)),
            (_, left) if matches!(left.kind, ExprKind::Name(_)) && self.token().kind == Kind::Word => {
                Err(Diagnostic::new(left.span, format!("`{}` is not a type", self.sources.text(left.span)))
                    .with_help("the usual types are int, real, vector, row_vector, matrix and array"))
            }
            _ => Err(self.expected("`=` or `~`").with_help("an expression alone is not a statement")),
        }
    }

    fn tilde(&mut self, outcome: Expr<'a>) -> Result<StatementKind<'a>> {
        self.advance();
        let name = self.name()?;
        self.expect("(")?;
        let arguments = std::iter::once(outcome).chain(self.optional_list(")", Self::expression)?).collect();
        let (mut lower, mut upper) = (None, None);
        if self.eat("T") {
            self.expect("[")?;
            lower = self.optional_expression()?;
            self.expect(",")?;
            upper = self.optional_expression()?;
            self.expect("]")?;
        }
        Ok(StatementKind::Tilde(Call { name, arguments, bar: true }, lower, upper))
    }
}
