//! Stored results, in both formats.

use std::fs;
use std::path::{Path, PathBuf};

use gpu_hmc::fit::Fit;
use gpu_hmc::internals::Share;
use gpu_hmc::output::{Format, Target, Writer, read};

use crate::synthetic::{block, fit};

/// Runs a check on a fresh target of each kind.
fn each_target(check: impl Fn(Target)) {
    for (name, format) in [("fit.zarr", Format::Zarr), ("fit.csv", Format::StanCsv), ("fit", Format::StanCsv)] {
        let folder = tempfile::tempdir().unwrap();
        check(Target { format, ..Target::new(folder.path().join(name)) });
    }
}

pub fn store(fit: &Fit, target: &Target) {
    let (mut writer, _) = Writer::open(target, &fit.source).unwrap();
    writer.append(&fit.draws, &fit.record, b"end").unwrap();
    writer.finish(fit).unwrap();
}

fn load(path: &Path) -> Fit {
    read(&[path.into()], usize::MAX).unwrap()
}

fn refusal(target: &Target, fit: &Fit) -> String {
    Writer::open(target, &fit.source).err().expect("it should be refused").to_string()
}

#[test]
fn every_committed_block_reads_back_exactly() {
    let fit = fit(6, 600, 0, 1);
    each_target(|target| {
        let (mut writer, _) = Writer::open(&target, &fit.source).unwrap();
        for (from, to) in [(0, 1), (1, 1), (1, 256), (256, 300), (300, 600)] {
            writer.append(&block(&fit.draws, from, to), &fit.record, &[]).unwrap();
            let partial = load(&target.path);
            assert!(partial.record.interrupted && partial.draws == block(&fit.draws, 0, to));
        }
        writer.finish(&fit).unwrap();
        let whole = load(&target.path);
        assert_eq!((whole.record, whole.summary), (fit.record.clone(), fit.summary.clone()));
        assert!(target.format == Format::StanCsv || whole.source == fit.source);
    });
}

#[test]
fn values_that_are_not_finite_survive() {
    let mut fit = fit(2, 4, 0, 1);
    fit.draws.columns[0][..4].copy_from_slice(&[f64::INFINITY, f64::NEG_INFINITY, f64::NAN, 5e-324]);
    let integer = fit.source.columns.iter().position(|column| column.integer).unwrap();
    fit.draws.columns[integer][0] = f64::NAN;
    each_target(|target| {
        store(&fit, &target);
        assert_eq!(format!("{:?}", load(&target.path).draws), format!("{:?}", fit.draws));
    });
}

#[test]
fn discarded_draws_stay_until_they_are_replaced() {
    let (early, late) = (fit(4, 300, 0, 1), fit(4, 20, 0, 2));
    each_target(|target| {
        let (mut writer, _) = Writer::open(&target, &early.source).unwrap();
        writer.append(&early.draws, &early.record, b"early").unwrap();
        writer.discard();
        assert_eq!(load(&target.path).draws, early.draws);
        writer.append(&late.draws, &late.record, b"late").unwrap();
        assert_eq!(load(&target.path).draws, late.draws);
    });
}

#[test]
fn resuming_returns_the_checkpoint_and_refuses_a_changed_model() {
    let whole = fit(4, 30, 0, 1);
    each_target(|target| {
        let again = Target { resume: true, ..target.clone() };
        assert!(refusal(&again, &whole).contains("no stored run"));
        store(&Fit { draws: block(&whole.draws, 0, 10), ..whole.clone() }, &target);
        let mut changed = whole.clone();
        changed.source.fingerprint = "other".into();
        assert!(refusal(&again, &changed).contains("the data changed"));
        changed.source.program += " ";
        assert!(refusal(&again, &changed).contains("the program changed"));

        let (mut writer, resumed) = Writer::open(&again, &whole.source).unwrap();
        let resumed = resumed.unwrap();
        assert_eq!((&resumed.checkpoint[..], resumed.chains, resumed.draws), (&b"end"[..], 4, 10));
        assert!(cfg!(not(unix)) || refusal(&again, &whole).contains("another run"));
        writer.append(&block(&whole.draws, 10, 30), &whole.record, b"more").unwrap();
        let mut thinned = whole.draws.clone();
        thinned.thin(7);
        let mut read = |every| writer.read(&Share { columns: 0..thinned.columns.len(), chains: 4, every }).unwrap();
        assert_eq!([read(1), read(7)], [whole.draws.clone(), thinned.clone()]);
    });
}

