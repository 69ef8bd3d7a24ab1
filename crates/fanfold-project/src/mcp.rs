//! The servers in `.mcp.json`.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use fanfold_core::{McpAddress, McpServer, ScriptError, excerpt};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    file::{Unreadable, read_text},
    json::parse,
    layout::{Layout, Place},
};

const FILE: &str = ".mcp.json";
const MOST_BYTES: usize = 1 << 20;

/// What one `.mcp.json` says.
#[derive(Clone, Debug)]
pub struct McpFile {
    pub path: PathBuf,
    pub servers: Vec<McpServer>,
    pub warnings: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(expecting = "an object with `mcpServers`")]
struct Document {
    #[serde(rename = "mcpServers")]
    servers: Option<BTreeMap<String, Entry>>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `command` or `url`")]
struct Entry {
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<String>,
    args: Option<Vec<Word>>,
    env: Option<BTreeMap<String, Word>>,
    url: Option<String>,
    headers: Option<BTreeMap<String, Word>>,
    /// In milliseconds.
    timeout: Option<f64>,
    disabled: Option<bool>,
}

/// People leave the quotes off ports and switches.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string")]
enum Word {
    Text(String),
    Number(serde_json::Number),
    Switch(bool),
}

impl Word {
    fn text(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Number(number) => number.to_string(),
            Self::Switch(on) => on.to_string(),
        }
    }
}

/// From the working folder up to the root. The nearest server of a name is the only one.
pub(crate) fn gather(layout: &Layout) -> Result<Vec<McpFile>, ScriptError> {
    let mut files: Vec<McpFile> = Vec::new();
    for place in layout.project() {
        let Some(mut file) = load(&place, layout)? else { continue };
        let nearer = || files.iter().flat_map(|file| &file.servers);
        file.servers.retain(|server| nearer().all(|known| known.rule() != server.rule()));
        files.push(file);
    }
    Ok(files)
}

fn load(place: &Place, layout: &Layout) -> Result<Option<McpFile>, ScriptError> {
    let path = place.folder.join(FILE);
    let faulty = |problem: String| {
        ScriptError::new(format!("{} {problem}", layout.show(&path)))
            .with_hint("mend the file, or run without it with --no-project-config")
    };
    let text = match place.reach.admit(&path).and_then(|real| read_text(&real, MOST_BYTES)) {
        Err(Unreadable::Missing) => return Ok(None),
        text => text.map_err(|problem| faulty(problem.to_string()))?,
    };
    let Document { servers, others } = parse(&text).map_err(faulty)?;
    if let (None, Some((key, _))) = (&servers, others.iter().find(|(_, value)| value.is_object())) {
        return Err(faulty(format!("has `{}` and no `mcpServers`, which must hold the servers", excerpt(key, 40))));
    }
    let mut file = McpFile { path: layout.in_tree(&path), servers: Vec::new(), warnings: Vec::new() };
    for (name, entry) in servers.into_iter().flatten().filter(|(_, entry)| entry.disabled != Some(true)) {
        let Entry { kind, command, args, env, url, headers, timeout, .. } = entry;
        let texts = |words: Option<BTreeMap<String, Word>>| {
            words.into_iter().flatten().map(|(name, word)| (name, word.text())).collect()
        };
        let shown = excerpt(&name, 60);
        let address = match (kind.map(|kind| kind.to_lowercase().replace(['-', '_'], "")).as_deref(), command, url) {
            (None | Some("stdio"), Some(command), _) => {
                let words = [command].into_iter().chain(args.into_iter().flatten().map(Word::text));
                McpAddress::Command { words: words.collect(), env: texts(env) }
            }
            (None | Some("http" | "streamablehttp"), _, Some(url)) => McpAddress::Http { url, headers: texts(headers) },
            (None | Some("stdio"), ..) => return Err(faulty(format!("gives the server `{shown}` no `command`"))),
            (Some("http" | "streamablehttp"), ..) => {
                return Err(faulty(format!("gives the server `{shown}` no `url`")));
            }
            (Some(kind), ..) => {
                let kind = excerpt(kind, 20);
                file.warnings
                    .push(format!("the MCP server `{shown}` is left out: its type is `{kind}`, not `stdio` or `http`"));
                continue;
            }
        };
        let timeout = timeout.filter(|ms| *ms > 0.0).and_then(|ms| Duration::try_from_secs_f64(ms / 1e3).ok());
        let server = McpServer { name, address, timeout, folder: place.folder.clone(), scripts: Vec::new() };
        if file.servers.iter().any(|other| other.rule() == server.rule()) {
            return Err(faulty(format!("has two servers whose tools would be named {}", server.tool_name("*"))));
        }
        file.servers.push(server);
    }
    Ok(Some(file))
}
