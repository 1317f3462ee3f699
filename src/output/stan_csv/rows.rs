//! The names and the rows of a Stan CSV file, for every method.

use std::io::{self, Write};

use rayon::prelude::*;

use super::layout;
use crate::draws::{Column, Draws, Role};
use crate::fit::{Fit, Method, Record, Source};

/// The numbers that are formatted at a time, and by one thread.
const BLOCK_VALUES: usize = 1 << 18;
const THREAD_VALUES: usize = 1 << 14;
/// Stan's code for an optimum that passed its usual test.
const CONVERGED: f64 = 31.0;

/// How a caller wants a file written.
pub struct CsvStyle<'a> {
    /// The comment lines before the names.
    pub header: &'a str,
    /// The significant digits of each number; by default all.
    pub sig_figs: Option<usize>,
}

/// Writes one chain of a fit that holds all its draws, as CmdStan's method of that name would.
pub fn write_csv(out: &mut dyn Write, fit: &Fit, chain: usize, style: &CsvStyle) -> io::Result<()> {
    if fit.thinned.is_some() {
        return Err(io::Error::other("the fit does not hold every draw"));
    }
    let Fit { source, record, draws, .. } = fit;
    let is_written = |(column, _): &(&Column, _)| source.method != Method::Generate || column.role == Role::Generated;
    let (columns, vectors): (Vec<_>, Vec<_>) = source.columns.iter().zip(&draws.columns).filter(is_written).unzip();
    out.write_all(style.header.as_bytes())?;
    out.write_all(opening(source.method, columns, record, style.sig_figs).as_bytes())?;
    let places = (0..draws.len()).map(|draw| draw * draws.chains + chain);
    write(out, &fields(source.method, draws, vectors.into_iter()), places, style.sig_figs)?;
    out.write_all(layout::closing(source.method, record, &fit.problems).as_bytes())
}

/// A column's name in a file: `L.2.1` for `L[2,1]`.
pub fn csv_name(column: &Column) -> String {
    column.name.replace(['[', ','], ".").replace(']', "")
}

/// The names, and all that comes between them and the draws.
pub fn opening<'a>(
    method: Method,
    columns: impl IntoIterator<Item = &'a Column>,
    record: &Record,
    sig_figs: Option<usize>,
) -> String {
    let statistics = layout::statistics(method).into_iter().map(|(name, _)| name.to_owned());
    let names = Vec::from_iter(statistics.chain(columns.into_iter().map(csv_name))).join(",");
    let means = record.approximation.as_ref().filter(|_| method == Method::Variational);
    let means = means.map(|found| line([0.0; 3].iter().chain(&found.centre).copied(), sig_figs));
    format!("{names}\n{}{}", layout::adaptation(method, record), means.unwrap_or_default())
}

/// The whole file of the optimum behind a Laplace approximation.
pub fn mode(source: &Source, record: &Record) -> String {
    let method = Method::Optimize;
    let row = record
        .approximation
        .iter()
        .flat_map(|found| [found.centre_lp, CONVERGED].into_iter().chain(found.centre.iter().copied()));
    [
        layout::counts(method, 1, record),
        layout::configuration_of(method, source, record),
        opening(method, &source.columns, record, None),
        line(row, None),
    ]
    .concat()
}

/// The vector behind each field of a row, unless that is always 0.
pub fn fields<'a>(
    method: Method,
    draws: &'a Draws,
    columns: impl Iterator<Item = &'a Vec<f64>>,
) -> Vec<Option<&'a [f64]>> {
    let statistics = layout::statistics(method).into_iter().map(|(_, statistic)| Some(draws.statistic(statistic?)));
    statistics.chain(columns.map(|column| Some(&column[..]))).collect()
}

/// Writes a row for each of these places in the vectors.
pub fn write(
    out: &mut dyn Write,
    fields: &[Option<&[f64]>],
    places: impl Iterator<Item = usize>,
    sig_figs: Option<usize>,
) -> io::Result<()> {
    let rows = |values: usize| values.div_ceil(fields.len().max(1));
    let format = |places: &[usize]| {
        let mut text = Vec::new();
        for &place in places {
            push_row(&mut text, fields.iter().map(|field| field.map_or(0.0, |values| values[place])), sig_figs);
        }
        text
    };
    for block in Vec::from_iter(places).chunks(rows(BLOCK_VALUES)) {
        let texts: Vec<Vec<u8>> = match block.len() > rows(THREAD_VALUES) {
            true => block.par_chunks(rows(THREAD_VALUES)).map(format).collect(),
            false => vec![format(block)],
        };
        texts.iter().try_for_each(|text| out.write_all(text))?;
    }
    Ok(())
}

fn line(values: impl Iterator<Item = f64>, sig_figs: Option<usize>) -> String {
    let mut text = Vec::new();
    push_row(&mut text, values, sig_figs);
    String::from_utf8_lossy(&text).into_owned()
}

fn push_row(text: &mut Vec<u8>, values: impl Iterator<Item = f64>, sig_figs: Option<usize>) {
    for value in values {
        push_number(text, value, sig_figs);
        text.push(b',');
    }
    text.pop_if(|last| *last == b',');
    text.push(b'\n');
}

/// Writes the shortest text that reads back as `value`, or as that rounded to so many significant digits.
pub fn push_number(text: &mut Vec<u8>, value: f64, sig_figs: Option<usize>) {
    let value = sig_figs.map_or(value, |digits| rounded(value, digits.max(1)));
    if value.is_finite() && value.abs() > i32::MAX.into() && value.fract() == 0.0 {
        // R's `fread` would take plain digits for a 64-bit int.
        return text.extend_from_slice(format!("{value:e}").as_bytes());
    }
    let mut buffer = zmij::Buffer::new();
    let digits = if value.is_nan() { "nan" } else { buffer.format(value) };
    text.extend_from_slice(digits.strip_suffix(".0").unwrap_or(digits).as_bytes());
}

/// An int is never rounded.
fn rounded(value: f64, digits: usize) -> f64 {
    /// The powers of ten that f64 holds exactly, and the digits of the ints that it does.
    const EXACT_POWERS: i32 = 22;
    const EXACT_DIGITS: usize = 15;
    if !value.is_finite() || value == f64::from(value as i32) || digits > EXACT_DIGITS + 1 {
        return value;
    }
    match digits as i32 - 1 - value.abs().log10().floor() as i32 {
        decimals @ 0..=EXACT_POWERS if digits <= EXACT_DIGITS => {
            (value * 10f64.powi(decimals)).round() / 10f64.powi(decimals)
        }
        _ => format!("{value:.*e}", digits - 1).parse().unwrap_or(value),
    }
}
