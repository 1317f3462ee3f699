//! Wraps a model's code in `shaders/atlas.wgsl`. The charts are data, so other charts of the same sizes have the same text.

use std::fmt::Write;

use super::{Atlas, Factor};
use crate::plan::Code;

const SHADER: &str = include_str!("../../../shaders/atlas.wgsl");
/// What a sampler uses of a model, which the shader defines anew.
const REPLACED: [&str; 8] = [
    "log_density_gradient",
    "gradient_only",
    "log_density_only",
    "gibbs_sweep",
    "DISCRETE",
    "POSITION",
    "GRADIENT",
    "MODEL_WORK",
];

/// Declares constants for consecutive ranges.
struct Layout<'a> {
    source: &'a mut String,
    next: usize,
}

impl Layout<'_> {
    fn take(&mut self, name: &str, count: usize) {
        let _ = writeln!(self.source, "const {name} = {}u;", self.next);
        self.next += count;
    }
}

impl Atlas {
    /// The code of the model over positions, given its code over points for a lone invocation.
    pub(in crate::model) fn wrap(&self, inner: &Code) -> Code {
        let dimension = self.charts[0].factor.size();
        let ints = self.charts[0].ints().len();
        let is_dense = self.charts.iter().any(|chart| matches!(chart.factor, Factor::Dense(_)));
        let is_permuted = self.charts.iter().any(|chart| matches!(chart.factor, Factor::Permuted(_)));
        let factor_size = if is_dense { dimension * dimension } else { 2 * dimension };
        let mut source = renamed(&inner.source) + SHADER;
        let _ = writeln!(source, "const DENSE_CHARTS = {is_dense};\nconst CHARTS = {}u;", self.charts.len());
        let _ = writeln!(source, "const PERMUTED_CHARTS = {is_permuted};");
        let _ = writeln!(source, "const DISCRETE = {}u;", ints + 1);
        if ints == 0 {
            source += "fn inner_gibbs_sweep(key_low: u32, key_high: u32) {}\n";
        }

        let mut work = Layout { source: &mut source, next: inner.work_slots };
        work.take("POSITION", dimension + ints);
        work.take("CHART", 1);
        for name in ["GRADIENT", "OFFSET", "STANDARD", "FORCE", "BEFORE_STEP"] {
            work.take(name, dimension);
        }
        work.take("SPEED", dimension + 1);
        work.take("BEFORE_JUMP", dimension + ints + 1);
        work.take("LOG_SHARES", self.charts.len());
        work.take("MODEL_WORK", 0);
        let work_slots = work.next;

        let mut data = inner.data.to_vec();
        let mut shared = Layout { source: &mut source, next: data.len() };
        shared.take("RUNGS", 1);
        shared.take("TEMPERED_STEP", 1);
        shared.take("INT_PENALTIES", ints);
        shared.take("FIRST_CHART", 0);
        data.extend([self.rungs as f64, self.tempered_step]);
        data.extend(self.int_penalties());

        let mut own = Layout { source: &mut source, next: 0 };
        ["CHART_LOG_HEIGHT", "CHART_LOG_VOLUME", "CHART_WEIGHT_BEFORE"].into_iter().for_each(|name| own.take(name, 1));
        own.take("CHART_CENTRE", dimension + ints);
        own.take("CHART_FACTOR", factor_size);
        own.take("CHART_INVERSE", factor_size);
        own.take("CHART_SIZE", 0);
        let mut weight_before = 0.0;
        for (chart, weight) in self.charts.iter().zip(self.weights()) {
            let log_volume = chart.factor.log_volume();
            data.extend([weight.ln() - log_volume, log_volume, weight_before]);
            data.extend(&chart.centre);
            data.extend(chart.factor.encode(is_dense).concat());
            weight_before += weight;
        }

        let cost = inner.cost.with_serial((self.charts.len() + 2) * (factor_size + 3 * dimension + 20));
        // A jump evaluates the model many times in one tick, and the charts' terms would drown a residue.
        Code {
            source,
            data: data.into(),
            table: inner.table.clone(),
            work_slots,
            team: 1,
            straight_line: false,
            slices: None,
            is_compensated: false,
            cost,
        }
    }
}

fn renamed(source: &str) -> String {
    let is_in_word = |character: char| character.is_alphanumeric() || character == '_';
    let mut text = String::with_capacity(source.len());
    for piece in source.split_inclusive(|character| !is_in_word(character)) {
        if REPLACED.contains(&piece.trim_end_matches(|character| !is_in_word(character))) {
            text += "inner_";
        }
        text += piece;
    }
    text
}
