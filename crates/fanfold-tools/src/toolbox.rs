//! The entry point: one run's tools in one workspace.

use std::{
    collections::HashMap,
    ffi::{OsStr, OsString},
    io,
    path::{Path, PathBuf},
    pin::pin,
    sync::{Arc, Mutex, OnceLock, Weak},
};

use fanfold_core::{Ban, Content, Denial, Footprint, Guards, Hit, Policy, Skill};
use serde_json::Value;

use crate::{
    Guest, Leftovers, Lines, SearchFault, Supervised, Tool, arguments::Arguments, bounds::Bounds, files, permissions,
    rejection::Rejection, search, shell::Shell, skills, web::Web,
};

/// Not `Debug`, since `env` holds keys.
#[derive(Clone)]
pub struct Setup {
    pub workspace: PathBuf,
    pub policy: Arc<Policy>,
    pub guards: Arc<Guards>,
    pub skills: Arc<[Skill]>,
    /// The run's private `/tmp`. Created when first needed, and may lie inside a hidden folder.
    pub scratch: PathBuf,
    pub home: Option<PathBuf>,
    /// What agents must not read, besides the usual credential stores.
    pub hidden: Vec<PathBuf>,
    /// The names of the [`Guest`]s that are set up. Each one's folders are hidden from every other agent.
    pub guests: Vec<String>,
    /// The user's environment. Commands get only part of it.
    pub env: Vec<(OsString, OsString)>,
    /// A program that calls [`helper_main`](crate::helper_main) when its first argument is
    /// [`HELPER_COMMAND`](crate::HELPER_COMMAND).
    pub helper: PathBuf,
}

impl Setup {
    pub(crate) fn variable(&self, name: &str) -> Option<&OsStr> {
        self.env.iter().find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.as_os_str())
    }
}

/// How one agent is narrowed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Access {
    pub read_only: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    pub content: Content,
    pub is_error: bool,
    pub footprint: Footprint,
}

impl Output {
    pub(crate) fn named(tool: &str, result: Result<Content, Rejection>, mut footprint: Footprint) -> Self {
        let is_error = result.is_err();
        let content = result.unwrap_or_else(|rejection| match rejection {
            Rejection::Failed(message) => Content::Text(message),
            Rejection::Denied { reason, needs } => {
                let message = format!("Denied: {reason}.");
                footprint.denials.push(Denial { tool: tool.into(), reason, needs });
                Content::Text(message)
            }
        });
        Self { content, is_error, footprint }
    }
}

pub struct Toolbox {
    /// The one that this narrows, whose shell it shares.
    wider: Option<Arc<Toolbox>>,
    setup: Arc<Setup>,
    bounds: Arc<OnceLock<Arc<Bounds>>>,
    shell: OnceLock<Arc<Shell>>,
    web: Web,
    /// By workspace.
    pub(crate) elsewhere: Mutex<HashMap<PathBuf, Weak<Toolbox>>>,
}

impl Toolbox {
    /// Touches nothing.
    pub fn new(setup: Setup) -> Self {
        Self {
            wider: None,
            setup: setup.into(),
            bounds: Arc::default(),
            shell: OnceLock::new(),
            web: Web::default(),
            elsewhere: Mutex::default(),
        }
    }

    /// The same tools under more rules. Those on paths do not reach the sandbox's mounts.
    pub fn narrowed(self: &Arc<Self>, more: &Guards) -> Arc<Self> {
        if more.bans.is_empty() && more.clamps.is_empty() && more.claim.is_none() && !more.tracked_only {
            return self.clone();
        }
        let mut guards = Guards::clone(&self.setup.guards);
        guards.bans.extend(more.bans.iter().map(|ban| Ban { root: self.setup.workspace.clone(), ..ban.clone() }));
        guards.clamps.extend_from_slice(&more.clamps);
        (guards.claim, guards.tracked_only) = (more.claim.clone(), more.tracked_only);
        let setup = Setup { guards: guards.into(), ..Setup::clone(&self.setup) };
        Arc::new(Self { wider: Some(self.clone()), ..Self::new(setup) })
    }

    /// Whether a rule keeps agents from reading the file at this real path. The first call may search the workspace.
    pub fn is_denied(&self, path: &Path) -> bool {
        !self.setup.guards.bans.is_empty() && self.bounds().fences.hides(path)
    }

    /// Whether agents can read what is at this real path. The first call may search the workspace.
    pub fn is_readable(&self, path: &Path) -> bool {
        self.bounds().zone(path).is_open() && !self.is_denied(path)
    }

    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// Asks the SearXNG server at the base URL `server`.
    pub async fn search_web(&self, server: &str, query: &str) -> Result<Vec<Hit>, SearchFault> {
        self.web.search(server, query).await
    }

