//! Skills: instructions for one kind of task, which an agent loads when it meets that task.

use std::path::PathBuf;

/// A `SKILL.md`, as it was at launch.
#[derive(Clone, Debug, Default)]
pub struct Skill {
    /// Its folder's name, after `plugin:` if it is a plugin's.
    pub name: String,
    /// The `name` in its front matter, which finds it too.
    pub alias: Option<String>,
    pub description: String,
    pub body: String,
    /// Where the file was found, and where that leads. Rules are asked about both.
    pub path: PathBuf,
    pub real_path: PathBuf,
    /// Holds the files that the body refers to. Has no links in it.
    pub folder: PathBuf,
    /// Why no agent may have it. It keeps its name, so that a farther skill never stands in for it.
    pub fault: Option<String>,
}

impl Skill {
    pub fn find<'a>(skills: &'a [Self], name: &str) -> Option<&'a Self> {
        let by_alias = || skills.iter().find(|skill| skill.alias.as_deref() == Some(name));
        skills.iter().find(|skill| skill.name == name).or_else(by_alias)
    }
}
