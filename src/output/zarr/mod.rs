//! Zarr v3 stores, uncompressed, laid out as ArviZ expects.
//!
//! Readers see dimensions (chain, draw, ...), but the standard `transpose` codec puts them on disk as
//! (draw, ..., chain). Draws then go out in the order that they are held, and each lies after the one before, so a
//! chunk is filled a block at a time without touching what is committed. The root's metadata is the commit.

mod read;

use std::fs::{self, File};
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use serde_json::{Map, Value, json};

use super::disk::{has_marks, in_the_way, is_taken, is_temporary, names_in, read_json, replace, to_json, unparsable};
use super::files::{Cursor, DESCRIPTION, Description, FORMAT_VERSION, Files, State};
use super::groups::{Content, ElementType, Grouped, arrange, saturated};
use crate::draws::{Draws, Share, Statistic};
use crate::error::{Error, Result};
use read::{Reading, Wanted};

const METADATA: &str = "zarr.json";
/// A chunk holds about this many numbers, and at most so many draws, since the last chunk is padded to full size.
const CHUNK_NUMBERS: usize = 1 << 18;
const CHUNK_DRAWS: usize = 256;
/// Stands for an integer that could not be computed, which Stan writes as NaN.
const MISSING: i64 = i64::MIN;

pub(super) struct Zarr {
    root: PathBuf,
}

/// What a Zarr array holds: one of ArviZ's variables, or a coordinate.
enum Values<'a> {
    Variable(Content<'a>),
    /// 0, 1, 2 and so on, for each draw.
    DrawIndex,
    /// A coordinate that does not grow.
    Fixed(Vec<f64>),
    /// One whose labels are text.
    Text(Vec<&'a str>),
}

struct Node<'a> {
    /// `group/name`
    key: String,
    dimensions: Vec<String>,
    /// With 0 for the number of draws.
    shape: Vec<usize>,
    kind: ElementType,
    values: Values<'a>,
}

impl Zarr {
    pub fn new(root: &Path) -> Zarr {
        Zarr { root: root.to_owned() }
    }

    /// The store of ours at `root`, if there is one.
    pub fn find(root: &Path) -> Option<Zarr> {
        Some(Zarr::new(root)).filter(|zarr| Description::is_at(&zarr.companion(DESCRIPTION)))
    }

    /// The folders of the groups and arrays of a store so described, whatever its chains and draws.
    fn folders(&self, description: &Description) -> FxHashSet<PathBuf> {
        let arrays = nodes(description, &State::default()).into_iter().map(|node| self.root.join(node.key));
        arrays.flat_map(|array| [array.parent().map(Path::to_owned), Some(array)]).flatten().collect()
    }

    /// Those of the store that is there.
    fn own_folders(&self) -> Result<FxHashSet<PathBuf>> {
        if names_in(&self.root).all(|name| is_temporary(&name)) && !self.root.is_file() {
            return Ok(FxHashSet::default());
        }
        if Zarr::find(&self.root).is_none() {
            let root = self.root.display();
            return Err(Error::Store(
                format!("{root} exists and is no gpu-hmc Zarr store, so it is left alone").into(),
            ));
        }
        Ok(self.folders(&read_json(&self.companion(DESCRIPTION))?))
    }

    fn chunk(&self, node: &Node, index: usize) -> PathBuf {
        let indices = (0..node.shape.len()).map(|axis| if Some(axis) == node.draw_axis() { index } else { 0 });
        self.root.join(&node.key).join(indices.fold("c".to_owned(), |name, index| format!("{name}.{index}")))
    }

