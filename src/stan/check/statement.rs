//! Statements, and whether control can run past them.

use super::{Checker, Result, Role, fail};
use crate::stan::ast::{Expr, ExprKind, Printable, Statement, StatementKind};
use crate::stan::syntax::{self, Name};
use crate::stan::{Span, Type};

/// How a statement ends.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Exit {
    /// It always returns or rejects.
    Returns,
    /// It may run on to the next statement.
    Continues,
    /// It may break out of the enclosing loop.
    Breaks,
}

type Body = (Vec<Statement>, Exit);

impl<'a> Checker<'a> {
    pub(super) fn statements(&mut self, sources: &'a [syntax::Statement<'a>]) -> Result<Body> {
        let (mut checked, mut exit, mut reachable) = (Vec::new(), Exit::Continues, true);
        for source in sources {
            let next = self.statement(source, &mut checked)?;
            if reachable && exit == Exit::Continues {
                exit = next;
            }
            reachable &= !matches!(source.kind, syntax::StatementKind::Continue);
        }
        Ok((checked, exit))
    }

    pub(super) fn scoped(&mut self, sources: &'a [syntax::Statement<'a>]) -> Result<Body> {
        self.scope(|checker| checker.statements(sources))
    }

    /// The body of a branch or a loop.
    fn body(&mut self, source: &'a syntax::Statement<'a>) -> Result<Body> {
        match &source.kind {
            syntax::StatementKind::Block(sources) => self.scoped(sources),
            _ => self.scoped(std::slice::from_ref(source)),
        }
    }

    fn loop_body(&mut self, source: &'a syntax::Statement<'a>) -> Result<Body> {
        self.loops += 1;
        let body = self.body(source);
        self.loops -= 1;
        body
    }

    fn statement(&mut self, source: &'a syntax::Statement<'a>, checked: &mut Vec<Statement>) -> Result<Exit> {
        use syntax::StatementKind as Syntax;
        let span = source.span;
        let continues = |kind| (kind, Exit::Continues);
        let (kind, exit) = match &source.kind {
            Syntax::Empty => return Ok(Exit::Continues),
            Syntax::Declare(sized, variables) => {
                for (name, value) in variables {
                    let kind = StatementKind::Declare(Box::new(self.declaration(sized, *name, value.as_ref())?));
                    checked.push(Statement { id: self.next_id(span)?, span, kind });
                }
                return Ok(Exit::Continues);
            }
            Syntax::Assign(place, operator, value) => continues(self.assignment(place, *operator, value)?),
            Syntax::Call(call) if let Some(kind) = self.older_statement(call)? => continues(kind),
            Syntax::Call(call) => match self.call(call, span)? {
                (Type::Void, call) => continues(StatementKind::Call(call)),
                _ => {
                    return fail(
                        span,
                        format!("the result of `{}` is not used", call.name.text),
                        "assign it to a variable",
                    );
                }
            },
            Syntax::Target(value) => {
                self.require_target(span, "`target +=`")?;
                continues(StatementKind::Target(self.increment(value)?))
            }
            Syntax::Jacobian(value) => {
                self.require_jacobian(span, "`jacobian +=`")?;
                continues(StatementKind::Jacobian(self.increment(value)?))
            }
            Syntax::Tilde(call, lower, upper) => continues(self.tilde(call, [lower, upper], span)?),
            Syntax::If(condition, then, otherwise) => {
                let (condition, (then, first)) = (self.condition(condition)?, self.body(then)?);
                let (otherwise, second) =
                    otherwise.as_ref().map_or(Ok((Vec::new(), Exit::Continues)), |source| self.body(source))?;
                (StatementKind::If(condition, then, otherwise), first.max(second))
            }
            Syntax::While(condition, body) => {
                let (condition, (body, exit)) = (self.condition(condition)?, self.loop_body(body)?);
                let endless = exit == Exit::Continues && matches!(condition.kind, ExprKind::Int(1..));
                (StatementKind::While(condition, body), if endless { Exit::Returns } else { exit.min(Exit::Continues) })
            }
            Syntax::For(name, from, to, body) => self.for_loop(*name, from, to.as_ref(), body)?,
            Syntax::Block(sources) => {
                let (body, exit) = self.scoped(sources)?;
                (StatementKind::Block(body), exit)
            }
            Syntax::Break | Syntax::Continue if self.loops == 0 => {
                return fail(
                    span,
                    "there is no loop to leave",
                    "`break` and `continue` belong inside `for` or `while`",
                );
            }
            Syntax::Break => (StatementKind::Break, Exit::Breaks),
            Syntax::Continue => continues(StatementKind::Continue),
            Syntax::Return(value) => (StatementKind::Return(self.returned(value.as_ref(), span)?), Exit::Returns),
            Syntax::Message(keyword, items) => {
                let items = items.iter().map(|item| match item {
                    syntax::Printable::Text(text) => Ok(Printable::Text((*text).to_owned())),
                    syntax::Printable::Value(value) => self.expression(value).map(Printable::Value),
                });
                let items = items.collect::<Result<_>>()?;
                match *keyword {
                    "print" => continues(StatementKind::Print(items)),
                    "reject" => (StatementKind::Reject(items), Exit::Returns),
                    _ => (StatementKind::FatalError(items), Exit::Returns),
                }
            }
        };
        checked.push(Statement { id: self.next_id(span)?, span, kind });
        Ok(exit)
    }

    /// What is added to the target or the Jacobian.
    pub(super) fn increment(&mut self, source: &'a syntax::Expr<'a>) -> Result<Expr> {
        let value = self.expression(source)?;
        match value.ty.peel() {
            (Type::Int, dimensions) => self.promote(value, &Type::Real.array(dimensions)),
            (Type::Real | Type::Vector | Type::RowVector | Type::Matrix, _) => Ok(value),
            _ => fail(
                value.span,
                format!("`{}` cannot be added to a log density", value.ty),
                "add a real, or a container of reals",
            ),
        }
    }

    fn for_loop(
        &mut self,
        name: Name<'a>,
        from: &'a syntax::Expr<'a>,
        to: Option<&'a syntax::Expr<'a>>,
        body: &'a syntax::Statement<'a>,
    ) -> Result<(StatementKind, Exit)> {
        let (from, to) = match to {
            Some(to) => {
                (self.typed(from, &Type::Int, "a loop's start")?, Some(self.typed(to, &Type::Int, "a loop's end")?))
            }
            None => (self.expression(from)?, None),
        };
        let ty = match &from.ty {
            _ if to.is_some() => Type::Int,
            Type::Array(element) => Type::clone(element),
            Type::Vector | Type::RowVector | Type::Matrix => Type::Real,
            other => {
                return fail(
                    from.span,
                    format!("a loop cannot run over `{other}`"),
                    "give a range such as `1:N`, an array, a vector or a matrix",
                );
            }
        };
        let (slot, (body, exit)) =
            self.scope(|checker| Ok((checker.declare(name, ty, Role::Loop)?, checker.loop_body(body)?)))?;
        let kind = match to {
            Some(to) => StatementKind::For(slot, from, to, body),
            None => StatementKind::ForEach(slot, from, body),
        };
        Ok((kind, exit.min(Exit::Continues)))
    }

    fn returned(&mut self, value: Option<&'a syntax::Expr<'a>>, span: Span) -> Result<Option<Expr>> {
        match (self.function.map(|function| &function.returns), value) {
            (None, _) => fail(span, "`return` belongs inside a function", "use `if` to skip the rest of a block"),
            (Some(Type::Void), None) => Ok(None),
            (Some(Type::Void), Some(_)) => fail(span, "a void function cannot return a value", "write `return;`"),
            (Some(wanted), None) => {
                fail(span, "this `return` needs a value", format!("the function returns `{wanted}`"))
            }
            (Some(wanted), Some(value)) => self.typed(value, wanted, "the result").map(Some),
        }
    }
}
