//! The rules that `--allow` and `meta.needs` take.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{ToolRule, WEB_FETCH, excerpt};

/// One narrow permission, written as in Claude Code's settings.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Rule {
    /// Fetching from this host, whatever its address. It is spelt as a parsed URL spells it.
    WebFetch { host: String },
    /// Answers the `ask` rule that is written the same. With a pattern for Bash, it also lifts the sandbox.
    Tool(ToolRule),
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = |fault: &str| format!("`{}` {fault}", excerpt(text, 100));
        let parts = text.trim().strip_suffix(')').and_then(|rule| rule.split_once('('));
        match parts {
            Some(("WebFetch", pattern)) => {
                let host = pattern.trim().strip_prefix("domain:").filter(|host| !host.contains('*'));
                let host = host.and_then(|host| url::Host::parse(host.trim()).ok());
                host.map(|host| Self::WebFetch { host: host.to_string() }).ok_or_else(|| {
                    wrong("must name one host, with no scheme, port, path or wildcard, as in WebFetch(domain:docs.rs)")
                })
            }
            _ => match text.parse::<ToolRule>()? {
                rule if rule.is_for_known_tool() && rule.tool != WEB_FETCH => Ok(Self::Tool(rule)),
                _ => Err(wrong("is not a rule such as Bash(gh issue list *) or WebFetch(domain:docs.rs)")),
            },
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WebFetch { host } => write!(f, "WebFetch(domain:{host})"),
            Self::Tool(rule) => rule.fmt(f),
        }
    }
}

impl From<Rule> for String {
    fn from(rule: Rule) -> Self {
        rule.to_string()
    }
}

impl TryFrom<String> for Rule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_has_one_spelling() {
        for (written, host) in
            [("Docs.RS", "docs.rs"), (" bücher.example", "xn--bcher-kva.example"), ("[0::1]", "[::1]")]
        {
            let rule: Rule = format!("WebFetch(domain:{written})").parse().unwrap();
            assert_eq!(rule, Rule::WebFetch { host: host.into() });
            assert_eq!(rule.to_string().parse(), Ok(rule));
        }
    }

    #[test]
    fn what_would_not_be_enforced_is_refused() {
        for host in ["", "*.example", "https://a.example", "a.example:8080", "a.example/docs", "a b"] {
            assert!(format!("WebFetch(domain:{host})").parse::<Rule>().unwrap_err().contains("one host"), "{host}");
        }
        for rule in ["Bassh(gh issue list *)", "WebFetch", "gh issue list", ""] {
            assert!(rule.parse::<Rule>().unwrap_err().contains("is not a rule such as"), "{rule}");
        }
    }
}
