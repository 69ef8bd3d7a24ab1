//! Saved workflows.

use std::{collections::BTreeMap, path::PathBuf, sync::OnceLock};

use fanfold_core::{ScriptError, excerpt};
use fanfold_script::Script;

use crate::{
    file::{self, Unreadable},
    layout::{Layout, Reach},
    names, script_file,
};

/// In each place, in order of precedence.
const FOLDERS: [&str; 2] = [".fanfold/workflows", ".claude/workflows"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SavedWorkflow {
    /// What finds it: its `meta.name`, or its file's name if it is broken or another workflow has taken that.
    pub name: String,
    /// Empty if it is broken.
    pub description: String,
    pub when_to_use: Option<String>,
    pub path: PathBuf,
    /// `path`, from the project's root or from `~`.
    pub shown_as: String,
    /// Why it cannot be run.
    pub error: Option<ScriptError>,
}

pub(crate) struct Workflows {
    layout: Layout,
    shelves: Vec<Shelf>,
}

/// One folder of workflows, which is read only if no nearer one has the name.
struct Shelf {
    folder: PathBuf,
    reach: Reach,
    entries: OnceLock<Vec<Entry>>,
}

struct Entry {
    path: PathBuf,
    stem: String,
    script: Result<Script, ScriptError>,
}

impl Entry {
    /// A broken file answers to its file's name, so that a farther workflow never runs in its place.
    fn name(&self) -> &str {
        self.script.as_ref().map_or(&self.stem, |script| &script.meta.name)
    }
}

impl Workflows {
    pub fn new(layout: &Layout) -> Self {
        let shelves = layout.nearest_first().into_iter().flat_map(|place| {
            FOLDERS.map(|folder| Shelf {
                folder: place.folder.join(folder),
                reach: place.reach.clone(),
                entries: OnceLock::new(),
            })
        });
        Self { layout: layout.clone(), shelves: shelves.collect() }
    }

    pub fn find(&self, name: &str) -> Result<(PathBuf, Script), ScriptError> {
        let entry = self.entry(name).ok_or_else(|| self.unknown(name))?;
        Ok((entry.path.clone(), entry.script.clone()?))
    }

    pub fn list(&self) -> Vec<SavedWorkflow> {
        let found_as = |entry: &Entry| {
            let finds = |name: &&str| self.entry(name).is_some_and(|found| std::ptr::eq(found, entry));
            [entry.name(), &entry.stem].into_iter().find(finds).map(str::to_owned)
        };
        let by_name: BTreeMap<_, _> =
            self.contents().flatten().filter_map(|entry| Some((found_as(entry)?, entry))).collect();
        let describe = |(name, entry): (String, &Entry)| {
            let meta = entry.script.as_ref().ok().map(|script| &script.meta);
            SavedWorkflow {
                name,
                description: meta.map(|meta| meta.description.clone()).unwrap_or_default(),
                when_to_use: meta.and_then(|meta| meta.when_to_use.clone()),
                path: entry.path.clone(),
                shown_as: self.layout.show(&entry.path),
                error: entry.script.as_ref().err().cloned(),
            }
        };
        by_name.into_iter().map(describe).collect()
    }

    fn entry(&self, name: &str) -> Option<&Entry> {
        let by_name = self.contents().find_map(|entries| {
            // Of a workflow and its copy, the one whose file has the name is the original.
            let named = entries.iter().filter(|entry| entry.name() == name);
            named.min_by_key(|entry| entry.stem != name)
        });
        let stem = name.strip_suffix(".js").unwrap_or(name);
        by_name.or_else(|| self.contents().flatten().find(|entry| entry.stem == stem))
    }

    fn contents(&self) -> impl Iterator<Item = &Vec<Entry>> {
        self.shelves.iter().map(|shelf| shelf.entries.get_or_init(|| self.read(shelf)))
    }

    fn read(&self, shelf: &Shelf) -> Vec<Entry> {
        let entry = |path: PathBuf, script| Entry { stem: file::stem(&path), path, script };
        let load = |path: PathBuf| {
            let shown = self.layout.show(&path);
            let script = match shelf.reach.admit(&path) {
                Err(Unreadable::Outside) => script_file::load_unvouched(&path, &shown),
                _ => script_file::load_saved(&path, &shown),
            };
            entry(path, script)
        };
        match file::entries(&shelf.folder) {
            Ok(paths) => paths.into_iter().filter(|path| file::has_extension(path, "js")).map(load).collect(),
            Err(why) => {
                vec![entry(shelf.folder.clone(), Err(script_file::unreadable(&self.layout.show(&shelf.folder), &why)))]
            }
        }
    }

    fn unknown(&self, name: &str) -> ScriptError {
        let saved = self.list();
        let (sound, broken): (Vec<_>, Vec<_>) = saved.iter().partition(|workflow| workflow.error.is_none());
        let known: Vec<_> = sound.iter().map(|workflow| &*workflow.name).collect();
        let mut hint = if known.is_empty() {
            format!("save one as a .js file in {} or {}", FOLDERS[0], FOLDERS[1])
        } else {
            format!("{}saved workflows: {}", names::suggestion(name, &known), names::listing(&known, ", "))
        };
        if !broken.is_empty() {
            let files: Vec<_> = broken.iter().map(|workflow| &*workflow.shown_as).collect();
            hint += &format!("; these did not load: {}", names::listing(&files, ", "));
        }
        ScriptError::new(format!("no saved workflow is named `{}`", excerpt(name, 80))).with_hint(hint)
    }
}
