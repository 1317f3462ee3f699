//! The report's figures.

use super::sample::{Sorted, spread};
use super::svg::{Plot, Point, Span};
use crate::diagnostics::Summary;
use crate::draws::{Observed, Statistic, Variable};
use crate::fit::{Fit, Window};

const ROW: Point = (340.0, 130.0);
const SMALL: Point = (250.0, 190.0);
const WIDE: Point = (520.0, 220.0);
const RANK_BINS: usize = 20;
const RANK_ROWS: usize = 16;
/// With no more chains than this, a trace shows each of them and no bands.
const FEW_CHAINS: usize = 8;

/// The span from 0 to a little over the highest point.
fn heights<'a>(points: impl IntoIterator<Item = &'a Point>) -> Span {
    Span::of(points.into_iter().map(|point| 1.06 * point.1).chain([0.0]))
}

fn shade(plot: &mut Plot, color: &str, curve: &[Point]) {
    plot.band(color, &curve.iter().map(|&(x, _)| (x, 0.0)).collect::<Vec<_>>(), curve);
}

/// Bands for the central 90% and 50% of the values at each position, and a line for their median.
fn ribbons(plot: &mut Plot, slices: &[(f64, Sorted)]) {
    let curve = |p: f64| slices.iter().map(|(x, values)| (*x, values.quantile(p))).collect::<Vec<_>>();
    plot.band("main", &curve(0.05), &curve(0.95));
    plot.band("main", &curve(0.25), &curve(0.75));
    plot.join("line main", curve(0.5));
}

/// The density, trace and rank plot of one column.
pub(super) fn column(fit: &Fit, column: usize) -> String {
    let values = fit.values(column);
    let sorted = Sorted::subsample(values);
    marginal(&sorted, &fit.summary[column])
        + &trace(values, fit.draws_with(column).chains, &sorted)
        + &ranks(fit, column, &sorted)
}

fn marginal(sorted: &Sorted, summary: &Summary) -> String {
    let span = sorted.span();
    if sorted.is_discrete() {
        let bars = sorted.frequencies(span);
        let mut plot = Plot::new(ROW, Span::of([span.low - 0.6, span.high + 0.6]), heights(&bars));
        bars.iter().for_each(|&(x, share)| plot.cell("main", 0.7, (x - 0.4, 0.0), (x + 0.4, share)));
        return plot.figure("Probability of each value");
    }
    let curve = sorted.density(span);
    let central: Vec<Point> = curve.iter().copied().filter(|(x, _)| (summary.q5..=summary.q95).contains(x)).collect();
    let mut plot = Plot::unscaled(ROW, span, heights(&curve));
    shade(&mut plot, "main", &curve);
    shade(&mut plot, "main", &central);
    plot.join("line main", curve);
    plot.figure("Density, with the central 90% shaded")
}

fn trace(values: &[f64], chains: usize, sorted: &Sorted) -> String {
    let rows: Vec<&[f64]> = values.chunks_exact(chains).collect();
    let shown: Vec<usize> = spread(rows.len(), if chains <= FEW_CHAINS { 300 } else { 120 }).collect();
    let path = |chain: usize| shown.iter().map(|&draw| (draw as f64 + 1.0, rows[draw][chain])).collect::<Vec<_>>();
    let mut sums = vec![0.0; chains];
    let median = sorted.quantile(0.5);
    shown.iter().for_each(|&draw| sums.iter_mut().zip(rows[draw]).for_each(|(sum, x)| *sum += x - median));
    // One stuck chain in thousands would be invisible in the bands.
    let outlier = (0..chains).max_by(|&a, &b| sums[a].abs().total_cmp(&sums[b].abs())).unwrap_or(0);
    let Span { low, high } = sorted.span();
    let y = Span::of([low, high, median + sums[outlier] / shown.len() as f64]).padded();
    let mut plot = Plot::new(ROW, Span::of([1.0, rows.len() as f64]), y);
    if chains <= FEW_CHAINS {
        let classes = ["thread main", "thread second", "thread good", "thread ink"];
        (0..chains).for_each(|chain| plot.join(classes[chain % classes.len()], path(chain)));
        return plot.figure("Trace of each chain");
    }
    let slice = |&draw: &usize| (draw as f64 + 1.0, Sorted::new(spread(chains, 1024).map(|chain| rows[draw][chain])));
    ribbons(&mut plot, &shown.iter().map(slice).collect::<Vec<_>>());
    plot.join("thread second", path(outlier));
    plot.figure("Trace: 50% and 90% of chains, and the outlier")
}

