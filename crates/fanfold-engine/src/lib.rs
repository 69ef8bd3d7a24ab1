//! Runs a workflow script: replay, slots, money, pauses and the journal.
//!
//! Every decision is made by [`Engine`], a state machine with no I/O and no clock. [`run`] performs its effects.

mod driver;
mod journal;
mod machine;
mod resume;

pub use driver::{
    Control, Leg, LegEnd, Observer, Rehearsal, RehearsedCall, Surroundings, foresee, rehearse, run, wall_clock,
};
pub use journal::{FORMAT_VERSION, Journal, JournalError};
pub use machine::{
    Command, Conclusion, Effect, Engine, Input, Now, Planner, Report, STEPS_AT_ONCE, Setup, Signal, Start,
};
pub use resume::{History, Past, Retry, Span};