#[test]
fn a_result_is_replaced_only_by_force_and_only_once_there_are_new_draws() {
    let (old, new) = (fit(6, 10, 0, 1), fit(2, 5, 3, 2));
    each_target(|target| {
        store(&old, &target);
        assert!(refusal(&target, &new).contains("--force"));
        let forced = Target { force: true, ..target.clone() };
        drop(Writer::open(&forced, &new.source).unwrap());
        assert_eq!(load(&target.path).draws, old.draws);
        store(&new, &forced);
        assert_eq!(load(&target.path).draws, new.draws);
        assert!(!target.path.with_file_name("fit_6.csv").exists());
    });
}

#[test]
fn force_spares_what_is_no_result_and_a_missing_folder_is_refused() {
    let (fit, folder) = (fit(2, 4, 0, 1), tempfile::tempdir().unwrap());
    let thesis = folder.path().join("thesis.tex");
    fs::write(&thesis, "years of work").unwrap();
    for path in [folder.path(), &thesis] {
        assert!(refusal(&Target { force: true, ..Target::new(path) }, &fit).contains("left alone"));
    }
    assert!(refusal(&Target::new(folder.path().join("absent/fit.zarr")), &fit).contains("cannot write"));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

#[test]
fn a_store_with_any_file_cut_short_is_refused_or_still_right() {
    let fit = fit(2, 8, 0, 1);
    each_target(|target| {
        store(&fit, &target);
        let mut refused = 0;
        for path in files_under(target.path.parent().unwrap()) {
            let contents = fs::read(&path).unwrap();
            fs::write(&path, &contents[..contents.len() / 2]).unwrap();
            match read(std::slice::from_ref(&target.path), usize::MAX) {
                Ok(found) => assert_eq!(found.draws, fit.draws, "{path:?}"),
                Err(_) => refused += 1,
            }
            fs::write(&path, contents).unwrap();
        }
        assert!(refused >= 4);
    });
}

#[test]
fn cmdstan_files_are_read_without_their_warm_up() {
    let folder = tempfile::tempdir().unwrap();
    let header = "# model = demo_model\n# method = sample (Default)\n#     num_warmup = 3\n#     save_warmup = true\n\
                  #     thin = 2\nlp__,accept_stat__,divergent__,a.1.1,a.2.1,t.1:2.1\n-9,1,1,99,99,99\n-9,1,1,99,99,99\n\
                  # Adaptation terminated\n";
    fs::write(folder.path().join("out_1.csv"), format!("{header}-1,0.5,0,1,2,inf\r\n-2,1,1,3,4,-inf\n-3,1,0,5,"))
        .unwrap();
    fs::write(folder.path().join("out_2.csv"), format!("{header}-1,0.5,0,5,6,0\n-2,1,0,7,8,0\n-3,1,0,9,9,0\n"))
        .unwrap();
    for path in [folder.path(), &folder.path().join("out.csv")] {
        let fit = load(path);
        assert_eq!(fit.get("a").unwrap().values, [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]);
        assert_eq!(fit.source.columns[2].name, "t[1]:2[1]");
        assert_eq!((fit.record.divergences, fit.record.accept_rate, fit.record.notes.len()), (1, 0.75, 1));
        assert!(!fit.converged());
    }
}

/// These were written by version 0.1.0, from the program that they record, and must never be regenerated.
#[test]
fn results_in_format_version_1_stay_readable() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/output/version-1");
    let (zarr, csv) = (load(&folder.join("fit.zarr")), load(&folder.join("fit.csv")));
    assert_eq!((&zarr.draws, &zarr.source.columns, &zarr.problems), (&csv.draws, &csv.source.columns, &csv.problems));
    assert_eq!((zarr.draws.chains, zarr.draws.len(), &zarr.record.seeds[..]), (2, 5, &[7][..]));
    assert_eq!(*zarr.source.observed[0].values, [1.0, 4.0]);
    let (mu, m) = (zarr.get("mu").unwrap().values[9], zarr.get("m").unwrap().values);
    assert_eq!(m[54..], [11.0, 12.0, 13.0, 21.0, 22.0, 23.0].map(|offset| mu + offset));
}
