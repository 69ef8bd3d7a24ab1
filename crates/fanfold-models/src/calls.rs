//! Tool calls, as every wire format reads them and sends them back.

use std::{borrow::Cow, collections::HashSet};

use fanfold_core::{ToolCall, nests_too_deeply};
use serde_json::{Map, Value};

/// Chat completions refuse a longer id, and the other formats allow more.
const LONGEST_ID: usize = 40;
const LONGEST_NAME: usize = 64;
/// Stands for a name that the model left out, or that an API would refuse to have sent back.
pub const UNKNOWN_TOOL: &str = "unknown_tool";

/// `input` is `None` if it was not JSON. Arguments that were cut off can still parse, so `cut_short` decides.
pub fn tool_call(id: String, name: String, input: Option<Value>, cut_short: bool) -> ToolCall {
    let input = input.filter(|input| input.is_object() && !cut_short && !nests_too_deeply(input));
    let id = if id.is_empty() { std::iter::repeat_with(fastrand::alphanumeric).take(9).collect() } else { id };
    ToolCall { id, name, garbled: input.is_none(), input: input.unwrap_or_else(|| Map::new().into()) }
}

/// A tool that takes no arguments may be called with none at all.
pub fn parse_arguments(arguments: &str) -> Option<Value> {
    if arguments.trim().is_empty() { Some(Map::new().into()) } else { serde_json::from_str(arguments).ok() }
}

pub fn portable_name(call: &ToolCall) -> &str {
    if is_plain(&call.name, LONGEST_NAME) { &call.name } else { UNKNOWN_TOOL }
}

/// Ids that any API takes, whichever model made them. Each depends only on the turns before it, which keeps caches warm.
#[derive(Default)]
pub struct CallIds<'a> {
    used: HashSet<Cow<'a, str>>,
    /// Calls that await their results: the recorded id, and the one that was sent.
    open: Vec<(&'a str, Cow<'a, str>)>,
}

impl<'a> CallIds<'a> {
    /// A model's own ids go back as they came, since some models read them, unless it has used one twice.
    pub fn of_call(&mut self, call: &'a ToolCall, is_own: bool) -> Cow<'a, str> {
        let mut id = Cow::Borrowed(call.id.as_str());
        let mut number = self.used.len();
        while !(is_own || is_plain(&id, LONGEST_ID)) || !self.used.insert(id.clone()) {
            id = format!("call{number:05}").into();
            number += 1;
        }
        self.open.push((&call.id, id.clone()));
        id
    }

    pub fn of_result(&mut self, id: &'a str) -> Cow<'a, str> {
        let place = self.open.iter().position(|(recorded, _)| *recorded == id);
        place.map_or(id.into(), |place| self.open.remove(place).1)
    }
}

fn is_plain(text: &str, longest: usize) -> bool {
    (1..=longest).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}
