//! Calls of user functions and of the library.

use super::expression::promote;
use super::{Frame, Interpreter, Purpose, UNDECLARED, Variable};
use crate::graph::{self, Real};
use crate::stan::ast::{self, Callee, Expr, declarations};
use crate::stan::{Span, Type};
use crate::trace::library::{Call, Host, Library};
use crate::trace::{Failure, Result, Value, walk};

impl Interpreter<'_> {
    /// Evaluates a call's arguments and makes it.
    pub(super) fn call(&mut self, call: &ast::Call, id: u32, span: Span) -> Result<Value> {
        self.with_arguments(call, |this, arguments| this.call_as_written(call, arguments, id, span))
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

    /// Makes a call, dropping constants if it is written so.
    #[inline]
    pub(super) fn call_as_written(
        &mut self,
        call: &ast::Call,
        arguments: &[Value],
        id: u32,
        span: Span,
    ) -> Result<Value> {
        let kept = (call.unnormalized && self.frame.unnormalized).then(|| self.kept(call, arguments)).flatten();
        self.enter(id);
        self.apply(call.callee, arguments, kept).map_err(|failure| failure.called_from(span))
    }

    /// The arguments whose terms a density must keep, as bits, or `None` if it must keep every term.
    ///
    /// Where the statement is always reached, any term of known value may go. Elsewhere dropping a term changes the
    /// posterior, so we drop just what Stan does: it goes by the types of the arguments.
    fn kept(&self, call: &ast::Call, arguments: &[Value]) -> Option<u64> {
        let conditional = self.guards.all().node().is_some() || graph::in_loop();
        let discrete = self.purpose == Purpose::Density { discrete: true };
        if conditional && discrete {
            return None;
        }
        let keeps = |(expr, value): (&Expr, &Value)| {
            (discrete || !value.is_int()) && (!value.is_known() || conditional && self.may_vary(expr))
        };
        Some(
            call.arguments.iter().zip(arguments).take(64).map(keeps).rfold(0, |bits, keep| bits << 1 | u64::from(keep)),
        )
    }

    /// Whether an expression reads a real variable other than data or a function's argument.
    fn may_vary(&self, expr: &Expr) -> bool {
        let program = self.program;
        let is_given = |slot| match self.frame.function {
            Some((index, _)) => slot < program.functions[index].arguments.len(),
            None => declarations(&program.data).chain(declarations(&program.transformed_data)).any(|d| d.slot == slot),
        };
        walk::reads(expr, |slot, ty| !ty.is_discrete() && !is_given(slot))
    }

    /// Calls a function at the current site. See [`Call::keeps`] for `kept`.
    pub(super) fn apply(&mut self, callee: Callee, arguments: &[Value], kept: Option<u64>) -> Result<Value> {
        let index = match callee {
            Callee::User(index) => return self.apply_user(index, arguments, kept.is_some()),
            Callee::Library(index) => index,
        };
        let name = &self.program.library[index].name;
        let function = match self.functions[index] {
            Some((arity, function)) if arity == arguments.len() => function,
            _ => {
                let missing = || Failure::unsupported(format!("the function `{name}` is not supported"));
                let function = Library::find(name, arguments.len()).ok_or_else(missing)?;
                self.functions[index] = Some((arguments.len(), function));
                function
            }
        };
        // `reduce_sum` hands the right to drop constants on to its function.
        let enclosing = std::mem::replace(&mut self.frame.unnormalized, kept.is_some());
        let outcome = function(&mut Call { arguments, kept, host: self });
        self.frame.unnormalized = enclosing;
        outcome.map_err(|failure| failure.within(name))
    }

    fn apply_user(&mut self, index: usize, arguments: &[Value], unnormalized: bool) -> Result<Value> {
        let function = &self.program.functions[index];
        self.budget.allow_call(self.frame.depth).map_err(|failure| match self.guards.all().node() {
            Some(_) => Failure::untraceable("the depth of this recursion depends on a parameter"),
            None => failure,
        })?;
        let (base, level) = (self.variables.len(), self.guards.open(Real::ONE));
        self.variables.extend(arguments.iter().map(|value| Variable { value: value.clone(), depth: level + 1 }));
        self.variables.resize(base + function.slots.len(), UNDECLARED);
        let frame = Frame {
            base,
            function: Some((index, level)),
            result: Value::Void,
            innermost_loop: 0,
            site: graph::context(),
            depth: self.frame.depth + 1,
            unnormalized: unnormalized || self.frame.unnormalized && function.name.ends_with("_lp"),
        };
        let caller = std::mem::replace(&mut self.frame, frame);
        let outcome = self.statements(&function.body);
        let Frame { result, site, .. } = std::mem::replace(&mut self.frame, caller);
        self.variables.truncate(base);
        graph::set_context(site);
        self.guards.close(outcome).map(|_| result)
    }
}

impl Host for Interpreter<'_> {
    fn invoke(&mut self, function: &Value, arguments: Vec<Value>) -> Result<Value> {
        let &Value::Function(index) = function else { return Err(function.unexpected("a function")) };
        let kept = self.frame.unnormalized.then_some(u64::MAX);
        let Some(function) = self.program.functions.get(index) else {
            return self.apply(Callee::Library(index - self.program.functions.len()), &arguments, kept);
        };
        let arguments: Vec<_> = arguments.into_iter().zip(&function.arguments).map(promote_given).collect();
        self.apply(Callee::User(index), &arguments, kept)
    }

    fn differentiates(&self) -> bool {
        matches!(self.purpose, Purpose::Density { .. })
    }

    fn add_jacobian(&mut self, term: Real) -> Result<()> {
        self.add_to_target(term)
    }
}

/// Promotes an argument that the library made up, without copying one that needs nothing.
fn promote_given((value, ty): (Value, &Type)) -> Value {
    if value.is_int() && !ty.is_discrete() { promote(value, ty) } else { value }
}
