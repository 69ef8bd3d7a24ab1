//! A web search on a program's login, made by a second process that has no other tool and sees only the query.

use fanfold_core::{Block, Preamble, Reply, Turn, excerpt};
use fanfold_models::Findings;
use serde_json::json;

use super::Programs;

const SYSTEM: &str = "Search the web once for the user's query, and list what you found: each page's title and URL, \
                      and what it says. Add nothing from memory.";

pub fn errand(query: &str) -> (Preamble, [Turn; 1]) {
    (Preamble { system: SYSTEM.into(), tools: Vec::new() }, [Turn::Task(query.into())])
}

/// Marks a reply that a search really led to.
pub fn mark() -> Block {
    Block::Native(json!({ "searched": true }))
}

pub fn findings(reply: &Reply, programs: &Programs) -> Findings {
    if reply.blocks.contains(&mark()) {
        Findings::Found { hits: Vec::new(), digest: reply.text() }
    } else {
        let words = excerpt(&programs.scrub(&reply.text()), 200);
        Findings::Failed(format!("no search was made, and the program said: {words}"))
    }
}
