//! Kernels that between them have every sampler, every layout on a GPU, and all the hand-written mathematics.

use std::path::PathBuf;
use std::sync::LazyLock;

use gpu_hmc::internals::builtin;
use gpu_hmc::internals::ensemble::{Bounds, Config, Sampler, SamplerKernel};
use gpu_hmc::internals::exec::{Device, Kernel, Precision, Probe, Translation, translations};
use gpu_hmc::internals::plan::Split;
use gpu_hmc::model::{Model, Options};

/// A subgroup, and several.
const TEAMS: [usize; 2] = [32, 128];

/// It has walls, and a check that is worse than a rejection.
const BOUNDED: &str = "parameters { real<lower=0> s; real<lower=0, upper=1> p; }
model { s ~ gamma(2, 3); p ~ beta(2, s); if (s > 100) fatal_error(\"far\"); }";

const MATHEMATICS: &str = "functions { vector decay(real t, vector y, real k) { return -k * y; } }
parameters { matrix[12, 12] m; real<lower=0> x; }
model {
  matrix[12, 12] square = add_diag(m * m', x);
  target += sum(cholesky_decompose(square)) + sum(m \\ square) + sum(eigenvalues_sym(square)) + log_determinant(m);
  target += sum(matrix_exp(m)) + sum(singular_values(m));
  target += lgamma(x) + digamma(x) + erf(x) + std_normal_lcdf(x) + gamma_p(x, 2) + x ^ x + atan(sin(x)) + tanh(x);
  target += ode_rk45(decay, [1]', 0, {1.0}, x)[1, 1];
}";

pub static ALL: LazyLock<Vec<(String, Translation)>> = LazyLock::new(|| {
    let numbered = |(name, kernel): (String, Kernel)| {
        let all = translations(&kernel).unwrap_or_else(|error| panic!("{name}: {error}"));
        all.into_iter().enumerate().map(move |(number, translation)| (format!("{name}-{number}"), translation))
    };
    kernels().into_iter().flat_map(numbered).collect()
});

/// Saves them all in one language, in a folder named by its ending.
pub fn save(ending: &str, text: fn(&Translation) -> &String) -> PathBuf {
    let folder = crate::folder(ending);
    for (name, translation) in &*ALL {
        std::fs::write(folder.join(format!("{name}.{ending}")), text(translation)).unwrap();
    }
    folder
}

fn kernels() -> Vec<(String, Kernel)> {
    let mut kernels = vec![("probe".to_owned(), Probe(Precision::F32).kernel())];
    let mut add = |name: &str, model: &Model, sampler: Sampler, bounds: Bounds, split: Split| {
        let config = Config { bounds, ..Config::new(sampler, Precision::F32, 64, 1) };
        let joined = SamplerKernel::join(model.target(&config, split).unwrap(), &Device::cpu(), config).unwrap();
        kernels.push((format!("{name}-{sampler:?}-{bounds:?}-{}", split.team), joined.kernel));
    };
    let built_in = |name| Model::load(name, None, &[], Options::default()).unwrap();
    let compile =
        |text, keep_bounds| Model::from_text(text, "{}", Options { keep_bounds, ..Options::default() }).unwrap();

    let schools = built_in("eight_schools");
    let hierarchical = built_in("hierarchical");
    for sampler in Sampler::ALL {
        add("eight_schools", &schools, sampler, Bounds::Transform, 1.into());
        if sampler != Sampler::Rmhmc {
            add("hierarchical", &hierarchical, sampler, Bounds::Transform, TEAMS[1].into());
        }
    }
    for name in builtin::ALL.iter().map(|model| model.name).filter(|name| !name.starts_with("eight_schools")) {
        let model = built_in(name);
        let team = if model.code(1, false).unwrap().straight_line { 1 } else { TEAMS[0] };
        add(name, &model, Sampler::Hmc, Bounds::Transform, team.into());
    }
    add("bounded", &compile(BOUNDED, true), Sampler::Hmc, Bounds::Bounce, TEAMS[0].into());
    add("bounded", &compile(BOUNDED, true), Sampler::Nuts, Bounds::Reject, 1.into());
    for team in [1, TEAMS[0]] {
        add("mathematics", &compile(MATHEMATICS, false), Sampler::Hmc, Bounds::Transform, team.into());
    }
    for sampler in [Sampler::Hmc, Sampler::Nuts] {
        add("sliced", &built_in("logistic"), sampler, Bounds::Transform, Split { team: TEAMS[0], slices: Some(4) });
    }
    kernels
}
