//! A fit as one string of bytes, for sending between processes: a line of JSON, then raw numbers.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Fit, Problem, Record, Source};
use crate::draws::Draws;
use crate::error::{Error, Result};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize, Deserialize)]
struct Header<'a> {
    version: Cow<'a, str>,
    source: Cow<'a, Source>,
    record: Cow<'a, Record>,
    problems: Cow<'a, [Problem]>,
    chains: usize,
    draws: usize,
    observed: Vec<usize>,
}

impl Fit {
    /// The whole fit, for [`Fit::from_bytes`] in the same version of this crate. To keep results, write a store.
    pub fn to_bytes(&self) -> Vec<u8> {
        let observed = || self.source.observed.iter().map(|observed| &observed.values);
        let header = Header {
            version: VERSION.into(),
            source: Cow::Borrowed(&self.source),
            record: Cow::Borrowed(&self.record),
            problems: Cow::Borrowed(&self.problems),
            chains: self.draws.chains,
            draws: self.draws.len(),
            observed: observed().map(Vec::len).collect(),
        };
        let header = serde_json::to_vec(&header).expect("the header has only strings for keys");
        let mut parts = vec![&header[..], b"\n", bytemuck::cast_slice(&self.summary)];
        parts.extend(observed().chain(self.draws.vectors()).map(|vector| bytemuck::cast_slice::<f64, u8>(vector)));
        parts.concat()
    }

    /// Restores what [`Fit::to_bytes`] gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Fit> {
        parse(bytes).ok_or_else(|| Error::Store(format!("these bytes are not a whole fit from gpu-hmc {VERSION}")))
    }
}

fn parse(bytes: &[u8]) -> Option<Fit> {
    let (header, rest) = bytes.split_at(bytes.iter().position(|&byte| byte == b'\n')?);
    let header = serde_json::from_slice::<Header>(header).ok().filter(|h| h.version == VERSION && h.chains > 0)?;
    let (mut source, mut rest) = (header.source.into_owned(), &rest[1..]);
    let summary = take(&mut rest, source.columns.len())?;
    for (observed, &length) in source.observed.iter_mut().zip(&header.observed) {
        observed.values = take(&mut rest, length)?;
    }
    let mut draws = Draws::new(header.chains, source.columns.len());
    for vector in draws.vectors_mut() {
        *vector = take(&mut rest, header.chains.checked_mul(header.draws)?)?;
    }
    let (record, problems) = (header.record.into_owned(), header.problems.into_owned());
    rest.is_empty().then_some(Fit { source, record, draws, summary, problems })
}

fn take<T: bytemuck::Pod>(bytes: &mut &[u8], count: usize) -> Option<Vec<T>> {
    bytes.split_off(..count.checked_mul(size_of::<T>())?).map(bytemuck::pod_collect_to_vec)
}
