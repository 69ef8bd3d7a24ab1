//! WebSearch: through the operator's SearXNG server, or else the provider's own tool.

use std::{collections::HashSet, fmt::Write};

use fanfold_core::{Activity, Halt, Hit, Pause, ToolCall, excerpt};
use fanfold_models::{Findings, Unanswered};
use fanfold_tools::SearchFault;

use super::agent::Agent;

/// Completes a message about a model that cannot search.
pub const SEARCH_REMEDY: &str =
    "set searxng_url in config to a SearXNG server, or use an `anthropic` or `openai` model";

/// Search engines refuse a longer one, which would look like a fault in the set-up.
const MAX_QUERY_CHARACTERS: usize = 400;
/// These keep one search from filling a model's context.
const MAX_HITS: usize = 20;
const MAX_URL_BYTES: usize = 2_000;
const TITLE_CHARACTERS: usize = 200;
const EXTRACT_CHARACTERS: usize = 600;

impl Agent<'_> {
    /// The tool's output or its error. A fault that every search would meet pauses the run, with this one still to do.
    pub async fn search(&self, call: &ToolCall) -> Result<Result<String, String>, Halt> {
        let query = call.input["query"].as_str().unwrap_or_default().trim();
        if !(1..=MAX_QUERY_CHARACTERS).contains(&query.chars().count()) {
            return Ok(Err(format!(
                "`query` is required, and must be 1 to {MAX_QUERY_CHARACTERS} characters of text."
            )));
        }
        // Models pass filters that they know from other programs, and would take the results to be filtered.
        let is_set = |(name, value): (&String, &serde_json::Value)| name != "query" && !value.is_null();
        if call.input.as_object().into_iter().flatten().any(is_set) {
            return Ok(Err("WebSearch takes only `query`. To stay on one site, put site:HOST in it.".into()));
        }
        self.host.progress(Activity::Tool { headline: call.headline() });
        let findings = match &self.backend.setup.searxng_url {
            Some(server) => self.ask_server(server, query).await?,
            None => self.ask_provider(query).await?,
        };
        Ok(match findings {
            Findings::Found { hits, digest } => Ok(listing(&hits, &digest)),
            Findings::Failed(reason) => {
                self.host.notice(format!("a web search failed: {reason}"));
                Err(format!("The search failed: {reason}. Try again, or say that you could not search."))
            }
        })
    }

    async fn ask_server(&self, server: &str, query: &str) -> Result<Findings, Halt> {
        let searched = tokio::select! {
            biased;
            () = self.host.cancelled() => return Err(Halt::Stopped),
            searched = self.backend.toolbox.search_web(server, query) => searched,
        };
        match searched {
            Ok(hits) => Ok(Findings::Found { hits, digest: String::new() }),
            Err(SearchFault::Failed(reason)) => Ok(Findings::Failed(reason)),
            Err(SearchFault::Unavailable(message)) => Err(Halt::Blocked(Pause::Provider { message })),
        }
    }

    async fn ask_provider(&self, query: &str) -> Result<Findings, Halt> {
        match self.client.search(query, self.host).await {
            Ok(findings) => Ok(findings),
            Err(Unanswered::ContextFull(reason)) => Ok(Findings::Failed(reason)),
            // Only the query differs from one such request to the next, so it is searching that was turned down.
            Err(Unanswered::Halt(Halt::Failed(failure))) if failure.dead_end => {
                let remedy = "enable web search for the account, or set searxng_url in config to a SearXNG server";
                let message = format!("the provider refused a web search; {remedy} ({})", failure.message);
                Err(Halt::Blocked(Pause::Provider { message }))
            }
            Err(Unanswered::Halt(halt)) => Err(halt),
        }
    }
}

fn listing(hits: &[Hit], digest: &str) -> String {
    let (mut text, mut seen) = (String::new(), HashSet::new());
    for hit in hits.iter().filter(|hit| hit.url.len() <= MAX_URL_BYTES && seen.insert(&hit.url)).take(MAX_HITS) {
        let lines = [excerpt(&hit.title, TITLE_CHARACTERS), hit.url.clone(), excerpt(&hit.extract, EXTRACT_CHARACTERS)];
        text.extend(lines.iter().filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]));
        text.push('\n');
    }
    if !digest.trim().is_empty() {
        let _ = write!(text, "What they say, as summarised by a model:\n{}", digest.trim());
    }
    if text.is_empty() { "No results.".into() } else { text.trim_end().into() }
}
