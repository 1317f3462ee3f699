//! The commands beside sampling, and the files that they write.

use std::fs;

use crate::command::Desk;

const MANUAL: &str = include_str!("../../docs/methods.md");
const COIN: &str = "data { int heads; } parameters { real<lower=0, upper=1> p; } model { heads ~ binomial(1000, p); }
generated quantities { array[2] int more = binomial_rng({10, 20}, p); }";

fn desk() -> Desk {
    Desk::new(&[
        ("coin.stan", COIN),
        ("a.json", r#"{"heads": 300}"#),
        ("b.json", r#"{"heads": 600}"#),
        ("bad.json", "{}"),
    ])
}

/// The contents of the manual's code blocks in one language.
fn blocks(language: &str) -> Vec<&'static str> {
    MANUAL
        .split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

/// The lines of a CSV file that are no comments.
fn rows(desk: &Desk, name: &str) -> Vec<String> {
    fs::read_to_string(desk.path(name))
        .unwrap()
        .lines()
        .filter(|line| !line.starts_with('#'))
        .map(String::from)
        .collect()
}

#[test]
fn the_manuals_forecast_has_the_exact_predictive_distribution() {
    let desk = Desk::new(&[
        ("trend.stan", blocks("stan")[0]),
        ("past.json", blocks("json")[0]),
        ("future.json", blocks("json")[1]),
    ]);
    let commands = blocks("sh")[0].lines().map(|line| line.strip_prefix("gpu-hmc ").unwrap());
    let last = Vec::from_iter(commands.map(|line| desk.run(&format!("{line} --seed 1 --json")).exits(0).json()))
        .pop()
        .unwrap();
    // Under a flat prior, a forecast is Student's t about the least-squares line, here with 9 degrees of freedom.
    let past: serde_json::Value = serde_json::from_str(blocks("json")[0]).unwrap();
    let y = Vec::from_iter(past["y"].as_array().unwrap().iter().map(|y| y.as_f64().unwrap()));
    let times = || (1..=12).map(|time| f64::from(time) - 6.5);
    let level = y.iter().sum::<f64>() / 12.0;
    let slope = times().zip(&y).map(|(time, y)| time * y).sum::<f64>() / 143.0;
    let squares: f64 = times().zip(&y).map(|(time, y)| (y - level - slope * time).powi(2)).sum();
    let found = |figure: &str| last["summary"]["forecast[3]"][figure].as_f64().unwrap();
    let sd = (squares / 7.0 * (1.0 + 1.0 / 12.0 + 8.5 * 8.5 / 143.0)).sqrt();
    assert!((found("mean") - (level + 8.5 * slope)).abs() < 5.0 * found("mcse"), "{last}");
    assert!((found("sd") / sd - 1.0).abs() < 5.0 / found("ess_tail").min(found("ess_bulk")).sqrt(), "{last}");
    assert_eq!(last["method"], "generate");
}

#[test]
fn every_option_is_in_the_manual() {
    let both = [MANUAL, include_str!("../../docs/cli.md")].concat();
    for command in ["generate", "optimize", "laplace", "pathfinder", "variational"] {
        let help = desk().run(&format!("{command} -h")).exits(0).out;
        for option in help.split([' ', ',', '\n', '`']).filter(|word| word.starts_with("--") && *word != "--help") {
            assert!(both.contains(option), "{option}");
        }
    }
}

#[test]
fn each_method_writes_cmdstans_columns_and_reads_back_from_either_format() {
    for (method, opening, count) in [
        ("optimize", "lp__,converged__", 1),
        ("laplace --draws 50", "log_p__,log_q__", 50),
        ("pathfinder --draws 50", "lp_approx__,lp__,path__", 50),
        ("variational --draws 50", "lp__,log_p__,log_g__", 51),
    ] {
        let desk = desk();
        for output in ["out.csv", "out.zarr", "folder --format stan-csv"] {
            let line = format!("{method} -m coin.stan -d a.json --seed 1 --json --output {output}");
            let printed = desk.run(&line).exits(0).json();
            assert!(desk.run(&line).exits(1).err.contains("already holds a result"));
            desk.run(&format!("{line} --force --report page.html")).exits(0);
            let path = output.split(' ').next().unwrap();
            let stored = desk.run(&format!("summary {path} --json")).exits(0).json();
            ["summary", "values", "lp", "pareto_k", "method"]
                .iter()
                .for_each(|key| assert_eq!(stored[key], printed[key]));
            desk.run(&format!("generate -m coin.stan -d a.json --fit {path}")).exits(0);
            desk.run(&format!("optimize -m coin.stan -d b.json --init {path}")).exits(0);
        }
        let rows = rows(&desk, "out.csv");
        assert_eq!((rows[0].clone(), rows.len() - 1), (format!("{opening},p,more.1,more.2"), count));
        // Without its companions, the file is read as one of CmdStan's.
        fs::copy(desk.path("out.csv"), desk.path("alone.csv")).unwrap();
        assert_eq!(desk.run("generate -m coin.stan -d a.json --fit alone.csv --json").json()["draws"], count.min(50));
    }
}

#[test]
fn optimize_prints_its_values_and_laplace_takes_its_result() {
    let desk = desk();
    let found = desk.run("optimize -m coin.stan -d a.json --json --jacobian --variables p -o mode.csv").exits(0).json();
    assert!((found["values"]["p"].as_f64().unwrap() - 301.0 / 1002.0).abs() < 1e-6 && found["converged"] == true);
    assert_eq!(found["values"].as_object().unwrap().len(), 1);
    let fit = desk.run("laplace -m coin.stan -d a.json --mode mode.csv --json --seed 1").exits(0).json();
    assert!(fit["pareto_k"].as_f64().unwrap() < 0.7 && fit["draws"] == 1000);
    assert!(desk.run("optimize -m eight_schools_centered").exits(3).err.contains("unbounded"));
    assert!(desk.run("laplace -m funnel --seed 1").exits(3).out.contains("Do not trust"));
}

#[test]
fn generate_writes_only_generated_quantities_for_each_chain() {
    let desk = desk();
    desk.run("-m coin.stan -d a.json --chains 2 --draws 20 -o fit.csv").exits(3);
    desk.run("generate -m coin.stan -d b.json --fit fit_1.csv fit_2.csv -o new.csv").exits(3);
    for rows in ["new_1.csv", "new_2.csv"].map(|name| rows(&desk, name)) {
        assert_eq!((&rows[0][..], rows.len()), ("more.1,more.2", 21));
    }
    assert_eq!(desk.run("summary new.csv --json").exits(3).json()["method"], "generate");
}

#[test]
fn bad_input_is_refused_before_anything_is_written() {
    let desk = desk();
    fs::write(desk.path("labels.json"), r#"{"dims": {"more": ["../up"]}}"#).unwrap();
    fs::write(desk.path("mine.csv"), "a,b\n1,2\n").unwrap();
    for (line, status, words) in [
        ("laplace --draws 0 -o out", 2, "draws must be"),
        ("pathfinder --variables q -o out", 2, "`q` is not one of"),
        ("variational --labels labels.json -o out", 2, "cannot use the name"),
        ("generate --fit absent.zarr -o out", 1, "no stored run"),
        ("generate --fit mine.csv -o out", 1, "`p` is not in the fit"),
        ("optimize -o mine.csv --force", 1, "not written by gpu-hmc"),
        ("optimize -d b.json -o out", 2, "only sampling"),
        ("sample --target-rhat 1 -o out", 2, "target-rhat must"),
    ] {
        let said = desk.run(&format!("{line} -m coin.stan -d a.json")).exits(status).err;
        assert!(said.contains(words) && !desk.path("out").exists(), "{line}: {said}");
    }
    assert_eq!(rows(&desk, "mine.csv"), ["a,b", "1,2"]);
}

#[test]
fn several_data_files_each_get_a_verdict_and_a_result() {
    let desk = desk();
    let all = desk.run("-m coin.stan -d a.json bad.json b.json --seed 7 --json -o fits").exits(1).json();
    let alone = desk.run("-m coin.stan -d b.json --seed 9 --json").exits(0).json();
    assert!(all["converged"] == false && all["fits"][0]["converged"] == true);
    assert!(all["fits"][1]["error"].as_str().unwrap().contains("heads"));
    assert_eq!(all["fits"][2]["summary"], alone["summary"]);
    assert_eq!(desk.run("summary fits/b.zarr --json").exits(0).json()["summary"], alone["summary"]);
    assert!(desk.run("-m coin.stan -d a.json b.json").exits(0).out.contains("2 of 2 fits can be trusted"));
}

#[test]
fn a_time_limit_ends_every_method_with_what_it_has() {
    let desk = desk();
    for method in ["laplace", "pathfinder", "variational", "sample --sampler fixed_param"] {
        let line = format!("{method} -m coin.stan -d a.json --draws 16000000 --max-seconds 0.2 --json");
        let fit = desk.run(&line).json();
        assert!(
            fit["draws"].as_u64().unwrap() < 16_000_000 && fit["notes"].to_string().contains("--max-seconds"),
            "{fit}"
        );
    }
}