/// How each group of chains is spread over the ranks of all draws, as a map of departures from an even spread.
fn ranks(fit: &Fit, column: usize, sorted: &Sorted) -> String {
    let values = fit.values(column);
    let chains = fit.draws_with(column).chains;
    let labels = if chains == fit.draws.chains { &fit.record.superchains[..] } else { &[] };
    let units = labels.iter().max().map_or(chains, |&last| last as usize + 1);
    let groups = units.min(RANK_ROWS);
    let edges: Vec<f64> = (1..RANK_BINS).map(|bin| sorted.quantile(bin as f64 / RANK_BINS as f64)).collect();
    let mut counts = vec![[0.0; RANK_BINS]; groups];
    for place in spread(values.len(), 200_000) {
        let unit = labels.get(place % chains).map_or(place % chains, |&label| label as usize);
        // Tied draws take turns among the bins that they span.
        let [first, last] = [f64::lt, f64::le].map(|before| edges.partition_point(|e| before(e, &values[place])));
        counts[unit * groups / units][first + (place / chains) % (last - first + 1)] += 1.0;
    }
    let total: f64 = counts.iter().flatten().sum();
    let ess_share = (fit.summary[column].ess_bulk / total).clamp(0.2, 1.0);
    let mut plot = Plot::unscaled(ROW, Span::of([0.0, 100.0]), Span::of([0.0, groups as f64]));
    for (group, row) in counts.iter().enumerate() {
        for (bin, count) in row.iter().enumerate() {
            let expected = row.iter().sum::<f64>() * counts.iter().map(|row| row[bin]).sum::<f64>() / total;
            let errors = (count - expected) / (expected / if ess_share.is_nan() { 1.0 } else { ess_share }).sqrt();
            let corner = |bin: usize, y: f64| (100.0 * bin as f64 / RANK_BINS as f64, y);
            let color = if errors > 0.0 { "second" } else { "main" };
            let opacity = (errors / 6.0).abs().powf(1.5);
            if opacity > 0.01 {
                plot.cell(color, opacity.min(1.0), corner(bin, group as f64), corner(bin + 1, group as f64 + 1.0));
            }
        }
    }
    plot.figure(&format!("Rank (%) by {}", if groups < chains { "group of chains" } else { "chain" }))
}

/// Scatter plots of each pair of columns, with divergent transitions on top.
pub(super) fn pairs(fit: &Fit, columns: &[usize]) -> String {
    let flags = fit.draws.statistic(Statistic::Diverging);
    let divergent: Vec<usize> = (0..flags.len()).filter(|&place| flags[place] != 0.0).collect();
    let divergent: Vec<usize> = spread(divergent.len(), 150).map(|index| divergent[index]).collect();
    let axis = |&column: &usize| {
        let name = &fit.source.columns[column].name;
        let summary = &fit.summary[column];
        // A funnel's neck shows only on a log scale.
        let is_scale = summary.min > 0.0 && summary.q95 > 8.0 * summary.q5;
        let read = |place: usize| Some(fit.draws.columns[column][place]).map(|x| if is_scale { x.ln() } else { x });
        let usual: Vec<f64> = spread(flags.len(), 1500).filter_map(read).collect();
        let marked: Vec<f64> = divergent.iter().copied().filter_map(read).collect();
        let span = Span::of(usual.iter().chain(&marked).copied()).padded();
        (if is_scale { format!("log {name}") } else { name.clone() }, span, usual, marked)
    };
    let axes: Vec<_> = columns.iter().map(axis).collect();
    let mut figures = String::new();
    for (index, (y_name, y_span, y_usual, y_marked)) in axes.iter().enumerate() {
        for (x_name, x_span, x_usual, x_marked) in &axes[index + 1..] {
            let mut plot = Plot::new(SMALL, *x_span, *y_span);
            // Dots of one path do not darken where they overlap, so the cloud is painted in layers.
            for (xs, ys) in x_usual.chunks(300).zip(y_usual.chunks(300)) {
                plot.dots("main", xs.iter().copied().zip(ys.iter().copied()));
            }
            plot.dots("bad", x_marked.iter().copied().zip(y_marked.iter().copied()));
            figures += &plot.figure(&format!("{y_name} against {x_name}"));
        }
    }
    figures
}

