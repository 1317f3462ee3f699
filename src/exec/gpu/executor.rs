//! A kernel's buffers on an adapter, split into batches of chains that each fit its limits.
//!
//! Pending writes, the dispatch, and the copies of its proof and of what the host asked for go in one submission.

use std::ops::Range;
use std::sync::mpsc;

use rayon::prelude::*;
use wgpu::BufferUsages as Usage;

use super::context::Context;
use super::shader::{CANARY_PASSES, Capabilities, Shader, UNIFORM_BYTES};
use crate::exec::{ExecError, Executor, Fault, Fetch, Kernel, Precision, Shape};
use crate::threads::SERIAL_VALUES;

/// One of a batch's two persistent buffers. Row 0 of the words is the proof of completion.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Plane {
    State,
    Words,
}

/// Some rows of a plane, in every batch.
type Piece = (Plane, Range<usize>);

const PROOF: Piece = (Plane::Words, 0..1);

/// The one binding that is only part of its buffer.
const TUNING_HEAD_BINDING: u32 = 2;

struct Batch {
    chains: Range<usize>,
    description: wgpu::Buffer,
    planes: [wgpu::Buffer; 2],
    bindings: Option<wgpu::BindGroup>,
    /// Holds the pieces last copied back, one after another, and stays mapped until the next copy.
    staging: Option<wgpu::Buffer>,
}

/// A submission that has not been waited for.
struct Flight {
    index: Option<wgpu::SubmissionIndex>,
    mapped: mpsc::Receiver<Result<(), wgpu::BufferAsyncError>>,
    pieces: Vec<Piece>,
}

pub(super) struct GpuExecutor {
    context: Context,
    shape: Shape,
    precision: Precision,
    shader: Shader,
    /// One for each stage of the shader.
    pipelines: Vec<wgpu::ComputePipeline>,
    /// How often a dispatch may wait for its slices.
    waits: usize,
    control: wgpu::Buffer,
    tuning: wgpu::Buffer,
    table: wgpu::Buffer,
    data: wgpu::Buffer,
    work: wgpu::Buffer,
    batches: Vec<Batch>,
    dispatches: u32,
    flight: Option<Flight>,
    /// What the staging buffers hold, and whether no write has outdated it.
    staged: Vec<(Piece, bool)>,
    fault: Option<(Fault, u32)>,
    failure: Option<ExecError>,
}

fn encode(values: &[f64], precision: Precision) -> Vec<u8> {
    match precision {
        Precision::F32 => values.iter().flat_map(|&value| (value as f32).to_le_bytes()).collect(),
        Precision::F64 => bytemuck::cast_slice(values).to_vec(),
    }
}

fn driver(error: impl std::fmt::Display) -> ExecError {
    ExecError::Driver(error.to_string())
}

impl GpuExecutor {
    pub(super) fn new(
        context: Context,
        capabilities: &Capabilities,
        kernel: &Kernel,
        chains: usize,
        fault: Option<(Fault, u32)>,
    ) -> Result<Self, ExecError> {
        let (shader, precision) = (Shader::new(kernel, chains, capabilities)?, kernel.precision);
        let shared = (kernel.data.len() * precision.bytes()).max(4 * kernel.table.len());
        if shared > capabilities.largest_buffer() {
            return Err(ExecError::OutOfMemory(format!("the model's data need a buffer of {shared} bytes")));
        }
        let pipelines =
            shader.stages.par_iter().map(|stage| context.pipeline(&stage.source)).collect::<Result<_, _>>()?;
        context.clone().guarded(|| {
            let row_bytes = [kernel.all_state_slots() * precision.bytes(), 4 * (kernel.state_words + 1)];
            let batches = (0..chains).step_by(shader.stride).map(|first| {
                let chains = first..chains.min(first + shader.stride);
                let description = [first as u32, chains.len() as u32, 0];
                Batch {
                    chains,
                    description: context.buffer_with(bytemuck::cast_slice(&description), Usage::UNIFORM),
                    planes: row_bytes
                        .map(|bytes| context.buffer(bytes * shader.stride, Usage::STORAGE | Usage::COPY_SRC)),
                    bindings: None,
                    staging: None,
                }
            });
            Ok(Self {
                shape: Shape::new(kernel, chains),
                control: context.buffer(UNIFORM_BYTES, Usage::UNIFORM),
                tuning: context.buffer(UNIFORM_BYTES, Usage::STORAGE | Usage::UNIFORM),
                table: context.buffer_with(bytemuck::cast_slice(&kernel.table[..]), Usage::STORAGE),
                data: context.buffer_with(&encode(&kernel.data, precision), Usage::STORAGE),
                work: context.buffer(shader.work_bytes, Usage::STORAGE),
                batches: batches.collect(),
                dispatches: 0,
                flight: None,
                staged: Vec::new(),
                failure: None,
                context,
                precision,
                shader,
                pipelines,
                waits: 1,
                fault,
            })
        })
    }

