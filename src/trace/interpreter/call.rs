//! Calls of user functions and of the library.

use super::expression::promote;
use super::vectorised::is_scalar;
use super::{Frame, Interpreter, Purpose, UNDECLARED, Variable};
use crate::graph::{self, Real};
use crate::stan::ast::{self, Callee, Expr, ExprKind};
use crate::stan::{Span, Type};
use crate::trace::library::{Call, Host, Library, Nature, Pools};
use crate::trace::rows::{self, Held};
use crate::trace::{Failure, Result, Value, walk};

impl Interpreter<'_> {
    /// Evaluates a call's arguments and makes it.
    pub(super) fn call(&mut self, call: &ast::Call, id: u32, span: Span) -> Result<Value> {
        if let Some(rowwise) = self.rowwise(call).filter(|rowwise| rowwise.is_summed) {
            return Ok(self.vectorised_call(call, rowwise, id, span)?.into_whole());
        }
        if let Some(index) = self.takes_rows(call) {
            return Ok(self.call_with_rows(index, call, id, span)?.into_whole());
        }
        if let Some(size) = self.size_of_rows(call) {
            return Ok(Value::count(size));
        }
        self.with_arguments(call, |this, arguments| this.call_as_written(call, arguments, id, span))
    }

    /// The user function that is called, if it might be given rows.
    #[inline]
    pub(super) fn takes_rows(&self, call: &ast::Call) -> Option<usize> {
        let Callee::User(index) = call.callee else { return None };
        let has_container = || call.arguments.iter().any(|argument| !is_scalar(&argument.ty));
        (self.has_arrays && self.own_rows.is_none() && has_container()).then_some(index)
    }

    /// Calls a user function, whose arguments and result may stay rows.
    pub(super) fn call_with_rows(&mut self, index: usize, call: &ast::Call, id: u32, span: Span) -> Result<Held> {
        let arguments = call.arguments.iter().map(|argument| self.hold(argument)).collect::<Result<Vec<_>>>()?;
        self.enter(id);
        self.apply_user(index, arguments.into_iter(), self.kept(call)).map_err(|failure| failure.called_from(span))
    }

    #[inline]
    pub(super) fn with_arguments<T>(
        &mut self,
        call: &ast::Call,
        work: impl FnOnce(&mut Self, &[Value]) -> Result<T>,
    ) -> Result<T> {
        let mut arguments = self.spare_lists.pop().unwrap_or_default();
        for argument in &call.arguments {
            arguments.push(self.evaluate(argument)?);
        }
        let outcome = work(self, &arguments);
        arguments.clear();
        self.spare_lists.push(arguments);
        outcome
    }

    /// The value of an expression that is added to the target.
    pub(super) fn term(&mut self, expr: &Expr) -> Result<Held> {
        match &expr.kind {
            ExprKind::Call(call @ ast::Call { callee: Callee::Library(index), .. })
                if self.program.library[*index].name.ends_with("_lpdf") && self.rowwise(call).is_none() =>
            {
                self.with_arguments(call, |this, arguments| this.call_for_target(call, arguments, expr.id, expr.span))
                    .map(Held::Whole)
                    .map_err(|failure| failure.at(expr.span))
            }
            _ => self.hold(expr),
        }
    }

    /// Makes a call whose value is a term of the target.
    pub(super) fn call_for_target(
        &mut self,
        call: &ast::Call,
        arguments: &[Value],
        id: u32,
        span: Span,
    ) -> Result<Value> {
        self.is_term = matches!(call.callee, Callee::Library(_));
        let value = self.call_as_written(call, arguments, id, span);
        self.is_term = false;
        value
    }

    /// Makes a call, dropping constants if it is written so.
    #[inline]
    pub(super) fn call_as_written(
        &mut self,
        call: &ast::Call,
        arguments: &[Value],
        id: u32,
        span: Span,
    ) -> Result<Value> {
        self.enter(id);
        self.apply(call.callee, arguments, self.kept(call)).map_err(|failure| failure.called_from(span))
    }

    /// The arguments whose terms a call keeps, if it drops constants.
    #[inline]
    fn kept(&self, call: &ast::Call) -> Option<u64> {
        let adds_to_target =
            matches!(call.callee, Callee::User(index) if adds_to_target(&self.program.functions[index]));
        let drops_constants = self.frame.unnormalized && (call.unnormalized || adds_to_target);
        drops_constants.then(|| self.varying(&call.arguments))
    }

    /// The arguments that vary, as bits. A density keeps the terms that involve one.
    fn varying(&self, arguments: &[Expr]) -> u64 {
        arguments.iter().take(64).rfold(0, |bits, argument| bits << 1 | u64::from(self.varies(argument)))
    }

    /// Whether Stan would differentiate an expression. Data stay data, whatever indexes them.
    pub(super) fn varies(&self, expr: &Expr) -> bool {
        match &expr.kind {
            _ if expr.ty.is_discrete() => false,
            ExprKind::Variable(slot) => self.variables[self.frame.base + slot].varies,
            ExprKind::Target => true,
            // Stan's compiler promotes an arm that is data if any other part is not, the condition included.
            ExprKind::Conditional(_, then, otherwise)
                if self.frame.locals_vary && !self.is_data(expr) && (self.is_data(then) || self.is_data(otherwise)) =>
            {
                true
            }
            _ => walk::any_operand(expr, |operand| self.varies(operand)),
        }
    }

    /// Whether Stan's compiler takes an expression for data. It does not know what a function will be given.
    fn is_data(&self, expr: &Expr) -> bool {
        let may_vary = |slot: usize| self.frame.function.is_some() || self.variables[slot].varies;
        !walk::reads(expr, |slot, ty| !ty.is_discrete() && may_vary(slot))
    }

    /// Calls a function at the current site. See [`Call::keeps`] for `kept`.
    pub(super) fn apply(&mut self, callee: Callee, arguments: &[Value], kept: Option<u64>) -> Result<Value> {
        let index = match callee {
            Callee::User(index) => {
                let value = self.apply_user(index, arguments.iter().cloned().map(Held::Whole), kept)?.into_whole();
                let Some(ledger) = &mut self.ledger else { return Ok(value) };
                return ledger.returned(&self.program.functions[index].name, arguments, value);
            }
            Callee::Library(index) => index,
        };
        let name = &self.program.library[index].name;
        if let Some(stand_in) = self.ledger.as_mut().and_then(|ledger| ledger.stand_in(name, arguments, kept)) {
            return Ok(Value::Real(stand_in));
        }
        // Solvers and multivariate densities make more of data that are known.
        if self.own_rows.is_some() && (name.starts_with("multi_") || matches!(arguments, [Value::Function(_), ..])) {
            return Err(rows::decline());
        }
        let (function, nature) = match self.functions[index] {
            Some((arity, function, nature)) if arity == arguments.len() => (function, nature),
            _ => {
                let missing = || Failure::unsupported(format!("the function `{name}` is not supported"));
                let function = Library::find(name, arguments.len()).ok_or_else(missing)?;
                let nature = Library::nature(name);
                self.functions[index] = Some((arguments.len(), function, nature));
                (function, nature)
            }
        };
        let is_exact = self.purpose != Purpose::Evaluate && is_exact_call(nature, arguments);
        let enclosing = std::mem::replace(&mut self.handed_on, kept);
        let outcome = graph::with_exactness(is_exact, || function(&mut Call { arguments, kept, host: self }));
        self.handed_on = enclosing;
        let value = outcome.map_err(|failure| failure.within(name))?;
        Ok(if nature == Nature::Random { self.draws.settle(value, self.guards.all()) } else { value })
    }

    fn apply_user(&mut self, index: usize, arguments: impl Iterator<Item = Held>, kept: Option<u64>) -> Result<Held> {
        let function = &self.program.functions[index];
        self.budget.allow_call(self.frame.depth).map_err(|failure| match self.guards.all().node() {
            Some(_) => Failure::untraceable("the depth of this recursion depends on a parameter"),
            None => failure,
        })?;
        let base = self.variables.len();
        let level = self.guards.open(Real::ONE);
        let varying = kept.unwrap_or_default();
        self.variables.extend(arguments.enumerate().map(|(at, value)| Variable {
            value,
            depth: level + 1,
            varies: at >= 64 || varying >> at & 1 == 1,
        }));
        self.variables.resize(base + function.slots.len(), UNDECLARED);
        let frame = Frame {
            base,
            function: Some((index, level)),
            result: Held::Whole(Value::Void),
            innermost_loop: 0,
            site: graph::context(),
            depth: self.frame.depth + 1,
            unnormalized: kept.is_some(),
            locals_vary: varying != 0 || adds_to_target(function),
            is_exact: graph::is_exact(),
        };
        let caller = std::mem::replace(&mut self.frame, frame);
        let outcome = self.statements(&function.body);
        let Frame { result, site, is_exact, .. } = std::mem::replace(&mut self.frame, caller);
        self.variables.truncate(base);
        graph::set_context(site);
        graph::set_exact(is_exact);
        self.guards.close(outcome).map(|_| result)
    }
}

