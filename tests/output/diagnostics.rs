//! Diagnostics against ArviZ 1.3's values, and on degenerate columns.

use gpu_hmc::internals::diagnostics::{MANY_CHAINS, Summary, e_bfmi, summarize};

use crate::synthetic::series;

fn one(values: &[f64], chains: usize) -> Summary {
    summarize(&[values], chains, &[])[0]
}

fn reshape(shape: &str, x: f64, first_two: bool) -> f64 {
    match shape {
        "normal" => x,
        "offset" => 1.7e9 + 0.01 * x,
        "skewed" => (3.0 * x).exp(),
        "heavy" => x / ((1000.0 * x).sin().abs() + 1e-6),
        "counts" => (2.0 * x).abs().floor(),
        "binary" => f64::from(x > 1.0),
        "shifted" => x + f64::from(first_two),
        "scaled" => x * (1.0 + 2.0 * f64::from(first_two)),
        "modes" => x + 1e6 * f64::from(first_two),
        _ => panic!("unknown shape {shape}"),
    }
}

#[test]
fn summaries_match_arviz() {
    type Case = (String, usize, usize, usize, f64, [f64; 10]);
    let cases: Vec<Case> = serde_json::from_str(include_str!("arviz_reference.json")).unwrap();
    assert_eq!(cases.len(), 63);
    let mut misses = Vec::new();
    for (shape, chains, draws, group, correlation, wanted) in cases {
        let base = series(chains, draws, correlation, 1);
        let values: Vec<f64> = base.iter().enumerate().map(|(at, &x)| reshape(&shape, x, at % chains < 2)).collect();
        let superchains: Vec<u32> = (0..chains).map(|chain| (chain / group) as u32).collect();
        let s = summarize(&[values], chains, &superchains)[0];
        let found = [s.mean, s.sd, s.mcse, s.q5, s.q50, s.q95, s.ess_bulk, s.ess_tail, s.rhat, s.rhat_nested];
        // Sums are in single precision; and with many chains, near ranks are tied.
        let (ess, rhat) = if chains < MANY_CHAINS { (1e-5, 1e-6) } else { (5e-4, 5e-5) };
        let tolerances = [1e-10, 1e-8, 1e-4, 1e-10, 1e-10, 1e-10, ess, 1e-4, rhat, rhat];
        for (figure, ((found, wanted), tolerance)) in found.iter().zip(wanted).zip(tolerances).enumerate() {
            if found.is_nan() || (found - wanted).abs() > tolerance * wanted.abs() {
                misses.push(format!("{shape} {chains}x{draws} figure {figure}: {found} for {wanted}"));
            }
        }
    }
    assert!(misses.is_empty(), "{}", misses.join("\n"));
}

#[test]
fn a_constant_column_has_a_value_and_no_diagnostics() {
    let summary = one(&[0.1; 400], 4);
    assert_eq!([summary.mean, summary.sd, summary.mcse, summary.q5, summary.q95], [0.1, 0.0, 0.0, 0.1, 0.1]);
    assert!(summary.ess_bulk.is_nan() && summary.rhat.is_nan());
}

#[test]
fn columns_share_a_summary_only_if_they_are_the_same_throughout() {
    let first = series(4, 100, 0.3, 1);
    let other = [&first[..399], &[50.0]].concat();
    let summaries = summarize(&[&first, &other, &first, &other], 4, &[]);
    let expected = [&first, &other, &first, &other].map(|values| one(values, 4));
    assert!(summaries.iter().map(|row| (row.max, row.ess_bulk)).eq(expected.map(|row| (row.max, row.ess_bulk))));
}

