//! What the journal records of an order, and what the user is told as it starts.

use fanfold_core::{Change, Digest, Launch, RunState, Sandbox, Settings};
use fanfold_engine::{Leg, Past, Surroundings};
use fanfold_models::Router;

use super::{Order, Revisit};

impl Order {
    pub fn leg(&self, past: Past, router: &Router) -> Leg {
        let earlier_files = past.state.final_workspace.as_ref().is_some_and(|workspace| workspace.files.is_some());
        let Revisit { redo, keep_stale, keep_failed, held } = self.revisit.clone();
        let is_remote = self.settings.nats.is_some();
        let mut launch = Launch {
            version: env!("CARGO_PKG_VERSION").into(),
            name: self.script.meta.name.clone(),
            phases: self.script.meta.phases.iter().map(|phase| phase.title.clone()).collect(),
            script_path: self.script_path.clone(),
            script: Digest::of(&*self.script.source),
            args: self.args.as_ref().map(|args| Digest::of(args.to_string())),
            settings: Settings {
                config_from: self.site.commit.clone(),
                provider: if is_remote { self.settings.provider.clone() } else { router.provider().map(str::to_owned) },
                ..self.settings.clone()
            },
            workspace: self.site.workspace.clone(),
            workspace_state: self.site.workspace_state(earlier_files),
            changes: Vec::new(),
            redo,
            keep_stale,
            keep_failed,
            held,
        };
        launch.changes = changes(&past.state, &launch);
        let max_agents = self.agent_ceiling(router);
        let unset = self.settings.policy.pass_env.iter().filter(|name| !is_remote && std::env::var_os(name).is_none());
        let misnamed = self.misnamed_models(router).map(|error| format!("a real run would be refused: {error}"));
        let notices = launch
            .changes
            .iter()
            .map(Change::to_string)
            .chain(self.sandbox_notice())
            .chain(self.search_notice(router).filter(|_| !is_remote))
            .chain(misnamed)
            .chain(unset.map(|name| format!("--pass-env names {name}, which is not set")))
            .collect();
        Leg { past, launch, script: self.script.clone(), args: self.args.clone(), max_agents, notices }
    }

    fn sandbox_notice(&self) -> Option<String> {
        match self.settings.policy.sandbox {
            _ if self.settings.dry_run => None,
            Sandbox::Full => None,
            Sandbox::ReadOnly => Some(format!("commands can only read here: {}", fanfold_tools::sandbox_advice())),
            Sandbox::Off => Some("commands run unconfined, because of --no-sandbox".into()),
        }
    }

    /// Said at launch, before any agent has had to do without.
    fn search_notice(&self, router: &Router) -> Option<String> {
        let would_search = self.settings.policy.allow_web && !self.settings.dry_run;
        (would_search && self.site.config.searxng_url.is_none() && router.lacks_search(None, None))
            .then(|| format!("agents can fetch pages but not search; to search, {}", fanfold_agents::SEARCH_REMEDY))
    }
}

fn changes(state: &RunState, now: &Launch) -> Vec<Change> {
    // A draft is no earlier version of what follows it.
    let Some(before) = state.launch.as_ref().filter(|before| !before.settings.drafting) else { return Vec::new() };
    let left = state.final_workspace.as_ref();
    let head = &left.unwrap_or(&before.workspace_state).head;
    let changes = [
        (Change::Script, before.script != now.script),
        (Change::Args, before.args != now.args),
        (Change::Head, *head != now.workspace_state.head),
        (Change::Files, left.is_some_and(|left| left.files != now.workspace_state.files)),
    ];
    changes.into_iter().filter_map(|(change, happened)| happened.then_some(change)).collect()
}
