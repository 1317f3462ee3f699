//! Visits every part of a syntax tree, for the few questions that are asked without running it.

use crate::stan::ast::*;
use crate::stan::{Span, Type};

/// A part of a program.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    Statement(&'a Statement),
    Expr(&'a Expr),
    /// An expression that serves as an index. It is visited as an expression too.
    Index(&'a Expr),
    /// A place that is assigned to.
    Place(&'a Place),
    /// A function that is called with this many arguments, or passed to another.
    Use(Callee, Option<usize>, Span),
}

/// Calls a closure on each part, parents first.
pub struct Walk<F>(pub F);

impl<'a, F: FnMut(Part<'a>)> Walk<F> {
    pub fn statements(&mut self, statements: &'a [Statement]) {
        statements.iter().for_each(|statement| self.statement(statement));
    }

    fn statement(&mut self, statement: &'a Statement) {
        use StatementKind::*;
        self.0(Part::Statement(statement));
        match &statement.kind {
            Declare(declaration) => {
                self.sized(&declaration.sized);
                self.expressions(&declaration.value);
            }
            Assign(place, _, value) => {
                self.place(place);
                self.expression(value);
            }
            Unpack(patterns, value) => {
                self.patterns(patterns);
                self.expression(value);
            }
            Call(call) => self.call(call, statement.span),
            Target(value) | Jacobian(value) => self.expression(value),
            Tilde(call, truncation) => {
                self.call(call, statement.span);
                if let Some(Truncation { lower, upper, log_cdf, log_ccdf }) = truncation.as_deref() {
                    self.expressions(lower.iter().chain(upper));
                    for &callee in log_cdf.iter().chain(log_ccdf) {
                        self.0(Part::Use(callee, Some(call.arguments.len()), statement.span));
                    }
                }
            }
            If(condition, then, otherwise) => {
                self.expression(condition);
                self.statements(then);
                self.statements(otherwise);
            }
            While(head, body) | ForEach(_, head, body) => {
                self.expression(head);
                self.statements(body);
            }
            For(_, from, to, body) => {
                self.expressions([from, to]);
                self.statements(body);
            }
            Block(body) => self.statements(body),
            Break | Continue => {}
            Return(value) => self.expressions(value),
            Print(parts) | Reject(parts) | FatalError(parts) => {
                self.expressions(parts.iter().filter_map(|part| match part {
                    Printable::Value(value) => Some(value),
                    Printable::Text(_) => None,
                }));
            }
        }
    }

    fn expressions(&mut self, expressions: impl IntoIterator<Item = &'a Expr>) {
        expressions.into_iter().for_each(|expr| self.expression(expr));
    }

    pub fn expression(&mut self, expr: &'a Expr) {
        use ExprKind::*;
        self.0(Part::Expr(expr));
        match &expr.kind {
            Int(_) | Real(_) | Imaginary(_) | Variable(_) | Target => {}
            Function(callee) => self.0(Part::Use(*callee, None, expr.span)),
            Promote(operand) | Unary(_, operand) | Field(operand, _) => self.expression(operand),
            Binary(_, left, right) => self.expressions([&**left, right]),
            Conditional(condition, then, otherwise) => self.expressions([&**condition, then, otherwise]),
            Call(call) => self.call(call, expr.span),
            Array(elements) | Row(elements) | Tuple(elements) => self.expressions(elements),
            Index(container, indices) => {
                self.expression(container);
                self.indices(indices);
            }
        }
    }

    fn call(&mut self, call: &'a Call, span: Span) {
        self.0(Part::Use(call.callee, Some(call.arguments.len()), span));
        self.expressions(&call.arguments);
    }

    fn indices(&mut self, indices: &'a [Index]) {
        for index in indices {
            match index {
                Index::Single(index) | Index::Multiple(index) => {
                    self.0(Part::Index(index));
                    self.expression(index);
                }
                Index::Range(from, to) => self.expressions(from.iter().chain(to)),
            }
        }
    }

    fn place(&mut self, place: &'a Place) {
        self.0(Part::Place(place));
        for access in &place.path {
            if let Access::Index(indices) = access {
                self.indices(indices);
            }
        }
    }

    fn patterns(&mut self, patterns: &'a [Pattern]) {
        for pattern in patterns {
            match pattern {
                Pattern::Place(place) => self.place(place),
                Pattern::Tuple(inner) => self.patterns(inner),
            }
        }
    }

    fn sized(&mut self, sized: &'a SizedType) {
        match sized {
            SizedType::Basic(_, sizes, constraint) => {
                self.expressions(sizes);
                if let Constraint::Bounds(first, second) | Constraint::Affine(first, second) = constraint {
                    self.expressions(first.iter().chain(second));
                }
            }
            SizedType::Array(sizes, element) => {
                self.expressions(sizes);
                self.sized(element);
            }
            SizedType::Tuple(fields) => fields.iter().for_each(|field| self.sized(field)),
        }
    }
}

/// Whether `test` holds for an expression that this one's value is made from. Conditions and indices only choose.
pub fn any_operand<'a>(expr: &'a Expr, mut test: impl FnMut(&'a Expr) -> bool) -> bool {
    use ExprKind::*;
    match &expr.kind {
        Int(_) | Real(_) | Imaginary(_) | Variable(_) | Target | Function(_) => false,
        Promote(operand) | Unary(_, operand) | Field(operand, _) | Index(operand, _) => test(operand),
        Binary(_, left, right) | Conditional(_, left, right) => test(left) || test(right),
        Call(call) => call.arguments.iter().any(test),
        Array(elements) | Row(elements) | Tuple(elements) => elements.iter().any(test),
    }
}

/// Whether an expression reads a variable for which `test`, given its slot and type, holds.
pub fn reads(expr: &Expr, test: impl Fn(Slot, &Type) -> bool) -> bool {
    let mut found = false;
    let visit = |part| {
        if let Part::Expr(Expr { kind: ExprKind::Variable(slot), ty, .. }) = part {
            found |= test(*slot, ty);
        }
    };
    Walk(visit).expression(expr);
    found
}