/// Counts take a shorter way to their ranks, which scaling them rules out.
#[test]
fn counts_have_the_ranks_of_any_other_tied_draws() {
    for (chains, draws) in [(4, 101), (32, 40)] {
        let counts: Vec<f64> = series(chains, draws, 0.5, 3).iter().map(|x| (3.0 * x).round()).collect();
        let (whole, scaled) = (one(&counts, chains), one(&Vec::from_iter(counts.iter().map(|x| x / 64.0)), chains));
        assert_eq!([whole.q5, whole.q50, whole.q95], [scaled.q5, scaled.q50, scaled.q95].map(|x| 64.0 * x));
        assert_eq!([whole.ess_bulk, whole.rhat], [scaled.ess_bulk, scaled.rhat]);
    }
}

#[test]
fn frozen_chains_have_an_enormous_rhat() {
    let values: Vec<f64> = (0..400).map(|place| f64::from(place % 4)).collect();
    assert!(one(&values, 4).rhat > 100.0);
}

#[test]
fn infinities_leave_ranks_and_quantiles_and_nan_leaves_nothing() {
    let mut values = series(8, 1000, 0.3, 2);
    values[17] = 1e9;
    let finite = one(&values, 8);
    values[17] = f64::INFINITY;
    let infinite = one(&values, 8);
    assert_eq!((infinite.mean, infinite.non_finite, infinite.q95), (f64::INFINITY, 1, finite.q95));
    assert!(infinite.mcse.is_nan() && (infinite.ess_bulk / finite.ess_bulk - 1.0).abs() < 1e-6);
    values[18] = f64::NAN;
    let undefined = one(&values, 8);
    assert!(undefined.mean.is_nan() && undefined.q50.is_nan() && undefined.non_finite == 2);
}

#[test]
fn scale_changes_nothing() {
    let values = series(16, 500, 0.3, 3);
    let plain = one(&values, 16);
    for scale in [2f64.powi(-1000), 2f64.powi(1000)] {
        let scaled = one(&values.iter().map(|x| x * scale).collect::<Vec<_>>(), 16);
        assert!((scaled.sd / scale / plain.sd - 1.0).abs() < 1e-12);
        assert!((scaled.mcse / scale / plain.mcse - 1.0).abs() < 1e-6);
        assert!((scaled.ess_bulk / plain.ess_bulk - 1.0).abs() < 1e-3);
    }
}

#[test]
fn one_draw_from_each_of_many_chains_is_judged_by_superchains() {
    let superchains: Vec<u32> = (0..4096).map(|chain| chain / 256).collect();
    let mut values = series(4096, 1, 0.0, 4);
    let mixed = summarize(&[&values], 4096, &superchains)[0];
    assert!((mixed.ess_bulk - 4096.0).abs() < 1e-6 && mixed.rhat.is_nan());
    // 256 (R^2 - 1) follows F(15, 4080), which passes 4 less than once in a million.
    assert!(256.0 * (mixed.rhat_nested.powi(2) - 1.0) < 4.0);
    values[..256].iter_mut().for_each(|x| *x += 2.0);
    assert!(summarize(&[&values], 4096, &superchains)[0].rhat_nested > 1.05);
}

#[test]
fn every_small_shape_and_wild_value_is_summarised_in_order() {
    let wild = [0.0, -0.0, 1.0, 5e-324, f64::MAX, f64::MIN, f64::INFINITY, f64::NEG_INFINITY];
    for (chains, draws) in [1, 2, 3, 17, 65].into_iter().flat_map(|chains| (1..10).map(move |draws| (chains, draws))) {
        for kinds in 1..=wild.len() {
            let pick = |x: &f64| wild[(x.to_bits() >> 20) as usize % kinds];
            let s = one(&series(chains, draws, 0.0, 5).iter().map(pick).collect::<Vec<_>>(), chains);
            assert!([s.min, s.q5, s.q50, s.q95, s.max].is_sorted(), "{chains} x {draws}: {s:?}");
        }
    }
}

#[test]
fn e_bfmi_is_twice_one_less_the_autocorrelation() {
    // With a fifth of draws repeated, the autocorrelation is 0.2 + 0.8 x 0.75.
    let found = e_bfmi(&series(2000, 100, 0.75, 6), 2000);
    assert!((found - 0.4).abs() < 0.02, "{found}");
}