    fn write_node(&self, node: &Node, state: &State, block: &Draws) -> Result<()> {
        if state.draws == 0 {
            let folder = self.root.join(&node.key);
            fs::create_dir_all(&folder).map_err(Error::writing(&folder))?;
        }
        let derived: Vec<f64>;
        let (vectors, width): (Vec<&[f64]>, usize) = match &node.values {
            Values::Variable(Content::Draws(_, places)) => {
                (places.iter().map(|&place| block.vector(place)).collect(), block.chains)
            }
            Values::Variable(Content::Saturated) => {
                derived = saturated(block.statistic(Statistic::TreeDepth), state.record.max_depth);
                (vec![&derived], block.chains)
            }
            Values::DrawIndex => {
                derived = (state.draws..state.draws + block.len()).map(|draw| draw as f64).collect();
                (vec![&derived], 1)
            }
            _ if state.draws > 0 => return Ok(()),
            Values::Variable(Content::Observed(data)) => return self.write_whole(node, &data.values),
            Values::Fixed(values) => return self.write_whole(node, values),
            Values::Text(labels) => {
                let path = self.chunk(node, 0);
                return fs::write(&path, encode_text(labels)).map_err(Error::writing(&path));
            }
        };
        let chunk_draws = node.chunk_draws();
        let mut bytes = Vec::new();
        let mut done = 0;
        while done < block.len() {
            let index = (state.draws + done) / chunk_draws;
            let offset = (state.draws + done) % chunk_draws;
            let count = (chunk_draws - offset).min(block.len() - done);
            bytes.clear();
            for draw in done..done + count {
                vectors.iter().for_each(|vector| encode(&vector[draw * width..][..width], node.kind, &mut bytes));
            }
            let path = self.chunk(node, index);
            let write = || {
                let mut file = File::options().write(true).create(true).truncate(false).open(&path)?;
                file.seek(SeekFrom::Start((offset * node.draw_bytes()) as u64))?;
                file.write_all(&bytes)?;
                file.set_len((chunk_draws * node.draw_bytes()) as u64)
            };
            write().map_err(Error::writing(&path))?;
            done += count;
        }
        Ok(())
    }

    fn write_whole(&self, node: &Node, values: &[f64]) -> Result<()> {
        let path = self.chunk(node, 0);
        let mut bytes = Vec::new();
        encode(values, node.kind, &mut bytes);
        fs::write(&path, bytes).map_err(Error::writing(&path))
    }
}

