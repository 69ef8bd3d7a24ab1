//! Talks to models: wire formats, routing, prices and rate control.

mod provider;

pub use provider::{Fault, Meter, Provider, Request, Sending};
