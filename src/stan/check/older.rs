//! The functions and conversions that Stan has removed. See [`crate::stan::older`].

use super::{Checker, Result, fail, overload};
use crate::stan::ast::{BinaryOperator, Expr, ExprKind, StatementKind};
use crate::stan::older::Removed;
use crate::stan::syntax::{self, Name};
use crate::stan::{Span, Type};

const RENAMED: [(&str, &str); 4] = [
    ("fabs", "abs"),
    ("multiply_log", "lmultiply"),
    ("binomial_coefficient_log", "lchoose"),
    ("cov_exp_quad", "gp_exp_quad_cov"),
];

/// Old suffixes and today's, the longest first.
const SUFFIXES: [(&str, &str); 4] =
    [("_ccdf_log", "_lccdf"), ("_cdf_log", "_lcdf"), ("_log", "_lpdf"), ("_log", "_lpmf")];

impl<'a> Checker<'a> {
    pub(super) fn uses(&mut self, kind: Removed, span: Span) {
        self.program.older.add(kind, span);
    }

    /// Whether the program has shown itself to be older. That settles what old and new Stan would read differently.
    pub(super) fn is_older(&self) -> bool {
        self.program.older.is_used()
    }

    /// Today's name for a function that is called by its old one.
    pub(super) fn renamed(&mut self, call: &syntax::Call) -> Option<String> {
        let Name { text, span } = call.name;
        if call.bar || self.is_function(text) {
            return None;
        }
        if let Some(&(old, new)) = RENAMED.iter().find(|(old, _)| *old == text) {
            self.uses(Removed::Function { old, new }, span);
            return Some(new.into());
        }
        let mut names = SUFFIXES.iter().filter_map(|(old, new)| Some([text.strip_suffix(old)?, new].concat()));
        let name = names.find(|name| self.is_function(name))?;
        self.uses(Removed::LogSuffix, span);
        Some(name)
    }

    /// Converts the arguments that an old function took and today's does not, or takes in another sense.
    pub(super) fn older_arguments(&mut self, name: &str, arguments: Vec<Expr>) -> Result<Vec<Expr>> {
        if self.overloads.contains_key(name) {
            return Ok(arguments);
        }
        let convert = |argument: Expr| match (name, argument.ty.peel()) {
            ("fabs", (Type::Int, dimensions)) => self.promote(argument, &Type::Real.array(dimensions)),
            ("cov_exp_quad", (Type::RowVector, 1)) => self.promote(argument, &Type::Vector.array(1)),
            ("logical_and" | "logical_or" | "logical_negation", _) => self.truth(argument),
            _ => Ok(argument),
        };
        arguments.into_iter().map(convert).collect()
    }

    /// The name of a family's function with this suffix: the user's own in the old spelling, or else today's.
    pub(super) fn family_function(&mut self, family: Name, suffix: &str) -> String {
        let current = [family.text, suffix].concat();
        let old = SUFFIXES.iter().find(|(_, new)| *new == suffix).map(|(old, _)| [family.text, old].concat());
        let returns_real = |index: &usize| self.functions[*index].returns == Type::Real;
        let is_defined =
            |old: &String| self.overloads.get(old.as_str()).is_some_and(|all| all.iter().all(returns_real));
        let names_family = |suffix: &&str| self.is_function(&[family.text, suffix].concat());
        let is_taken = if self.is_older() {
            self.overloads.contains_key(current.as_str())
        } else {
            ["_lpdf", "_lpmf"].iter().any(names_family)
        };
        let Some(old) = old.filter(is_defined).filter(|_| !is_taken) else { return current };
        self.uses(Removed::LogSuffix, family.span);
        old
    }

    /// Whether a definition clashes with the library. In an older program it came first, and hides the library's.
    pub(super) fn clashes_with_library(&mut self, function: &'a syntax::Function<'a>) -> bool {
        let clashes = overload::in_library(function);
        if clashes && self.is_older() {
            self.uses(Removed::LibraryName, function.name.span);
            self.hidden.push(function.name.text);
            return false;
        }
        clashes
    }

    /// Whether a function that ends in `_jacobian` is an ordinary one of an older program.
    pub(super) fn is_ordinary_jacobian(&mut self, name: Name) -> bool {
        let ordinary = self.is_older() && !self.adjusts_jacobian && self.overloads.contains_key(name.text);
        if ordinary {
            self.uses(Removed::JacobianSuffix, name.span);
        }
        ordinary
    }

    /// Whether this calls the removed function `old`, whose place the syntax `new` has taken.
    fn calls(&mut self, call: &syntax::Call, old: &'static str, new: &'static str) -> bool {
        let found = call.name.text == old && !call.bar && !self.is_function(old);
        if found {
            self.uses(Removed::Function { old, new }, call.name.span);
        }
        found
    }

    /// `get_lp()` or `if_else(condition, a, b)`, if this is one of them.
    pub(super) fn older_expression(&mut self, call: &'a syntax::Call<'a>) -> Result<Option<(Type, ExprKind)>> {
        let span = call.name.span;
        if self.calls(call, "get_lp", "target()") {
            if !call.arguments.is_empty() {
                return fail(span, "`get_lp` takes no arguments", "write `target()`");
            }
            return self.target(span).map(Some);
        }
        if self.calls(call, "if_else", "c ? a : b") {
            let Ok(parts) = call.arguments.as_slice().try_into() else {
                return fail(span, "`if_else` takes three arguments", "write `condition ? a : b`");
            };
            return self.conditional(parts).map(Some);
        }
        Ok(None)
    }

    /// `increment_log_prob(term)`, if this is that.
    pub(super) fn older_statement(&mut self, call: &'a syntax::Call<'a>) -> Result<Option<StatementKind>> {
        if !self.calls(call, "increment_log_prob", "target +=") {
            return Ok(None);
        }
        let [term] = call.arguments.as_slice() else {
            return fail(call.name.span, "`increment_log_prob` takes one argument", "write `target += ...;`");
        };
        self.require_target(call.name.span, "`increment_log_prob`")?;
        Ok(Some(StatementKind::Target(self.increment(term)?)))
    }

    /// A value where a condition is wanted. A real is true unless it is zero.
    pub(super) fn truth(&mut self, value: Expr) -> Result<Expr> {
        if value.ty != Type::Real {
            return Ok(value);
        }
        let span = value.span;
        self.uses(Removed::RealCondition, span);
        let zero = self.node(span, Type::Real, ExprKind::Real(0.0))?;
        self.node(span, Type::Int, ExprKind::Binary(BinaryOperator::NotEqual, Box::new(value), Box::new(zero)))
    }
}