impl Files for Zarr {
    fn companion(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    fn state_path(&self) -> PathBuf {
        self.companion(METADATA)
    }

    fn moved_to(&self, folder: &Path) -> Box<dyn Files> {
        Box::new(Zarr::new(folder))
    }

    fn written(&self) -> Result<Vec<PathBuf>> {
        let is_chunk = |name: &str| {
            let mut parts = name.split('.');
            parts.next() == Some("c") && parts.all(|index| index.parse::<usize>().is_ok())
        };
        let mut written = Vec::from_iter(Some(self.state_path()).filter(|path| has_marks(path, &["\"zarr_format\""])));
        for folder in self.own_folders()? {
            let own = names_in(&folder).filter(|name| name == METADATA || is_chunk(name) || is_temporary(name));
            written.extend(own.map(|name| folder.join(name)).filter(|path| path.is_file()));
        }
        Ok(written)
    }

    fn check_room(&self, description: &Description, _chains: usize) -> Result<()> {
        check_names(description)?;
        let own = self.own_folders()?;
        // A folder that is no node of Zarr's has nothing that we would write over.
        let is_node = |folder: &&PathBuf| folder.is_file() || is_taken(&folder.join(METADATA));
        self.folders(description).difference(&own).find(is_node).map_or(Ok(()), |folder| Err(in_the_way(folder)))
    }

    fn write(&self, description: &Description, state: &mut State, block: &Draws) -> Result<()> {
        nodes(description, state).par_iter().try_for_each(|node| self.write_node(node, state, block))
    }

    fn commit(&self, description: &Description, state: &State) -> Result<()> {
        let library = json!({"inference_library": "gpu-hmc", "inference_library_version": env!("CARGO_PKG_VERSION")});
        let mut members = Map::new();
        for node in nodes(description, state) {
            let (group, name) = node.key.split_once('/').unwrap_or_default();
            let group = members
                .entry(group)
                .or_insert_with(|| json!({"zarr_format": 3, "node_type": "group", "attributes": library}));
            if name == "superchain" {
                group["attributes"]["coordinates"] = name.into();
            }
            members.insert(node.key.clone(), node.metadata(state.draws));
        }
        let write = |key: &str, value: &Value| replace(&self.root.join(key).join(METADATA), to_json(value).as_bytes());
        // Readers that ignore the consolidated copy need each node's own. No array may count draws that it lacks.
        members.iter().par_bridge().try_for_each(|(key, metadata)| write(key, metadata))?;

        // Attributes are flat, so that the tree can also be saved as NetCDF.
        let source = &description.source;
        let record = &state.record;
        let seeds: Vec<String> = record.seeds.iter().map(u64::to_string).collect();
        let attributes = json!({
            "format_version": FORMAT_VERSION, "model": source.name, "program": source.program, "seed": seeds.join(","),
            "settings": to_json(&record.settings), "device": record.device.name, "precision": record.precision,
            "method": source.method, "sampler": record.sampler, "run": to_json(state),
        });
        let consolidated = json!({"kind": "inline", "must_understand": false, "metadata": members});
        let root = json!({
            "zarr_format": 3, "node_type": "group", "attributes": attributes, "consolidated_metadata": consolidated,
        });
        write("", &root)
    }

    fn state(&self) -> Result<State> {
        let path = self.state_path();
        let root: Value = read_json(&path)?;
        serde_json::from_str(root["attributes"]["run"].as_str().unwrap_or_default())
            .map_err(|error| unparsable(&path, error))
    }

    fn read(&self, description: &mut Description, state: &State, share: &Share) -> Result<Draws> {
        self.read_data(description, state)?;
        let wanted = Wanted { chains: share.chains, draws: 0..state.draws, every: share.every };
        Reading::new(self, description, state).read(&Vec::from_iter(share.columns.clone()), &wanted)
    }

    fn cursor(&self, description: Description, state: State) -> Result<Box<dyn Cursor>> {
        Ok(Box::new(Reading::new(self, &description, &state)))
    }
}

/// Fails unless each array can have a folder of its own. Variables are renamed to fit, but a user's dimensions are not.
fn check_names(description: &Description) -> Result<()> {
    let naming = description.naming();
    let mut taken = FxHashSet::default();
    for Node { key, .. } in nodes(description, &State::default()) {
        let name = key.rsplit('/').next().unwrap_or_default();
        let is_trimmed = naming.avoids_devices && name.ends_with(['.', ' ']);
        if naming.is_device(name) || is_trimmed || !taken.insert(naming.key(&key)) {
            let reason = "this file system reserves it, or takes it for another";
            return Err(Error::Settings(format!("dims cannot use the name {name:?}: {reason}")));
        }
    }
    Ok(())
}

fn variables<'a>(description: &'a Description, state: &State) -> Vec<Node<'a>> {
    let node = |Grouped { group, name, dimensions, kind, array, .. }| {
        let shape = match &array {
            Content::Draws(shape, _) => [&[state.chains, 0], &shape[..]].concat(),
            Content::Saturated => vec![state.chains, 0],
            Content::Observed(data) => data.shape.clone(),
        };
        Node { key: format!("{group}/{name}"), dimensions, shape, kind, values: Values::Variable(array) }
    };
    arrange(&description.source, &description.source.labels, description.naming()).into_iter().map(node).collect()
}

