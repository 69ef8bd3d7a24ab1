//! The plugins that the user has installed with Claude Code, and that are enabled here.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

use fanfold_core::excerpt;
use serde_json::Value;

use crate::{
    file::{Unreadable, read_text},
    layout::{Layout, Place},
    settings::PROJECT_FILES,
};

const RECORD: &str = ".claude/plugins/installed_plugins.json";
const MANIFEST: &str = ".claude-plugin/plugin.json";
/// Far above any real file, and small enough to parse at launch.
const MAX_JSON_BYTES: usize = 4 << 20;

#[derive(Clone, Default)]
pub(crate) struct Plugins {
    pub enabled: Vec<Plugin>,
    pub warnings: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct Plugin {
    pub name: String,
    pub folder: PathBuf,
    manifest: Value,
}

impl Plugins {
    /// Only the user's record says where a plugin is. A project's settings can do no more than switch one on or off.
    pub fn gather(layout: &Layout) -> Self {
        let mut plugins = Self::default();
        let Some(user) = layout.user() else { return plugins };
        let record = read_json(&user.path(RECORD), layout).unwrap_or_else(|why| {
            plugins.warnings.push(format!("plugins are left out: {why}"));
            Value::Null
        });
        let Some(installed) = record["plugins"].as_object() else { return plugins };
        for (id, _) in switches(layout, &user).into_iter().filter(|(_, on)| *on) {
            let Some(install) = installed.get(&id).and_then(|installs| applicable(installs, layout)) else { continue };
            match Plugin::load(&id, install, &user, layout) {
                Ok(plugin) => plugins.enabled.push(plugin),
                Err(why) => plugins.warnings.push(format!("the plugin `{}` is left out: {why}", excerpt(&id, 80))),
            }
        }
        let guards = plugins.enabled.iter().filter(|plugin| plugin.has_guard(layout));
        let guards: Vec<_> = guards.map(|plugin| excerpt(&plugin.name, 80)).collect();
        if !guards.is_empty() {
            let remedy = "to keep one, copy it to ~/.claude/settings.json";
            plugins
                .warnings
                .push(format!("the PreToolUse hooks of plugins are not run ({}); {remedy}", guards.join(", ")));
        }
        plugins
    }
}

impl Plugin {
    fn load(id: &str, install: &Value, user: &Place, layout: &Layout) -> Result<Self, String> {
        let path = install["installPath"]
            .as_str()
            .ok_or_else(|| format!("{} gives no `installPath`", layout.show(&user.path(RECORD))))?;
        let path = layout.resolve(path, &user.folder);
        let fault = |why: &str| format!("{} {why}; install the plugin again", layout.show(&path));
        let folder = path.canonicalize().map_err(|error| fault(&Unreadable::from(error).to_string()))?;
        // Dotfile managers keep `~/.claude` elsewhere, behind a link.
        let in_claude = || user.claude.canonicalize().is_ok_and(|real| folder.starts_with(real));
        if !folder.starts_with(&user.folder) && !in_claude() {
            return Err(fault("is outside your home folder"));
        }
        let manifest = read_json(&folder.join(MANIFEST), layout)?;
        let name = manifest["name"].as_str().unwrap_or_else(|| id.rsplit_once('@').map_or(id, |(name, _)| name));
        Ok(Self { name: name.to_owned(), folder, manifest })
    }

    /// Whether it has a hook that the user may count on to stop a tool. The manifest holds hooks, or names their files.
    fn has_guard(&self, layout: &Layout) -> bool {
        let files = self.parts("hooks").into_iter().chain([self.folder.join("hooks/hooks.json")]);
        let mut all = files.flat_map(|path| read_json(&path, layout)).chain([self.manifest["hooks"].clone()]);
        all.any(|hooks| hooks.get("hooks").unwrap_or(&hooks).get("PreToolUse").is_some())
    }

    /// `plugin:name`, which some authors write out themselves.
    pub fn qualify(&self, name: &str) -> String {
        let prefix = format!("{}:", self.name);
        format!("{prefix}{}", name.strip_prefix(&prefix).unwrap_or(name))
    }

    /// The files and folders that the manifest gives for `agents`, `skills` or `workflows`, or else the usual folder.
    pub fn parts(&self, kind: &str) -> Vec<PathBuf> {
        if self.manifest[kind].is_null() {
            return vec![self.folder.join(kind)];
        }
        let paths = one_or_many(&self.manifest[kind]).iter().filter_map(Value::as_str).map(Path::new);
        let stays_inside =
            |path: &&Path| path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        paths.filter(stays_inside).map(|path| self.folder.join(path).components().collect()).collect()
    }

    /// Fills in the variable by which a plugin's text names its own files.
    pub fn expand(&self, text: &str) -> String {
        text.replace("${CLAUDE_PLUGIN_ROOT}", &self.folder.to_string_lossy())
    }
}

/// `enabledPlugins`, in which the nearest settings file has the last word. A broken one is reported where rules are read.
fn switches(layout: &Layout, user: &Place) -> BTreeMap<String, bool> {
    let places = layout.project().into_iter().rev();
    let projects = places.flat_map(|place| PROJECT_FILES.map(|name| place.folder.join(name)));
    let mut switches = BTreeMap::new();
    for path in [user.path(".claude/settings.json")].into_iter().chain(projects) {
        let settings = read_json(&path, layout).unwrap_or_default();
        let entries = settings["enabledPlugins"].as_object().into_iter().flatten();
        switches.extend(entries.filter_map(|(id, on)| Some((id.clone(), on.as_bool()?))));
    }
    switches
}

/// The install that was made for this project, or else the one for every project.
fn applicable<'a>(installs: &'a Value, layout: &Layout) -> Option<&'a Value> {
    let installs = one_or_many(installs);
    let project = |install: &Value| Path::new(install["projectPath"].as_str()?).canonicalize().ok();
    let made_for = |folder: &PathBuf| installs.iter().find(|install| project(install).as_ref() == Some(folder));
    let for_all = || installs.iter().find(|install| install["scope"] == "user" || install["projectPath"].is_null());
    layout.project().iter().find_map(|place| made_for(&layout.in_tree(&place.folder))).or_else(for_all)
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Null if the file is missing or empty.
fn read_json(path: &Path, layout: &Layout) -> Result<Value, String> {
    match read_text(path, MAX_JSON_BYTES) {
        Err(Unreadable::Missing) => Ok(Value::Null),
        Err(why) => Err(format!("{} {why}", layout.show(path))),
        Ok(text) if text.trim().is_empty() => Ok(Value::Null),
        Ok(text) => serde_json::from_str(&text).map_err(|why| format!("{} is not JSON: {why}", layout.show(path))),
    }
}
