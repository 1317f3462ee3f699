//! A sampling run.
