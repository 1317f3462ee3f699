//! A small kernel that shows whether a device's guards and elementary functions can be trusted.
//!
//! WGSL lets a compiler assume that NaN and infinity never occur. One that saw through our guards would accept a log
//! density of +inf, and nothing else would tell. The host judges, since the kernel's own tests could be folded too.

use super::{ExecError, Executor, Kernel, Precision};

/// At an argument this large, NaN will do for a function's value: it only rejects a point that no chain should reach.
const EXTREME: f64 = 1e30;

/// One for each chain: both sides of every reduction and limit in `shaders/math/elementary.wgsl`.
const ARGUMENTS: [f64; 21] = [
    f64::NAN,
    f64::INFINITY,
    f64::NEG_INFINITY,
    2.0 * EXTREME,
    -2.0 * EXTREME,
    0.0,
    1e-6,
    -1e-6,
    0.3,
    -0.3,
    0.9999,
    -0.9999,
    1.0,
    1.0001,
    -2.0,
    2.5,
    7.0,
    30.0,
    -30.0,
    800.0,
    -800.0,
];

/// An expression in `x`, and its exact value.
type Case = (&'static str, fn(f64) -> f64);

/// These must be right at every argument. `huge` overflows when it is squared, and `zero` is known only at run time.
const GUARDS: [Case; 7] = [
    ("real(is_finite(x))", |x| x.is_finite().into()),
    ("real(is_nan(x))", |x| x.is_nan().into()),
    ("real(is_finite(huge * huge + x))", |_| 0.0),
    ("real(is_finite(x / zero))", |_| 0.0),
    ("real(is_finite(x - infinity()))", |_| 0.0),
    ("real(is_nan(x + not_a_number()))", |_| 1.0),
    ("real(is_finite(real_log(x)))", |x| x.ln().is_finite().into()),
];

const FUNCTIONS: [Case; 10] = [
    ("real_exp(x)", f64::exp),
    ("real_expm1(x)", f64::exp_m1),
    ("real_log(x)", f64::ln),
    ("real_log1p(x)", f64::ln_1p),
    ("real_log1p_exp(x)", |x| x.max(0.0) + (-x.abs()).exp().ln_1p()),
    ("real_inv_logit(x)", |x| 1.0 / (1.0 + (-x).exp())),
    ("real_tanh(x)", f64::tanh),
    ("real_atan(x)", f64::atan),
    ("real_pow(x, real(1.5))", |x| x.powf(1.5)),
    ("real_sin(clamp_keeping_nan(x, -800.0, 800.0))", |x| x.clamp(-800.0, 800.0).sin()),
];

/// The relative error allowed, in units of the precision's epsilon. A sound driver's `pow` may need 315.
const TOLERANCE: f64 = 1024.0;

/// The state slots before the results: `x`, `huge` and `zero`.
const INPUTS: usize = 3;

/// The probe in one precision.
#[derive(Clone, Copy)]
pub struct Probe(pub Precision);

impl Probe {
    /// How many chains it runs.
    pub const CHAINS: usize = ARGUMENTS.len();

    /// Its kernel.
    pub fn kernel(self) -> Kernel {
        let mut source = "fn run() {\nlet x = state(0u);\nlet huge = state(1u);\nlet zero = state(2u);\n".to_owned();
        for (slot, (expression, _)) in (INPUTS..).zip(GUARDS.iter().chain(&FUNCTIONS)) {
            source += &format!("set_state({slot}u, {expression});\n");
        }
        Kernel { state_slots: INPUTS + GUARDS.len() + FUNCTIONS.len(), ..Kernel::new(source + "}\n", self.0) }
    }

    /// Its first state slots, as `[slot][chain]`.
    pub fn inputs(self) -> Vec<f64> {
        let huge = if self.0 == Precision::F32 { EXTREME } else { 1e200 };
        [ARGUMENTS, [huge; Self::CHAINS], [0.0; Self::CHAINS]].concat()
    }

    /// Runs the probe on what `load` makes of a kernel and a number of chains.
    pub fn run(
        self,
        load: impl FnOnce(&Kernel, usize) -> Result<Box<dyn Executor>, ExecError>,
    ) -> Result<(), ExecError> {
        let kernel = self.kernel();
        let mut executor = load(&kernel, Self::CHAINS)?;
        executor.write_state(0, &self.inputs())?;
        executor.dispatch(&[], &[])?;
        self.judge(&executor.read_state(0..kernel.state_slots)?)
    }

    /// Fails with the first wrong result among the state slots that the kernel left.
    pub fn judge(self, state: &[f64]) -> Result<(), ExecError> {
        let results = state.chunks(Self::CHAINS).skip(INPUTS);
        for ((expression, exact), results) in GUARDS.iter().chain(&FUNCTIONS).zip(results) {
            for (x, &found) in ARGUMENTS.into_iter().map(|x| self.rounded(x)).zip(results) {
                let exact = self.rounded(exact(x));
                let is_excused = found.is_nan() && x.abs() > EXTREME;
                if !self.agree(found, exact) && !is_excused {
                    let reason = format!("in {}, {expression} at x = {x:e} is {found:e}, not {exact:e}", self.0);
                    return Err(ExecError::Miscalculation(reason));
                }
            }
        }
        Ok(())
    }

    fn rounded(self, x: f64) -> f64 {
        if self.0 == Precision::F32 { f64::from(x as f32) } else { x }
    }

    fn agree(self, found: f64, exact: f64) -> bool {
        // A GPU may flush what is below the normal range.
        let allowed = TOLERANCE * self.0.epsilon() * exact.abs() + f64::from(f32::MIN_POSITIVE);
        match exact.is_finite() {
            true => (found - exact).abs() <= allowed,
            false => found == exact || (found.is_nan() && exact.is_nan()),
        }
    }
}
