//! Fits a parabola to the remainder of the density in each of its predictors, where the chains are.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::reading::{Power, Predictor, Reading, Row};
use super::sample::Sample;
use crate::diagnostics::{mean, moments};
use crate::error::Result;
use crate::exec::{Device, Precision};
use crate::graph::{Graph, Op, Real};
use crate::model::batch::Batch;
use crate::plan::{Density, sum_operands};

/// Slopes are compared this many of a predictor's standard deviations to either side, which also sees a kink.
const REACH: f64 = 0.5;
/// The least such distance, relative to the predictor, for chains that share one point.
const LEAST_REACH: f64 = 1e-4;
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
    Ok(reading
        .predictors
        .iter()
        .zip(probes)
        .flat_map(|(predictor, (at, slopes))| rows(predictor, at, slopes))
        .collect())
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

/// From the slopes at pairs of values. The curvature is a root mean square, which is never negative.
fn rows(predictor: &Predictor, values: &[f64], slopes: &[f64]) -> Vec<Row> {
    let pairs = values.chunks(2).zip(slopes.chunks(2));
    let pairs = Vec::from_iter(pairs.filter(|(values, slopes)| values.iter().chain(*slopes).all(|x| x.is_finite())));
    let secant = |(values, slopes): &(&[f64], &[f64])| (slopes[1] - slopes[0]) / (values[1] - values[0]);
    let curvature = mean(pairs.iter().map(|pair| secant(pair).powi(2))).sqrt();
    let at_zero = |(values, slopes): &(&[f64], &[f64])| slopes[0] + slopes[1] + curvature * (values[0] + values[1]);
    let slope_at_zero = mean(pairs.iter().map(at_zero)) / 2.0;
    let row = |weight, factor: Real, power| Row { entries: predictor.form.entries.clone(), weight, factor, power };
    if !(curvature + slope_at_zero).is_finite() {
        Vec::new()
    } else if predictor.is_prior {
        vec![row(curvature, predictor.squared_scale, Power::Prior)]
    } else {
        vec![
            row(curvature, predictor.squared_scale, Power::Square),
            row(-slope_at_zero, predictor.form.scale, Power::Linear),
        ]
    }
}
