//! Agent types: the built-in ones, and the folders of definitions.

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
    sync::{Arc, LazyLock, OnceLock},
};

use fanfold_core::{AgentDefinition, ToolLimits, excerpt};

use crate::{
    definition,
    file::{self, Unreadable},
    front_matter::Document,
    layout::{Layout, Place, Reach},
    names,
    plugins::Plugin,
};

const FOLDER: &str = ".claude/agents";
/// A definition is a system prompt, and a larger one would crowd out the task.
const MAX_DEFINITION_BYTES: usize = 256 << 10;

const EXPLORE: &str = "You find things out about a codebase, and change nothing. Search widely first, then read only \
    what bears on the question, making independent tool calls together. Report what you found, with file paths and \
    line numbers, and say what you looked for and did not find.";
const PLAN: &str = "You plan a change, and make none. Read the code that it touches, and learn the conventions \
    around it. Then give a plan that another agent can follow alone: the steps in order, the files for each, how to \
    check the result, and any risk or open question.";

static BUILT_IN: LazyLock<[Arc<AgentDefinition>; 3]> = LazyLock::new(|| {
    let reader = |name: &str, prompt: &str| AgentDefinition {
        name: name.into(),
        system_prompt: prompt.into(),
        limits: ToolLimits { read_only: true, ..ToolLimits::default() },
        skips_instructions: true,
        ..AgentDefinition::default()
    };
    // It adds nothing to the default agent, so the two share a cached prompt.
    let general = AgentDefinition { name: "general-purpose".into(), ..AgentDefinition::default() };
    [general, reader("Explore", EXPLORE), reader("Plan", PLAN)].map(Arc::new)
});

pub(crate) struct Agents {
    layout: Layout,
    /// Nearest first. Each is read only if no nearer one has the name.
    places: Vec<(Place, OnceLock<Vec<Entry>>)>,
    of_plugins: OnceLock<Vec<Entry>>,
}

struct Entry {
    /// A broken file has one too, so that a farther and perhaps wider definition never stands in for it.
    name: String,
    stem: String,
    definition: Result<Arc<AgentDefinition>, String>,
}

impl Agents {
    pub fn new(layout: &Layout) -> Self {
        let places = layout.nearest_first().into_iter().map(|place| (place, OnceLock::new())).collect();
        Self { layout: layout.clone(), places, of_plugins: OnceLock::new() }
    }

    pub fn find(&self, name: &str) -> Result<Arc<AgentDefinition>, String> {
        let defined = self.contents().find_map(|entries| {
            // Of a definition and its copy, the one whose file has the name is the original.
            entries.iter().filter(|entry| entry.name == name).min_by_key(|entry| entry.stem != name)
        });
        match defined {
            Some(entry) => entry.definition.clone().map_err(|why| format!("agent type `{name}` did not load: {why}")),
            None => BUILT_IN.iter().find(|built_in| built_in.name == name).cloned().ok_or_else(|| self.unknown(name)),
        }
    }

    pub fn read_all(&self) {
        self.contents().for_each(drop);
    }

    fn contents(&self) -> impl Iterator<Item = &Vec<Entry>> {
        let own = self
            .places
            .iter()
            .map(|(place, entries)| entries.get_or_init(|| self.search(&[place.path(FOLDER)], &place.reach, None)));
        let of_plugin = |plugin: &Plugin| self.search(&plugin.parts("agents"), &Reach::Anywhere, Some(plugin));
        let of_plugins = move || self.layout.plugins().enabled.iter().flat_map(of_plugin).collect();
        own.chain(std::iter::once_with(move || self.of_plugins.get_or_init(of_plugins)))
    }

    fn search(&self, paths: &[PathBuf], reach: &Reach, plugin: Option<&Plugin>) -> Vec<Entry> {
        let mut search = Search { layout: &self.layout, reach, plugin, visited: HashSet::new(), entries: Vec::new() };
        paths.iter().for_each(|path| search.visit(path));
        search.entries
    }

    fn unknown(&self, name: &str) -> String {
        let mut known: BTreeSet<_> = BUILT_IN.iter().map(|built_in| &*built_in.name).collect();
        let mut failures = Vec::new();
        for entry in self.contents().flatten() {
            match &entry.definition {
                Ok(definition) => known.extend([&*definition.name]),
                Err(why) => failures.push(&**why),
            }
        }
        let known: Vec<_> = known.into_iter().collect();
        let (suggestion, listed) = (names::suggestion(name, &known), names::listing(&known, ", "));
        let mut message = format!("unknown agent type `{}`; {suggestion}known types: {listed}", excerpt(name, 80));
        if !failures.is_empty() {
            message += &format!("\nthese files did not load:\n  {}", names::listing(&failures, "\n  "));
        }
        message
    }
}

struct Search<'a> {
    layout: &'a Layout,
    reach: &'a Reach,
    plugin: Option<&'a Plugin>,
    /// Real paths of folders, so that a loop of links ends.
    visited: HashSet<PathBuf>,
    entries: Vec<Entry>,
}

impl Search<'_> {
    fn visit(&mut self, path: &Path) {
        let outcome = if path.is_dir() {
            self.search(path)
        } else if file::has_extension(path, "md") {
            self.load(path)
        } else {
            Ok(())
        };
        if let Err(why) = outcome {
            self.add(path, None, Err(why.to_string()));
        }
    }

    fn search(&mut self, folder: &Path) -> Result<(), Unreadable> {
        if self.visited.insert(self.reach.admit(folder)?) {
            file::entries(folder)?.iter().for_each(|path| self.visit(path));
        }
        Ok(())
    }

    fn load(&mut self, path: &Path) -> Result<(), Unreadable> {
        let markdown = file::read_markdown(&self.reach.admit(path)?, MAX_DEFINITION_BYTES)?;
        let document = Document::parse(&markdown);
        let mut definition = definition::read(&document);
        if let (Some(plugin), Ok(definition)) = (self.plugin, &mut definition) {
            definition.system_prompt = plugin.expand(&definition.system_prompt);
        }
        self.add(path, definition::name(&document), definition);
        Ok(())
    }

    fn add(&mut self, path: &Path, name: Option<String>, definition: Result<AgentDefinition, String>) {
        let qualify = |name: String| self.plugin.map(|plugin| plugin.qualify(&name)).unwrap_or(name);
        let stem = qualify(file::stem(path));
        let name = name.map_or_else(|| stem.clone(), qualify);
        let definition = definition
            .map(|definition| Arc::new(AgentDefinition { name: name.clone(), ..definition }))
            .map_err(|why| format!("{} {why}", self.layout.show(path)));
        self.entries.push(Entry { name, stem, definition });
    }
}
