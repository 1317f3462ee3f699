//! The tree-walking interpreter. It runs on known values and traces on nodes, with no difference in the code.

mod call;
pub mod complex;
mod declare;
mod draws;
mod expression;
mod loops;
mod row_loop;
mod scattered;
mod shader_loop;
mod statement;
mod truncation;
mod vectorised;

pub use draws::{Drawn, Draws};

use rustc_hash::FxHashSet;

use super::guard::Guards;
use super::index::Selector;
use super::library::{Function, Library, Nature, Pools, Rowwise, check};
use super::limits::Budget;
use super::priors::Ledger;
use super::rows::Held;
use super::{FailureKind, Result, Value, exactness};
use crate::graph::{self, Real, select};
use crate::stan::Program;
use crate::stan::ast::{Slot, Statement};

/// What a run is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Known values throughout. `print` is collected.
    Evaluate,
    /// The graph of the log density.
    Density,
    /// The graph of the outputs, which may decline what is cheaper to evaluate draw by draw.
    Outputs,
}

/// What is worked out about a program before it runs, for the `id` of each expression and statement.
pub struct Marks {
    /// Whether it is recorded exactly, in each of the two graphs.
    exact_in_density: Vec<bool>,
    exact_in_outputs: Vec<bool>,
    /// Whether it is a loop whose end must be evaluated anew for each pass.
    has_moving_end: Vec<bool>,
    /// For each library function, how it treats rows.
    rowwise: Vec<Option<Rowwise>>,
}

impl Marks {
    pub fn new(program: &Program) -> Self {
        Self {
            exact_in_density: exactness::in_density(program),
            exact_in_outputs: exactness::in_outputs(program),
            has_moving_end: loops::find_moving_ends(program),
            rowwise: program.library.iter().map(|function| Library::rowwise(&function.name)).collect(),
        }
    }
}

/// How a statement ends for every point that reaches it. Each leaves more behind than the one before.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Flow {
    Normal,
    Continue,
    Break,
    Return,
}

/// A variable's value, and how many levels of [`Guards`] were open when it was declared.
#[derive(Clone)]
struct Variable {
    value: Held,
    depth: usize,
    /// Whether Stan would differentiate it, which goes by where it is declared and not by its value.
    varies: bool,
}

const UNDECLARED: Variable = Variable { value: Held::Whole(Value::Void), depth: 0, varies: false };

/// The running function, or the blocks.
struct Frame {
    /// Where its variables start.
    base: usize,
    /// The user function, and the level that `return` leaves.
    function: Option<(usize, usize)>,
    /// What has been returned so far.
    result: Held,
    /// The level that `break` leaves. The next is the one that `continue` leaves.
    innermost_loop: usize,
    /// A hash of the calls that led here.
    site: u32,
    /// How many there are.
    depth: usize,
    /// Whether `~` and `_lupdf` drop constants.
    unnormalized: bool,
    /// Whether the variables that it declares vary.
    locals_vary: bool,
    /// Whether all of it is recorded exactly.
    is_exact: bool,
}

/// One run of a program.
pub struct Interpreter<'a> {
    program: &'a Program,
    marks: &'a Marks,
    /// The marks of exactness that suit the purpose.
    is_exact: &'a [bool],
    purpose: Purpose,
    /// The variables of all frames.
    variables: Vec<Variable>,
    frame: Frame,
    guards: Guards,
    budget: Budget,
    /// The results of `_rng` functions.
    pub draws: Draws,
    /// Where densities are noted, in a run that reads the prior.
    pub ledger: Option<Ledger>,
    /// While `reduce_sum` may drop constants, which of its arguments vary.
    handed_on: Option<u64>,
    /// Whether the target takes the terms of the log Jacobian.
    pub has_jacobian: bool,
    /// Whether long containers and loops may be recorded as arrays.
    pub has_arrays: bool,
    /// While one row is recorded for many: the variables that hold just that row.
    own_rows: Option<Vec<usize>>,
    /// The `id` of each expression and statement that turned out not to suit arrays.
    declined: FxHashSet<u32>,
    /// The terms of the target.
    terms: Vec<Real>,
    /// Those that are recorded together when the target is read.
    pools: Pools,
    /// Whether the value of the library's call is going straight to the target.
    is_term: bool,
    /// The output of `print`.
    pub printed: String,
    /// The library function last found for each name, with its number of arguments.
    functions: Vec<Option<(usize, &'static Function, Nature)>>,
    /// Indices being evaluated, and spare lists for arguments: with them a scalar operation allocates nothing.
    selectors: Vec<Selector>,
    spare_lists: Vec<Vec<Value>>,
}

