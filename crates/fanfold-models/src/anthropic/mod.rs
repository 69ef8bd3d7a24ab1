//! The Anthropic Messages API.

mod decode;
mod encode;
mod error;

use std::{sync::Arc, time::Duration};

use reqwest::StatusCode;

use crate::{
    Fault, Provider, Sending,
    briefs::Briefed,
    http::{Address, Endpoint, Remote, Wire},
};

/// The version that every gateway knows. Its successor, 2026-10-21, only removes fields that are not sent here.
const HEADERS: &[(&str, &str)] = &[("anthropic-version", "2023-06-01")];

struct Messages;

impl Wire for Messages {
    type Decoder = decode::Stream;

    fn encode(&self, sending: &Sending<'_>) -> Vec<u8> {
        encode::body(sending)
    }

    fn decoder(&self, _: &Sending<'_>) -> Self::Decoder {
        decode::Stream::default()
    }

    fn fault(&self, status: StatusCode, retry_after: Option<Duration>, body: &[u8]) -> Option<Fault> {
        let body: error::Body = serde_json::from_slice(body).ok()?;
        Some(body.error.into_fault(Some(status), retry_after))
    }
}

pub fn provider(address: Address) -> Arc<dyn Provider> {
    Arc::new(Briefed::new(Remote::new(Messages, Endpoint::new(address, "/v1/messages", HEADERS))))
}
