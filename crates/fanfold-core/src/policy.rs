//! What the operator lets agents do.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::{Rule, ToolRule, command_fits, excerpt};

/// The bounds of every agent in a run. A script can only narrow them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Policy {
    /// WebFetch and WebSearch.
    pub allow_web: bool,
    pub allow_net: bool,
    /// The operator has chosen to do without, so a run that asks for it goes on.
    pub no_web: bool,
    pub no_net: bool,
    pub rules: Vec<Rule>,
    /// Rules for commands that the operator has chosen to do without.
    pub without: Vec<Rule>,
    /// Folders outside the workspace that agents may write. Absolute, with symbolic links resolved.
    pub allow_write: Vec<PathBuf>,
    /// Names of environment variables that commands get although they would be withheld. Never their values.
    pub pass_env: Vec<String>,
    pub sandbox: Sandbox,
}

/// How commands are confined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sandbox {
    /// Commands may write where the file tools may.
    #[default]
    Full,
    /// The machine lacks the full sandbox, so commands can only read.
    ReadOnly,
    /// The operator passed `--no-sandbox`.
    Off,
}

impl Policy {
    pub fn allows(&self, permission: &Permission) -> bool {
        match permission {
            Permission::Web => self.allow_web,
            Permission::Fetch(host) => self.allow_web || self.names_host(host),
            Permission::Rule(rule) => self.rules.contains(rule),
            Permission::Command(parts) => parts
                .iter()
                .all(|part| self.tool_rules().filter_map(ToolRule::command).any(|pattern| command_fits(pattern, part))),
            Permission::Net => self.allow_net || self.sandbox == Sandbox::Off,
            Permission::Write(path) => self.allow_write.iter().any(|folder| path.starts_with(folder)),
            Permission::WritingShell => self.sandbox != Sandbox::ReadOnly,
        }
    }

    /// Whether a rule lets WebFetch reach this host, even at a private address.
    pub fn names_host(&self, host: &str) -> bool {
        self.hosts().any(|named| named == host)
    }

    pub fn hosts(&self) -> impl Iterator<Item = &str> {
        self.rules.iter().filter_map(|rule| if let Rule::WebFetch { host } = rule { Some(&**host) } else { None })
    }

    pub fn tool_rules(&self) -> impl Iterator<Item = &ToolRule> {
        self.rules.iter().filter_map(|rule| if let Rule::Tool(rule) = rule { Some(rule) } else { None })
    }

    /// Those of `needs` that the operator has neither allowed nor chosen to do without.
    pub fn unsettled(&self, needs: &[Permission]) -> Vec<Permission> {
        let declined = |need: &Permission| match need {
            Permission::Net => self.no_net,
            Permission::Rule(rule @ Rule::Tool(_)) => self.without.contains(rule),
            _ => self.no_web,
        };
        needs.iter().filter(|need| !self.allows(need) && !declined(need)).cloned().collect()
    }
}

/// Something that the operator can grant.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Permission {
    Web,
    /// Fetching from this public host, which `Web` or a rule allows.
    Fetch(String),
    /// What nothing but this rule allows.
    Rule(Rule),
    /// Running these simple commands outside the sandbox, which any rules that fit them allow.
    Command(Vec<String>),
    Net,
    /// Writing in this folder.
    Write(PathBuf),
    WritingShell,
}

impl Permission {
    /// Reads an entry of `meta.needs`.
    pub fn from_need(need: &str) -> Result<Self, String> {
        match need {
            "web" => Ok(Self::Web),
            "net" => Ok(Self::Net),
            rule if rule.contains('(') => rule.parse().map(Self::Rule),
            _ => Err(format!("`{}` is not something that a run can be allowed", excerpt(need, 60))),
        }
    }

    /// The flag that grants it, as it is typed in a shell.
    pub fn flag(&self) -> Option<String> {
        match self {
            Self::Web => Some("--allow-web".into()),
            Self::Fetch(host) => Self::Rule(Rule::WebFetch { host: host.clone() }).flag(),
            Self::Rule(rule) => Some(format!("--allow {}", shell_word(&rule.to_string()))),
            Self::Net => Some("--allow-net".into()),
            Self::Write(folder) => Some(format!("--allow-write {}", shell_word(&folder.to_string_lossy()))),
            Self::WritingShell | Self::Command(_) => None,
        }
    }

    /// The flag that runs without a need on purpose.
    pub fn opposite_flag(&self) -> String {
        match self {
            Self::Net => "--no-net".into(),
            Self::Rule(rule @ Rule::Tool(_)) => format!("--without {}", shell_word(&rule.to_string())),
            _ => "--no-web".into(),
        }
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Web => f.write_str("the web"),
            Self::Fetch(host) | Self::Rule(Rule::WebFetch { host }) => write!(f, "pages from {host}"),
            Self::Rule(Rule::Tool(rule)) => match rule.command() {
                Some(pattern) => write!(f, "to run `{pattern}` outside the sandbox"),
                None => write!(f, "to use {rule} without asking"),
            },
            Self::Command(parts) => write!(f, "to run `{}` outside the sandbox", parts.join("; ")),
            Self::Net => f.write_str("the network for its commands"),
            Self::Write(folder) => write!(f, "to write in {}", folder.display()),
            Self::WritingShell => f.write_str("commands that can write"),
        }
    }
}

/// A model may have chosen this text, and the user may paste it into a shell.
pub fn shell_word(text: &str) -> String {
    let plain =
        !text.is_empty() && text.chars().all(|character| character.is_alphanumeric() || "/._-+@".contains(character));
    if plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// What a workflow or a call needs, and the operator has yet to decide on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unsettled {
    /// The subject of a sentence, such as "the workflow research".
    pub who: String,
    pub needs: Vec<Permission>,
}

impl Unsettled {
    /// The flags that grant all of it.
    pub fn flags(&self) -> String {
        self.needs.iter().filter_map(Permission::flag).collect::<Vec<_>>().join(" ")
    }

    pub fn remedy(&self) -> String {
        let mut opposites: Vec<_> = self.needs.iter().map(Permission::opposite_flag).collect();
        opposites.sort_unstable_by(|a, b| b.cmp(a));
        opposites.dedup();
        format!("pass {}, or {} to run without", self.flags(), opposites.join(" "))
    }
}

impl fmt::Display for Unsettled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let needs: Vec<_> = self.needs.iter().map(Permission::to_string).collect();
        write!(f, "{} needs {}", self.who, needs.join(" and "))
    }
}

/// A tool call that was stopped at a bound.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Denial {
    pub tool: String,
    pub reason: String,
    /// What would have let it through. `None` for a bound that no flag lifts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needs: Option<Permission>,
}
