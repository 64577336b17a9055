//! Fuses a formula into one pass over arrays.
