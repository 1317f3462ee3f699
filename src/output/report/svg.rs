//! A small plotting kit: linear axes and a few kinds of mark, styled by class.

use crate::output::number::on_scale;

const LEFT: f64 = 44.0;
const RIGHT: f64 = 10.0;
const TOP: f64 = 6.0;
const BOTTOM: f64 = 18.0;
/// About how wide a character of an axis label is.
const CHARACTER: f64 = 6.0;

pub(super) type Point = (f64, f64);

/// Makes text safe inside an element or a quoted attribute.
pub(super) fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;").replace('\'', "&#39;")
}

/// A range of values along an axis. It is never empty.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub low: f64,
    pub high: f64,
}

impl Span {
    /// The least span that holds the finite values.
    pub fn of(values: impl IntoIterator<Item = f64>) -> Span {
        let finite = values.into_iter().filter(|value| value.abs() < 1e300);
        let (low, high) = finite.fold((f64::INFINITY, f64::NEG_INFINITY), |(l, h), x| (l.min(x), h.max(x)));
        match high - low {
            width if width > 1e-300 => Span { low, high },
            width if width >= 0.0 => Span { low: low - 0.5 - 1e-6 * low.abs(), high: high + 0.5 + 1e-6 * low.abs() },
            _ => Span { low: 0.0, high: 1.0 },
        }
    }

    /// With a margin at each end.
    pub fn padded(self) -> Span {
        Span { low: self.at(-0.05), high: self.at(1.05) }
    }

    pub fn at(self, fraction: f64) -> f64 {
        self.low + fraction * (self.high - self.low)
    }

    pub fn fraction(self, value: f64) -> f64 {
        (value - self.low) / (self.high - self.low)
    }

    /// At most `most` round values, as fractions of the span, with their labels.
    fn ticks(self, most: f64) -> Vec<(f64, String)> {
        let least = (self.high - self.low) / most.max(2.0);
        let power = 10f64.powf(least.log10().floor());
        let step = [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= least).unwrap_or(10.0) * power;
        let values = (0..12).map(|index| ((self.low / step).ceil() + f64::from(index)) * step);
        let tick = |value: f64| (self.fraction(value), on_scale(value, step * 1.01, 1));
        values.filter(|&value| value <= self.high).map(tick).collect()
    }

    /// Ticks spaced so that their labels fit side by side in `length`.
    fn ticks_along(self, length: f64) -> Vec<(f64, String)> {
        self.ticks(length / (label_width(&self.ticks(4.0)) + 16.0).max(42.0))
    }
}

fn label_width(ticks: &[(f64, String)]) -> f64 {
    CHARACTER * ticks.iter().map(|(_, label)| label.len()).max().unwrap_or(0) as f64
}

/// One panel, to which marks are added in the order that they are to be painted.
pub(super) struct Plot {
    size: Point,
    x: Span,
    y: Span,
    left: f64,
    y_ticks: Vec<(f64, String)>,
    marks: String,
}

impl Plot {
    pub fn new(size: Point, x: Span, y: Span) -> Plot {
        let y_ticks = y.ticks(((size.1 - TOP - BOTTOM) / 24.0).min(6.0));
        Plot { size, x, y, left: LEFT.max(label_width(&y_ticks) + 6.0), y_ticks, marks: String::new() }
    }

    /// A panel whose vertical scale means nothing to the reader, as for a density.
    pub fn unscaled(size: Point, x: Span, y: Span) -> Plot {
        Plot { left: RIGHT, y_ticks: Vec::new(), ..Plot::new(size, x, y) }
    }

    fn inner(&self) -> Point {
        (self.size.0 - self.left - RIGHT, self.size.1 - TOP - BOTTOM)
    }

    /// Where a point falls inside the frame. One far outside is drawn nearer, to keep its coordinates short.
    fn place(&self, (x, y): Point) -> Point {
        let (width, height) = self.inner();
        (self.x.fraction(x).clamp(-9.0, 9.0) * width, (1.0 - self.y.fraction(y).clamp(-9.0, 9.0)) * height)
    }

    fn path(&mut self, class: &str, points: impl IntoIterator<Item = Point>, step: impl Fn(Point) -> String) {
        let known = points.into_iter().filter(|(x, y)| !x.is_nan() && !y.is_nan());
        let steps: String = known.map(|point| step(self.place(point))).collect();
        if !steps.is_empty() {
            self.marks += &format!("<path class=\"{class}\" d=\"M{}\"/>", &steps[1..]);
        }
    }

    /// Joins points: stroked for the classes `line` and `thread`, filled for `band`.
    pub fn join(&mut self, class: &str, points: impl IntoIterator<Item = Point>) {
        self.path(class, points, |(x, y)| format!(" {x:.1},{y:.1}"));
    }

    /// Fills between two curves.
    pub fn band(&mut self, color: &str, lower: &[Point], upper: &[Point]) {
        self.join(&format!("band {color}"), lower.iter().chain(upper.iter().rev()).copied());
    }

    pub fn dots(&mut self, color: &str, points: impl IntoIterator<Item = Point>) {
        self.path(&format!("dots {color}"), points, |(x, y)| format!("M{x:.1} {y:.1}h0"));
    }

    /// A rectangle between opposite corners.
    pub fn cell(&mut self, color: &str, opacity: f64, from: Point, to: Point) {
        let (left, bottom) = self.place(from);
        let (right, top) = self.place(to);
        let outline = format!("M{left:.1} {top:.1}H{right:.1}V{bottom:.1}H{left:.1}");
        self.marks += &format!("<path class=\"cell {color}\" opacity=\"{opacity:.2}\" d=\"{outline}\"/>");
    }

    /// The finished figure. The caption is plain text.
    pub fn figure(self, caption: &str) -> String {
        let (width, height) = self.inner();
        let left = self.left;
        let caption = escape(caption);
        let mut grid = format!("M{left} {}h{width}", TOP + height);
        let mut labels = String::new();
        for (fraction, label) in self.x.ticks_along(width) {
            let x = left + fraction * width;
            let half = CHARACTER * label.len() as f64 / 2.0;
            grid += &format!("M{x:.1} {TOP}v{}", height + 3.0);
            let x = x.max(half).min(self.size.0 - half);
            let y = self.size.1 - 4.0;
            labels += &format!("<text x=\"{x:.1}\" y=\"{y}\" text-anchor=\"middle\">{label}</text>");
        }
        for (fraction, label) in &self.y_ticks {
            let y = TOP + (1.0 - fraction) * height;
            grid += &format!("M{left} {y:.1}h{width}");
            labels += &format!("<text x=\"{}\" y=\"{:.1}\" text-anchor=\"end\">{label}</text>", left - 4.0, y + 3.0);
        }
        // The inner svg element clips the marks to the frame.
        format!(
            "<figure><figcaption>{caption}</figcaption><svg role=\"img\" aria-label=\"{caption}\" viewBox=\"0 0 {} {}\">\
             <path class=\"grid\" d=\"{grid}\"/>{labels}\
             <svg x=\"{left}\" y=\"{TOP}\" width=\"{width}\" height=\"{height}\">{}</svg></svg></figure>",
            self.size.0, self.size.1, self.marks
        )
    }
}
