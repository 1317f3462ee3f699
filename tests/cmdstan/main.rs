//! The folder that stands in for CmdStan, used as wrappers use it. `check` and `python/tests` run the real ones.

mod folder;
mod methods;
mod sampling;
mod support;
mod tools;
