//! The tools, as a model sees them.

use fanfold_core::{ToolSpec, WEB_FETCH, WEB_SEARCH};
use serde_json::{Value, json};

/// The name of every [`Tool`], in the order in which they are offered.
pub const NAMES: [&str; 9] = ["Read", "Edit", "Write", "Grep", "Glob", "Bash", WEB_FETCH, WEB_SEARCH, "Skill"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Tool {
    Read,
    Edit,
    Write,
    Grep,
    Glob,
    Bash,
    WebFetch,
    WebSearch,
    Skill,
}

impl Tool {
    pub const ALL: [Self; 9] = [
        Self::Read,
        Self::Edit,
        Self::Write,
        Self::Grep,
        Self::Glob,
        Self::Bash,
        Self::WebFetch,
        Self::WebSearch,
        Self::Skill,
    ];

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tool| tool.name() == name)
    }

    pub fn name(self) -> &'static str {
        NAMES[self as usize]
    }

    /// Whether it can change nothing, and so may run beside others, or run again after a crash.
    pub fn only_reads(self) -> bool {
        matches!(self, Self::Read | Self::Grep | Self::Glob | Self::WebFetch | Self::WebSearch | Self::Skill)
    }

    pub fn spec(self) -> ToolSpec {
        let (properties, required) = self.arguments();
        ToolSpec {
            name: self.name().into(),
            description: self.description().into(),
            input_schema: json!({ "type": "object", "properties": properties, "required": required }),
        }
    }

    fn description(self) -> &'static str {
        match self {
            Self::Read => {
                "Read a text file, or view a PNG, JPEG, GIF or WebP image. Each line comes after its number and a tab, \
                 which are not part of the file. A long file is cut, with the offset to go on from. In every tool, a \
                 path is absolute or relative to the working folder."
            }
            Self::Edit => {
                "Replace exact text in a file. Read the file first, and copy old_string from it with its indentation \
                 and without line numbers. It must occur once: add neighbouring lines to single it out, or set \
                 replace_all. The file's line endings and encoding are kept."
            }
            Self::Write => {
                "Create a file, with any missing folders, or replace all of one. To change part of a file use Edit, \
                 which keeps other agents' changes to it."
            }
            Self::Grep => {
                "Search file contents with a regular expression in ripgrep's syntax (no look-around; escape literal \
                 brackets and braces). Skips binary and git-ignored files. Results are in path order."
            }
            Self::Glob => {
                "List the files whose paths match a pattern such as src/**/*.{ts,tsx}, in path order. * stays within \
                 one folder and ** crosses any number. Skips git-ignored files, unless the pattern starts with their \
                 folder."
            }
            Self::Bash => {
                "Run a bash command and get its output, with the exit code if it fails. Use it to build, test and \
                 use git; prefer the other tools to read, search and edit. Each call is a fresh shell in the \
                 working folder with no stdin: cd and variables do not carry over, and background processes end with \
                 the call, so start and use a server in one command. Expect a sandbox: no network but localhost, \
                 writes only in the working folder and $TMPDIR (kept between calls). Commit only if asked to, and \
                 by naming git in the command: a script that runs it cannot commit. \
                 If a bound stops you, report it and do not work around it. Long output keeps both ends and names a \
                 file with all of it."
            }
            Self::WebFetch => {
                "Fetch a URL: a web page as Markdown, or JSON and other text as it is. You get the page itself, to \
                 read for yourself. Runs no JavaScript and sends no login. A long page is cut, with the offset to go \
                 on from."
            }
            Self::WebSearch => "Search the web. Gives titles, URLs and extracts; fetch a page before you rely on it.",
            Self::Skill => "Load a skill by its name: instructions for one kind of task, and the folder of its files.",
        }
    }

    /// The schema of each argument, and the names of those that are required.
    pub(crate) fn arguments(self) -> (Value, &'static [&'static str]) {
        let plain = |kind: &str| json!({ "type": kind });
        let noted = |kind: &str, note: &str| json!({ "type": kind, "description": note });
        match self {
            Self::Read => (
                json!({
                    "file_path": plain("string"),
                    "offset": noted("integer", "First line, from 1"),
                    "limit": noted("integer", "Lines; default 2000"),
                }),
                &["file_path"],
            ),
            Self::Edit => (
                json!({
                    "file_path": plain("string"),
                    "old_string": plain("string"),
                    "new_string": plain("string"),
                    "replace_all": plain("boolean"),
                }),
                &["file_path", "old_string", "new_string"],
            ),
            Self::Write => {
                (json!({ "file_path": plain("string"), "content": plain("string") }), &["file_path", "content"])
            }
            Self::Grep => (
                json!({
                    "pattern": plain("string"),
                    "path": noted("string", "File or folder; default the working folder"),
                    "glob": noted("string", "Only these files, as in *.{c,h}; ! excludes"),
                    "type": noted("string", "Only this language, as in rust, py, js"),
                    "output_mode": {
                        "type": "string",
                        "enum": ["files_with_matches", "content", "count"],
                        "description": "Default files_with_matches; content gives path:line:text",
                    },
                    "-i": noted("boolean", "Ignore case"),
                    "-A": noted("integer", "Lines after each match"),
                    "-B": noted("integer", "Lines before"),
                    "-C": noted("integer", "Lines around"),
                    "head_limit": noted("integer", "Most lines of output; default 250"),
                    "multiline": noted("boolean", "Let a match, and the dot, span lines"),
                }),
                &["pattern"],
            ),
            Self::Glob => (
                json!({
                    "pattern": plain("string"),
                    "path": noted("string", "Folder to start from; default the working folder"),
                }),
                &["pattern"],
            ),
            Self::Bash => (
                json!({
                    "command": plain("string"),
                    "timeout": noted("integer", "Milliseconds; default 120000, and up to 12 hours for a long build"),
                }),
                &["command"],
            ),
            Self::WebFetch => (
                json!({
                    "url": plain("string"),
                    "prompt": noted("string", "What you are looking for"),
                    "offset": plain("integer"),
                }),
                &["url"],
            ),
            Self::WebSearch => (json!({ "query": plain("string") }), &["query"]),
            Self::Skill => (json!({ "skill": plain("string"), "args": plain("string") }), &["skill"]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_request_carries_the_specs_so_they_stay_small() {
        let size = serde_json::to_string(&Tool::ALL.map(Tool::spec)).unwrap().len();
        assert!(size < 5_000, "{size} bytes");
    }

    #[test]
    fn names_and_tools_correspond() {
        for tool in Tool::ALL {
            assert_eq!(tool.name(), format!("{tool:?}"));
            assert_eq!(Tool::from_name(tool.name()), Some(tool));
        }
    }
}
