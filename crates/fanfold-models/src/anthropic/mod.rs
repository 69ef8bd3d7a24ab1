//! The Anthropic Messages API.

mod decode;
mod encode;
mod error;

use std::{sync::Arc, time::Duration};

use reqwest::StatusCode;

use crate::{
    Fault, Provider, Sending,
    catalog::{ANTHROPIC, Offer},
    http::{Credential, Endpoint, Remote, Setting, Wire},
};

const DEFAULT_BASE_URL: &str = "https://api.anthropic.com";
/// The version that every gateway knows. Its successor, 2026-10-21, only removes fields that are not sent here.
const HEADERS: &[(&str, &str)] = &[("anthropic-version", "2023-06-01")];

struct Messages {
    offer: &'static Offer,
}

impl Wire for Messages {
    type Decoder = decode::Stream;

    fn encode(&self, sending: &Sending<'_>) -> Vec<u8> {
        encode::body(self.offer, sending)
    }

    fn fault(&self, status: StatusCode, retry_after: Option<Duration>, body: &[u8]) -> Option<Fault> {
        let body: error::Body = serde_json::from_slice(body).ok()?;
        Some(body.error.into_fault(Some(status), retry_after))
    }
}

/// `None` if there is no key.
pub fn from_env(env: &dyn Fn(&str) -> Option<String>) -> Option<Arc<dyn Provider>> {
    let setting = |name| {
        let value = env(name)?.trim().to_owned();
        (!value.is_empty()).then_some(Setting { name, value })
    };
    // A token is for a gateway, which has no business seeing a key that happens to be set too.
    let credential = match setting("ANTHROPIC_AUTH_TOKEN") {
        Some(key) => Credential { key, header: "authorization", scheme: "Bearer " },
        None => Credential { key: setting("ANTHROPIC_API_KEY")?, header: "x-api-key", scheme: "" },
    };
    let name = "ANTHROPIC_BASE_URL";
    let base_url = setting(name).unwrap_or_else(|| Setting { name, value: DEFAULT_BASE_URL.to_owned() });
    let endpoint = Endpoint::new(base_url, "/v1/messages", HEADERS, credential);
    Some(Arc::new(Remote::new(Messages { offer: &ANTHROPIC }, endpoint)))
}
