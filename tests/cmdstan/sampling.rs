//! The arguments, and the method `sample`.

use gpu_hmc::internals::diagnostics::summarize;

use crate::support::{COIN, Csv, Desk, assert_near, console};

fn chains(desk: &Desk, count: usize) -> Vec<Csv> {
    (1..=count).map(|id| desk.csv(&format!("output_{id}.csv"))).collect()
}

fn summary(files: &[Csv], name: &str) -> gpu_hmc::fit::Summary {
    let columns: Vec<Vec<f64>> = files.iter().map(|file| file.column(name)).collect();
    let values: Vec<f64> =
        (0..columns[0].len()).flat_map(|row| columns.iter().map(move |column| column[row])).collect();
    summarize(&[values], files.len(), &[])[0]
}

#[test]
fn four_chains_of_1000_draws_agree_with_the_exact_posterior_and_each_other() {
    let desk = Desk::with_model(COIN);
    let apart = (1..=4).map(|id| format!("model id={id} random seed=1 output file=output_{id}.csv method=sample"));
    for lines in [apart.collect(), vec!["model sample num_chains=4 random seed=1".to_owned()]] {
        lines.iter().for_each(|line| _ = desk.run(line));
        let files = chains(&desk, 4);
        assert!(files.iter().all(|file| file.rows.len() == 1000));
        for (name, mean) in [("theta", 0.25), ("b.2", 2.0), ("noise", 0.0)] {
            let found = summary(&files, name);
            assert!((found.mean - mean).abs() < 5.0 * found.mcse && found.rhat < 1.01, "{name}: {found:?}");
        }
        // Both are standard normal, so the mean of their products has a standard deviation of about 1 / √1000.
        for (name, mean) in [("b.1", 1.0), ("noise", 0.0)] {
            let pairs = files[0].column(name).into_iter().zip(files[1].column(name));
            let correlation = pairs.map(|(a, b)| (a - mean) * (b - mean)).sum::<f64>() / 1000.0;
            assert!(correlation.abs() < 5.0 / 1000f64.sqrt(), "{name}: {correlation}");
        }
    }
}

#[test]
fn a_seed_repeats_and_all_ids_share_the_transformed_data() {
    let desk = Desk::with_model(
        "transformed data { real centre = normal_rng(0, 100); } parameters { real x; } model { x ~ normal(centre, 1); }
         generated quantities { real shown = centre; }",
    );
    let run = |arguments: &str| {
        desk.run(&format!("model sample {arguments}"));
        desk.csv("output.csv")
    };
    let first = run("random seed=5");
    assert_eq!(first.rows, run("random seed=5").rows);
    let second = run("random seed=5 id=2");
    assert_eq!(first.column("shown"), second.column("shown"));
    assert_ne!(first.column("x"), second.column("x"));

    let drawn = run("");
    let seed = drawn.text.split_once("seed = ").unwrap().1.split(' ').next().unwrap();
    assert_eq!(drawn.rows, run(&format!("random seed={seed}")).rows);
}

#[test]
fn a_file_has_the_rows_that_were_asked_for() {
    let desk = Desk::with_model(COIN);
    let cases = [
        ("num_samples=0", 0, 0),
        ("num_samples=1 num_warmup=1", 0, 1),
        ("num_samples=100 thin=7", 0, 15),
        ("num_samples=10 num_warmup=10 thin=3 save_warmup=1", 4, 4),
        ("num_samples=20000", 0, 20000),
    ];
    for (arguments, warmup, sampling) in cases {
        let said = desk.run(&format!("model sample {arguments}"));
        assert!(said.contains("[100%]") && said.contains("seconds (Total)"), "{said}");
        let text = desk.read("output.csv");
        let rows = |part: &str| part.lines().filter(|line| !line.starts_with(['#', 'l'])).count();
        let (before, after) = text.split_once("# Adaptation terminated\n").unwrap();
        assert_eq!((rows(before), rows(after)), (warmup, sampling), "{arguments}");
    }
}

#[test]
fn every_row_is_whole_when_the_run_has_no_room_for_all_its_columns() {
    let desk = Desk::with_model(
        "parameters { real x; } model { x ~ std_normal(); }
         generated quantities { vector[500] shifted = x + linspaced_vector(500, 1, 500); }",
    );
    console(desk.command("model sample num_chains=2").env("GPU_HMC_OPTIONS", "--memory 1"), 0);
    for file in chains(&desk, 2) {
        assert_eq!(file.rows.len(), 1000);
        assert_near(&file.column("shifted.500"), &Vec::from_iter(file.column("x").iter().map(|x| x + 500.0)), 1e-4);
        assert_near(&file.column("lp__"), &Vec::from_iter(file.column("x").iter().map(|x| -x * x / 2.0)), 1e-4);
    }
}

