//! What can be wrong with the result of a method other than sampling.
