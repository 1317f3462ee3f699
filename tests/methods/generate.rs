use std::path::PathBuf;

use gpu_hmc::fit::{Fit, Method};
use gpu_hmc::methods::{Common, Earlier, Generate, Optimize, generate, optimize};
use gpu_hmc::model::{Model, Options};
use gpu_hmc::output::{self, Target};
use gpu_hmc::run::{Observer, Progress, Settings, sample};

use crate::{assert_moments, common, compile, faults};

const PARAMETERS: &str = "parameters { real mu; matrix<lower=0>[2, 3] m; simplex[3] p; }";

fn fitted(draws: usize, seed: u64, output: Option<Target>) -> Fit {
    let program = format!("{PARAMETERS} model {{ mu ~ normal(2, 3); to_vector(m) ~ gamma(9, 9); }}");
    let settings = Settings { chains: Some(32), draws: Some(draws), seed: Some(seed), output, ..Settings::default() };
    sample(&compile(&program, "{}"), &settings, &mut ()).unwrap()
}

fn forecast() -> Model {
    let program = "data { real shift; } parameters { simplex[3] p; matrix<lower=0>[2, 3] m; real mu; }
        transformed parameters { real centre = mu + shift; }
        generated quantities { real corner = m[2, 1]; real y = normal_rng(centre, 4); real noise = y - centre; int k = categorical_rng(p); }";
    compile(program, r#"{"shift": 10}"#)
}

fn predict(model: &Model, earlier: Earlier) -> gpu_hmc::Result<Fit> {
    generate(model, earlier, &Generate { common: common(), every_row: false }, &mut ())
}

fn written(text: &str) -> (tempfile::TempDir, [PathBuf; 1]) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("draws.csv");
    std::fs::write(&path, text).unwrap();
    (folder, [path])
}

#[test]
fn each_draw_keeps_its_place_whether_it_comes_from_memory_or_either_store() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["fit.zarr", "fit.csv"] {
        let paths = [folder.path().join(name)];
        let fit = fitted(300, 1, Some(Target::new(&paths[0])));
        let found = predict(&forecast(), Earlier::Files(&paths)).unwrap();
        assert_eq!(found.draws, predict(&forecast(), Earlier::Fit(&fit)).unwrap().draws);
        assert_eq!([found.get("corner"), found.get("p")], [fit.get("m[2,1]"), fit.get("p")]);
        assert_eq!(
            found.get("centre").unwrap().values,
            Vec::from_iter(fit.get("mu").unwrap().values.iter().map(|mu| mu + 10.0))
        );
        assert_moments(&found, "noise", 0.0, 4.0, 9600.0);
        assert_moments(&found, "y", 12.0, 5.0, found.summary_of("y").unwrap().ess_tail.min(9600.0));
        assert!(
            found.converged()
                && found.source.method == Method::Generate
                && found.record.superchains == fit.record.superchains
        );
    }
}

#[test]
fn the_earlier_verdict_carries_over_and_several_runs_are_pooled() {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["a.zarr", "b.csv"].map(|name| folder.path().join(name));
    let short = fitted(6, 1, Some(Target::new(&paths[0])));
    let found = predict(&forecast(), Earlier::Files(&paths[..1])).unwrap();
    assert!(!short.converged() && found.problems == short.problems);
    fitted(10, 2, Some(Target::new(&paths[1])));
    let pool = output::read(&paths, usize::MAX).unwrap();
    let found = predict(&forecast(), Earlier::Files(&paths)).unwrap();
    assert_eq!((found.get("corner"), faults(&found)), (pool.get("m[2,1]"), faults(&pool)));
}

#[test]
fn a_mismatch_names_every_parameter_concerned() {
    let other = compile("parameters { real mu; matrix[3, 2] m; real tau; vector[2] p; }", "{}");
    let message = predict(&other, Earlier::Fit(&fitted(10, 1, None))).unwrap_err().to_string();
    for words in
        ["`m` has shape [3, 2] in the program, but shape [2, 3]", "`tau` is not in the fit", "`p` has shape [2]"]
    {
        assert!(message.contains(words) && !message.contains("`mu`"), "{message}");
    }
}

