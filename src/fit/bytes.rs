//! A fit as one string of bytes, for sending between processes: a line of JSON, then raw numbers.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Fit, Problem, Record, Source};
use crate::draws::{Draws, Thinned};
use crate::error::{Error, Result};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize, Deserialize)]
struct Header<'a> {
    version: Cow<'a, str>,
    source: Cow<'a, Source>,
    record: Cow<'a, Record>,
    problems: Cow<'a, [Problem]>,
    draws: Sizes,
    thinned: Option<Thinning>,
    observed: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
struct Sizes {
    chains: usize,
    draws: usize,
    columns: usize,
}

#[derive(Serialize, Deserialize)]
struct Thinning {
    sizes: Sizes,
    chains: Vec<usize>,
    every: usize,
}

impl Sizes {
    fn of(draws: &Draws) -> Sizes {
        Sizes { chains: draws.chains, draws: draws.len(), columns: draws.columns.len() }
    }

    fn take(&self, bytes: &mut &[u8]) -> Option<Draws> {
        let mut draws = Draws::new(self.chains, self.columns);
        for vector in draws.vectors_mut() {
            *vector = take(bytes, self.chains.checked_mul(self.draws)?)?;
        }
        (self.chains > 0).then_some(draws)
    }
}

impl Fit {
    /// The whole fit, for [`Fit::from_bytes`] in the same version of this crate. To keep results, write a store.
    pub fn to_bytes(&self) -> Vec<u8> {
        let observed = || self.source.observed.iter().map(|observed| &*observed.values);
        let header = Header {
            version: VERSION.into(),
            source: Cow::Borrowed(&self.source),
            record: Cow::Borrowed(&self.record),
            problems: Cow::Borrowed(&self.problems),
            draws: Sizes::of(&self.draws),
            thinned: self.thinned.as_ref().map(|Thinned { draws, chains, every }| Thinning {
                sizes: Sizes::of(draws),
                chains: chains.clone(),
                every: *every,
            }),
            observed: observed().map(Vec::len).collect(),
        };
        let header = serde_json::to_vec(&header).expect("the header has only strings for keys");
        let mut parts = vec![&header[..], b"\n", bytemuck::cast_slice(&self.summary)];
        let thinned = self.thinned.iter().flat_map(|thinned| thinned.draws.vectors());
        parts.extend(
            observed().chain(self.draws.vectors()).chain(thinned).map(|vector| bytemuck::cast_slice::<f64, u8>(vector)),
        );
        parts.concat()
    }

    /// Restores what [`Fit::to_bytes`] gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Fit> {
        parse(bytes)
            .ok_or_else(|| Error::Store(format!("these bytes are not a whole fit from gpu-hmc {VERSION}").into()))
    }
}

fn parse(bytes: &[u8]) -> Option<Fit> {
    let (header, rest) = bytes.split_at(bytes.iter().position(|&byte| byte == b'\n')?);
    let header = serde_json::from_slice::<Header>(header).ok().filter(|header| header.version == VERSION)?;
    let mut source = header.source.into_owned();
    let mut rest = &rest[1..];
    let summary = take(&mut rest, source.columns.len())?;
    for (observed, &length) in source.observed.iter_mut().zip(&header.observed) {
        observed.values = take(&mut rest, length)?.into();
    }
    let thinned_columns = header.thinned.as_ref().map_or(0, |thinning| thinning.sizes.columns);
    if header.draws.columns.checked_add(thinned_columns)? != source.columns.len() {
        return None;
    }
    let draws = header.draws.take(&mut rest)?;
    let thinned = match header.thinned {
        Some(Thinning { sizes, chains, every }) => Some(Thinned { draws: sizes.take(&mut rest)?, chains, every }),
        None => None,
    };
    let record = header.record.into_owned();
    rest.is_empty().then_some(Fit { source, record, draws, thinned, summary, problems: header.problems.into_owned() })
}

fn take<T: bytemuck::Pod>(bytes: &mut &[u8], count: usize) -> Option<Vec<T>> {
    bytes.split_off(..count.checked_mul(size_of::<T>())?).map(bytemuck::pod_collect_to_vec)
}
