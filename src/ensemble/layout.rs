//! Where everything lives in a sampler kernel's memory. The shaders get every offset from here, as WGSL constants.

use super::{Config, Ending, Recording};
use crate::exec::{DeviceKind, Kernel};
use std::fmt::{Debug, Write};
use std::ops::Range;

/// Declares an enum whose variants number consecutive slots, and which the shaders know in upper snake case.
macro_rules! slots {
    ($(#[$doc:meta])* $name:ident { $($variant:ident),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub(super) enum $name { $($variant),* }

        impl $name {
            const ALL: &[Self] = &[$(Self::$variant),*];
        }
    };
}

slots! {
    /// The head of `control`. The schedule holds two words an iteration: its steps, and its row's slot or 0.
    Control {
        FirstTick, LastTick, CursorIteration, CursorStage, CursorStale, Iterations, FirstIteration, FirstMoment,
        MomentCount, Sweep, Dense, Rank, OwnScales, Scout, StepRule, Parts, MaxDepth, AlignmentMask, Extent,
        ParkedExtent, Schedule,
    }
}

slots! {
    /// The head of `tuning`. The lower walls are followed by the upper ones, and then by the metric.
    Tuning { TargetAccept, Gain, JitterLow, JitterSpan, OuterKick, PassAllowance, Lower }
}

slots! {
    /// The head of a recorded row.
    Row { LogDensity, Acceptance, Energy, StepSize, Steps, Depth, Ending, Vectors }
}

slots! {
    /// The values of [`Control::StepRule`].
    Rule { Fixed, Gain, DualAveraging }
}

slots! {
    /// The bits of [`Control::Parts`].
    Part { Positions, Gradients, Proposals, Moments }
}

/// Private reals that outlive a dispatch, in the first slots of `state`. The host reads the first eight.
const REALS: &[&str] = &[
    "step_size",
    "dual_count",
    "dual_error",
    "dual_mean",
    "dual_centre",
    "acceptance_total",
    "kept_log_density",
    "kept_residue",
    "stride",
    "start_kinetic",
    "start_log_density",
    "start_residue",
    "kept_passes",
];
/// The step size and the state of its dual averaging.
pub(super) const STEP_STATE: Range<usize> = 0..5;
pub(super) const DUAL_COUNT: usize = 1;
pub(super) const DUAL_MEAN: usize = 3;
pub(super) const ACCEPTANCE_TOTAL: Range<usize> = 5..6;
/// The kept log density, and its residue.
pub(super) const KEPT_LOG_DENSITY: Range<usize> = 6..8;

/// The chain's key, in the first words. Private words that outlive a dispatch follow it.
pub(super) const KEY: Range<usize> = 0..2;
const WORDS: &[&str] =
    &["iteration", "steps_total", "divergences_total", "saturations_total", "stage", "stale", "walls_crossed"];
/// The words that say how far a chain has got.
const CURSOR: [&str; 3] = ["iteration", "stage", "stale"];
/// The iteration that a chain has reached, and its three counts.
pub(super) const PROGRESS: Range<usize> = 2..6;

/// The ticks that Riemannian HMC allows for solving one implicit step.
pub(super) const SOLVE_TICKS: u32 = 24;

/// Recorded rows take at most this many reals over all chains, unless one row needs more.
const ROW_BUDGET: usize = 8 << 20;
/// The same where a dispatch is cheap and no chain waits at its end: rows that are used again stay in the cache.
const CACHED_ROW_BUDGET: usize = 1 << 17;
/// More rows than this between read-backs would save nothing.
const MOST_ROWS: usize = 256;

/// With more workgroup memory than this for each team, too few fit on a GPU at once.
const MOST_TEAM_BYTES: usize = 12 << 10;

/// The sizes of a model's position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Sizes {
    pub dimension: usize,
    pub discrete: usize,
}

impl Sizes {
    pub fn coordinates(self) -> usize {
        self.dimension + self.discrete
    }

    /// A position and its gradient.
    pub fn point(self) -> usize {
        self.coordinates() + self.dimension
    }

    /// The lengths of a row's position, gradient, proposal and momentum.
    pub fn row_vectors(self, record: Recording) -> [usize; 4] {
        let proposal = usize::from(record.proposals) * self.dimension;
        let gradient = usize::from(record.gradients) * self.dimension;
        [usize::from(record.positions) * self.coordinates(), gradient, proposal, proposal]
    }

    pub fn row_slots(self, record: Recording) -> usize {
        Row::Vectors as usize + self.row_vectors(record).iter().sum::<usize>()
    }
}

