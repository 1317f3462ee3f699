//! Writes the three functions that evaluate a density: with its gradient, the gradient alone, and the value alone.

use super::Cost;
use super::body::Pass;
use super::rows::Sink;
use super::schedule::Run;
use super::slots::Frame;
use super::writer::{Folded, Writer, zero_slots};
use crate::exec::Slices;
use crate::graph::{Graph, Op, Severity};

const EXCHANGE: &str = include_str!("../../shaders/slices.wgsl");
/// A density of up to this many operands is one row: straight-line code, with its state in registers.
const LARGEST_STRAIGHT_LINE: usize = 400;
/// With this many terms, rounding their sum to f32 starts to move the posterior.
const FEWEST_COMPENSATED: usize = 20_000;
/// The slots that `wait_for_slices` keeps, and the inputs and outputs of a slice besides its slots.
const PAUSED_SLOTS: usize = 3;
const OTHER_INPUTS: usize = 1;
const OTHER_OUTPUTS: usize = 2;

const START: &str = "start_evaluation();\n";
const FINISH: &str = "return finish_log_density();\n";

/// The statements of each pass over a schedule.
pub(super) struct Passes {
    pub checked: String,
    pub forward: String,
    pub both: String,
    pub value: String,
    pub gradient: String,
    pub backward: String,
    pub cost: Cost,
}

impl Writer {
    /// Defines the three density functions and `GRADIENT`, for a graph whose root is the sum of the target's terms.
    pub fn density(&mut self, graph: &Graph, inputs: usize, slices: Option<usize>, may_compensate: bool) {
        let live = graph.live();
        let nodes = || (0..live.len()).filter(|&node| live[node]);
        self.straight_line = self.team == 1
            && inputs + nodes().map(|node| graph.sources(node).count()).sum::<usize>() <= LARGEST_STRAIGHT_LINE
            && nodes().all(|node| !matches!(graph.nodes[node].op, Op::Pack | Op::Loop(_) | Op::Column(_)));
        let folded = self.fold(graph, &Frame::leading(inputs), slices);
        let Folded { slots, schedule, slicing, .. } = &folded;
        let terms = schedule.loops.iter().filter(|rows| rows.template.sink == Sink::Target);
        self.is_compensated = may_compensate
            && terms
                .map(|rows| rows.template.rows() * rows.template.strips(&self.strips).map_or(1, |it| it.rows()))
                .sum::<usize>()
                >= FEWEST_COMPENSATED;
        self.end = 2 * slots.end();
        self.constant("GRADIENT", slots.end());

        let is_sliced = slicing.count > 1;
        let whole =
            (self.team == 1 || !is_sliced).then(|| self.passes(graph, &folded, &schedule.stages, &schedule.target));
        let rest = is_sliced.then(|| {
            self.passes(graph, &folded, &slicing.rest_of(&schedule.stages), &slicing.rest_of(&schedule.target))
        });
        if is_sliced {
            self.slice_functions(graph, &folded);
        }
        let zero = self.zero_for_gradient(&folded);
        let zero_sums = zero_slots(slots.reductions.clone()) + &zero_slots(2 * slots.end()..self.end);
        let [mut both, mut gradient, mut value] = [const { String::new() }; 3];
        if let Some(rest) = rest {
            both = in_two_rounds(&(zero.clone() + &rest.checked), &["join_adjoints();\n", &rest.both, &rest.backward]);
            value = in_two_rounds(&(zero_sums.clone() + &rest.checked), &[&rest.value]);
            self.constant("PAUSED", self.end);
            self.end += PAUSED_SLOTS;
        }
        if let Some(whole) = whole {
            both += &[START, &zero, &whole.checked, &whole.both, &whole.backward, FINISH].concat();
            value += &[START, &zero_sums, &whole.checked, &whole.value, FINISH].concat();
            // The inner steps of a trajectory need no checks to be valid, but they are where a rare error is likeliest met.
            gradient = match graph.gravest {
                Severity::Error => "_ = log_density_gradient();\n".into(),
                _ => [START, &zero, &whole.forward, &whole.gradient, &whole.backward].concat(),
            };
            self.cost = Cost { divisible: slicing.divisible, ..whole.cost };
        } else {
            [&mut both, &mut value].into_iter().for_each(|statements| *statements += "return not_a_number();\n");
        }
        self.function("log_density_gradient() -> real", &both);
        self.function("gradient_only()", &gradient);
        self.function("log_density_only() -> real", &value);
    }

