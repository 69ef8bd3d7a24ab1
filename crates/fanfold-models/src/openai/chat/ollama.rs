//! Ollama's address, and its habit of silently dropping whatever does not fit its context.
//!
//! Its chat endpoint can neither set the context's size nor turn that off. So each reply is checked afterwards.

use std::{net::Ipv6Addr, time::Duration};

use fanfold_core::{Turn, Usage};
use serde_json::Value;

use crate::{
    Fault, Sending,
    http::{Endpoint, whole},
    openai::{list, text},
    size::Size,
};

/// In every chunk that Ollama sends, whatever the provider is called in config.
pub const FINGERPRINT: &str = "fp_ollama";
const PORT: u16 = 11434;
/// What it gives a machine with under 24 GB of graphics memory. No agent gets far in it, however often it compacts.
const DEFAULT_CONTEXT_TOKENS: u64 = 4_096;
/// A shorter exchange fits in any context that Ollama has ever defaulted to.
const ALWAYS_FITS_TOKENS: u64 = 2_048;
/// A prompt that is too long is cut to half the context and half of `num_keep`, which is 4 or 24, or one more.
const BEYOND_HALF_WHEN_CUT: [u64; 4] = [2, 3, 12, 13];
const ASKING_TIMEOUT: Duration = Duration::from_secs(10);

/// `OLLAMA_HOST` as a URL. It may lack the scheme, the host or the port, and may be an address to listen on.
pub fn base_url(host: &str) -> String {
    let host = host.trim_matches(['"', '\'']).trim_end_matches('/');
    let (scheme, rest) = host.split_once("://").map_or((None, host), |(scheme, rest)| (Some(scheme), rest));
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let authority = if authority.parse::<Ipv6Addr>().is_ok() { &format!("[{authority}]") } else { authority };
    let (name, port) = match authority.rsplit_once(':') {
        Some((name, port)) if !port.contains([']', '@']) => (name, format!(":{port}")),
        _ => (authority, if scheme.is_some() { String::new() } else { format!(":{PORT}") }),
    };
    let name = match name {
        "" | "0.0.0.0" => "127.0.0.1",
        "[::]" => "[::1]",
        name => name,
    };
    format!("{}://{name}{port}{}/v1", scheme.unwrap_or("http"), path.trim_end_matches("/v1"))
}

/// Fails if the model that gave `usage` may not have seen all that was sent.
pub async fn check_whole(endpoint: &Endpoint, sending: &Sending<'_>, usage: Usage) -> Result<(), Fault> {
    let size = Size::of(sending.request, sending.name);
    if size.at_most() + usage.output_tokens < ALWAYS_FITS_TOKENS {
        return Ok(());
    }
    let has_history = sending.request.turns.iter().any(|turn| matches!(turn, Turn::Reply(_)));
    let context = context_tokens(endpoint, sending.model).await;
    if !was_cut(&size, has_history, usage, context) {
        return Ok(());
    }
    let tokens = context.map_or_else(String::new, |tokens| format!(" of {tokens} tokens"));
    let message = format!(
        "Ollama drops what does not fit its context{tokens}, and this conversation needs about {}: raise the context \
         length in Ollama's settings, or start it with OLLAMA_CONTEXT_LENGTH=65536",
        size.likely() + usage.output_tokens
    );
    let was_chosen = context.is_some_and(|tokens| tokens > DEFAULT_CONTEXT_TOKENS);
    Err(if was_chosen { Fault::ContextFull(message) } else { Fault::Unavailable(message) })
}

fn was_cut(size: &Size, has_history: bool, usage: Usage, context: Option<u64>) -> bool {
    let (seen, likely) = (usage.prompt_tokens(), size.likely());
    let Some(context) = context else { return likely > DEFAULT_CONTEXT_TOKENS && (1..likely / 3).contains(&seen) };
    let overflowed = seen + usage.output_tokens >= context;
    let was_halved = size.at_most() > context && BEYOND_HALF_WHEN_CUT.contains(&seen.saturating_sub(context / 2));
    // Whole messages go first, the task among them, and leave no mark on the count.
    let lost_messages = likely > context && (has_history || seen < likely / 2);
    overflowed || was_halved || lost_messages
}

/// The context that the model is loaded with.
async fn context_tokens(endpoint: &Endpoint, model: &str) -> Option<u64> {
    let response = endpoint.get_beside("../../api/ps")?.timeout(ASKING_TIMEOUT).send().await.ok()?;
    let loaded: Value = serde_json::from_slice(&whole(response, ASKING_TIMEOUT).await.ok()?).ok()?;
    let untagged = |name: &str| name.trim_end_matches(":latest").to_lowercase();
    let entry = list(&loaded["models"]).iter().find(|entry| untagged(text(&entry["name"])) == untagged(model))?;
    entry["context_length"].as_u64().filter(|tokens| *tokens > 0)
}
