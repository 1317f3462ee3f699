//! `reduce_sum` and `map_rect`. Chains are what run in parallel, so these are a plain sum and a plain map.

use super::{Call, Library, check};
use crate::graph::Real;
use crate::trace::{Result, Value};

pub(super) fn register(library: &mut Library) {
    library.add("reduce_sum", 3..=usize::MAX, reduce_sum);
    library.add("reduce_sum_static", 3..=usize::MAX, reduce_sum);
    library.add("map_rect", 5..=5, map_rect);
}

fn reduce_sum(call: &mut Call) -> Result<Value> {
    let ([function, sliced, grain], shared) = call.arguments.split_first_chunk().expect("found by its arity");
    check::positive("grainsize", &grain.reals())?;
    if sliced.size() == 0 {
        return Ok(Real::ZERO.into());
    }
    call.host.invoke(function, [&[sliced.clone(), Value::count(1), Value::count(sliced.size())], shared].concat())
}

fn map_rect(call: &mut Call) -> Result<Value> {
    let [function, shared, jobs, reals, ints] =
        call.arguments.try_into().map(|all: &[Value; 5]| all).expect("found by its arity");
    check::same_size("the jobs' parameters", jobs.size(), "their real data", reals.size())?;
    check::same_size("the jobs' parameters", jobs.size(), "their int data", ints.size())?;
    let mut results = Vec::new();
    for job in 0..jobs.size() {
        let own = [jobs, reals, ints].map(|all| all.elements()[job].clone());
        results.extend_from_slice(&call.host.invoke(function, [std::slice::from_ref(shared), &own].concat())?.reals());
    }
    Ok(Value::vector(results))
}
