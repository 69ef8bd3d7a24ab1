//! Chat completions, as OpenAI defined them and as others serve them.
//!
//! What servers want differently is a [`Dialect`]. What they send differently needs none: all of it is accepted.

mod decode;
mod encode;
mod ollama;
mod schema;
mod thought;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use fanfold_core::{Host, Reply};
use reqwest::StatusCode;

pub use self::ollama::base_url as ollama_base_url;
use super::{endpoint, error, has_host};
use crate::{
    Fault, Meter, Provider, Sending,
    briefs::Briefed,
    http::{Address, Remote, Wire},
};

/// The key under which a [`fanfold_core::Block::Native`] holds a reply's reasoning: fields of the message, by name.
const NATIVE: &str = "chat";
/// Beside it, what goes back as each tool call's `extra_content`, in order.
const NATIVE_CALLS: &str = "chatCalls";
/// And reasoning that came at the start of the text, where it goes back.
const NATIVE_THOUGHT: &str = "chatThought";

#[derive(Clone, Copy)]
struct Dialect {
    /// OpenAI's own models refuse the older name for the limit on a reply, and many servers know no other.
    max_completion_tokens: bool,
    /// A stream has no usage unless it is asked for.
    asks_for_usage: bool,
    /// It refuses, or silently drops, all but a few of JSON Schema's keywords.
    plain_schemas: bool,
    /// It refuses a tool call with no signature, and takes this for one that another model made.
    stand_in_signature: Option<&'static str>,
    /// It says what it charged, caches Claude's prompts only if asked, and squeezes long ones unless told not to.
    is_openrouter: bool,
}

const COMMON: Dialect = Dialect {
    max_completion_tokens: false,
    asks_for_usage: true,
    plain_schemas: false,
    stand_in_signature: None,
    is_openrouter: false,
};

/// By the name of a built-in provider, or by its host.
const DIALECTS: [(&str, &str, Dialect); 4] = [
    ("openai", "api.openai.com", Dialect { max_completion_tokens: true, ..COMMON }),
    (
        "gemini",
        "generativelanguage.googleapis.com",
        Dialect { plain_schemas: true, stand_in_signature: Some("skip_thought_signature_validator"), ..COMMON },
    ),
    (
        "openrouter",
        "openrouter.ai",
        Dialect { max_completion_tokens: true, asks_for_usage: false, is_openrouter: true, ..COMMON },
    ),
    ("ollama", "ollama.com", Dialect { plain_schemas: true, ..COMMON }),
];

impl Wire for Dialect {
    type Decoder = decode::Stream;

    fn encode(&self, sending: &Sending<'_>) -> Vec<u8> {
        encode::body(self, sending)
    }

    fn decoder(&self, sending: &Sending<'_>) -> Self::Decoder {
        decode::Stream::new(self.is_openrouter, (!sending.manner.open_ended).then_some(sending.max_tokens))
    }

    fn fault(&self, status: StatusCode, retry_after: Option<Duration>, body: &[u8]) -> Option<Fault> {
        error::read(status, retry_after, body)
    }
}

struct Chat(Remote<Dialect>);

#[async_trait]
impl Provider for Chat {
    async fn send(&self, sending: Sending<'_>, meter: &mut Meter, host: &dyn Host) -> Result<Reply, Fault> {
        let reply = self.0.send(sending, meter, host).await?;
        if meter.may_be_truncated {
            ollama::check_whole(self.0.endpoint(), &sending, reply.usage).await?;
        }
        Ok(reply)
    }
}

pub fn provider(name: &str, address: Address) -> Arc<dyn Provider> {
    let known = DIALECTS.iter().find(|(provider, host, _)| *provider == name || has_host(&address.url, host));
    let dialect = known.map_or(COMMON, |(.., dialect)| *dialect);
    Arc::new(Briefed::new(Chat(Remote::new(dialect, endpoint(address, "/chat/completions")))))
}
