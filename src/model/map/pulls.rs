//! Fits a parabola to the remainder of the density in each of its predictors, where the chains are.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::forms::Form;
use super::reading::{Power, Predictor, Reading, Row};
use super::sample::Sample;
use crate::diagnostics::{mean, moments};
use crate::error::Result;
use crate::exec::{Device, Precision};
use crate::graph::{Graph, Op};
use crate::model::batch::Batch;
use crate::plan::{Density, sum_operands};

/// Slopes are compared this many of a predictor's standard deviations to either side, which also sees a kink.
const REACH: f64 = 0.5;
/// The least such distance, relative to the predictor, for chains that share one point.
const LEAST_REACH: f64 = 1e-4;
/// Offsets are left out if that leaves under this share of the variance in the slopes unexplained.
const OFFSET_DOUBT: f64 = 0.5;
const INPUT_SITE: u32 = 0x7075_6c6c;

/// The rows that stand for the remainder.
pub fn fit(graph: &Graph, reading: &Reading, sample: &Sample) -> Result<Vec<Row>> {
    if reading.predictors.is_empty() {
        return Ok(Vec::new());
    }
    let count = sample.points.len();
    let coordinates = sample.points[0].len();
    let mut inputs = Vec::new();
    for at in 0..coordinates {
        inputs.extend(sample.points.iter().flat_map(|point| [point[at]; 2]));
    }
    // All predictors move at once. Random signs keep those of one term from moving together.
    let mut generator = Pcg64::seed_from_u64(0);
    for predictor in &reading.predictors {
        let values = Vec::from_iter((0..count).map(|point| sample.value(&predictor.form, point)));
        let (centre, variance) = moments(&values);
        let reach = (REACH * variance.sqrt()).max(LEAST_REACH * (1.0 + centre.abs()));
        for value in values {
            let step = if generator.random() { reach } else { -reach };
            inputs.extend([value - step, value + step]);
        }
    }
    let gradient = remainder(graph, reading, coordinates)?.map(&inputs, &vec![0; 2 * count])?;
    let probes = inputs.chunks(2 * count).zip(&gradient[1..]).skip(coordinates);
    let probes = probes.map(|(values, slopes)| probes_of(values, slopes));
    Ok(reading.predictors.iter().zip(probes).flat_map(|(predictor, probes)| rows(predictor, sample, &probes)).collect())
}

/// The remainder's gradient, with each predictor as an input of its own after the coordinates.
fn remainder(graph: &Graph, reading: &Reading, coordinates: usize) -> Result<Batch> {
    let mut graph = graph.clone();
    graph.drop_checks();
    for (at, predictor) in (coordinates as u32..).zip(&reading.predictors) {
        graph.replace(predictor.node, Op::Input(at), &[]);
        graph.nodes[predictor.node].site = INPUT_SITE;
    }
    let root = graph.push(Op::Sum, !INPUT_SITE, &sum_operands(&reading.remainder, None));
    graph.outputs = vec![graph.operand(root)];
    let inputs = coordinates + reading.predictors.len();
    let code = Density::new(graph, inputs, Vec::new()).code(1, false)?;
    Ok(Batch::density(&code, &Device::cpu(), Precision::F64, inputs, inputs))
}

/// The remainder's slope and curvature in one predictor, at one of the sample's points.
struct Probe {
    point: usize,
    slope: f64,
    curvature: f64,
}

/// From the slopes at pairs of values, where those are finite.
fn probes_of(values: &[f64], slopes: &[f64]) -> Vec<Probe> {
    let probe = |(point, (values, slopes)): (usize, (&[f64], &[f64]))| Probe {
        point,
        slope: slopes[0].midpoint(slopes[1]),
        curvature: (slopes[0] - slopes[1]) / (values[1] - values[0]),
    };
    let probes = values.chunks(2).zip(slopes.chunks(2)).enumerate().map(probe);
    probes.filter(|probe| (probe.slope + probe.curvature).is_finite()).collect()
}

fn rows(predictor: &Predictor, sample: &Sample, probes: &[Probe]) -> Vec<Row> {
    // A root mean square is never negative.
    let curvature = mean(probes.iter().map(|probe| probe.curvature.powi(2))).sqrt();
    let row = |form: &Form, weight, factor, power| Row { entries: form.entries.clone(), weight, factor, power };
    if !curvature.is_finite() {
        return Vec::new();
    }
    if predictor.is_prior {
        return vec![row(&predictor.form, curvature, predictor.squared_scale, Power::Prior)];
    }
    // An offset such as a negative binomial's `log(phi)` may be undone elsewhere in its term, and is then left out.
    let fitted = |form: Form| {
        let at_zero = |probe: &Probe| probe.slope + curvature * sample.value(&form, probe.point);
        (moments(&Vec::from_iter(probes.iter().map(at_zero))), form)
    };
    let [whole, bare] = [predictor.form.clone(), sample.without_offsets(&predictor.form)].map(fitted);
    let ((slope_at_zero, _), form) = if bare.0.1 < OFFSET_DOUBT * whole.0.1 { bare } else { whole };
    vec![
        row(&form, curvature, predictor.squared_scale, Power::Square),
        row(&form, -slope_at_zero, form.scale, Power::Linear),
    ]
}
