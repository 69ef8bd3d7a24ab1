//! Searching through the JSON API of a SearXNG server.

use fanfold_core::{Hit, excerpt};
use reqwest::{StatusCode, Url};
use serde::Deserialize;
use serde_json::Value;

use super::{Route, Web, cause, download};

/// Why a search gave nothing.
#[derive(Debug, PartialEq)]
pub enum SearchFault {
    /// No search will work until the operator acts. The message gives the cause and the remedy.
    Unavailable(String),
    /// Another search may work.
    Failed(String),
}

#[derive(Deserialize)]
struct Answer {
    results: Vec<Value>,
    /// Each is an engine's name and its trouble.
    #[serde(default)]
    unresponsive_engines: Vec<Vec<String>>,
}

impl Web {
    pub(crate) async fn search(&self, server: &str, query: &str) -> Result<Vec<Hit>, SearchFault> {
        let mut url =
            Url::parse(server).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
                SearchFault::Unavailable("searxng_url must be a URL that begins with https:// or http://".into())
            })?;
        let base = url.path().trim_end_matches('/');
        url.set_path(&format!("{}/search", base.trim_suffix("/search")));
        url.query_pairs_mut().append_pair("q", query).append_pair("format", "json");

        // The rest of the URL may hold a secret.
        let server = format!("the SearXNG server at {}", url.origin().ascii_serialization());
        let failed = |what: String| SearchFault::Failed(format!("{server} {what}"));
        let unavailable = |what: String, remedy| SearchFault::Unavailable(format!("{server} {what}; {remedy}"));
        let lost = |error: reqwest::Error| match error.is_connect() {
            true => unavailable(format!("cannot be reached ({})", cause(&error)), "start it, or correct searxng_url"),
            false => failed(format!("gave no answer: {}", cause(&error.without_url()))),
        };
        let response = self.get(&url, Route::named(&url)).await.map_err(lost)?;
        let status = response.status();
        let answered = format!("answered HTTP {status}");
        if status == StatusCode::FORBIDDEN {
            return Err(unavailable(answered, "add `json` to `search.formats` in its settings.yml"));
        }
        if status.is_server_error() || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::BAD_REQUEST) {
            return Err(failed(answered));
        }
        let (body, _) = download(response).await.map_err(lost)?;
        let answer: Answer = serde_json::from_slice(&body)
            .map_err(|_| unavailable(format!("{answered} with no search results"), "correct searxng_url"))?;

        let hits: Vec<_> = answer.results.iter().filter_map(|result| Hit::read(result, "content")).collect();
        // That must not pass for proof that there is nothing to find.
        if hits.is_empty() && !answer.unresponsive_engines.is_empty() {
            let engines: Vec<_> = answer.unresponsive_engines.iter().map(|engine| engine.join(": ")).collect();
            return Err(failed(format!("got no answer from its engines ({})", excerpt(&engines.join(", "), 200))));
        }
        Ok(hits)
    }
}
