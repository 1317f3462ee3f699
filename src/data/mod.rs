//! Readers for data and initial values.
