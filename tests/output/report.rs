//! The HTML report.

use gpu_hmc::fit::{Fit, Problem};
use gpu_hmc::output::report;

use crate::synthetic::fit;

#[test]
fn the_verdict_comes_first_and_nothing_is_fetched() {
    let html = report(&fit(32, 50, 0, 1));
    let sections = ["verdict", "summary", "marginals", "pairs", "predictive-check", "energy", "warm-up", "program"];
    assert!(sections.map(|id| html.find(&format!("id=\"{id}\"")).expect(id)).is_sorted());
    assert!(["http", "src=", "<script", "url("].iter().all(|text| !html.replace("http-equiv", "").contains(text)));
}

#[test]
fn users_text_stays_text() {
    let markup = "</pre></title><script>alert(1)</script>\" onload=\"x";
    let mut fit = fit(4, 20, 50, 1);
    (fit.source.name, fit.source.program, fit.source.columns[0].name) = (markup.into(), markup.into(), markup.into());
    (fit.record.device.name, fit.record.notes) = (markup.into(), vec![markup.into()]);
    fit.problems.push(Problem {
        kind: "rhat".into(),
        fatal: true,
        message: markup.into(),
        column: Some(markup.into()),
    });
    let html = report(&fit);
    assert!(!html.contains("<script") && !html.contains("onload=\"") && html.contains("&lt;script&gt;"));
}

#[test]
fn it_stays_under_five_megabytes() {
    for columns in [10_000, 40_000] {
        let mut fit = fit(4, 8, columns, 1);
        fit.source.program = "\"".repeat(1 << 20);
        let html = report(&fit);
        assert!(html.len() < 5_000_000, "{} bytes", html.len());
        assert!(html.contains(&format!("z[{columns}]")));
    }
}

#[test]
fn degenerate_draws_give_valid_figures() {
    for (chains, draws) in [(1, 1), (1, 5), (3, 2), (20, 1), (20, 9)] {
        let Fit { source, record, mut draws, .. } = fit(chains, draws, 0, 1);
        let wild = [f64::NAN, f64::INFINITY, f64::MAX, 0.0, 5e-324];
        for (vector, value) in draws.vectors_mut().zip(wild.into_iter().cycle()) {
            vector.iter_mut().step_by(1 + usize::from(value != 0.0)).for_each(|x| *x = value);
        }
        let html = report(&Fit::new(source, record, draws));
        let mut paths = html.split(" d=\"").skip(1).map(|rest| rest.split('"').next().unwrap());
        assert!(paths.all(|path| !path.contains("NaN") && !path.contains("inf")));
    }
}