#[test]
fn without_adaptation_each_chain_keeps_its_step_size_and_metric() {
    let desk = Desk::with_model(COIN);
    desk.write("metric_1.json", r#"{"inv_metric": [0.5, 1, 1]}"#);
    desk.write("metric_2.json", r#"{"inv_metric": [0.25, 2, 2]}"#);
    desk.run(
        "model sample num_chains=2 adapt engaged=0 save_metric=1 algorithm=hmc stepsize=0.25 metric_file=metric.json",
    );
    for (id, file) in (1..).zip(chains(&desk, 2)) {
        assert!(file.column("stepsize__").iter().all(|&step| step == 0.25));
        let saved = desk.json(&format!("output_metric_{id}.json"));
        assert_near(&[saved["inv_metric"][0].as_f64().unwrap()], &[0.5 / f64::from(id)], 0.0);
    }
    desk.fails(
        "model sample algorithm=hmc metric=dense_e metric_file=metric_1.json",
        1,
        "does not suit metric=dense_e",
    );
}

#[test]
fn the_diagnostic_file_has_the_unconstrained_draws_and_their_gradients() {
    let desk = Desk::with_model(COIN);
    desk.run("model sample num_samples=20 output diagnostic_file=latent.csv");
    let theta = desk.csv("output.csv").column("theta");
    let latent = desk.csv("latent.csv");
    assert_near(&latent.column("theta"), &Vec::from_iter(theta.iter().map(|p| (p / (1.0 - p)).ln())), 1e-6);
    assert_near(&latent.column("g_theta"), &Vec::from_iter(theta.iter().map(|p| 12.0 * p - 3.0)), 1e-6);
}

#[test]
fn a_flagged_run_ends_well_but_looks_bad_everywhere() {
    let desk = Desk::with_model(COIN);
    let mut command = desk.command("model sample num_chains=4 random seed=1");
    let said = console(command.env("GPU_HMC_OPTIONS", "--max-gradients 40"), 0);
    let (before_the_end, _) = said.split_once("[100%]").unwrap();
    assert!(before_the_end.contains("\nError: gpu-hmc: do not trust"), "{said}");

    let files = chains(&desk, 4);
    assert!(files.iter().all(|file| file.rows.len() == 1000));
    assert!(files.iter().any(|file| file.column("divergent__").contains(&1.0)));
    assert!(["lp__", "theta", "b.1", "b.2", "noise"].iter().any(|name| summary(&files, name).rhat > 1.5));
    for tool in ["diagnose", "stansummary"] {
        let report = desk.run(&format!("folder/bin/{tool} output_1.csv output_2.csv"));
        assert!(report.contains("Chain 2: do not trust") && !report.contains("no problems"), "{report}");
    }
    // Rows are moved whole.
    assert_near(&files[0].column("doubled"), &Vec::from_iter(files[0].column("theta").iter().map(|p| 2.0 * p)), 1e-7);
}

#[test]
fn a_bad_argument_is_refused_by_name_and_nothing_is_lost() {
    let desk = Desk::with_model(COIN);
    desk.write("output.csv", "earlier");
    desk.write("start.json", "{}");
    let cases = [
        ("model sample delta=0.9", "It can follow: method=sample adapt"),
        ("model sample num_sample=3", "num_sample=3 is either mistyped or misplaced"),
        ("model sample thin=0", "0 is not a valid value for \"thin\""),
        ("model sample algorithm=gibbs", "hmc, fixed_param"),
        ("model sample optimize", "method is given twice"),
        ("model random seed=1", "A method must be specified"),
        ("model sample num_chains=3 output file=a.csv,b.csv", "lists 2 files, but 3"),
        ("model sample data file=absent.json", "absent.json"),
        ("model sample init=start.json output file=start.json", "is an input of this run"),
        ("model sample output file=absent/output.csv", "cannot write absent/output.csv"),
    ];
    cases.iter().for_each(|(line, reason)| desk.fails(line, 1, reason));
    assert!(console(desk.command("model sample").env("GPU_HMC_OPTIONS", "--draws 3"), 1).contains("'--draws'"));
    assert_eq!([desk.read("output.csv"), desk.read("start.json")], ["earlier", "{}"]);
}

/// The words are those that StanSample.jl 7.10 puts together, in its order.
#[test]
fn julias_calls_work() {
    let desk = Desk::with_model(COIN);
    desk.run(
        "model num_threads=4 method=sample num_chains=2 num_samples=50 num_warmup=100 save_warmup=false thin=1 \
         adapt engaged=true gamma=0.05 delta=0.8 kappa=0.75 t0=10 init_buffer=75 term_buffer=50 window=25 \
         save_metric=false algorithm=hmc engine=nuts max_depth=10 metric=diag_e stepsize=1.0 stepsize_jitter=0.0 id=1 \
         init=2 random seed=-1 output file=model_chain.csv save_cmdstan_config=true sig_figs=6 refresh=100",
    );
    let configuration = desk.json("model_chain_config.json");
    assert_eq!(configuration["method"]["sample"]["algorithm"]["hmc"]["engine"]["nuts"]["max_depth"], 10);
    desk.run("folder/bin/stansummary -c summary.csv model_chain_1.csv model_chain_2.csv");
    assert!(desk.read("summary.csv").starts_with("name,Mean,MCSE,StdDev,MAD,5%,50%,95%,ESS_bulk,ESS_tail,"));
}
