//! Test support: a scripted model server and a sealed harness for the binary.

mod require;

pub use require::require;
