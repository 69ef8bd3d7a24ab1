//! Saved workflows.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use fanfold_core::{ScriptError, excerpt};
use fanfold_script::Script;

use crate::{
    bundled::{self, BUNDLED},
    file::{self, Unreadable},
    layout::{Layout, Reach},
    names,
    plugins::Plugin,
    script_file,
};

/// In each place, in order of precedence.
pub(crate) const FOLDERS: [&str; 2] = [".fanfold/workflows", ".claude/workflows"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SavedWorkflow {
    /// What finds it: its `meta.name`, or its file's name if it is broken or another workflow has taken that.
    /// A plugin's comes after `plugin:`.
    pub name: String,
    /// Empty if it is broken.
    pub description: String,
    pub when_to_use: Option<String>,
    /// `fanfold:NAME` for a bundled one.
    pub path: PathBuf,
    /// `path`, from the project's root or from `~`.
    pub shown_as: String,
    /// Why it cannot be run.
    pub error: Option<ScriptError>,
}

impl SavedWorkflow {
    fn new(name: String, path: PathBuf, shown_as: String, script: &Result<Script, ScriptError>) -> Self {
        let meta = script.as_ref().ok().map(|script| &script.meta);
        Self {
            name,
            description: meta.map(|meta| meta.description.clone()).unwrap_or_default(),
            when_to_use: meta.and_then(|meta| meta.when_to_use.clone()),
            path,
            shown_as,
            error: script.as_ref().err().cloned(),
        }
    }
}

pub(crate) struct Workflows {
    layout: Layout,
    shelves: Vec<Shelf>,
    of_plugins: OnceLock<Vec<(Plugin, Vec<Entry>)>>,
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

/// By `meta.name` on the nearest shelf that has it, and then by file name.
fn pick<'a>(shelves: impl Iterator<Item = &'a Vec<Entry>> + Clone, name: &str) -> Option<&'a Entry> {
    let by_name = shelves.clone().find_map(|entries| {
        // Of a workflow and its copy, the one whose file has the name is the original.
        let named = entries.iter().filter(|entry| entry.name() == name);
        named.min_by_key(|entry| entry.stem != name)
    });
    let stem = name.strip_suffix(".js").unwrap_or(name);
    by_name.or_else(|| shelves.flatten().find(|entry| entry.stem == stem))
}

impl Workflows {
    pub fn new(layout: &Layout) -> Self {
        let shelves = layout.nearest_first().into_iter().flat_map(|place| {
            FOLDERS.map(|folder| Shelf {
                folder: place.path(folder),
                reach: place.reach.clone(),
                entries: OnceLock::new(),
            })
        });
        Self { layout: layout.clone(), shelves: shelves.collect(), of_plugins: OnceLock::new() }
    }

    pub fn find(&self, name: &str) -> Result<(PathBuf, Script), ScriptError> {
        if let Some(script) = self.bundled(name) {
            return script.map(|script| (PathBuf::from(&script.file), script));
        }
        let entry = self.entry(name).ok_or_else(|| self.unknown(name))?;
        Ok((entry.path.clone(), entry.script.clone()?))
    }

    pub fn list(&self) -> Vec<SavedWorkflow> {
        let bundled = bundled::names().filter_map(|name| {
            let full = format!("{BUNDLED}{name}");
            let script = bundled::find(name)?;
            let name = if self.is_taken(name) { full.clone() } else { name.to_owned() };
            Some(SavedWorkflow::new(name, PathBuf::from(&full), full, &script))
        });
        self.saved().into_iter().chain(bundled).collect()
    }

    fn bundled(&self, name: &str) -> Option<Result<Script, ScriptError>> {
        (name.starts_with(BUNDLED) || !self.is_taken(name)).then(|| bundled::find(name))?
    }

    /// A name that two plugins have is taken too, though it finds neither.
    fn is_taken(&self, name: &str) -> bool {
        pick(self.contents(), name).is_some()
            || self.of_plugins().iter().any(|(_, entries)| pick([entries].into_iter(), name).is_some())
    }

