//! The permission rules and hooks in `.claude/settings.json` and `settings.local.json`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use fanfold_core::{Ban, Hook, HookEvent, ScriptError, TOOLS, ToolRule, excerpt, shell_word};
use regex_lite::Regex;
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    file::{Unreadable, read_text},
    layout::Layout,
};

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
    disables_hooks: bool,
}

/// `allow` is not read: within the bounds nothing needs allowing, and a file cannot widen them.
#[derive(Default, Deserialize)]
#[serde(expecting = "an object")]
struct RulesPart {
    permissions: Option<Permissions>,
}

#[derive(Default, Deserialize)]
#[serde(expecting = "an object with `allow`, `ask` and `deny`")]
struct Permissions {
    deny: Option<Vec<ToolRule>>,
    ask: Option<Vec<ToolRule>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct HooksPart {
    hooks: Option<Events>,
    disable_all_hooks: Option<bool>,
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
    matcher: Option<Matcher>,
    hooks: Vec<Handler>,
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
    condition: Option<ToolRule>,
}

/// The tools that a matcher fits.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Matcher(Vec<&'static str>);

impl TryFrom<String> for Matcher {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let fitting = |fits: &dyn Fn(&str) -> bool| Self(TOOLS.into_iter().filter(|tool| fits(tool)).collect());
        if matches!(text.trim(), "" | "*") {
            return Ok(fitting(&|_| true));
        }
        if text.chars().all(|character| character.is_ascii_alphanumeric() || "_-|, ".contains(character)) {
            return Ok(fitting(&|tool| text.split(['|', ',']).any(|name| name.trim() == tool)));
        }
        let regex = Regex::new(&text).map_err(|error| format!("the matcher `{}`: {error}", excerpt(&text, 60)))?;
        Ok(fitting(&|tool| regex.is_match(tool)))
    }
}

/// The user's file, then the project's from the root down.
pub(crate) fn gather(
    layout: &Layout,
    users_folder: Option<&Path>,
    project_hooks: bool,
) -> Result<Vec<SettingsFile>, ScriptError> {
    let home = layout.user().map(|place| place.folder);
    let users_folder = users_folder.map(Path::to_owned).or_else(|| Some(home.as_ref()?.join(".claude")));
    let mut places: Vec<_> = users_folder.into_iter().map(|root| (root.join("settings.json"), root, true)).collect();
    for place in layout.project().into_iter().rev() {
        for name in [".claude/settings.json", ".claude/settings.local.json"] {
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
        let Permissions { deny, ask } = parse::<RulesPart>(&text).map_err(unread)?.permissions.unwrap_or_default();
        let rules = [(deny, false), (ask, true)].into_iter();
        let rules = rules.flat_map(|(rules, asks)| rules.into_iter().flatten().map(move |rule| (rule, asks)));
        let bans = rules.map(|(rule, asks)| Ban { rule, asks, source: shown.clone(), root: root.clone() }).collect();

        let part: HooksPart = parse(if hooks { &text } else { "" }).map_err(unread)?;
        let disables_hooks = part.disable_all_hooks == Some(true);
        let mut file = Self { path, is_users, bans, hooks: Vec::new(), warnings: Vec::new(), disables_hooks };
        let folder = if is_users { layout.root() } else { &root };
        let Events { pre_tool_use, post_tool_use } = part.hooks.unwrap_or_default();
        for (event, groups) in [(HookEvent::PreToolUse, pre_tool_use), (HookEvent::PostToolUse, post_tool_use)] {
            for group in groups.into_iter().flatten() {
                file.add(event, group, folder, &shown).map_err(unread)?;
            }
        }
        Ok(file)
    }

    fn add(&mut self, event: HookEvent, group: Group, folder: &Path, shown: &str) -> Result<(), String> {
        let tools = group.matcher.map_or_else(|| TOOLS.to_vec(), |matcher| matcher.0);
        for Handler { kind, command, args, timeout, condition } in group.hooks.into_iter().filter(|_| !tools.is_empty())
        {
            if let Some(kind) = kind.filter(|kind| kind != "command") {
                let kind = excerpt(&kind, 20);
                self.warnings.push(format!("{shown} has a {event:?} hook of type `{kind}`; only commands are run"));
                continue;
            }
            let command = command.ok_or_else(|| format!("has a {event:?} hook with no `command`"))?;
            let command = match args {
                Some(args) => [command].iter().chain(&args).map(|word| quoted(word)).collect::<Vec<_>>().join(" "),
                None => command,
            };
            let timeout = timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            let timeout = timeout.filter(|timeout| !timeout.is_zero()).unwrap_or(DEFAULT_HOOK_TIMEOUT);
            let (tools, folder) = (tools.clone(), folder.to_owned());
            self.hooks.push(Hook { event, tools, condition, command, timeout, folder, scripts: Vec::new() });
        }
        Ok(())
    }
}

/// One word for the shell, in which only the project's folder is filled in.
fn quoted(word: &str) -> String {
    const FOLDER: &str = "${CLAUDE_PROJECT_DIR}";
    word.split(FOLDER).map(shell_word).collect::<Vec<_>>().join(&format!("\"{FOLDER}\""))
}

fn parse<T: DeserializeOwned + Default>(text: &str) -> Result<T, String> {
    if text.trim().is_empty() {
        return Ok(T::default());
    }
    serde_json::from_str(text).map_err(|error| {
        let (message, place) = (error.to_string(), format!(" at line {} column {}", error.line(), error.column()));
        format!("line {}: {}", error.line(), excerpt(message.trim_end_matches(&place), 300))
    })
}
