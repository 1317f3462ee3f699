//! The Stan front end, the data readers, the built-in models and the ODE solvers.

mod data;
mod models;
mod ode;
mod programs;
mod properties;