fn adds_to_target(function: &ast::Function) -> bool {
    function.name.ends_with("_lp")
}

/// Whether a call of the library is recorded exactly.
#[inline]
fn is_exact_call(nature: Nature, arguments: &[Value]) -> bool {
    match nature {
        Nature::Elementary if graph::is_exact() => true,
        // The outcome comes first, and is the likeliest to be long and known.
        Nature::Elementary | Nature::Numerical => arguments.iter().rev().all(Value::is_discrete),
        Nature::Structural | Nature::Random => false,
    }
}

impl Host for Interpreter<'_> {
    fn invoke(&mut self, function: &Value, arguments: Vec<Value>) -> Result<Value> {
        let &Value::Function(index) = function else { return Err(function.unexpected("a function")) };
        self.is_term = false;
        // `reduce_sum(f, x, grain, ...)` calls `f(slice, start, end, ...)`.
        let kept = self.handed_on.map(|varying| varying & !0b111 | varying >> 1 & 1);
        let Some(function) = self.program.functions.get(index) else {
            return self.apply(Callee::Library(index - self.program.functions.len()), &arguments, kept);
        };
        let arguments: Vec<_> = arguments.into_iter().zip(&function.arguments).map(promote_given).collect();
        self.apply(Callee::User(index), &arguments, kept)
    }

    fn differentiates(&self) -> bool {
        self.purpose == Purpose::Density
    }

    fn add_jacobian(&mut self, term: Real) -> Result<()> {
        if self.has_jacobian { self.add_to_target(term) } else { Ok(()) }
    }

    fn pools(&mut self) -> Option<&mut Pools> {
        let is_certain = self.is_term && self.guards.all().is(1.0) && !graph::in_loop();
        (is_certain && self.purpose == Purpose::Density && self.ledger.is_none()).then_some(&mut self.pools)
    }
}

/// Promotes an argument that the library made up, without copying one that needs nothing.
fn promote_given((value, ty): (Value, &Type)) -> Value {
    if value.is_int() && !ty.is_discrete() { promote(value, ty) } else { value }
}
