//! A fit's arrays, bytes, pooling and table.

use gpu_hmc::fit::Fit;
use gpu_hmc::output::{Rows, groups, json, table};

use crate::synthetic::fit;

#[test]
fn a_matrix_comes_back_by_chain_draw_row_and_column() {
    let fit = fit(10, 5, 0, 1);
    let matrix = fit.get("m").unwrap();
    assert_eq!(matrix.shape, [10, 5, 2, 3]);
    let column = fit.source.columns.iter().position(|column| column.name == "m[2,1]").unwrap();
    assert_eq!(matrix.values[(9 * 5 + 2) * 6 + 3], fit.draws.columns[column][2 * 10 + 9]);
    assert_eq!(fit.get("m[2,1]").unwrap().values[9 * 5 + 2], fit.draws.columns[column][2 * 10 + 9]);
    assert_eq!(fit.get("pair:2").unwrap().shape, [10, 5, 2]);
    assert!(fit.get("absent").is_none());
}

#[test]
fn groups_are_named_as_arviz_expects() {
    let names: Vec<String> = groups(&fit(2, 4, 0, 1)).iter().map(|a| format!("{}/{}", a.group, a.name)).collect();
    let wanted = "posterior/m posterior/pair.2 posterior/chain_ posterior_predictive/y log_likelihood/y \
                  observed_data/y constant_data/N sample_stats/reached_max_treedepth";
    assert!(wanted.split(' ').all(|name| names.iter().any(|found| found == name)), "{names:?}");
}

#[test]
fn bytes_restore_the_whole_fit_and_cut_bytes_are_refused() {
    let fit = fit(4, 10, 0, 1);
    let bytes = fit.to_bytes();
    let restored = Fit::from_bytes(&bytes).unwrap();
    assert_eq!((&restored.source, &restored.record), (&fit.source, &fit.record));
    assert_eq!((restored.draws, restored.summary), (fit.draws, fit.summary));
    assert!((0..bytes.len()).step_by(97).all(|length| Fit::from_bytes(&bytes[..length]).is_err()));
}

#[test]
fn combining_pools_chains_and_keeps_superchains_apart() {
    let (first, second) = (fit(4, 300, 0, 1), fit(6, 200, 0, 2));
    let both = Fit::combine(&[&first, &second]).unwrap();
    assert_eq!((both.draws.chains, both.draws.len(), &both.record.seeds[..]), (10, 200, &[1, 2][..]));
    assert_eq!(both.record.superchains, [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]);
    assert_eq!(
        both.draws.columns[0][..10],
        [&first.draws.columns[0][400..404], &second.draws.columns[0][..6]].concat()
    );
}

#[test]
fn combining_refuses_equal_seeds_and_other_data_and_flags_runs_that_disagree() {
    let (first, mut second) = (fit(16, 300, 0, 1), fit(16, 300, 0, 2));
    assert!(Fit::combine(&[&first, &first]).unwrap_err().to_string().contains("seed 1"));
    second.draws.columns[0].iter_mut().for_each(|x| *x += 3.0);
    assert!(!Fit::combine(&[&first, &second]).unwrap().converged());
    second.source.fingerprint = "other".into();
    assert!(Fit::combine(&[&first, &second]).unwrap_err().to_string().contains("differ"));
}

#[test]
fn a_brief_table_keeps_the_worst_rows_and_the_digits_under_an_offset() {
    let Fit { source, record, mut draws, .. } = fit(4, 200, 500, 1);
    let column = source.columns.iter().position(|column| column.name == "z[321]").unwrap();
    draws.columns[column].iter_mut().enumerate().for_each(|(place, x)| *x += f64::from(place % 4 < 2));
    let fit = Fit::new(source, record, draws);
    let text = table(&fit, Rows::Brief);
    assert!(text.lines().count() < 40 && text.contains("z[321]") && text.contains("z[500]"), "{text}");
    let mean = text.lines().find_map(|line| line.strip_prefix("mu ")).unwrap().split_whitespace().next().unwrap();
    assert!((mean.parse::<f64>().unwrap() - fit.summary[0].mean).abs() < 1e-3, "{mean}");
    assert!(table(&fit, Rows::All).lines().count() > 500);
}

#[test]
fn json_gives_null_for_what_is_undefined() {
    let Fit { source, record, mut draws, .. } = fit(4, 10, 0, 1);
    draws.columns[0].fill(2.0);
    let document: serde_json::Value = serde_json::from_str(&json(&Fit::new(source, record, draws))).unwrap();
    assert_eq!(document["summary"]["mu"]["mean"], 2.0);
    assert!(document["summary"]["mu"]["rhat"].is_null() && document["summary"]["m[2,3]"]["rhat"].is_f64());
}