/// The distribution of energy, and that of its changes between draws.
pub(super) fn energy(fit: &Fit) -> String {
    let energy = fit.draws.statistic(Statistic::Energy);
    let chains = fit.draws.chains;
    let median = Sorted::subsample(energy).quantile(0.5);
    let levels = Sorted::new(spread(energy.len(), 20_000).map(|place| energy[place] - median));
    let changes = Sorted::new(spread(energy.len() - chains, 20_000).map(|at| energy[at + chains] - energy[at]));
    let span = Span::of([levels.span(), changes.span()].into_iter().flat_map(|span| [span.low, span.high]));
    let curves = [("main", levels.density(span)), ("second", changes.density(span))];
    let mut plot = Plot::unscaled(WIDE, span, heights(curves.iter().flat_map(|(_, curve)| curve)));
    for (color, curve) in curves {
        shade(&mut plot, color, &curve);
        plot.join(&format!("line {color}"), curve);
    }
    plot.figure("Energy about its median (blue), and its change between draws (orange)")
}

/// The course of warm-up, by iteration.
pub(super) fn warmup(history: &[Window]) -> String {
    let last = history.last().map_or(0.0, |window| window.log_density);
    let figure = |caption: &str, read: &dyn Fn(&Window) -> f64| {
        let point = |index: usize| (history[index].iteration as f64, read(&history[index]));
        let points: Vec<Point> = spread(history.len(), 300).map(point).collect();
        let x = Span::of(points.iter().map(|point| point.0).chain([0.0])).padded();
        let mut plot = Plot::new((SMALL.0, 140.0), x, Span::of(points.iter().map(|point| point.1)).padded());
        plot.join("line main", points.iter().copied());
        plot.dots("main", points);
        plot.figure(caption)
    };
    // Early log densities can be lower by many orders of magnitude.
    figure("Log density less its last (asinh)", &|window| (window.log_density - last).asinh())
        + &figure("Step size", &|window| window.step_size)
        + &figure("Steps in a transition", &|window| window.steps)
        + &figure("Acceptance", &|window| window.accept_rate)
}

/// The data against data sets simulated from the posterior: as distributions, and one observation at a time.
pub(super) fn predictive(fit: &Fit, replicate: &Variable, data: &Observed) -> String {
    let vector = |element: usize| fit.values(replicate.columns[element]);
    let count = vector(0).len();
    let elements = data.values.len();
    let observed = Sorted::subsample(&data.values);
    let simulate = |place: usize| Sorted::new(spread(elements, 5000).map(|element| vector(element)[place]));
    let simulated: Vec<Sorted> = spread(count, 40).map(simulate).collect();
    let ends = Sorted::new(simulated.iter().map(Sorted::span).flat_map(|span| [span.low, span.high]));
    let span = Span::of([observed.span().low, observed.span().high, ends.quantile(0.15), ends.quantile(0.85)]);
    let discrete = fit.source.columns[replicate.columns[0]].integer && span.high - span.low <= 60.0;
    let curve = |values: &Sorted| if discrete { values.frequencies(span) } else { values.density(span) };
    let actual = curve(&observed);
    let curves: Vec<_> = simulated.iter().map(curve).collect();
    let mut overlay = Plot::unscaled(WIDE, span.padded(), heights(curves.iter().flatten().chain(&actual)));
    curves.into_iter().for_each(|curve| overlay.join("thread main", curve));
    overlay.join("line ink", actual);

    let predict =
        |element: usize| (Sorted::new(spread(count, 1000).map(|at| vector(element)[at])), data.values[element]);
    let mut shown: Vec<(Sorted, f64)> = spread(elements, 80).map(predict).collect();
    shown.sort_by(|a, b| a.0.quantile(0.5).total_cmp(&b.0.quantile(0.5)));
    let y = Span::of(shown.iter().flat_map(|(draws, seen)| [draws.quantile(0.05), draws.quantile(0.95), *seen]));
    let mut intervals = Plot::new(WIDE, Span::of([0.3, shown.len() as f64 + 0.7]), y.padded());
    for (x, (draws, _)) in (1..).map(f64::from).zip(&shown).filter(|(_, (draws, _))| !draws.quantile(0.5).is_nan()) {
        for tail in [0.05, 0.25] {
            intervals.cell("main", 0.3, (x - 0.3, draws.quantile(tail)), (x + 0.3, draws.quantile(1.0 - tail)));
        }
    }
    intervals.dots("ink", (1..).map(f64::from).zip(shown.iter().map(|(_, seen)| *seen)));
    let name = &data.name;
    let replicate = &replicate.name;
    overlay.figure(&format!("Distribution of {name} (dark line), and of draws of {replicate} (blue)"))
        + &intervals.figure(&format!("{name} (dots) in 50% and 90% intervals of {replicate}, by predicted median"))
}