    /// Runs one tool call. Once `cancelled` resolves, a command or search stops, and what it had done is still reported.
    pub async fn run(
        &self,
        tool: Tool,
        input: &Value,
        access: Access,
        cancelled: impl Future<Output = ()> + Send,
    ) -> Output {
        self.run_after(&Leftovers::default(), tool, input, access, cancelled).await
    }

    /// The same for one of an agent's calls, whose commands find the build output of its earlier ones.
    pub async fn run_after(
        &self,
        leftovers: &Leftovers,
        tool: Tool,
        input: &Value,
        access: Access,
        cancelled: impl Future<Output = ()> + Send,
    ) -> Output {
        let bounds = self.drawn().await;
        let mut footprint = Footprint::default();
        let result = async {
            let (arguments, footprint, cancelled) = (Arguments::new(tool, input)?, &mut footprint, pin!(cancelled));
            permissions::judge(bounds, tool, input)?;
            let text = match tool {
                Tool::Read => return files::read(bounds, arguments, footprint).await,
                Tool::Edit => files::edit(bounds, arguments, access, footprint).await,
                Tool::Write => files::write(bounds, arguments, access, footprint).await,
                Tool::Grep => search::grep(bounds, arguments, footprint, cancelled).await,
                Tool::Glob => search::glob(bounds, arguments, footprint, cancelled).await,
                Tool::Bash => self.shell().run(bounds, arguments, access, leftovers, footprint, cancelled).await,
                Tool::WebFetch => self.web.fetch(&self.setup, arguments, cancelled).await,
                Tool::Skill => skills::load(bounds, arguments),
                Tool::WebSearch => Err(Rejection::failed("A search needs a search server or a model's provider.")),
            };
            text.map(Content::Text)
        }
        .await;
        Output::named(tool.name(), result, footprint)
    }

    /// Whether a command can write the `files` that it is held to. The first call runs one to find out.
    pub async fn has_layers(&self) -> bool {
        self.drawn().await;
        self.shell().has_layers().await
    }

    /// The whole of a text file that Read may open, as it is. A missing one is [`io::ErrorKind::NotFound`].
    pub async fn text(&self, path: String) -> io::Result<String> {
        let bounds = self.drawn().await.clone();
        tokio::task::spawn_blocking(move || files::text(&bounds, &path)).await?
    }

    /// Why Write would not change this file. The first call may search the workspace.
    pub fn write_denial(&self, path: &Path, access: Access) -> Option<Denial> {
        let (reason, needs) = match self.bounds().for_writing(&path.to_string_lossy(), access).err()? {
            Rejection::Denied { reason, needs } => (reason, needs),
            Rejection::Failed(reason) => (reason, None),
        };
        Some(Denial { tool: Tool::Write.name().into(), reason, needs })
    }

    /// Why no commit of an agent's may change the file at this absolute path. May block.
    pub fn commit_objection(&self, path: &Path) -> Option<String> {
        self.bounds().commit_objection(path)
    }

    /// Starts another maker's agent inside these bounds.
    pub async fn host(&self, guest: Guest) -> io::Result<(Supervised, Lines)> {
        let setup = self.setup.clone();
        let job = blocking(move || guest.job(&setup)).await?;
        Supervised::start(&self.drawn().await.helper, &job)
    }

    pub(crate) fn shell(&self) -> &Arc<Shell> {
        let owner = self.wider.as_deref().unwrap_or(self);
        owner.shell.get_or_init(|| Arc::new(Shell::new(owner.bounds().clone())))
    }

    /// The bounds, drawn off the runtime's thread if bans make that take a search of the workspace.
    pub(crate) async fn drawn(&self) -> &Arc<Bounds> {
        for toolbox in self.wider.as_deref().into_iter().chain([self]) {
            if !toolbox.setup.guards.bans.is_empty() && toolbox.bounds.get().is_none() {
                let (bounds, setup) = (toolbox.bounds.clone(), toolbox.setup.clone());
                let _ = tokio::task::spawn_blocking(move || _ = bounds.get_or_init(|| Bounds::new(setup).into())).await;
            }
        }
        if self.setup.guards.tracked_only {
            let bounds = self.bounds().clone();
            let _ = tokio::task::spawn_blocking(move || bounds.tracked.refresh(&bounds.workspace)).await;
        }
        self.bounds()
    }

    pub(crate) fn bounds(&self) -> &Arc<Bounds> {
        self.bounds.get_or_init(|| {
            let bounds = Bounds::new(self.setup.clone());
            let hides_no_more = self.setup.guards.bans.is_empty() && !self.setup.guards.tracked_only;
            Arc::new(match &self.wider {
                Some(wider) if hides_no_more => bounds.sharing(wider.bounds()),
                _ => bounds,
            })
        })
    }
}

/// Does work that may block off the runtime's thread.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Rejection> + Send + 'static,
) -> Result<T, Rejection> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Rejection::Failed(format!("The tool broke down: {error}")))?
}