impl<'a> Interpreter<'a> {
    /// Starts a run. `globals` holds the blocks' variables by slot, or as many of them as have values.
    pub fn new(program: &'a Program, marks: &'a Marks, globals: &[Value], purpose: Purpose) -> Self {
        let mut variables: Vec<_> =
            globals.iter().map(|value| Variable { value: Held::Whole(value.clone()), ..UNDECLARED }).collect();
        variables.resize(program.slots.len(), UNDECLARED);
        check::set_guard(Real::ONE);
        Self {
            program,
            marks,
            is_exact: if purpose == Purpose::Outputs { &marks.exact_in_outputs } else { &marks.exact_in_density },
            purpose,
            variables,
            frame: Frame {
                base: 0,
                function: None,
                result: Held::Whole(Value::Void),
                innermost_loop: 0,
                site: 0,
                depth: 0,
                unnormalized: false,
                locals_vary: true,
                is_exact: false,
            },
            guards: Guards::default(),
            budget: Budget::new(),
            draws: Draws::Free,
            ledger: None,
            handed_on: None,
            has_jacobian: true,
            pools: Pools::default(),
            is_term: false,
            has_arrays: false,
            own_rows: None,
            declined: FxHashSet::default(),
            terms: Vec::new(),
            printed: String::new(),
            functions: vec![None; program.library.len()],
            selectors: Vec::new(),
            spare_lists: Vec::new(),
        }
    }

    /// Makes `~` and `_lupdf` leave out the terms that Stan does.
    pub fn drop_constants(&mut self) {
        self.frame.unnormalized = true;
    }

    /// Runs the statements of a block.
    pub fn run(&mut self, block: &[Statement]) -> Result<()> {
        self.statements(block).and_then(|_| self.budget.step())
    }

    /// A variable of the current frame.
    #[inline]
    pub fn variable(&self, slot: Slot) -> &Value {
        self.held(slot).whole()
    }

    #[inline]
    fn held(&self, slot: Slot) -> &Held {
        &self.variables[self.frame.base + slot].value
    }

    /// Declares a variable of the current frame.
    #[inline]
    pub fn define(&mut self, slot: Slot, value: Value) {
        self.variables[self.frame.base + slot] =
            Variable { value: Held::Whole(value), depth: self.guards.depth(), varies: self.frame.locals_vary };
    }

    /// Gives the nodes made from now on the site and the exactness of this expression or statement.
    #[inline]
    pub fn enter(&self, id: u32) {
        graph::set_context(self.site_of(id));
        graph::set_exact(self.frame.is_exact || self.is_exact[id as usize]);
    }

    #[inline]
    fn site_of(&self, id: u32) -> u32 {
        (self.frame.site.rotate_left(13) ^ (id + 1)).wrapping_mul(0x9e37_79b9)
    }

    /// Adds to the target wherever the current statement is reached.
    pub fn add_to_target(&mut self, term: Real) -> Result<()> {
        let reached = self.guards.all();
        // A term that can never be finite is a rejection, whose place is worth knowing.
        if let Some(term) = term.known().filter(|term| !term.is_finite()) {
            if reached.known().is_none() && check::record(!reached, FailureKind::Rejected) {
                return Ok(());
            }
            return check::require(Real::ZERO, || format!("the log density is {}", Value::Real(term.into())));
        }
        self.terms.push(select(reached, term, 0.0));
        Ok(())
    }

    /// The target so far.
    pub fn target(&mut self) -> Real {
        let total = graph::with_exactness(false, || graph::sum(self.terms.drain(..).chain(self.pools.drain())));
        self.terms.push(total);
        total
    }
}
