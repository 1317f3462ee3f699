//! The CPU executor: a compiler from WGSL to code over blocks of lanes, with one chain in each lane.
//!
//! naga parses the source. [`lower`] inlines it into single-assignment form ([`ssa`]), [`analysis`] finds what is the
//! same in all lanes, and [`linear`] makes [`bytecode`] with explicit masks. On x86-64 and AArch64 that is translated
//! to machine code; elsewhere the [`interpreter`] runs it. Every operation works lane by lane, so results depend on
//! none of the target, the width of a block and the number of threads.

mod allocate;
mod analysis;
mod arm;
mod builder;
mod bytecode;
mod engine;
mod executor;
mod interpreter;
mod layout;
mod linear;
mod lower;
mod native;
mod op;
mod scratch;
mod slices;
mod ssa;
mod threads;
mod x86;

use self::engine::Engine;
pub(super) use self::engine::Target;
use self::executor::CpuExecutor;
use super::{ExecError, Executor, Kernel, Precision, source};

const PRELUDE: &str = include_str!("../../../shaders/prelude/cpu.wgsl");

fn unsupported(what: impl Into<String>) -> ExecError {
    ExecError::Unsupported { device: "the CPU executor".into(), what: what.into() }
}

/// Compiles `kernel` for `chains` chains.
pub(super) fn load(kernel: &Kernel, chains: usize, target: Target) -> Result<Box<dyn Executor>, ExecError> {
    if kernel.team != 1 {
        return Err(unsupported("teams"));
    }
    let compile = |kernel: &Kernel, exchange: &str, entry: &str| {
        let module = source::parse(&source::assemble(kernel, &[PRELUDE, exchange], entry))?;
        Engine::compile(&module, entry, kernel, target)
    };
    let whole = || compile(kernel, &kernel.own_exchange(), kernel.entry());
    let (whole, slice) = match &kernel.slices {
        Some(slices) => {
            rayon::join(whole, || compile(&kernel.slice(slices), &kernel.exchange(0, 0), "run_slice").map(Some))
        }
        None => (whole(), Ok(None)),
    };
    Ok(match kernel.precision {
        Precision::F32 => Box::new(CpuExecutor::<u32>::new(kernel, chains, whole?, slice?)?),
        Precision::F64 => Box::new(CpuExecutor::<u64>::new(kernel, chains, whole?, slice?)?),
    })
}
