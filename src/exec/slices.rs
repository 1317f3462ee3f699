//! The part of a kernel that runs side by side on other threads or workgroups. See `shaders/prelude/slices.wgsl`.

use super::Kernel;

/// The most slices of a chain that the preludes can count.
pub const MOST_SLICES: usize = 4096;
/// Likewise the most rounds of a dispatch.
pub const MOST_ROUNDS: usize = 4096;

/// The room that a slice on a GPU has for data, in fours. In f64 it is three quarters of the least workgroup memory.
pub const STAGED_QUADS: usize = 384;

const PRELUDE: &str = include_str!("../../shaders/prelude/slices.wgsl");

/// The sizes of a kernel's slices. Its source then defines `fn run_slice()` too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slices {
    /// How many each chain has.
    pub count: usize,
    /// The reals that all are given.
    pub inputs: usize,
    /// The reals that each gives back.
    pub outputs: usize,
    /// The size of each one's `work`.
    pub work_slots: usize,
}

impl Slices {
    /// The inputs, and the number of the round before them.
    pub(super) fn input_slots(&self) -> usize {
        1 + self.inputs
    }

    /// The slots that follow the kernel's own in `state`.
    pub(super) fn exchange_slots(&self) -> usize {
        self.input_slots() + self.count * self.outputs
    }
}

impl Kernel {
    /// Its state, and any exchange with its slices.
    pub(super) fn all_state_slots(&self) -> usize {
        self.state_slots + self.slices.map_or(0, |slices| slices.exchange_slots())
    }

    /// The prelude for its exchange, which starts at `first` in `state` and has its slices' outputs `stride` apart.
    pub(super) fn exchange(&self, first: usize, stride: usize) -> String {
        // Code that was planned with slices names the exchange even in a kernel that has none.
        let (count, inputs) = self.slices.map_or((0, 0), |slices| (slices.count, slices.input_slots()));
        format!(
            "const SLICES = {count}u;\nconst PRELUDE_INPUTS = {first}u;\nconst PRELUDE_OUTPUTS = {}u;\n\
             const PRELUDE_OUTPUT_STRIDE = {stride}u;\n{PRELUDE}",
            first + inputs
        )
    }

    /// The prelude for an exchange that follows its own state.
    pub(super) fn own_exchange(&self) -> String {
        self.exchange(self.state_slots, self.slices.map_or(0, |slices| slices.outputs))
    }

    /// The function that a round calls.
    pub(super) fn entry(&self) -> &'static str {
        if self.slices.is_some() { "prelude_round" } else { "run" }
    }

    /// One of its slices, as a kernel whose state is the inputs and then its own outputs.
    pub(super) fn slice(&self, slices: &Slices) -> Self {
        Self {
            team: 1,
            work_slots: slices.work_slots,
            work_in_registers: false,
            state_slots: slices.input_slots() + slices.outputs,
            state_words: 1,
            slices: None,
            ..self.clone()
        }
    }
}