#[test]
fn a_draw_that_breaks_a_declaration_is_an_error_that_says_which() {
    let (_folder, paths) = written("lp__,x,z\n0,0,1\n0,-2,1\n0,1,0.5\n");
    for (program, words) in [
        ("parameters { real<lower=0> x; }", "draw 2 of chain 1 of the fit, `x` is -2"),
        (
            "parameters { real x; } transformed parameters { real<upper=0> y = x; }",
            "draw 3 of chain 1 of the fit, `y` is 1",
        ),
        ("parameters { int<lower=0, upper=1> z; }", "draw 3 of chain 1 of the fit, `z` is 0.5"),
    ] {
        let message = predict(&compile(program, "{}"), Earlier::Files(&paths)).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn cmdstans_rounded_draws_are_put_back_on_their_constraints() {
    let program =
        "parameters { simplex[3] p; cholesky_factor_corr[2] L; sum_to_zero_vector[3] s; real<lower=0> sigma; }
        generated quantities { real level = categorical_lpmf(1 | p) + lkj_corr_cholesky_lpdf(L | 1) + sigma; }";
    let names = "lp__,p.1,p.2,p.3,L.1.1,L.2.1,L.1.2,L.2.2,s.1,s.2,s.3,sigma";
    let row = "0,0.333333,0.333333,0.333333,1,0.707107,0,0.707107,0.333333,0.333333,-0.666667,0";
    let header = "\u{feff}# method = sample\r\n# num_warmup = 1\r\n# save_warmup = true\r\n";
    let (_folder, paths) = written(&format!("{header}{names}\r\n{row}\r\n# Adaptation terminated\r\n{row}\r\n"));
    let model = compile(program, "{}");
    let level = predict(&model, Earlier::Files(&paths)).unwrap().get("level").unwrap().values;
    assert!(level.len() == 1 && (level[0] + f64::ln(6.0)).abs() < 1e-9, "{level:?}");
    let all = generate(&model, Earlier::Files(&paths), &Generate { common: common(), every_row: true }, &mut ());
    assert_eq!(all.unwrap().draws.len(), 2);
}

#[test]
fn an_optimum_serves_as_a_fit_and_its_random_data_carry_over() {
    let program = "transformed data { real c = normal_rng(0, 1); } parameters { real x; } model { x ~ normal(c, 1); }
        generated quantities { real gap = x - c; }";
    let seeded = |seed| Model::from_text(program, "{}", Options { seed, ..Options::default() }).unwrap();
    let optimum = optimize(&seeded(5), &Optimize { common: common(), ..Optimize::default() }, &mut ()).unwrap();
    assert!(predict(&seeded(6), Earlier::Fit(&optimum.fit)).unwrap().get("gap").unwrap().values[0].abs() < 1e-5);
}

#[test]
fn little_memory_thins_the_summary_and_not_the_store_and_an_input_is_never_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let [input, stored] = ["fit.zarr", "new.zarr"].map(|name| [folder.path().join(name)]);
    let fit = fitted(300, 1, Some(Target::new(&input[0])));
    let into = |path: &PathBuf| {
        let common = Common { memory: 100_000, output: Some(Target { force: true, ..Target::new(path) }), ..common() };
        generate(&forecast(), Earlier::Files(&input), &Generate { common, every_row: false }, &mut ())
    };
    assert!(into(&stored[0]).unwrap().draws.len() < 30);
    assert_eq!(output::read(&stored, usize::MAX).unwrap().get("corner"), fit.get("m[2,1]"));
    assert!(into(&input[0]).unwrap_err().to_string().contains("is an input"));
    assert_eq!(output::read(&input, usize::MAX).unwrap().draws, fit.draws);
}

#[test]
fn a_part_of_the_draws_does_not_inherit_the_verdict_on_them_all() {
    struct Impatient(bool);
    impl Observer for Impatient {
        fn progress(&mut self, _: &Progress) {
            self.0 = true;
        }

        fn cancelled(&mut self) -> bool {
            self.0
        }
    }
    let fit = fitted(300, 1, None);
    let part = generate(&forecast(), Earlier::Fit(&fit), &Generate::default(), &mut Impatient(false)).unwrap();
    assert!(part.record.interrupted && part.draws.len() < 300 && faults(&part) == ["limit"]);
}
