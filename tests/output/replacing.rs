//! Only what we can prove that we wrote is ever replaced, and never an input.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use crate::command::Desk;
use crate::store::files_under;

const RUN: &str = "--model coin.stan --chains 4 --draws 400 --seed 1";
const COIN: &str = "parameters { real<lower=0, upper=1> p; } model { 3 ~ binomial(10, p); }";
const CMDSTAN: &str = "# stan_version_major = 2\n# id = 1\nlp__,p\n-7,0.3\n";

fn contents(desk: &Desk) -> BTreeMap<PathBuf, Vec<u8>> {
    files_under(&desk.path("")).into_iter().map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

fn add(desk: &Desk, names: &[&str]) {
    for path in names.iter().map(|name| desk.path(name)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "mine").unwrap();
    }
}

#[track_caller]
fn assert_kept(desk: &Desk, names: &[&str]) {
    names.iter().for_each(|name| assert_eq!(fs::read(desk.path(name)).ok().as_deref(), Some(&b"mine"[..]), "{name}"));
}

#[track_caller]
fn assert_refused(desk: &Desk, line: &str) {
    let before = contents(desk);
    let message = desk.run(line).exits(1).err;
    assert!(message.contains("left alone") && !message.contains("--force"), "{line}: {message}");
    assert!(contents(desk) == before, "{line}");
}

#[test]
fn files_with_names_like_a_results_are_neither_in_the_way_nor_removed() {
    let mine = ["survey_2023.csv", "survey_01.csv", "survey_checkpoint-3.bin", "survey_run.json.partial"];
    let desk = Desk::new(&[("coin.stan", COIN)]);
    add(&desk, &mine);
    desk.run(&format!("{RUN} --output survey.csv"));
    fs::copy(desk.path("survey_1.csv"), desk.path("survey_2024.csv")).unwrap();
    desk.run("--model coin.stan --chains 2 --draws 500 --seed 1 --output survey.csv --force");
    desk.run("--model coin.stan --draws 600 --output survey.csv --resume");
    assert_kept(&desk, &mine);
    assert!(desk.path("survey_2024.csv").exists() && !desk.path("survey_3.csv").exists());
    assert_eq!(desk.run("summary survey.csv --json").json()["draws"], 600);
}

#[test]
fn a_file_of_another_origin_with_a_name_that_the_run_needs_is_refused() {
    for (name, text) in [
        ("out_1.csv", CMDSTAN),
        ("out_4.csv", "age,income\n"),
        ("out_2.csv", ""),
        ("out_1_config.json", r#"{"stan_major_version": "2"}"#),
        ("out_run.json", "{}"),
        ("out_source.json", "{}"),
    ] {
        let desk = Desk::new(&[("coin.stan", COIN), (name, text)]);
        assert_refused(&desk, &format!("{RUN} --output out.csv"));
        assert_refused(&desk, &format!("{RUN} --output out.csv --force"));
    }
}

#[test]
fn a_chain_that_cmdstan_has_since_written_over_is_refused() {
    let desk = Desk::new(&[("coin.stan", COIN)]);
    desk.run(&format!("{RUN} --output out.csv"));
    fs::write(desk.path("out_1.csv"), CMDSTAN).unwrap();
    assert_refused(&desk, &format!("{RUN} --output out.csv --force"));
    assert_refused(&desk, "--model coin.stan --draws 500 --output out.csv --resume");
}

#[test]
fn a_folder_is_not_taken_for_a_result_because_of_a_files_name() {
    let desk = Desk::new(&[("coin.stan", COIN)]);
    add(&desk, &["study/data_source.json", "study/data_1.csv", "other/source.json"]);
    assert_refused(&desk, &format!("{RUN} --output study --force"));
    assert_refused(&desk, &format!("{RUN} --output other --force"));
}

#[test]
fn replacing_a_zarr_store_removes_all_of_it_and_nothing_else_in_its_folder() {
    let mine = ["notes.txt", "checkpoint-1.bin", "plots/trace.png", "prior/zarr.json", "posterior/mu/notes.txt"];
    let mine = mine.map(|name| format!("fit.zarr/{name}"));
    let mine = mine.each_ref().map(String::as_str);
    let names = |desk: &Desk| {
        let files = files_under(&desk.path("")).into_iter();
        let mut names: Vec<_> = files.map(|path| path.strip_prefix(desk.path("")).unwrap().to_owned()).collect();
        names.sort();
        names
    };
    let [replaced, fresh] = [(); 2].map(|()| Desk::new(&[("coin.stan", COIN)]));
    replaced.run("--model eight_schools --chains 16 --draws 600 --output fit.zarr");
    add(&replaced, &mine);
    replaced.run(&format!("{RUN} --output fit.zarr --force"));
    assert_kept(&replaced, &mine);
    fresh.run(&format!("{RUN} --output fit.zarr"));
    add(&fresh, &mine);
    assert_eq!(names(&replaced), names(&fresh));
    assert!(!replaced.path("fit.zarr/posterior/tau").exists());

    add(&fresh, &["fit.zarr/posterior/tau/zarr.json"]);
    assert_refused(&fresh, "--model eight_schools --output fit.zarr --force");
}

#[test]
fn a_report_replaces_only_a_report() {
    let page = "<!doctype html>\n<title>My page</title>";
    let desk = Desk::new(&[("coin.stan", COIN), ("page.html", page), ("empty.R", "")]);
    desk.run(&format!("{RUN} --output fit.zarr --report fit.html"));
    for line in
        [format!("{RUN} --force"), format!("{RUN} --output fit.zarr --resume"), "summary fit.zarr --force".into()]
    {
        for name in ["coin.stan", "page.html", "fit.zarr/zarr.json"] {
            assert_refused(&desk, &format!("{line} --report {name}"));
        }
        let stale = fs::read_to_string(desk.path("fit.html")).unwrap() + "stale";
        fs::write(desk.path("fit.html"), &stale).unwrap();
        desk.run(&format!("{line} --report fit.html"));
        assert!(!fs::read_to_string(desk.path("fit.html")).unwrap().ends_with("stale"), "{line}");
    }
    assert!(desk.run("summary fit.zarr --report fit.html").exits(1).err.contains("--force"));
}

#[test]
fn an_input_is_left_alone_even_if_it_is_empty_or_ours() {
    let program = format!("#include empty.stan\n{COIN}");
    let desk = Desk::new(&[("coin.stan", &program), ("empty.stan", ""), ("empty.R", "")]);
    assert_refused(&desk, &format!("{RUN} --data empty.R --report ./empty.R --force"));
    assert_refused(&desk, &format!("{RUN} --report empty.stan --force"));
    desk.run(&format!("{RUN} --output fit.csv"));
    assert_refused(&desk, &format!("{RUN} --data fit_run.json --output fit.csv --force"));
}

#[test]
fn a_file_in_the_way_is_found_before_warm_up() {
    let never = "parameters { real x; } model { if (x < 1e9) reject(\"warm-up has begun\"); }";
    let desk = Desk::new(&[("never.stan", never), ("out_3.csv", "age,income\n")]);
    assert_refused(&desk, "--model never.stan --output out.csv");
}
