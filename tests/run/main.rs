//! Whole runs: right answers, honest verdicts, and recovery from what goes wrong.

mod calibration;
mod cases;
mod course;
mod evidence;
mod faults;
mod given;
mod limits;
mod meaning;
mod precision;
mod resume;
mod search;
mod support;
mod variables;
mod verdict;
mod warmup;
mod wide_ints;
