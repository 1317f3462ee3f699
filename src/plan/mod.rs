//! Folds a graph into loops.
