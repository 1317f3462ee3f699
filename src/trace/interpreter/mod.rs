//! The tree-walking interpreter. It runs on known values and traces on nodes, with no difference in the code.

mod call;
pub mod complex;
mod declare;
mod expression;
mod loops;
mod shader_loop;
mod statement;
mod truncation;

use super::guard::Guards;
use super::index::Selector;
use super::library::{Function, check};
use super::limits::Budget;
use super::range::Ranges;
use super::{Result, Value};
use crate::graph::{self, Real, select};
use crate::stan::Program;
use crate::stan::ast::{Slot, Statement};

/// What a run is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Known values throughout: `print` is collected, and densities keep their constants.
    Evaluate,
    /// The graph of the log density.
    Density {
        /// Whether there are int parameters. Stan's rule for dropping constants would be wrong under a branch on one.
        discrete: bool,
    },
    /// The graph of the outputs, which may decline what is cheaper to evaluate draw by draw.
    Outputs,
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
    value: Value,
    depth: usize,
}

const UNDECLARED: Variable = Variable { value: Value::Void, depth: 0 };

/// The running function, or the blocks.
struct Frame {
    /// Where its variables start.
    base: usize,
    /// The user function, and the level that `return` leaves.
    function: Option<(usize, usize)>,
    /// What has been returned so far.
    result: Value,
    /// The level that `break` leaves. The next is the one that `continue` leaves.
    innermost_loop: usize,
    /// A hash of the calls that led here.
    site: u32,
    /// How many there are.
    depth: usize,
    /// Whether `~` and `_lupdf` drop constants.
    unnormalized: bool,
}

/// One run of a program.
pub struct Interpreter<'a> {
    program: &'a Program,
    purpose: Purpose,
    /// The variables of all frames.
    variables: Vec<Variable>,
    frame: Frame,
    guards: Guards,
    budget: Budget,
    /// What is known of the values of ints that are nodes.
    pub ranges: Ranges<'a>,
    /// The terms of the target.
    terms: Vec<Real>,
    /// The output of `print`.
    pub printed: String,
    /// The library function last found for each name, with its number of arguments.
    functions: Vec<Option<(usize, &'static Function)>>,
    /// Indices being evaluated, and spare lists for arguments: with them a scalar operation allocates nothing.
    selectors: Vec<Selector>,
    spare_lists: Vec<Vec<Value>>,
}

impl<'a> Interpreter<'a> {
    /// Starts a run. `globals` holds the blocks' variables by slot, or as many of them as have values.
    pub fn new(program: &'a Program, globals: &[Value], purpose: Purpose) -> Self {
        let mut variables: Vec<_> = globals.iter().map(|value| Variable { value: value.clone(), depth: 0 }).collect();
        variables.resize(program.slots.len(), UNDECLARED);
        check::set_guard(Real::ONE);
        let unnormalized = matches!(purpose, Purpose::Density { .. });
        Self {
            program,
            purpose,
            variables,
            frame: Frame {
                base: 0,
                function: None,
                result: Value::Void,
                innermost_loop: 0,
                site: 0,
                depth: 0,
                unnormalized,
            },
            guards: Guards::default(),
            budget: Budget::new(),
            ranges: Ranges::default(),
            terms: Vec::new(),
            printed: String::new(),
            functions: vec![None; program.library.len()],
            selectors: Vec::new(),
            spare_lists: Vec::new(),
        }
    }

    /// Runs the statements of a block.
    pub fn run(&mut self, block: &[Statement]) -> Result<()> {
        self.statements(block).and_then(|_| self.budget.step())
    }

    /// A variable of the current frame.
    #[inline]
    pub fn variable(&self, slot: Slot) -> &Value {
        &self.variables[self.frame.base + slot].value
    }

    /// Declares a variable of the current frame.
    #[inline]
    pub fn define(&mut self, slot: Slot, value: Value) {
        self.variables[self.frame.base + slot] = Variable { value, depth: self.guards.depth() };
    }

    /// Gives the nodes made from now on the site of this expression or statement.
    #[inline]
    pub fn enter(&self, id: u32) {
        graph::set_context(self.site_of(id));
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
            if reached.known().is_none() {
                graph::require(!reached);
                return Ok(());
            }
            return check::require(Real::ZERO, || format!("the log density is {}", Value::Real(term.into())));
        }
        self.terms.push(select(reached, term, 0.0));
        Ok(())
    }

    /// The target so far.
    pub fn target(&mut self) -> Real {
        let total = graph::sum(self.terms.drain(..));
        self.terms.push(total);
        total
    }
}
