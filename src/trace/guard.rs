//! The conditions under which a statement is reached.
//!
//! Both sides of a branch on a node are run, each under a condition, and every effect is masked by it. Each branch,
//! loop, pass of a loop and call opens a *level*. `break`, `continue` and `return` narrow the level that they leave.
//! An assignment is masked only by the levels opened since its variable was declared, so a branch's own variables stay
//! known.

use super::library::check;
use super::{Failure, Result, Value};
use crate::graph::{Op, Real, Unary, select};

#[derive(Clone, Copy)]
struct Level {
    own: Real,
    /// This level's condition and all those beneath it.
    all: Real,
}

/// The open levels.
#[derive(Default)]
pub struct Guards {
    levels: Vec<Level>,
}

impl Guards {
    /// How many levels are open, which is the index of the next.
    #[inline]
    pub fn depth(&self) -> usize {
        self.levels.len()
    }

    #[inline]
    fn beneath(&self, depth: usize) -> Real {
        depth.checked_sub(1).map_or(Real::ONE, |level| self.levels[level].all)
    }

    /// Whether the current statement is reached.
    #[inline]
    pub fn all(&self) -> Real {
        self.beneath(self.depth())
    }

    /// One level's own condition.
    #[inline]
    pub fn own(&self, level: usize) -> Real {
        self.levels[level].own
    }

    /// Whether the current statement is reached from where only `depth` levels were open.
    #[inline]
    pub fn since(&self, depth: usize) -> Real {
        if self.beneath(depth).is(1.0) {
            return self.all();
        }
        self.levels[depth..].iter().fold(Real::ONE, |all, level| all.and(level.own))
    }

    /// Opens a level, and returns its index.
    #[inline]
    pub fn open(&mut self, own: Real) -> usize {
        let all = if own.is(1.0) { self.all() } else { self.all().and(own) };
        self.levels.push(Level { own, all });
        check::set_guard(all);
        self.depth() - 1
    }

    /// Closes the last level, given what came of running under it.
    ///
    /// If the level has a condition of its own, a failure there is no failure of the whole program: it becomes a check
    /// that fails wherever the condition holds, and the failure is returned as the inner result.
    #[inline]
    pub fn close<T>(&mut self, outcome: Result<T>) -> Result<Result<T>> {
        let outcome = self.contain(self.depth() - 1, outcome);
        self.levels.pop();
        check::set_guard(self.all());
        outcome
    }

    /// [`Self::close`], leaving the level open.
    #[inline]
    pub fn contain<T>(&self, level: usize, outcome: Result<T>) -> Result<Result<T>> {
        let Err(failure) = outcome else { return Ok(outcome) };
        let Level { own, all } = self.levels[level];
        if own.known().is_some() || !check::record(!all, failure.kind()) {
            return Err(failure);
        }
        Ok(Err(failure))
    }

    /// Replaces a level's own condition.
    pub fn set(&mut self, level: usize, own: Real) {
        self.levels[level].own = own;
        for level in level..self.depth() {
            self.levels[level].all = self.beneath(level).and(self.levels[level].own);
        }
        check::set_guard(self.all());
    }

    /// Leaves `level` wherever the current statement is reached.
    pub fn leave(&mut self, level: usize) {
        self.set(level, self.own(level).and(!self.since(level + 1)));
    }
}

/// Whether an int is not zero, as a condition.
#[inline]
pub fn truth(x: Real) -> Real {
    if x.definition().is_some_and(|(op, _)| op.is_condition()) { x } else { !x.equals(0.0) }
}

/// `new` where the mask holds and `old` elsewhere.
#[inline]
pub fn overwrite(mask: Real, new: Real, old: Real) -> Real {
    if mask.is(1.0) {
        return new;
    }
    // An `else` completes the choice that its `if` began, and what was there before both is forgotten.
    if let Some((Op::Unary(Unary::Not), [condition, _])) = mask.definition()
        && let Some((Op::Select, [earlier, then])) = old.definition()
        && earlier == condition
    {
        return select(condition, then, new);
    }
    select(mask, new, old)
}

/// [`overwrite`], for whole values.
pub fn merge(mask: Real, new: &Value, old: &Value) -> Result<Value> {
    if !new.has_shape_of(old) {
        return Err(Failure::untraceable("a size depends on a parameter or a random number"));
    }
    let (new_scalars, old_scalars) = (new.reals(), old.reals());
    Ok(new.refill(&mut new_scalars.iter().zip(old_scalars.iter()).map(|(&new, &old)| overwrite(mask, new, old))))
}