    fn element_bytes(&self, plane: Plane) -> usize {
        if plane == Plane::State { self.precision.bytes() } else { 4 }
    }

    /// Where a piece lies in its plane. A staging buffer gives each piece a multiple of 8 bytes, to keep f64s aligned.
    fn bytes(&self, (plane, rows): &Piece) -> Range<usize> {
        let row = self.shader.stride * self.element_bytes(*plane);
        rows.start * row..rows.end * row
    }

    fn staged_bytes(&self, piece: &Piece) -> usize {
        self.bytes(piece).len().next_multiple_of(8)
    }

    /// Runs one of the public methods. The first failure is final.
    fn attempt<T>(&mut self, action: impl FnOnce(&mut Self) -> Result<T, ExecError>) -> Result<T, ExecError> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        let result = self.context.clone().guarded(|| self.land().and_then(|()| action(self)));
        self.failure = result.as_ref().err().cloned();
        result
    }

    /// Submits `encoder` with copies of `pieces` after it.
    fn launch(&mut self, mut encoder: wgpu::CommandEncoder, pieces: Vec<Piece>) {
        let size = pieces.iter().map(|piece| self.staged_bytes(piece)).sum::<usize>();
        let (sender, mapped) = mpsc::channel();
        self.staged.clear();
        for index in 0..self.batches.len() {
            let old = self.batches[index].staging.take().inspect(wgpu::Buffer::unmap);
            let staging = old
                .filter(|old| old.size() >= size as u64)
                .unwrap_or_else(|| self.context.buffer(size, Usage::MAP_READ));
            let mut at = 0;
            for piece in &pieces {
                let (plane, bytes) = (&self.batches[index].planes[piece.0 as usize], self.bytes(piece));
                encoder.copy_buffer_to_buffer(plane, bytes.start as u64, &staging, at as u64, bytes.len() as u64);
                at += self.staged_bytes(piece);
            }
            let sender = sender.clone();
            // Nobody listens if the executor was dropped in flight.
            encoder.map_buffer_on_submit(&staging, wgpu::MapMode::Read, ..size as u64, move |result| {
                drop(sender.send(result))
            });
            self.batches[index].staging = Some(staging);
        }
        self.flight = Some(Flight { index: self.context.queue.submit([encoder.finish()]), mapped, pieces });
    }

    /// Waits for the submission in flight, and checks its proof if it was a dispatch.
    fn land(&mut self) -> Result<(), ExecError> {
        let Some(Flight { index, mapped, pieces }) = self.flight.take() else { return Ok(()) };
        self.context.device.poll(wgpu::PollType::Wait { submission_index: index, timeout: None }).map_err(driver)?;
        for _ in &self.batches {
            mapped.recv().map_err(driver)?.map_err(driver)?;
        }
        let dispatched = pieces[0] == PROOF;
        self.staged = pieces.into_iter().map(|piece| (piece, true)).collect();
        if !dispatched {
            return Ok(());
        }
        let proofs: Vec<u32> = self.read(PROOF, self.shape.chains, |word: u32| word)?;
        let unfinished = proofs.iter().filter(|&&proof| proof & !1 != self.dispatches << 1).count();
        if unfinished > 0 {
            Err(ExecError::CutShort { unfinished, chains: self.shape.chains })
        } else if proofs.iter().any(|proof| proof & 1 == 0) {
            Err(ExecError::LoopCap)
        } else {
            Ok(())
        }
    }

    /// Where `wanted` starts in the staging buffers, if it is there.
    fn find(&self, wanted: &Piece) -> Option<usize> {
        let mut at = 0;
        for (piece @ (plane, rows), fresh) in &self.staged {
            if *fresh && *plane == wanted.0 && rows.start <= wanted.1.start && wanted.1.end <= rows.end {
                return Some(at + self.bytes(wanted).start - self.bytes(piece).start);
            }
            at += self.staged_bytes(piece);
        }
        None
    }

    fn read<E: bytemuck::Pod + Sync, T: Copy + Default + Send>(
        &mut self,
        piece: Piece,
        chains: usize,
        convert: impl Fn(E) -> T + Sync,
    ) -> Result<Vec<T>, ExecError> {
        let chains = chains.min(self.shape.chains);
        let mut values = vec![T::default(); piece.1.len() * chains];
        if values.is_empty() {
            return Ok(values);
        }
        if self.find(&piece).is_none() {
            self.launch(self.context.device.create_command_encoder(&Default::default()), vec![piece.clone()]);
            self.land()?;
        }
        let (start, length) = (self.find(&piece).unwrap_or(0), self.bytes(&piece).len());
        for batch in self.batches.iter().filter(|batch| batch.chains.start < chains) {
            let Some(staging) = &batch.staging else { continue };
            let view = staging.get_mapped_range(..(start + length).next_multiple_of(8) as u64).map_err(driver)?;
            let elements = bytemuck::cast_slice::<u8, E>(&view[start..start + length]);
            // A block of draws is large, and most of the time goes in touching fresh pages, which threads can share.
            let rows = elements.par_chunks_exact(self.shader.stride).zip(values.par_chunks_exact_mut(chains));
            rows.with_min_len(SERIAL_VALUES.div_ceil(chains)).for_each(|(row, all)| {
                all[batch.chains.start..batch.chains.end.min(chains)]
                    .iter_mut()
                    .zip(row)
                    .for_each(|(value, &element)| *value = convert(element));
            });
        }
        Ok(values)
    }

    fn write(&mut self, piece: Piece, bytes: &[u8]) -> Result<(), ExecError> {
        for ((plane, rows), fresh) in &mut self.staged {
            *fresh &= *plane != piece.0 || rows.end <= piece.1.start || piece.1.end <= rows.start;
        }
        let element = self.element_bytes(piece.0);
        for batch in &self.batches {
            let mut own = Vec::with_capacity(self.bytes(&piece).len());
            for row in bytes.chunks_exact(self.shape.chains * element) {
                own.extend_from_slice(&row[batch.chains.start * element..batch.chains.end * element]);
                own.resize(own.len().next_multiple_of(self.shader.stride * element), 0);
            }
            self.context.queue.write_buffer(&batch.planes[piece.0 as usize], self.bytes(&piece).start as u64, &own);
        }
        Ok(())
    }

    fn set_tuning(&mut self, bytes: &[u8]) {
        if self.tuning.size() < bytes.len() as u64 {
            self.tuning = self.context.buffer(bytes.len(), self.tuning.usage());
            self.batches.iter_mut().for_each(|batch| batch.bindings = None);
        }
        self.context.queue.write_buffer(&self.tuning, 0, bytes);
    }

    fn start(&mut self, tuning: &[f64], control: &[u32], fetch: &Fetch) -> Result<(), ExecError> {
        let fault = self.fault.filter(|&(_, dispatch)| dispatch == self.dispatches).map(|(fault, _)| fault);
        match fault {
            Some(Fault::DeviceLost) => self.context.device.destroy(),
            Some(Fault::OutOfMemory) => return Err(ExecError::OutOfMemory("an allocation failed".into())),
            _ => {}
        }
        self.dispatches += 1;
        let header = [self.dispatches, if fault == Some(Fault::LoopCap) { 1 } else { CANARY_PASSES }];
        self.set_tuning(&encode(tuning, self.precision));
        self.context.queue.write_buffer(&self.control, 0, bytemuck::cast_slice(&[&header, control].concat()));
        let mut encoder = self.context.device.create_command_encoder(&Default::default());
        for batch in &mut self.batches {
            // A watchdog times each submission.
            if batch.chains.start > 0 {
                let next = self.context.device.create_command_encoder(&Default::default());
                self.context.queue.submit([std::mem::replace(&mut encoder, next).finish()]);
            }
            let bindings = batch.bindings.get_or_insert_with(|| {
                let inputs = [
                    &batch.description,
                    &self.control,
                    &self.tuning,
                    &self.tuning,
                    &self.table,
                    &self.data,
                    &self.data,
                ];
                let buffers = inputs.into_iter().chain(&batch.planes).chain([&self.work]);
                let entry = |(binding, buffer)| {
                    let size = wgpu::BufferSize::new(UNIFORM_BYTES as u64).filter(|_| binding == TUNING_HEAD_BINDING);
                    let resource = wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset: 0, size });
                    wgpu::BindGroupEntry { binding, resource }
                };
                self.context.device.create_bind_group(&wgpu::BindGroupDescriptor {
                    label: None,
                    layout: &self.pipelines[0].get_bind_group_layout(0),
                    entries: &(0..).zip(buffers).map(entry).collect::<Vec<_>>(),
                })
            });
            let mut pass = encoder.begin_compute_pass(&Default::default());
            pass.set_bind_group(0, &*bindings, &[]);
            let stages = self.shader.stages.iter().zip(&self.pipelines);
            let dispatches = if stages.len() > 1 { 2 * self.waits + 1 } else { 1 };
            for (stage, pipeline) in stages.cycle().take(dispatches) {
                let groups = batch.chains.len().div_ceil(stage.group_chains) as u32;
                pass.set_pipeline(pipeline);
                pass.dispatch_workgroups(groups - u32::from(fault == Some(Fault::CutShort)), stage.slices as u32, 1);
            }
        }
        let state = fetch.state.iter().map(|slots| (Plane::State, slots.clone()));
        let words = fetch.words.iter().map(word_rows);
        self.launch(
            encoder,
            [PROOF].into_iter().chain(state).chain(words).filter(|piece| !piece.1.is_empty()).collect(),
        );
        Ok(())
    }
}

