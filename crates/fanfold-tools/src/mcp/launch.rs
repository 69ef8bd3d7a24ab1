//! What a server is started with: its `${VAR}`s filled in, and the secrets among them noted.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    path::Path,
};

use fanfold_core::{McpAddress, McpServer, shell_word};
use reqwest::Url;

use crate::{bounds::Bounds, hooks::scripts, permissions::lift};

pub(super) type Variables = Vec<(OsString, OsString)>;

/// Under this name, a value is struck from a server's words whatever it looks like.
const SECRET: &str = "SECRET";

pub(super) enum Launch {
    Command { words: Vec<OsString>, environment: Variables },
    Http { url: String, headers: Vec<(String, String)> },
}

struct Filler<'a> {
    server: &'a McpServer,
    workspace: &'a Path,
    env: &'a [(OsString, OsString)],
    /// All that the server is told, some of which may be secret.
    told: Variables,
}

/// Also gives the values that may be secrets.
pub(super) fn prepare(server: &McpServer, bounds: &Bounds) -> Result<(Launch, Variables), String> {
    if let Some(path) = scripts::changed(&server.scripts) {
        return Err(format!("{} has changed during the run", bounds.show(path)));
    }
    let mut filler = Filler { server, workspace: &bounds.workspace, env: &bounds.setup.env, told: Vec::new() };
    let launch = match &server.address {
        McpAddress::Command { words, env } => {
            let mut words: Vec<OsString> = filler.fill_all(words)?.into_iter().map(Into::into).collect();
            if words[0].as_encoded_bytes().contains(&b'/') {
                words[0] = server.folder.join(&words[0]).into();
            }
            // As for a command that a rule lets out of the sandbox: no keys, and no code that an agent has planted.
            let mut environment = lift::job(bounds, "").environment;
            let is_passed = |name: &OsStr| bounds.setup.policy.pass_env.iter().any(|passed| name == &**passed);
            filler.told.extend(environment.iter().filter(|(name, _)| is_passed(name)).cloned());
            environment.push(("CLAUDE_PROJECT_DIR".into(), server.folder.clone().into()));
            environment.extend(filler.fill_values(env)?.into_iter().map(|(name, value)| (name.into(), value.into())));
            Launch::Command { words, environment }
        }
        McpAddress::Http { url, headers } => {
            let (url, in_url) = (filler.fill(url)?, filler.told.len());
            let headers = filler.fill_values(headers)?;
            // A header is how a key is sent, and a server may quote it without the word `Bearer`.
            let key = |(name, value): &(OsString, OsString)| {
                let is_variable = headers.iter().all(|(header, _)| name != &**header);
                Some((
                    if is_variable { SECRET.into() } else { name.clone() },
                    value.to_str()?.rsplit(' ').next()?.into(),
                ))
            };
            let keys: Variables = filler.told[in_url..].iter().filter_map(key).collect();
            filler.told.extend(keys);
            Launch::Http { url, headers }
        }
    };
    Ok((launch, filler.told))
}

impl Filler<'_> {
    /// Replaces each `${VAR}` and `${VAR:-default}`.
    fn fill(&mut self, mut text: &str) -> Result<String, String> {
        let mut filled = String::new();
        while let Some((before, rest)) = text.split_once("${")
            && let Some((inside, after)) = rest.split_once('}')
        {
            let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, rest)| (name, Some(rest)));
            let value = self.variable(name).filter(|value| !value.is_empty() || default.is_none());
            let value = value.or(default.map(str::to_owned));
            let value = value.ok_or_else(|| format!("it needs the variable {name}, which is not set"))?;
            filled.extend([before, &value]);
            self.told.push((name.into(), value.into()));
            text = after;
        }
        filled += text;
        if let Ok(url) = Url::parse(&filled) {
            self.told.extend(url.password().map(|password| (SECRET.into(), password.into())));
            self.told.extend(url.query_pairs().map(|(name, value)| ((&*name).into(), (&*value).into())));
        }
        Ok(filled)
    }

    fn fill_all(&mut self, words: &[String]) -> Result<Vec<String>, String> {
        words.iter().map(|word| self.fill(word)).collect()
    }

    fn fill_values(&mut self, pairs: &BTreeMap<String, String>) -> Result<Vec<(String, String)>, String> {
        let fill = |(name, value): (&String, &String)| {
            let value = self.fill(value)?;
            self.told.push((name.into(), (&value).into()));
            Ok((name.clone(), value))
        };
        pairs.iter().map(fill).collect()
    }

    fn variable(&self, name: &str) -> Option<String> {
        let value = match name {
            "CLAUDE_PROJECT_DIR" => self.server.folder.as_os_str(),
            "FANFOLD_WORKSPACE" => self.workspace.as_os_str(),
            _ => self.env.iter().find(|(key, _)| key == name)?.1.as_os_str(),
        };
        Some(value.to_string_lossy().into_owned())
    }
}

/// Notes each script in the project that the server's command names, as it is now.
pub fn pin_server_scripts(server: &mut McpServer, workspace: &Path, env: &[(OsString, OsString)]) {
    let McpAddress::Command { words, .. } = &server.address else { return };
    let mut filler = Filler { server, workspace, env, told: Vec::new() };
    let words: Vec<_> = words.iter().map(|word| shell_word(&filler.fill(word).unwrap_or_default())).collect();
    server.scripts = scripts::pinned(&words.join(" "), &server.folder, workspace, None);
}

/// Whether it is `fanfold mcp`, through which an agent could start runs of its own.
pub fn is_fanfold(server: &McpServer) -> bool {
    let McpAddress::Command { words, .. } = &server.address else { return false };
    let is_program = |word: &str| word.trim_end_matches('}').rsplit(['/', '-']).next() == Some("fanfold");
    words.windows(2).any(|pair| is_program(&pair[0]) && pair[1] == "mcp")
}