    fn saved(&self) -> Vec<SavedWorkflow> {
        let found_as = |entry: &Entry, plugin: Option<&Plugin>| {
            let finds = |name: &String| self.entry(name).is_some_and(|found| std::ptr::eq(found, entry));
            let qualify = |name: &str| plugin.map_or_else(|| name.to_owned(), |plugin| plugin.qualify(name));
            [entry.name(), &entry.stem].into_iter().map(qualify).find(finds)
        };
        let own = self.contents().flatten().map(|entry| (entry, None));
        let of_plugins = self
            .of_plugins()
            .iter()
            .flat_map(|(plugin, entries)| entries.iter().map(move |entry| (entry, Some(plugin))));
        let by_name: BTreeMap<_, _> =
            own.chain(of_plugins).filter_map(|(entry, plugin)| Some((found_as(entry, plugin)?, entry))).collect();
        let describe = |(name, entry): (String, &Entry)| {
            SavedWorkflow::new(name, entry.path.clone(), self.layout.show(&entry.path), &entry.script)
        };
        by_name.into_iter().map(describe).collect()
    }

    fn entry(&self, name: &str) -> Option<&Entry> {
        pick(self.contents(), name).or_else(|| {
            let mut found = self.of_plugins().iter().filter_map(|(plugin, entries)| {
                let bare = name.strip_prefix(&plugin.qualify("")).into_iter();
                bare.chain([name]).find_map(|name| pick([entries].into_iter(), name))
            });
            // A name that two plugins have is not guessed at.
            found.next().filter(|_| found.next().is_none())
        })
    }

    fn of_plugins(&self) -> &[(Plugin, Vec<Entry>)] {
        let read = |plugin: &Plugin| {
            let parts = plugin.parts("workflows");
            (plugin.clone(), parts.iter().flat_map(|part| self.read(part, &Reach::Anywhere)).collect())
        };
        self.of_plugins.get_or_init(|| self.layout.plugins().enabled.iter().map(read).collect())
    }

    fn contents(&self) -> impl Iterator<Item = &Vec<Entry>> + Clone {
        self.shelves.iter().map(|shelf| shelf.entries.get_or_init(|| self.read(&shelf.folder, &shelf.reach)))
    }

    /// A plugin may name a single file in place of a folder.
    fn read(&self, folder: &Path, reach: &Reach) -> Vec<Entry> {
        let entry = |path: PathBuf, script| Entry { stem: file::stem(&path), path, script };
        let load = |path: PathBuf| {
            let shown = self.layout.show(&path);
            let script = match reach.admit(&path) {
                Err(Unreadable::Outside | Unreadable::Private) => script_file::load_unvouched(&path, &shown),
                _ => script_file::load_saved(&path, &shown),
            };
            entry(path, script)
        };
        if file::has_extension(folder, "js") {
            return vec![load(folder.to_owned())];
        }
        match file::entries(folder) {
            Ok(paths) => paths.into_iter().filter(|path| file::has_extension(path, "js")).map(load).collect(),
            Err(why) => {
                vec![entry(folder.to_owned(), Err(script_file::unreadable(&self.layout.show(folder), &why)))]
            }
        }
    }

    fn unknown(&self, name: &str) -> ScriptError {
        let saved = self.saved();
        let (sound, broken): (Vec<_>, Vec<_>) = saved.iter().partition(|workflow| workflow.error.is_none());
        let known: Vec<_> = sound.iter().map(|workflow| &*workflow.name).collect();
        let bundled: Vec<&str> = bundled::names().collect();
        let mut hint = names::suggestion(name, &[&bundled[..], &known].concat());
        hint += "`fanfold list` describes each workflow\nsaved: ";
        hint += &if known.is_empty() {
            format!("none; save one as a .js file in {} or {}", FOLDERS[0], FOLDERS[1])
        } else {
            names::listing(&known, ", ")
        };
        hint += &format!("\nbundled: {}", names::listing(&bundled, ", "));
        if !broken.is_empty() {
            let files: Vec<_> = broken.iter().map(|workflow| &*workflow.shown_as).collect();
            hint += &format!("\nthese did not load: {}", names::listing(&files, ", "));
        }
        hint.extend(self.layout.plugins().warnings.iter().map(|warning| format!("\n{warning}")));
        ScriptError::new(format!("no saved workflow is named `{}`", excerpt(name, 80))).with_hint(hint)
    }
}
