//! Folders of skills. Of a skill's front matter only the fields that describe or withhold it are read, so none can widen
//! an agent.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use fanfold_core::{AgentDefinition, Digest, Skill, excerpt};

use crate::{
    file::{self, Unreadable},
    front_matter::{Document, Field, fold, is_fence},
    layout::{Layout, Reach},
    names,
    plugins::Plugin,
};

const FOLDER: &str = ".claude/skills";
const FILE: &str = "SKILL.md";
/// A skill is given to the model whole, and a larger one would crowd out the task.
const MAX_SKILL_BYTES: usize = 256 << 10;

pub struct Skills {
    /// In order of precedence, one for each name.
    pub all: Arc<[Skill]>,
    /// The files that did not load, each with the cause.
    pub warnings: Vec<String>,
}

impl Skills {
    /// Unlike agent types, the user's come before the project's, as they do in Claude Code.
    pub(crate) fn gather(layout: &Layout) -> Self {
        let mut search = Search { layout, found: Vec::new(), warnings: Vec::new() };
        for place in layout.user().into_iter().chain(layout.project()) {
            search.shelf(&place.path(FOLDER), &place.reach, None);
        }
        for plugin in &layout.plugins().enabled {
            // A manifest's skills add to those in the usual folder, and it may name a single skill's.
            for part in [plugin.folder.join("skills")].into_iter().chain(plugin.parts("skills")) {
                search.skill(&part, &Reach::Anywhere, Some(plugin));
                search.shelf(&part, &Reach::Anywhere, Some(plugin));
            }
        }
        Self { all: search.found.into(), warnings: search.warnings }
    }

    /// The definition with its skills' full names and their digest. A plugin's may leave out its own prefix.
    pub(crate) fn settle(&self, definition: &AgentDefinition) -> Result<AgentDefinition, String> {
        let find = |name: &String| {
            let sibling = definition.name.split_once(':').map(|(plugin, _)| format!("{plugin}:{name}"));
            let skill = sibling.iter().chain([name]).find_map(|name| Skill::find(&self.all, name));
            let skill = skill.ok_or_else(|| self.unknown(name))?;
            skill.fault.as_ref().map_or(Ok(skill), |fault| Err(format!("the skill `{name}`, but {fault}")))
        };
        let skills: Vec<_> = definition.skills.iter().map(find).collect::<Result<_, _>>()?;
        let digests: String = skills.iter().map(|skill| Digest::of(&skill.body).to_string()).collect();
        Ok(AgentDefinition {
            skills: skills.iter().map(|skill| skill.name.clone()).collect(),
            skills_digest: Some(Digest::of(digests)),
            ..definition.clone()
        })
    }

    fn unknown(&self, name: &str) -> String {
        let known: Vec<_> = self.all.iter().filter(|skill| skill.fault.is_none()).map(|skill| &*skill.name).collect();
        let hint = if known.is_empty() {
            format!("save it as {FOLDER}/NAME/{FILE}")
        } else {
            format!("{}known skills: {}", names::suggestion(name, &known), names::listing(&known, ", "))
        };
        format!("the unknown skill `{}`; {hint}", excerpt(name, 80))
    }
}

struct Search<'a> {
    layout: &'a Layout,
    found: Vec<Skill>,
    warnings: Vec<String>,
}

impl Search<'_> {
    fn shelf(&mut self, shelf: &Path, reach: &Reach, plugin: Option<&Plugin>) {
        match reach.admit(shelf).and_then(|_| file::entries(shelf)) {
            Ok(folders) => folders.iter().for_each(|folder| self.skill(folder, reach, plugin)),
            Err(Unreadable::Missing) => {}
            Err(why) => self.warnings.push(format!("skills are left out: {} {why}", self.layout.show(shelf))),
        }
    }

    fn skill(&mut self, folder: &Path, reach: &Reach, plugin: Option<&Plugin>) {
        let own_name = folder.file_name().unwrap_or_default().to_string_lossy();
        let name = match plugin {
            // Its own folder is named for its version.
            Some(plugin) if plugin.folder == folder => plugin.qualify(&plugin.name),
            Some(plugin) => plugin.qualify(&own_name),
            None => own_name.into_owned(),
        };
        let path = folder.join(FILE);
        if path.symlink_metadata().is_err() || self.found.iter().any(|skill| skill.name == name) {
            return;
        }
        let shown = self.layout.show(&path);
        let loaded = read(&path, folder, reach)
            .map_err(|why| why.to_string())
            .and_then(|(markdown, real_path, folder)| Ok(Skill { real_path, folder, ..parse(&markdown, &shown)? }));
        let mut skill = loaded.unwrap_or_else(|why| {
            self.warnings.push(format!("a skill is left out: {shown} {why}"));
            Skill { fault: Some(format!("{shown} {why}")), ..Skill::default() }
        });
        if let Some(plugin) = plugin {
            skill.alias = skill.alias.map(|alias| plugin.qualify(&alias));
            skill.body = plugin.expand(&skill.body);
        }
        self.found.push(Skill { name, path: self.layout.in_tree(&path), ..skill });
    }
}

/// The text, with the real paths of the file and its folder.
fn read(path: &Path, folder: &Path, reach: &Reach) -> Result<(String, PathBuf, PathBuf), Unreadable> {
    let (real_path, folder) = (reach.admit(path)?, reach.admit(folder)?);
    Ok((file::read_markdown(&real_path, MAX_SKILL_BYTES)?, real_path, folder))
}

/// The error follows the file's name.
fn parse(markdown: &str, shown: &str) -> Result<Skill, String> {
    let document = match markdown.trim_start().lines().next() {
        Some(first) if !is_fence(first.trim_end()) => Document { body: markdown, ..Document::default() },
        _ => Document::parse(markdown),
    };
    if let Some(fault) = document.fault {
        return Err(fault);
    }
    let fields = |key: &'static str| document.fields.iter().filter(move |field| fold(field.key) == key);
    let body = document.body.trim();
    let description: Vec<_> = fields("description").chain(fields("whentouse")).flat_map(Field::lines).collect();
    let description = match description.join(" ").trim().trim_matches(['"', '\'']) {
        "" => body.lines().next().unwrap_or_default().trim_start_matches(['#', ' ']).to_owned(),
        description => description.to_owned(),
    };
    let is_no = |value: String| matches!(&*fold(&value), "false" | "no" | "off" | "0");
    let is_manual = !fields("disablemodelinvocation").filter_map(Field::scalar).all(is_no);
    Ok(Skill {
        alias: fields("name").find_map(Field::scalar),
        description,
        body: body.to_owned(),
        fault: is_manual.then(|| format!("{shown} sets `disable-model-invocation`, so no agent may have it")),
        ..Skill::default()
    })
}
