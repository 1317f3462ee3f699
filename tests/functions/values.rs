//! Values and gradients against the tables in reference/, whose lines name their source: Stan, or mpmath where Stan
//! is inaccurate. See reference/generate.py.

use std::ops::Range;

use gpu_hmc::internals::exec::{Device, Precision};
use gpu_hmc::model::Model;

use crate::{compile, replace_literals};

const TABLES: [&str; 4] = [
    include_str!("reference/scalar.txt"),
    include_str!("reference/continuous.txt"),
    include_str!("reference/discrete.txt"),
    include_str!("reference/containers.txt"),
];

struct Case {
    expression: &'static str,
    /// The differentiated literals, rounded to f32.
    point: Vec<f64>,
    value: f64,
    gradient: Vec<f64>,
}

fn cases(table: &'static str) -> impl Iterator<Item = Case> {
    table.lines().map(|line| {
        let fields: Vec<_> = line.split("; ").collect();
        let mut numbers: Vec<f64> = fields[2].split(' ').map(|number| number.parse().unwrap()).collect();
        let mut point = Vec::new();
        replace_literals(fields[0], |literal| {
            point.push(f64::from(literal as f32));
            String::new()
        });
        Case { expression: fields[0], point, value: numbers.remove(0), gradient: numbers }
    })
}

/// A case in which the `known` literals are data and the rest are parameters.
struct Trial<'a> {
    case: &'a Case,
    known: Range<usize>,
}

impl Trial<'_> {
    /// Each expression is multiplied by a parameter that is 1, so that the gradient holds its value too.
    fn compile(trials: &[Self]) -> (Model, Vec<f64>) {
        let (mut point, mut statements) = (Vec::new(), String::new());
        for Trial { case, known } in trials {
            point.push(1.0);
            let weight = point.len();
            let mut literals = case.point.iter().enumerate();
            let expression = replace_literals(case.expression, |_| match literals.next().unwrap() {
                (at, value) if known.contains(&at) => format!("({value:e} * 1.0)"),
                (_, &value) => {
                    point.push(value);
                    format!("p[{}]", point.len())
                }
            });
            statements += &format!("target += p[{weight}] * ({expression});\n");
        }
        (compile(&format!("parameters {{ vector[{}] p; }} model {{ {statements} }}", point.len())), point)
    }

    /// What is wrong with the value and gradient that come next.
    ///
    /// An error is measured against the change that a relative error in each argument would make. Each number comes
    /// with how far it moves when the arguments move by one rounding, which no method can avoid.
    fn faults(&self, precision: Precision, found: &mut impl Iterator<Item = (f64, f64)>) -> Vec<String> {
        let Case { expression, point, value, gradient } = self.case;
        let sizes: Vec<_> = point.iter().map(|&x| if x == 0.0 { 1.0 } else { x.abs() }).collect();
        let scale = value.abs() + sizes.iter().zip(gradient).map(|(size, slope)| size * slope.abs()).sum::<f64>();
        let (value_tolerance, slope_tolerance, tiny) = match precision {
            Precision::F32 => (1e-5, 2e-4, 1e-36),
            Precision::F64 => (2e-12, 1e-10, 1e-300),
        };
        let slopes = (0..point.len())
            .filter(|at| !self.known.contains(at))
            .map(|at| (at + 1, gradient[at], slope_tolerance / sizes[at]));
        let wanted = [(0, *value, value_tolerance)].into_iter().chain(slopes).zip(found);
        let wrong = wanted.filter(|((_, wanted, tolerance), (found, rounding))| {
            let is_close = (found - wanted).abs() <= tolerance * scale + rounding + tiny;
            !is_close
        });
        let describe = |((at, wanted, _), (found, _))| {
            format!("{expression}, {:?} known, {precision:?}: number {at} is {found:e}, not {wanted:e}", self.known)
        };
        wrong.map(describe).collect()
    }
}

fn faults(trials: &[Trial], device: &Device, precisions: &[Precision]) -> Vec<String> {
    let (model, point) = Trial::compile(trials);
    let mut faults = Vec::new();
    for &precision in precisions {
        let pair: Vec<_> = point.iter().flat_map(|&x| [x, x * (1.0 + precision.epsilon())]).collect();
        let nearby = model.evaluate(&Device::cpu(), Precision::F64, &pair, 2).unwrap().gradient;
        let roundings = nearby.chunks(2).map(|pair| (pair[0] - pair[1]).abs());
        let mut found = model.evaluate(device, precision, &point, 1).unwrap().gradient.into_iter().zip(roundings);
        faults.extend(trials.iter().flat_map(|trial| trial.faults(precision, &mut found)));
    }
    faults
}

/// Tries each case with no data, as a likelihood, as a prior, and all on the host.
fn check_table(table: &'static str) {
    let mut found = Vec::new();
    for case in cases(table) {
        let count = case.point.len();
        let ranges = if count > 1 { vec![0..0, 0..1, 1..count, 0..count] } else { vec![0..0, 0..count] };
        let trials: Vec<_> = ranges.into_iter().map(|known| Trial { case: &case, known }).collect();
        found.extend(faults(&trials, &Device::cpu(), &[Precision::F64, Precision::F32]));
    }
    assert!(found.is_empty(), "{} faults:\n{}", found.len(), found.join("\n"));
}

#[test]
fn scalar_functions_match_their_references() {
    check_table(TABLES[0]);
}

#[test]
fn continuous_distributions_match_their_references() {
    check_table(TABLES[1]);
}

#[test]
fn discrete_distributions_match_their_references() {
    check_table(TABLES[2]);
}

#[test]
fn vectorised_and_multivariate_forms_match_their_references() {
    check_table(TABLES[3]);
}

/// These reach every function in shaders/math/special.wgsl and every kind of loop.
#[test]
#[ignore = "needs a wgpu adapter"]
fn special_functions_match_their_references_on_wgpu() {
    let names = "lgamma digamma trigamma erf erfc log_sum_exp log1m_exp normal_lcdf inv_Phi gamma_q owens_t";
    let device = Device::gpu().unwrap();
    let precisions = if device.has_f64() { &[Precision::F32, Precision::F64][..] } else { &[Precision::F32] };
    let mut found = Vec::new();
    for name in names.split(' ').chain(["log_modified_bessel_first_kind"]) {
        let is_named = |case: &Case| case.expression.split('(').next() == Some(name);
        let named: Vec<_> = TABLES[..2].iter().copied().flat_map(cases).filter(is_named).collect();
        assert!(!named.is_empty(), "no case for {name}");
        let trials: Vec<_> = named.iter().map(|case| Trial { case, known: 0..0 }).collect();
        found.extend(faults(&trials, &device, precisions));
    }
    assert!(found.is_empty(), "{} faults:\n{}", found.len(), found.join("\n"));
}
