//! A CSV file as it is written, whatever method wrote it.

use std::path::Path;

use crate::error::{Error, Result};

#[derive(Default)]
pub struct Table {
    pub comments: Vec<String>,
    pub names: Vec<String>,
    pub columns: Vec<Vec<f64>>,
}

impl Table {
    pub fn setting(&self, key: &str) -> Option<&str> {
        let pairs = self.comments.iter().filter_map(|line| line[1..].split_once('='));
        let mut values = pairs.filter(|(name, _)| name.trim() == key).map(|(_, value)| value);
        values.next().map(|value| value.trim().trim_end_matches("(Default)").trim())
    }
}

pub fn read_table(path: &Path) -> Result<Table> {
    let text = std::fs::read_to_string(path).map_err(Error::reading(path))?;
    let mut table = Table::default();
    let mut skipped = 0;
    for line in text.lines().filter(|line| !line.is_empty()) {
        if line.starts_with('#') {
            table.comments.push(line.into());
        } else if table.names.is_empty() {
            table.names = line.split(',').map(String::from).collect();
            table.columns = vec![Vec::new(); table.names.len()];
            let count = |key| table.setting(key).and_then(|value| value.parse::<usize>().ok()).unwrap_or(1);
            if matches!(table.setting("save_warmup"), Some("1" | "true")) {
                skipped = count("num_warmup").div_ceil(count("thin").max(1));
            }
        } else if skipped > 0 {
            skipped -= 1;
        } else {
            let values: Option<Vec<f64>> = line.split(',').map(|field| field.trim().parse().ok()).collect();
            let values = values.filter(|values| values.len() == table.names.len());
            let values = values.ok_or_else(|| Error::Store(format!("{} is damaged", path.display()).into()))?;
            table.columns.iter_mut().zip(values).for_each(|(column, value)| column.push(value));
        }
    }
    Ok(table)
}

pub fn bracketed(name: &str) -> String {
    let part = |part: &str| match part.split_once('.') {
        Some((stem, index)) => format!("{stem}[{}]", index.replace('.', ",")),
        None => part.to_owned(),
    };
    name.split(':').map(part).collect::<Vec<_>>().join(":")
}

pub fn csv_name(column: &crate::draws::Column) -> String {
    column.name.replace(['[', ','], ".").replace(']', "")
}

pub fn push_number(text: &mut Vec<u8>, value: f64, digits: Option<usize>) {
    let value = digits.map_or(value, |digits| format!("{value:.*e}", digits.max(1) - 1).parse().unwrap_or(value));
    let mut buffer = zmij::Buffer::new();
    let digits = if value.is_nan() { "nan" } else { buffer.format(value) };
    text.extend_from_slice(digits.strip_suffix(".0").unwrap_or(digits).as_bytes());
}

pub fn number(value: f64, digits: usize) -> String {
    let mut text = Vec::new();
    push_number(&mut text, value, Some(digits));
    String::from_utf8_lossy(&text).into()
}