    fn pass_for(&self, folded: &Folded, value: bool, checks: bool, reverse: bool) -> Pass {
        Pass { value, checks, compensates: self.is_compensated, adjoints: reverse.then_some(folded.slots.end()) }
    }

    pub(super) fn passes(
        &mut self,
        graph: &Graph,
        folded: &Folded,
        stages: &[Vec<Run>],
        target: &[Vec<Run>],
    ) -> Passes {
        let mut write = |stages: &[Vec<Run>], value, checks, reverse| {
            self.stages(graph, folded, stages, self.pass_for(folded, value, checks, reverse), 2 * folded.slots.end())
        };
        let reversed: Vec<Vec<_>> = stages.iter().rev().map(|runs| runs.iter().rev().copied().collect()).collect();
        let (checked, _) = write(stages, true, true, false);
        let (forward, forward_cost) = write(stages, true, false, false);
        let (both, _) = write(target, true, true, true);
        let (value, _) = write(target, true, true, false);
        let (gradient, gradient_cost) = write(target, false, false, true);
        let (backward, backward_cost) = write(&reversed, false, false, true);
        let cost = Cost::of([forward_cost, gradient_cost, backward_cost]);
        Passes { checked, forward, both, value, gradient, backward, cost }
    }

    fn zero_for_gradient(&self, folded: &Folded) -> String {
        if !self.straight_line {
            return zero_slots(folded.slots.reductions.start..self.end);
        }
        // The one row sets the adjoints that it reaches, so only the others need a zero.
        (folded.slots.end()..self.end)
            .filter(|slot| !self.functions.keys().any(|text| text.contains(&format!("set_work({slot}u,"))))
            .map(|slot| format!("set_work({slot}u, real(0));\n"))
            .collect()
    }

    /// Defines what a slice does for each of the three.
    fn slice_functions(&mut self, graph: &Graph, folded: &Folded) {
        let Folded { slots, slicing, .. } = folded;
        let checks_always = graph.gravest == Severity::Error;
        for (name, pass) in [
            ("slice_density_gradient()", self.pass_for(folded, true, true, true)),
            ("slice_gradient_only()", self.pass_for(folded, checks_always, checks_always, true)),
            ("slice_density_only()", self.pass_for(folded, true, true, false)),
        ] {
            let loops =
                slicing.loops.iter().map(|(index, starts)| self.slice_of_loop(graph, folded, *index, starts, pass));
            let loops: String = loops.collect();
            self.function(name, &format!("open_slice();\nlet own_slice = agreed_slice();\n{loops}close_slice();\n"));
        }
        let slot = self.tables.index_at(&slicing.slots, "i");
        self.function("exchanged_slot(i: u32) -> u32", &format!("return {slot};\n"));
        self.constant("EXCHANGED", slicing.slots.len());
        self.source += EXCHANGE;
        self.slices = Some(Slices {
            count: slicing.count,
            inputs: OTHER_INPUTS + slicing.slots.len(),
            outputs: OTHER_OUTPUTS + slicing.slots.len(),
            // A slice needs none of a team's replicas.
            work_slots: if self.team == 1 || !self.strips.is_empty() { self.end } else { 2 * slots.end() },
        });
    }

    fn slice_of_loop(&mut self, graph: &Graph, folded: &Folded, index: usize, starts: &[usize], pass: Pass) -> String {
        let is_check = folded.schedule.loops[index].template.sink == Sink::Check;
        let pass = Pass { adjoints: pass.adjoints.filter(|_| !is_check), ..pass };
        let Some(name) = self.pass(graph, folded, index, pass, 2 * folded.slots.end(), &mut Cost::default()) else {
            return String::new();
        };
        let [first, end] =
            [&starts[..starts.len() - 1], &starts[1..]].map(|runs| self.tables.index_at(runs, "own_slice"));
        format!("for (var run = {first}; run < {end}; run++) {{\n{name}(run);\n}}\n")
    }
}

/// An evaluation that waits for its slices between two parts, in a kernel that has slices.
fn in_two_rounds(before: &str, after: &[&str]) -> String {
    format!(
        "if SLICES > 0u {{\n{START}if !was_resumed() {{\n{before}wait_for_slices();\nreturn real(0);\n}}\n\
         join_values();\n{}{FINISH}}}\n",
        after.concat()
    )
}