/// What one sampler needs beyond what all do.
#[derive(Default)]
pub(super) struct Needs {
    /// Private variables that outlive a dispatch.
    pub reals: &'static [&'static str],
    pub words: &'static [&'static str],
    /// Work that must outlive a dispatch.
    pub parked: Vec<(&'static str, usize)>,
    /// Work that lasts one tick.
    pub scratch: Vec<(&'static str, usize)>,
    /// What must outlive a dispatch, and may be too large for work.
    pub tree: Vec<(&'static str, usize)>,
}

/// The slots of one kernel.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    pub sizes: Sizes,
    /// The kept position, then its gradient.
    pub kept: Range<usize>,
    pub own_scales: Range<usize>,
    /// The means of the position and of the gradient, then their sums of squares.
    pub moments: Range<usize>,
    /// The records of an ordinary fault and of a wild one, if the model can have any.
    pub faults: Option<[Range<usize>; 2]>,
    /// Recorded rows, which end the state.
    pub rows: Range<usize>,
    pub work_slots: usize,
    /// How many of them, from the momentum on, outlive a dispatch.
    pub parked: usize,
    pub words: usize,
    /// The WGSL that names all of this.
    pub declarations: String,
}

impl Layout {
    pub fn new(config: &Config, sizes: Sizes, model: &Kernel, can_fault: bool, device: DeviceKind) -> Self {
        let needs = (config.sampler.definition().needs)(sizes, config.max_depth as usize);
        let vector = sizes.dimension;
        let reals = [REALS, needs.reals].concat();
        let words = [WORDS, needs.words].concat();
        let mut text = shared_constants(sizes) + &variables(&reals, &words);
        let model_work = model.work_slots;
        let tree_slots: usize = needs.tree.iter().map(|part| part.1).sum();
        let is_small = (model_work + tree_slots) * model.precision.bytes() <= MOST_TEAM_BYTES;
        let is_tree_in_work = model.team > 1 && model.slices.is_none() && is_small;
        let _ = writeln!(text, "const TREE_IN_WORK = {is_tree_in_work};");
        let (near_tree, far_tree) = needs.tree.split_at(if is_tree_in_work { needs.tree.len() } else { 0 });

        let mut work = Allocator { next: model_work, text: &mut text };
        work.take("MOMENTUM", vector.next_multiple_of(2));
        work.take_all(&needs.parked);
        work.take_all(near_tree);
        let parked = work.next - model_work;
        work.take("SCALE", vector);
        work.take_all(&needs.scratch);
        let work_slots = work.next;

        let mut state = Allocator { next: reals.len(), text: &mut text };
        let kept = state.take("KEPT_POSITION", sizes.coordinates()).start..state.take("KEPT_GRADIENT", vector).end;
        let own_scales = state.take("OWN_SCALE", vector);
        let moments = state.take("MEAN", 2 * vector).start..state.take("SQUARES", 2 * vector).end;
        state.take_all(&[("PARKED_POINT", sizes.point()), ("PARKED_WORK", parked)]);
        state.take_all(far_tree);
        let faults =
            can_fault.then(|| ["ORDINARY_FAULT", "WILD_FAULT"].map(|name| state.take(name, 1 + sizes.coordinates())));
        let widest = sizes.row_slots(Recording { positions: true, gradients: true, proposals: true, moments: false });
        let budget = if device == DeviceKind::Cpu && config.is_in_step() { CACHED_ROW_BUDGET } else { ROW_BUDGET };
        let room = (budget / config.chains).min(MOST_ROWS * sizes.row_slots(Recording::POSITIONS)).max(widest);
        let rows = state.next..state.next + room;

        Self {
            sizes,
            kept,
            own_scales,
            moments,
            faults,
            rows,
            work_slots,
            parked,
            words: KEY.end + words.len(),
            declarations: text,
        }
    }
}

/// Hands out consecutive slots, and declares where each range starts.
struct Allocator<'a> {
    next: usize,
    text: &'a mut String,
}

impl Allocator<'_> {
    fn take(&mut self, name: &str, count: usize) -> Range<usize> {
        constant(self.text, name, self.next);
        self.next += count;
        self.next - count..self.next
    }

    fn take_all(&mut self, ranges: &[(&str, usize)]) {
        for &(name, count) in ranges {
            self.take(name, count);
        }
    }
}

fn constant(text: &mut String, name: &str, value: usize) {
    let _ = writeln!(text, "const {name} = {value}u;");
}

/// Declares each variant under `prefix` and its name in upper snake case.
fn enumerate(text: &mut String, prefix: &str, variants: &[impl Debug], value: fn(usize) -> usize) {
    for (index, variant) in variants.iter().enumerate() {
        let mut name = String::new();
        for letter in format!("{variant:?}").chars() {
            if letter.is_uppercase() && !name.is_empty() {
                name.push('_');
            }
            name.push(letter.to_ascii_uppercase());
        }
        constant(text, &format!("{prefix}{name}"), value(index));
    }
}

fn shared_constants(sizes: Sizes) -> String {
    let mut text = String::new();
    enumerate(&mut text, "", Control::ALL, |index| index);
    enumerate(&mut text, "", Tuning::ALL, |index| index);
    enumerate(&mut text, "ROW_", Row::ALL, |index| index);
    enumerate(&mut text, "RULE_", Rule::ALL, |index| index);
    enumerate(&mut text, "", &Ending::ALL, |index| index);
    enumerate(&mut text, "WANT_", Part::ALL, |index| 1 << index);
    constant(&mut text, "KEY", KEY.start);
    constant(&mut text, "SOLVE_TICKS", SOLVE_TICKS as usize);
    constant(&mut text, "COORDINATES", sizes.coordinates());
    let mut tuning = Allocator { next: Tuning::Lower as usize + sizes.dimension, text: &mut text };
    tuning.take_all(&[("UPPER", sizes.dimension), ("POOLED_SCALE", sizes.dimension), ("FACTOR", 0)]);
    text
}

/// Declares the private variables that outlive a dispatch, and the two functions that carry them over.
fn variables(reals: &[&str], words: &[&str]) -> String {
    let mut declare = String::new();
    let mut load = String::new();
    let mut save = String::new();
    for (names, kind, memory, first) in [(reals, "real", "state", 0), (words, "u32", "word", KEY.end)] {
        for (slot, name) in (first..).zip(names) {
            let _ = writeln!(declare, "var<private> {name}: {kind};");
            // The cursor is loaded apart, since it is often the same for all chains.
            if CURSOR.contains(name) {
                let _ = writeln!(declare, "const {}_WORD = {slot}u;", name.to_uppercase());
            } else {
                let _ = writeln!(load, "    {name} = {memory}({slot}u);");
            }
            let _ = writeln!(save, "    set_{memory}({slot}u, {name});");
        }
    }
    format!("{declare}fn load_variables() {{\n{load}}}\nfn save_variables() {{\n{save}}}\n")
}
