//! Hidden Markov models, by the scaled forward and backward recursions.

use super::reductions::cumulative_sum;
use super::{Library, check};
use crate::graph::{self, Real};
use crate::trace::{Matrix, Result, Value};

pub(super) fn register(library: &mut Library) {
    library.pure("hmm_marginal", |arguments| Ok(Filter::new(arguments)?.log_likelihood));
    library.pure("hmm_hidden_state_prob", |arguments| Ok(Filter::new(arguments)?.smooth()));
    library.pure("hmm_latent_rng", |arguments| Ok(Filter::new(arguments)?.draw()));
}

/// The result of the forward recursion.
struct Filter {
    transition: Matrix,
    /// For each step, the likelihood of its observation in each state, up to a factor.
    emissions: Vec<Vec<Real>>,
    /// For each step, the probability of each state given the observations so far.
    filtered: Vec<Vec<Real>>,
    log_likelihood: Real,
}

/// The elementwise product scaled to sum to one, and the sum that it had.
fn normalised_product(left: &[Real], right: &[Real]) -> (Vec<Real>, Real) {
    let weights: Vec<_> = left.iter().zip(right).map(|(&x, &y)| x.scale(y)).collect();
    let total = graph::sum(weights.iter().copied());
    (weights.iter().map(|weight| weight.scale(total.recip())).collect(), total)
}

impl Filter {
    fn new([log_emissions, transition, initial]: &[Value; 3]) -> Result<Self> {
        let (log_emissions, transition) = (log_emissions.matrix()?, transition.matrix()?.into_owned());
        let (states, mut predicted) = (log_emissions.rows(), initial.reals().into_owned());
        check::not_empty("log_omegas", log_emissions.values().len())?;
        check::same_size("rho", predicted.len(), "the rows of log_omegas", states)?;
        check::simplex("rho", &predicted)?;
        check::square("Gamma", &transition)?;
        check::same_size("the order of Gamma", transition.rows(), "the rows of log_omegas", states)?;
        (0..states).try_for_each(|i| check::simplex(&format!("Gamma[{}]", i + 1), &transition.row(i)))?;

        let (mut emissions, mut filtered, mut terms) = (Vec::new(), Vec::new(), Vec::new());
        for step in 0..log_emissions.columns() {
            let (emission, shift) = super::reductions::shifted_exponentials(log_emissions.column(step));
            let (probabilities, total) = normalised_product(&predicted, &emission);
            predicted = graph::matrix_vector(states, |to, from| transition[(from, to)], &probabilities);
            terms.push(shift + total.ln());
            emissions.push(emission);
            filtered.push(probabilities);
        }
        Ok(Self { transition, emissions, filtered, log_likelihood: graph::sum(terms) })
    }

    /// The probability of each state at each step, given all observations.
    fn smooth(mut self) -> Matrix {
        let states = self.transition.rows();
        let mut future = vec![Real::ONE; states];
        for step in (1..self.filtered.len()).rev() {
            let (weights, _) = normalised_product(&future, &self.emissions[step]);
            future = graph::matrix_vector(states, |from, to| self.transition[(from, to)], &weights);
            self.filtered[step - 1] = normalised_product(&self.filtered[step - 1], &future).0;
        }
        Matrix::new(states, self.filtered.len(), self.filtered.concat())
    }

    /// A path of states, drawn backward from the last.
    fn draw(&self) -> Value {
        let states = self.transition.rows();
        let (mut path, mut onward) = (Vec::new(), vec![Real::ONE; states]);
        for filtered in self.filtered.iter().rev() {
            let (thresholds, uniform) = (cumulative_sum(&normalised_product(filtered, &onward).0), graph::uniform());
            let state = graph::sum(thresholds[..states - 1].iter().map(|threshold| threshold.lt(uniform)));
            onward = (0..states).map(|from| graph::gather(state, &self.transition.row(from))).collect();
            path.push(Value::Int(state + 1.0));
        }
        Value::array(path.into_iter().rev())
    }
}
