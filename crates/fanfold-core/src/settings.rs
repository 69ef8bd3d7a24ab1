//! The operator's choices for a run. A resume remembers them, and its flags override them.

use serde::{Deserialize, Serialize};

use crate::{Cost, Effort, Policy};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    pub dry_run: bool,
    /// The script only drafts a workflow, so what it returns is no result, and waits for approval.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub drafting: bool,
    /// The model for calls that name none.
    pub model: Option<String>,
    /// The model for every call, whatever it names.
    pub force_model: Option<String>,
    /// The effort for calls that name none.
    pub effort: Option<Effort>,
    /// The provider that tiers resolve on. Once there is one, it is fixed for the run.
    pub provider: Option<String>,
    /// `None` stands for the default, which a back end may lower to suit the machine.
    pub concurrency: Option<usize>,
    pub no_project_config: bool,
    /// The commit that the project's files come from. A journal holds its id, however it was named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_from: Option<String>,
    /// Output tokens, as the script's `budget` sees them.
    pub budget: Option<u64>,
    pub max_cost: Cost,
    /// `None` stands for the default, which depends on whether the run costs money.
    pub max_agents: Option<u64>,
    pub tolerate: Tolerance,
    pub policy: Policy,
    /// The NATS servers through which calls go to workers. Never with a login.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nats: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub series: Option<Membership>,
}

/// A run's place in a series of recurring runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Membership {
    pub id: String,
    /// The series' ceiling for any 24 hours. Each leg's `max_cost` comes from what is left of it.
    pub daily: Cost,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            dry_run: false,
            drafting: false,
            model: None,
            force_model: None,
            effort: None,
            provider: None,
            concurrency: None,
            no_project_config: false,
            config_from: None,
            budget: None,
            max_cost: Cost::from_dollars(50.0),
            max_agents: None,
            tolerate: Tolerance::Count(0),
            policy: Policy::default(),
            nats: None,
            series: None,
        }
    }
}

impl Settings {
    /// Agents mostly wait, so the default does not depend on the number of cores.
    pub fn slots(&self) -> usize {
        self.concurrency.unwrap_or(32)
    }

    /// Where no cost ceiling would stop a runaway script, the agent ceiling has to.
    pub fn agent_ceiling(&self, metered: bool) -> u64 {
        self.max_agents.unwrap_or(if metered { 100_000 } else { 1_000 })
    }
}

/// How many losses still give exit code 0.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tolerance {
    Count(usize),
    /// Of the run's agents.
    Percent(f64),
}

impl Tolerance {
    pub fn covers(self, losses: usize, agents: usize) -> bool {
        match self {
            Self::Count(count) => losses <= count,
            Self::Percent(percent) => losses as f64 * 100.0 <= percent * agents as f64,
        }
    }
}
