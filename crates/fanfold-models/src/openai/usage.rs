//! Token counts, which the two formats only name differently.

use fanfold_core::{Cost, Usage};
use serde::Deserialize;
use serde_json::Value;

/// Any of them may be missing. The narrow type keeps sums of them from overflowing.
#[derive(Deserialize)]
pub struct Counts {
    prompt_tokens: Option<u32>,
    input_tokens: Option<u32>,
    prompt_tokens_details: Option<Cached>,
    input_tokens_details: Option<Cached>,
    completion_tokens: Option<u32>,
    output_tokens: Option<u32>,
    total_tokens: Option<u32>,
    #[serde(default)]
    cost: Value,
    #[serde(default)]
    cost_details: Value,
    #[serde(default)]
    is_byok: Value,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Cached {
    cached_tokens: Option<u32>,
    cache_write_tokens: Option<u32>,
}

impl Counts {
    /// `None` for the zeros that some servers put in every chunk.
    pub fn usage(&self) -> Option<Usage> {
        let count = |tokens: Option<u32>| u64::from(tokens.unwrap_or(0));
        let prompt = count(self.prompt_tokens.or(self.input_tokens));
        let cached = self.prompt_tokens_details.or(self.input_tokens_details).unwrap_or_default();
        let (cache_read_tokens, cache_write_tokens) = (count(cached.cached_tokens), count(cached.cache_write_tokens));
        // Gemini bills thinking as output, and shows it only in the total.
        let beyond_prompt = count(self.total_tokens).saturating_sub(prompt);
        let output_tokens = count(self.completion_tokens.or(self.output_tokens)).max(beyond_prompt);
        let input_tokens = prompt.saturating_sub(cache_read_tokens + cache_write_tokens);
        let usage = Usage { input_tokens, cache_read_tokens, cache_write_tokens, output_tokens };
        (usage != Usage::default()).then_some(usage)
    }

    /// What OpenRouter charged. With the user's own key upstream, that is only its fee, and the rest is billed there.
    pub fn charged(&self) -> Option<Cost> {
        let upstream = if self.is_byok == true { self.cost_details["upstream_inference_cost"].as_f64()? } else { 0.0 };
        Some(self.cost.as_f64()? + upstream).filter(|dollars| *dollars >= 0.0).map(Cost::from_dollars)
    }
}
