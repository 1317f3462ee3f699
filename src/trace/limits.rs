//! Limits on size, time and depth, which turn what would exhaust the machine into a refusal.

use super::{Failure, Result, library};
use crate::graph;
use crate::threads::{LARGE_STACK, with_large_stack};

/// Scalars in one container.
const MOST_SCALARS: usize = 250_000_000;
/// Nodes and operands in one graph, at about 16 bytes each.
const LARGEST_GRAPH: usize = 100_000_000;
/// Steps in one run of the program. A step is a statement, or the making of [`SCALARS_PER_STEP`] scalars.
const MOST_STEPS: u64 = 1_000_000_000;
const SCALARS_PER_STEP: usize = 4;
/// Steps in one `while` loop, which is likelier to be endless.
pub const MOST_WHILE_STEPS: u64 = 50_000_000;
/// Passes of a loop that runs in the shader, for each gradient, and for each draw's generated quantities.
pub const MOST_PASSES: u32 = 100_000;
pub const MOST_OUTPUT_PASSES: u32 = 10_000_000;
/// Writes at indices that depend on a draw may add this much to the graph of the outputs, and this much for each step.
/// Past that the interpreter is quicker, since it writes only the element that is meant.
const MOST_MASKED: (usize, usize) = (1_000_000, 100);
/// Calls of user functions inside one another.
const DEEPEST_RECURSION: usize = 10_000;
/// Bytes of `print` output that are kept.
pub const MOST_PRINTED: usize = 1 << 20;

/// Room for one function's deepest expression, and the library beneath it.
const STACK_MARGIN: usize = 8 << 20;
/// Smaller allocations are not worth trying out first.
const LARGE_ALLOCATION: usize = 1 << 22;

/// Runs the interpreter with a large stack. It finds this thread's state fresh, and leaves it so.
pub fn afresh<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let reset = || {
        graph::reset_thread();
        library::reset_thread();
    };
    let outcome = with_large_stack(|| {
        reset();
        let outcome = work();
        reset();
        outcome
    });
    outcome.map_err(|cause| Failure::limit(format!("cannot start the interpreter: {cause}")))?
}

/// Fails, where an allocation would abort, unless this many more bytes can be had.
fn probe_memory(bytes: usize) -> Result<()> {
    let mut probe = Vec::<u8>::new();
    if bytes >= LARGE_ALLOCATION && std::hint::black_box(&mut probe).try_reserve_exact(bytes).is_err() {
        return Err(Failure::limit(format!("there is not enough memory: {} MB more are needed", bytes >> 20)));
    }
    Ok(())
}

/// Fails unless a container with these dimensions is allowed, and there is memory for it.
pub fn allow_container(dimensions: &[usize]) -> Result<()> {
    // An empty inner dimension still leaves the outer ones to be built.
    let scalars = dimensions.iter().fold(1, |count: usize, &size| count.saturating_mul(size.max(1)));
    if scalars > MOST_SCALARS {
        let message = format!("the size {dimensions:?} is too large: the limit is {MOST_SCALARS} elements");
        return Err(Failure::limit(message));
    }
    probe_memory(scalars * 32)
}

/// Fails unless the graph has room for about this many more operations, before they are made.
pub fn allow_operations(count: usize) -> Result<()> {
    let added = count.saturating_mul(3);
    if graph::size().saturating_add(added) > LARGEST_GRAPH {
        let message = format!("the program is too large: the limit is {LARGEST_GRAPH} operations and operands");
        return Err(Failure::limit(message));
    }
    probe_memory(added * 32)
}

/// What one run of the program has used.
pub struct Budget {
    /// Steps so far.
    pub steps: u64,
    /// The size of the graph at which memory is next checked.
    next_check: usize,
    stack_start: usize,
    masked: usize,
}

fn stack_address() -> usize {
    let marker = 0u8;
    std::ptr::from_ref(std::hint::black_box(&marker)) as usize
}

impl Budget {
    pub fn new() -> Self {
        Self { steps: 0, next_check: 1 << 16, stack_start: stack_address(), masked: 0 }
    }

    /// Counts a statement.
    #[inline]
    pub fn step(&mut self) -> Result<()> {
        self.steps += 1;
        if self.steps > MOST_STEPS || graph::size() > self.next_check { self.check() } else { Ok(()) }
    }

    #[cold]
    fn check(&mut self) -> Result<()> {
        if self.steps > MOST_STEPS {
            return Err(Failure::limit(format!("the program takes too long: the limit is {MOST_STEPS} steps")));
        }
        allow_operations(0)?;
        self.next_check = (graph::size() / 4 * 5).min(LARGEST_GRAPH);
        // The graph's vectors may double before the next check.
        probe_memory(graph::size() * 32)
    }

    /// Counts the making of a container.
    #[inline]
    pub fn made(&mut self, scalars: usize) {
        self.steps += (scalars / SCALARS_PER_STEP) as u64;
    }

    /// Counts what a write at an index that is a node has added to the graph of the outputs.
    pub fn masked(&mut self, size: usize) -> Result<()> {
        self.masked += size;
        if self.masked > MOST_MASKED.0 + MOST_MASKED.1 * self.steps as usize {
            return Err(Failure::untraceable("too many elements may be written at an index that depends on the draw"));
        }
        Ok(())
    }

    /// Fails unless a function can be called at this depth.
    pub fn allow_call(&self, depth: usize) -> Result<()> {
        if depth < DEEPEST_RECURSION && self.stack_start.abs_diff(stack_address()) < LARGE_STACK - STACK_MARGIN {
            return Ok(());
        }
        Err(Failure::limit(format!("the recursion is too deep: it was stopped after {depth} calls")))
    }
}
