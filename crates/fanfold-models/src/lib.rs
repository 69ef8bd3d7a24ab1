//! Talks to models: wire formats, routing, prices and rate control.
//!
//! The [`Router`] turns the name that a script wrote into a [`Client`], which gets a [`Request`] answered whatever goes
//! wrong on the way. Beneath it, a [`Provider`] sends a request once. Over HTTP that is one transport, given a wire format.

mod anthropic;
mod briefs;
mod calls;
mod catalog;
mod client;
mod gate;
mod http;
#[cfg(feature = "local-model")]
pub mod local;
mod openai;
mod price;
mod provider;
mod pulse;
mod retry;
mod router;
mod size;

pub use client::{Client, Findings, Unanswered};
pub use provider::{Fault, Manner, Meter, Provider, Request, STRUCTURED_OUTPUT, Sending};
pub use pulse::Pulse;
pub use router::{DEFAULT_MODEL, Program, ProgramKind, ProviderStatus, Route, Router, RouterSetup, Wanted};
