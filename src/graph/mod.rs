//! The scalar graph.
