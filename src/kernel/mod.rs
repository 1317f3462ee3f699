//! Sampler kernels.