/// The variables, then a coordinate for each dimension of each group.
fn nodes<'a>(description: &'a Description, state: &State) -> Vec<Node<'a>> {
    let mut nodes = variables(description, state);
    let mut coordinates: Vec<Node> = Vec::new();
    for node in &nodes {
        let group = node.key.split('/').next().unwrap_or_default();
        for (dimension, &size) in node.dimensions.iter().zip(&node.shape) {
            let mut add = |name: &str, values: &dyn Fn() -> Values<'a>| {
                let key = format!("{group}/{name}");
                if coordinates.iter().all(|node| node.key != key) {
                    let dimensions = vec![dimension.clone()];
                    let shape = vec![size];
                    let values = values();
                    let is_real = matches!(&values, Values::Fixed(numbers) if numbers.iter().any(|x| x.fract() != 0.0));
                    let kind = if is_real { ElementType::Real } else { ElementType::Integer };
                    coordinates.push(Node { key, dimensions, shape, kind, values });
                }
            };
            let indices = || Values::Fixed((0..size).map(|index| index as f64).collect());
            add(dimension, &|| match (&dimension[..], description.source.labels.coords.get(dimension)) {
                ("draw", _) => Values::DrawIndex,
                ("chain", _) | (_, None) => indices(),
                (_, Some(labels)) => match labels.iter().map(Value::as_f64).collect() {
                    Some(numbers) => Values::Fixed(numbers),
                    None => Values::Text(labels.iter().filter_map(Value::as_str).collect()),
                },
            });
            if dimension == "chain" && ["posterior", "sample_stats"].contains(&group) {
                let labels = &state.record.superchains;
                let given = || Values::Fixed(labels.iter().map(|&label| label.into()).collect());
                add("superchain", &|| if labels.is_empty() { indices() } else { given() });
            }
        }
    }
    nodes.append(&mut coordinates);
    nodes
}

impl Node<'_> {
    fn draw_axis(&self) -> Option<usize> {
        self.dimensions.iter().position(|dimension| dimension == "draw")
    }

    /// The numbers in one draw of all chains; for an array without draws, in all of it.
    fn draw_numbers(&self) -> usize {
        self.shape.iter().fold(1, |count, &size| size.max(1).saturating_mul(count))
    }

    fn draw_bytes(&self) -> usize {
        self.draw_numbers().saturating_mul(if self.kind == ElementType::Boolean { 1 } else { 8 })
    }

    fn chunk_draws(&self) -> usize {
        (CHUNK_NUMBERS / self.draw_numbers()).clamp(1, CHUNK_DRAWS)
    }

    fn metadata(&self, draws: usize) -> Value {
        let mut shape = self.shape.clone();
        let mut chunk = self.shape.clone();
        let mut codecs = vec![json!({"name": "bytes", "configuration": {"endian": "little"}})];
        if let Some(axis) = self.draw_axis() {
            shape[axis] = draws;
            chunk[axis] = self.chunk_draws();
        }
        if self.draw_axis() == Some(1) {
            let order: Vec<usize> = (1..shape.len()).chain([0]).collect();
            codecs.insert(0, json!({"name": "transpose", "configuration": {"order": order}}));
        }
        let (data_type, fill) = match self.kind {
            _ if matches!(self.values, Values::Text(_)) => {
                codecs = vec![json!({"name": "vlen-utf8", "configuration": {}})];
                ("string", json!(""))
            }
            ElementType::Real => ("float64", json!("NaN")),
            ElementType::Integer => ("int64", json!(0)),
            ElementType::Boolean => ("bool", json!(false)),
        };
        json!({
            "zarr_format": 3, "node_type": "array", "shape": shape, "data_type": data_type, "fill_value": fill,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "codecs": codecs, "dimension_names": self.dimensions, "attributes": {},
        })
    }
}

fn encode(values: &[f64], kind: ElementType, bytes: &mut Vec<u8>) {
    let integer = |&value: &f64| if value.is_nan() { MISSING } else { value as i64 };
    match kind {
        ElementType::Real => bytes.extend(values.iter().flat_map(|value| value.to_le_bytes())),
        ElementType::Integer => bytes.extend(values.iter().map(integer).flat_map(i64::to_le_bytes)),
        ElementType::Boolean => bytes.extend(values.iter().map(|&value| u8::from(value != 0.0))),
    }
}

/// Zarr's `vlen-utf8`: the count, and then each text after its length.
fn encode_text(labels: &[&str]) -> Vec<u8> {
    let length = |count: usize| (count as u32).to_le_bytes();
    let texts = labels.iter().flat_map(|label| length(label.len()).into_iter().chain(label.bytes()));
    length(labels.len()).into_iter().chain(texts).collect()
}
