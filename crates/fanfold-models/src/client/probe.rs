//! Tells a request that can never work from a provider that is down, when no other request is there to show it.

use fanfold_core::{Halt, Preamble, Turn};

use super::{Errand, Miss, Purpose, Unanswered};
use crate::{Request, retry::TELLING_SILENCE};

/// The least that every provider accepts.
pub(super) const MAX_TOKENS: u32 = 16;

impl Errand<'_> {
    /// Sends a trivial request until the provider answers it, which costs next to nothing however long that takes.
    pub(super) async fn probe(&self) -> Result<(), Miss> {
        let preamble = Preamble { system: "This is a check of the connection.".into(), tools: Vec::new() };
        let request = Request { preamble: &preamble, turns: &[Turn::Task("Reply with OK.".into())] };
        let probe = Errand { request, effort: None, purpose: Purpose::Probe, ..*self };
        match Box::pin(probe.run(Some(TELLING_SILENCE))).await {
            Err(
                miss @ (Miss::Model { halt: Halt::Blocked(_), .. } | Miss::Request(Unanswered::Halt(Halt::Stopped))),
            ) => Err(miss),
            // Any other end shows that the provider is there.
            _ => Ok(()),
        }
    }
}
