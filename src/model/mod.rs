//! A compiled model.
