//! Gives each register of the bytecode a machine register or a slot in the frame, for its whole life.
//!
//! The most heavily used for their length of life choose first. Slots are reused, so that the frame stays in cache.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::bytecode::{ACTIVE, Bytecode, Class, Operand};

/// How many times more often an instruction is taken to run for each loop around it.
const LOOP_WEIGHT: f32 = 6.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Home {
    Machine(u8),
    Slot(u32),
}

pub(super) struct Allocation {
    pub homes: Vec<Home>,
    pub slots: usize,
}

/// The machine register that holds an operand, if one does.
pub(super) fn machine(homes: &[Home], operand: Operand) -> Option<u8> {
    if let Home::Machine(number) = homes[operand.holder()? as usize] { Some(number) } else { None }
}

/// Instruction `i` reads at time `2 i` and writes at `2 i + 1`, so its output may take the place of an input.
#[derive(Clone, Copy)]
struct Life {
    first: usize,
    last: usize,
    weight: f32,
    /// Registers with which sharing would save a copy.
    partners: [Option<u32>; 2],
}

fn lives(code: &Bytecode) -> Vec<Life> {
    // The innermost loop around each instruction and around each loop.
    let mut inside = vec![None; code.instructions.len()];
    let mut parents = vec![None; code.loops.len()];
    let mut weights = vec![1.0; code.loops.len()];
    for (index, &(start, end)) in code.loops.iter().enumerate().rev() {
        parents[index] = inside[start];
        weights[index] = inside[start].map_or(1.0, |parent: usize| weights[parent]) * LOOP_WEIGHT;
        inside[start..=end].fill(Some(index));
    }
    let mut lives = vec![Life { first: usize::MAX, last: 0, weight: 0.0, partners: [None; 2] }; code.classes.len()];
    for (at, instruction) in code.instructions.iter().enumerate() {
        let written = instruction.output.holder();
        for (operand, is_output) in
            instruction.inputs.iter().map(|input| (input, false)).chain([(&instruction.output, true)])
        {
            let Some(register) = operand.register() else { continue };
            let (life, time) = (&mut lives[register as usize], 2 * at + usize::from(is_output && written.is_some()));
            (life.first, life.last) = (life.first.min(time), life.last.max(time));
            life.weight += inside[at].map_or(1.0, |index| weights[index]);
            if let Some(written) = written.filter(|&written| !is_output && code.class(written) == code.class(register))
            {
                life.partners[0] = Some(written);
                lives[written as usize].partners[1] = Some(register);
            }
        }
    }
    // What lives into or out of a loop lives through all of it.
    for life in lives.iter_mut().filter(|life| life.first != usize::MAX) {
        for time in [life.first, life.last] {
            for index in std::iter::successors(inside[time / 2], |&index| parents[index]) {
                let (start, end) = (2 * code.loops[index].0, 2 * code.loops[index].1 + 1);
                if start <= life.first && life.last <= end {
                    break;
                }
                (life.first, life.last) = (life.first.min(start), life.last.max(end));
            }
        }
    }
    lives
}

/// `files` gives a class's register file (any number below 3) and the set of its registers that may be used.
pub(super) fn allocate(code: &Bytecode, files: impl Fn(Class) -> (usize, u32)) -> Allocation {
    let lives = lives(code);
    let mut order: Vec<usize> = (0..lives.len()).filter(|&register| lives[register].first != usize::MAX).collect();
    order.sort_by_cached_key(|&register| {
        let Life { first, last, weight, .. } = lives[register];
        let priority = if register == ACTIVE as usize { f32::MAX } else { weight / ((last - first + 1) as f32).sqrt() };
        Reverse(priority.to_bits())
    });
    let mut homes = vec![Home::Slot(0); lives.len()];
    let mut busy = [(); 3].map(|()| vec![0u32; 2 * code.instructions.len()]);
    order.retain(|&register| {
        let (life, (file, usable)) = (lives[register], files(code.classes[register]));
        let busy = &mut busy[file][life.first..=life.last];
        let free = if usable == 0 { 0 } else { usable & !busy.iter().fold(0, |all, busy| all | busy) };
        if free == 0 {
            return true;
        }
        let wanted = life.partners.iter().flatten().find_map(|&partner| match homes[partner as usize] {
            Home::Machine(number) if free >> number & 1 == 1 => Some(number),
            _ => None,
        });
        let number = wanted.unwrap_or(free.trailing_zeros() as u8);
        busy.iter_mut().for_each(|busy| *busy |= 1 << number);
        homes[register] = Home::Machine(number);
        false
    });
    order.sort_unstable_by_key(|&register| lives[register].first);
    let (mut slots, mut free, mut taken) = (0, Vec::new(), BinaryHeap::new());
    for register in order {
        while let Some(&Reverse((last, slot))) = taken.peek()
            && last < lives[register].first
        {
            taken.pop();
            free.push(slot);
        }
        let slot = free.pop().unwrap_or(slots);
        slots = slots.max(slot + 1);
        taken.push(Reverse((lives[register].last, slot)));
        homes[register] = Home::Slot(slot);
    }
    Allocation { homes, slots: slots as usize }
}
