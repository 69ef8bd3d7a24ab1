//! The permission rules and hooks in `.claude/settings.json` and `settings.local.json`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use fancy_regex::Regex;
use fanfold_core::{Ban, Hook, HookEvent, MCP_PREFIX, ScriptError, TOOLS, ToolRule, excerpt, shell_word};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    file::{Unreadable, read_text},
    json::parse,
    layout::Layout,
};

pub(crate) const PROJECT_FILES: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];
const MOST_BYTES: usize = 4 << 20;
const DEFAULT_HOOK_TIMEOUT: Duration = Duration::from_secs(600);

/// What one settings file says.
#[derive(Clone, Debug)]
pub struct SettingsFile {
    pub path: PathBuf,
    /// A project's hooks need the user's trust.
    pub is_users: bool,
    pub bans: Vec<Ban>,
    pub hooks: Vec<Hook>,
    pub warnings: Vec<String>,
    /// Names in `.mcp.json` that are not to be started.
    pub disabled_servers: Vec<String>,
    disables_hooks: bool,
}

/// `allow` is not read: within the bounds nothing needs allowing, and a file cannot widen them.
#[derive(Default, Deserialize)]
#[serde(expecting = "an object")]
struct RulesPart {
    permissions: Option<Permissions>,
    #[serde(rename = "disabledMcpjsonServers")]
    disabled_servers: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(expecting = "an object with `allow`, `ask` and `deny`")]
struct Permissions {
    deny: Option<Vec<BroadRule>>,
    ask: Option<Vec<BroadRule>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct HooksPart {
    hooks: Option<Value>,
    disable_all_hooks: Option<bool>,
}

/// Read from the text again once `hooks` is known to be an object, so that a fault has its line.
#[derive(Default, Deserialize)]
struct EventsPart {
    hooks: Events,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", expecting = "an object with `PreToolUse` and `PostToolUse`")]
struct Events {
    pre_tool_use: Option<Vec<Group>>,
    post_tool_use: Option<Vec<Group>>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `matcher` and `hooks`")]
struct Group {
    matcher: Option<String>,
    hooks: Option<Vec<Handler>>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `type` and `command`")]
struct Handler {
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<String>,
    /// With these, `command` is a program and not a line for the shell.
    args: Option<Vec<String>>,
    /// In seconds.
    timeout: Option<f64>,
    #[serde(rename = "if")]
    condition: Option<BroadRule>,
    #[serde(rename = "async")]
    is_async: Option<bool>,
}

/// A rule that grants nothing, so that an address in it can safely stand for its whole host.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct BroadRule(ToolRule);

impl TryFrom<String> for BroadRule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let by_host = || {
            let (tool, address) = text.trim().strip_suffix(')')?.split_once('(')?;
            let address = address.split_once("://").map_or(address.trim().trim_start_matches("domain:"), |it| it.1);
            let host = address.split(['/', '?', '#']).next()?.rsplit('@').next()?;
            let host = host.rsplit_once(':').filter(|_| !host.ends_with(']')).map_or(host, |(host, _port)| host);
            format!("{tool}(domain:{host})").parse().ok().filter(|rule: &ToolRule| rule.tool == "WebFetch")
        };
        text.parse().or_else(|fault| by_host().ok_or(fault)).map(Self)
    }
}

/// The tools that a matcher fits, with an expression for those of MCP servers. `None` if it could fit no tool's name at all.
fn matched(matcher: &str) -> Option<(Vec<&'static str>, Option<String>)> {
    let fitting = |fits: &dyn Fn(&str) -> bool| TOOLS.into_iter().filter(|tool| fits(tool)).collect::<Vec<_>>();
    if matches!(matcher.trim(), "" | "*") {
        return Some((TOOLS.to_vec(), Some(MCP_PREFIX.into())));
    }
    if matcher.chars().all(|character| character.is_ascii_alphanumeric() || "_-|, ".contains(character)) {
        let names = matcher.split(['|', ',']).map(str::trim);
        let of_servers: Vec<_> = names.clone().filter(|name| name.starts_with(MCP_PREFIX)).collect();
        let of_servers = (!of_servers.is_empty()).then(|| format!("^({})($|__)", of_servers.join("|")));
        return Some((fitting(&|tool| names.clone().any(|name| name == tool)), of_servers));
    }
    let regex = Regex::new(matcher).ok()?;
    let tools = fitting(&|tool| regex.is_match(tool).unwrap_or(true));
    let is_rule = matcher.parse().is_ok_and(|rule: ToolRule| TOOLS.contains(&&*rule.tool));
    (!tools.is_empty() || !is_rule).then(|| (tools, Some(matcher.into())))
}

/// The user's file, then the project's from the root down.
pub(crate) fn gather(layout: &Layout, project_hooks: bool) -> Result<Vec<SettingsFile>, ScriptError> {
    let mut places: Vec<_> =
        layout.users_claude().into_iter().map(|root| (root.join("settings.json"), root, true)).collect();
    for place in layout.project().into_iter().rev() {
        for name in PROJECT_FILES {
            let path = place.folder.join(name);
            if places.iter().all(|known| known.0 != path) {
                places.push((path, place.folder.clone(), false));
            }
        }
    }
    let mut files = Vec::new();
    for (path, root, is_users) in places {
        // A link that leads nowhere is not a missing file: it was meant to hold rules.
        if !matches!(path.symlink_metadata().map_err(Unreadable::from), Err(Unreadable::Missing)) {
            files.push(SettingsFile::load(path, root, is_users, is_users || project_hooks, layout)?);
        }
    }
    // A project cannot turn off the user's own hooks.
    let disabled = |by_user: bool| files.iter().any(|file| file.disables_hooks && (file.is_users || !by_user));
    let (users_off, projects_off) = (disabled(true), disabled(false));
    for file in files.iter_mut().filter(|file| if file.is_users { users_off } else { projects_off }) {
        let warning = || format!("the hooks in {} do not run, because of `disableAllHooks`", layout.show(&file.path));
        file.warnings = Vec::from_iter((!file.hooks.is_empty()).then(warning));
        file.hooks.clear();
    }
    Ok(files)
}

impl SettingsFile {
    fn load(path: PathBuf, root: PathBuf, is_users: bool, hooks: bool, layout: &Layout) -> Result<Self, ScriptError> {
        let shown = layout.show(&path);
        let unread = |problem: String| {
            ScriptError::new(format!("{shown} {problem}")).with_hint("mend the file, since its deny rules must hold")
        };
        let text = read_text(&path, MOST_BYTES).map_err(|problem| match problem {
            Unreadable::Missing => unread("is a link that leads nowhere".into()),
            problem => unread(problem.to_string()),
        })?;
        let RulesPart { permissions, disabled_servers } = parse(&text).map_err(unread)?;
        let Permissions { deny, ask } = permissions.unwrap_or_default();
        let rules = [(deny, false), (ask, true)].into_iter();
        let rules = rules.flat_map(|(rules, asks)| rules.into_iter().flatten().map(move |rule| (rule.0, asks)));
        let bans =
            rules.map(|(rule, asks)| Ban { rule, asks, source: shown.clone(), root: layout.in_tree(&root) }).collect();

        let faulty =
            |problem: String| ScriptError::new(format!("{shown} {problem}")).with_hint("mend the hook, or take it out");
        let part: HooksPart = parse(if hooks { &text } else { "" }).map_err(faulty)?;
        let disables_hooks = part.disable_all_hooks == Some(true);
        let (path, disabled_servers) = (layout.in_tree(&path), disabled_servers.unwrap_or_default());
        let mut file =
            Self { path, is_users, bans, hooks: Vec::new(), warnings: Vec::new(), disabled_servers, disables_hooks };
        let folder = if is_users { layout.root() } else { &root };
        let Events { pre_tool_use, post_tool_use } = match part.hooks {
            Some(Value::Object(_)) => parse::<EventsPart>(&text).map_err(faulty)?.hooks,
            Some(_) => {
                file.warnings
                    .push(format!("`hooks` in {shown} is skipped: it must be an object, with events for keys"));
                Events::default()
            }
            None => Events::default(),
        };
        for (event, groups) in [(HookEvent::PreToolUse, pre_tool_use), (HookEvent::PostToolUse, post_tool_use)] {
            for group in groups.into_iter().flatten() {
                file.add(event, group, folder, &shown);
            }
        }
        Ok(file)
    }

