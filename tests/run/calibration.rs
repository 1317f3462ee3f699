//! Quick forms of the studies in `benches/calibration.rs`.

mod studies;

pub use studies::normal;

#[test]
fn error_bars_cover_the_exact_means() {
    let seeds = 30;
    let covered: usize = studies::EXACT.iter().map(|case| studies::coverage(case, 128, seeds)).sum();
    // Two standard errors cover 95.4% of the time; this allows four binomial deviations.
    let runs = (studies::EXACT.len() as u64 * seeds) as f64;
    assert!(covered as f64 > 0.954 * runs - 4.0 * (0.954 * 0.046 * runs).sqrt(), "{covered} of {runs}");
}

#[test]
fn the_ranks_of_true_values_are_uniform() {
    for (name, counts) in
        [studies::NON_CENTRED, studies::CENTRED].into_iter().flat_map(|form| studies::ranks(form, 100))
    {
        assert!(studies::uniformity(&counts) > 1e-4, "{name}: {counts:?}");
    }
}