fn word_rows(words: &Range<usize>) -> Piece {
    (Plane::Words, words.start + 1..words.end + 1)
}

impl Executor for GpuExecutor {
    fn chains(&self) -> usize {
        self.shape.chains
    }

    fn write_state(&mut self, first: usize, values: &[f64]) -> Result<(), ExecError> {
        let slots = self.shape.rows(first, values.len())?;
        self.shape.check_state(&slots)?;
        self.attempt(|own| own.write((Plane::State, slots), &encode(values, own.precision)))
    }

    fn read_first(&mut self, slots: Range<usize>, chains: usize) -> Result<Vec<f64>, ExecError> {
        self.shape.check_state(&slots)?;
        self.attempt(|own| match own.precision {
            Precision::F32 => own.read((Plane::State, slots), chains, |value: f32| f64::from(value)),
            Precision::F64 => own.read((Plane::State, slots), chains, |value: f64| value),
        })
    }

    fn write_words(&mut self, first: usize, values: &[u32]) -> Result<(), ExecError> {
        let words = self.shape.rows(first, values.len())?;
        self.shape.check_words(&words)?;
        self.attempt(|own| own.write(word_rows(&words), bytemuck::cast_slice(values)))
    }

    fn read_words(&mut self, words: Range<usize>) -> Result<Vec<u32>, ExecError> {
        self.shape.check_words(&words)?;
        self.attempt(|own| own.read(word_rows(&words), own.shape.chains, |word: u32| word))
    }

    fn submit(&mut self, tuning: &[f64], control: &[u32], fetch: &Fetch) -> Result<(), ExecError> {
        self.shape.check_dispatch(control, fetch)?;
        self.attempt(|own| own.start(tuning, control, fetch))
    }

    fn allow_waits(&mut self, waits: usize) {
        self.waits = waits;
    }

    fn wait(&mut self) -> Result<(), ExecError> {
        self.attempt(|_| Ok(()))
    }
}