    fn add(&mut self, event: HookEvent, group: Group, folder: &Path, shown: &str) {
        let mut warn = |fault: &str| self.warnings.push(format!("{shown} has a {event:?} hook {fault}"));
        let matcher = group.matcher.unwrap_or_default();
        let Some((tools, mcp_tools)) = matched(&matcher) else {
            let matcher = excerpt(&matcher, 60);
            return warn(&format!(
                "that is skipped: the matcher `{matcher}` can fit no tool's name; a rule goes in `if`"
            ));
        };
        let Some(handlers) = group.hooks else {
            return warn("that is skipped: its command must be in a `hooks` list beside `matcher`");
        };
        for Handler { kind, command, args, timeout, condition, is_async } in
            handlers.into_iter().filter(|_| !tools.is_empty() || mcp_tools.is_some())
        {
            if let Some(kind) = kind.filter(|kind| kind != "command") {
                warn(&format!("of type `{}`; only commands are run", excerpt(&kind, 20)));
                continue;
            }
            let Some(command) = command else {
                warn("that is skipped: it has no `command`");
                continue;
            };
            if is_async == Some(true) {
                warn("with `async`, which is waited for like any other");
            }
            let command = match args {
                Some(args) => [command].iter().chain(&args).map(|word| quoted(word)).collect::<Vec<_>>().join(" "),
                None => command,
            };
            let timeout = timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            let timeout = timeout.filter(|timeout| !timeout.is_zero()).unwrap_or(DEFAULT_HOOK_TIMEOUT);
            let (tools, condition, folder) = (tools.clone(), condition.map(|rule| rule.0), folder.to_owned());
            self.hooks.push(Hook {
                event,
                tools,
                mcp_tools: mcp_tools.clone(),
                condition,
                command,
                timeout,
                folder,
                scripts: Vec::new(),
            });
        }
    }
}

/// One word for the shell, in which only the project's folder is filled in.
fn quoted(word: &str) -> String {
    const FOLDER: &str = "${CLAUDE_PROJECT_DIR}";
    word.split(FOLDER).map(shell_word).collect::<Vec<_>>().join(&format!("\"{FOLDER}\""))
}
