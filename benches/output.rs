//! Times the summary, each stored format and the report, on synthetic draws: `cargo bench --bench output`.

use std::time::Instant;

use gpu_hmc::internals::diagnostics::summarize;
use gpu_hmc::output::{Rows, Target, Writer, json, read, report, table};

#[path = "../tests/output/synthetic.rs"]
mod synthetic;

/// The least time of several tries, in milliseconds.
fn time<T>(tries: usize, mut job: impl FnMut() -> T) -> f64 {
    let once = |_| {
        let start = Instant::now();
        std::hint::black_box(job());
        start.elapsed().as_secs_f64() * 1e3
    };
    (0..tries).map(once).fold(f64::INFINITY, f64::min)
}

fn main() {
    for (chains, draws, extra) in [(4, 1000, 3), (32, 100, 383), (128, 100, 3), (4096, 100, 3), (64, 50, 9983)] {
        let fit = synthetic::fit(chains, draws, extra, 1);
        let columns = &fit.draws.columns;
        let summary = time(5, || summarize(columns, chains, &fit.record.superchains));
        let each = summary * 1e6 / (chains * draws * columns.len()) as f64;
        println!("{chains} chains x {draws} draws x {} columns", columns.len());
        println!("  summary  {summary:8.2} ms ({each:.1} ns a value)");
        println!("  table    {:8.2} ms", time(3, || table(&fit, Rows::Brief)));
        println!("  JSON     {:8.2} ms", time(3, || json(&fit)));
        println!("  report   {:8.2} ms ({} kB)", time(2, || report(&fit)), report(&fit).len() / 1000);
        for name in ["fit.zarr", "fit.csv"] {
            let folder = tempfile::tempdir().unwrap();
            let target = Target::new(folder.path().join(name));
            let halves = [(0, draws / 2), (draws / 2, draws)].map(|(from, to)| synthetic::block(&fit.draws, from, to));
            let writing = time(1, || {
                let (mut writer, _) = Writer::open(&target, &fit.source).unwrap();
                halves.iter().for_each(|half| writer.append(half, &fit.record, &[]).unwrap());
                writer.finish(&fit).unwrap();
            });
            let reading = time(1, || read(std::slice::from_ref(&target.path), usize::MAX).unwrap());
            println!("  {name:8} {writing:8.2} ms to write, {reading:.2} ms to read and summarise");
        }
    }
}
