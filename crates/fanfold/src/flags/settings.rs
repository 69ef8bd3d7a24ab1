//! The flags that choose a run's models, ceilings and permissions.

use std::path::PathBuf;

use fanfold_cluster::Address;
use fanfold_core::{Cost, Effort, Membership, Policy, Rule, Sandbox, Settings, Tolerance};

use super::values::{count, dollars, effort, folder, tolerance, variable_name};

#[derive(clap::Args, Default)]
pub struct SettingsFlags {
    /// The model for calls that name none: a tier, a vendor's id, or provider/model [default: sonnet]
    #[arg(long, help_heading = "Models and ceilings")]
    model: Option<String>,
    /// The model for every call, whatever the script names
    #[arg(long, value_name = "MODEL", help_heading = "Models and ceilings")]
    force_model: Option<String>,
    /// Where tiers resolve [default: the first provider that is set up]
    #[arg(long, value_name = "NAME", help_heading = "Models and ceilings")]
    provider: Option<String>,
    /// The effort for calls that name none: low, medium, high, xhigh or max
    #[arg(long, value_parser = effort, help_heading = "Models and ceilings")]
    effort: Option<Effort>,
    /// How many agents may work at once [default: 32, or as many coding programs as memory holds]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Models and ceilings")]
    concurrency: Option<u32>,
    /// Pause before the run can cost more than this [default: 50]
    #[arg(long, value_name = "DOLLARS", value_parser = dollars, help_heading = "Models and ceilings")]
    max_cost: Option<Cost>,
    /// Pause before starting more agents than this [default: 100000, or 1000 where nothing is metered]
    #[arg(long, value_name = "N", value_parser = count, help_heading = "Models and ceilings")]
    max_agents: Option<u64>,
    /// The script's `budget`, in output tokens such as 500k. Once it is spent, new calls throw
    #[arg(long, value_name = "TOKENS", value_parser = count, help_heading = "Models and ceilings")]
    budget: Option<u64>,
    /// Exit with 0 if a degraded run lost at most N agents, or N% of them
    #[arg(long, value_name = "N|N%", value_parser = tolerance, help_heading = "Models and ceilings")]
    tolerate: Option<Tolerance>,

    /// Have workers do the calls, through this NATS server, or several with commas
    #[arg(long, value_name = "URL", help_heading = "Workers")]
    nats: Option<Address>,
    /// Do the calls on this machine, in a run that had workers
    #[arg(long, conflicts_with = "nats", help_heading = "Workers")]
    no_nats: bool,

    /// Give agents WebFetch and WebSearch
    #[arg(long, help_heading = "Permissions")]
    allow_web: bool,
    /// Run without the web, even where the script asks for it
    #[arg(long, conflicts_with = "allow_web", help_heading = "Permissions")]
    no_web: bool,
    /// Let commands use the network
    #[arg(long, help_heading = "Permissions")]
    allow_net: bool,
    /// Run commands without the network, even where the script asks for it
    #[arg(long, conflicts_with_all = ["allow_net", "no_sandbox"], help_heading = "Permissions")]
    no_net: bool,
    /// Allow one thing: 'Bash(gh issue list *)' runs such commands outside the sandbox, 'WebFetch(domain:HOST)' fetches
    /// from that host even at a private address, and an `ask` rule of the settings is answered with yes
    #[arg(long, value_name = "RULE", help_heading = "Permissions")]
    allow: Vec<Rule>,
    /// Run without this rule for commands, even where the script asks for it, or without the MCP server in mcp__NAME
    #[arg(long, value_name = "RULE", help_heading = "Permissions")]
    without: Vec<Rule>,
    /// Let agents write in this folder as well as the workspace
    #[arg(long, value_name = "DIR", value_parser = folder, help_heading = "Permissions")]
    allow_write: Vec<PathBuf>,
    /// Pass this environment variable on to commands
    #[arg(long, value_name = "NAME", value_parser = variable_name, help_heading = "Permissions")]
    pass_env: Vec<String>,
    /// Run commands unconfined. Only for a container that is itself disposable
    #[arg(long, help_heading = "Permissions")]
    no_sandbox: bool,
    /// Leave out the project's fanfold.toml, hooks and MCP servers. Its deny rules still hold
    #[arg(long, help_heading = "Permissions")]
    no_project_config: bool,
    /// Take the project's config, settings, workflows and instructions from this commit, and not from the working tree
    #[arg(long, value_name = "REF", help_heading = "Permissions")]
    config_from: Option<String>,
}

impl SettingsFlags {
    /// Overrides the defaults, or what the run remembers. Permissions add up, unless their opposite is given.
    pub fn apply(&self, settings: Settings) -> Settings {
        let Policy { allow_web, allow_net, no_web, no_net, rules, without, allow_write, pass_env, sandbox } =
            settings.policy;
        let unconfined = self.no_sandbox || sandbox == Sandbox::Off;
        Settings {
            model: self.model.clone().or(settings.model),
            concurrency: self.concurrency.map(|agents| agents as usize).or(settings.concurrency),
            force_model: self.force_model.clone().or(settings.force_model),
            provider: self.provider.clone().or(settings.provider),
            effort: self.effort.or(settings.effort),
            no_project_config: self.no_project_config || settings.no_project_config,
            config_from: self.config_from.clone().or(settings.config_from),
            max_cost: self.max_cost.unwrap_or(settings.max_cost),
            series: settings.series.map(|it| Membership { daily: self.max_cost.unwrap_or(it.daily), ..it }),
            max_agents: self.max_agents.or(settings.max_agents),
            budget: self.budget.or(settings.budget),
            tolerate: self.tolerate.unwrap_or(settings.tolerate),
            nats: self.nats.as_ref().map(crate::workers::remember).or(settings.nats).filter(|_| !self.no_nats),
            policy: Policy {
                allow_web: (allow_web || self.allow_web) && !self.no_web,
                allow_net: (allow_net || self.allow_net) && !self.no_net,
                no_web: (no_web || self.no_web) && !self.allow_web,
                no_net: (no_net || self.no_net) && !self.allow_net,
                rules: except(union(rules, &self.allow), &self.without),
                without: union(except(without, &self.allow), &self.without),
                allow_write: union(allow_write, &self.allow_write),
                pass_env: union(pass_env, &self.pass_env),
                sandbox: if unconfined { Sandbox::Off } else { fanfold_tools::available_sandbox() },
            },
            ..settings
        }
    }
}

fn union<T: Clone + Ord>(mut all: Vec<T>, more: &[T]) -> Vec<T> {
    all.extend_from_slice(more);
    all.sort();
    all.dedup();
    all
}

fn except(mut all: Vec<Rule>, others: &[Rule]) -> Vec<Rule> {
    all.retain(|rule| !others.contains(rule));
    all
}
