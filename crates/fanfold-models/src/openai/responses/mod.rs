//! The Responses API, with nothing stored at the provider.

mod decode;
mod encode;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use reqwest::StatusCode;
use serde_json::Value;

pub use self::decode::search_sources;
use super::{endpoint, error};
use crate::{
    Fault, Provider, Sending,
    briefs::Briefed,
    http::{Address, Remote, Wire},
};

/// The key under which a [`fanfold_core::Block::Native`] holds one of this format's items. A message or a call that has
/// a block of its own is preceded by an item that holds only what that block lacks.
const NATIVE: &str = "responses";

struct Responses {
    /// Summaries of reasoning keep a long spell of it from looking like a stall, but not every account may have them.
    summaries: AtomicBool,
}

impl Wire for Responses {
    type Decoder = decode::Stream;

    fn encode(&self, sending: &Sending<'_>) -> Vec<u8> {
        encode::body(sending, self.summaries.load(Relaxed))
    }

    fn decoder(&self, _: &Sending<'_>) -> Self::Decoder {
        decode::Stream::default()
    }

    fn fault(&self, status: StatusCode, retry_after: Option<Duration>, body: &[u8]) -> Option<Fault> {
        let is_about_summaries = |body: Value| body["error"]["param"] == "reasoning.summary";
        match error::read(status, retry_after, body)? {
            Fault::Rejected(message) if serde_json::from_slice(body).is_ok_and(is_about_summaries) => {
                self.summaries.store(false, Relaxed);
                Some(Fault::broken(message))
            }
            fault => Some(fault),
        }
    }
}

pub fn provider(address: Address) -> Arc<dyn Provider> {
    let wire = Responses { summaries: AtomicBool::new(true) };
    Arc::new(Briefed::new(Remote::new(wire, endpoint(address, "/responses"))))
}
