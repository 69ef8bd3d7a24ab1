//! The only record of a run. Journals store these, so a field's name and meaning must never change.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::{
    Activity, Bill, Branch, CallId, Cause, Cost, Denial, Digest, Ending, Footprint, Outcome, Posting, Question,
    ScriptError, Settings, Status, is_default, report::AgentCounts,
};

/// An event's place in its run, from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Seq(pub u64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamped {
    pub seq: Seq,
    /// Milliseconds since the Unix epoch.
    pub at: u64,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Event {
    /// A leg began: the script runs from the top.
    Launched(Box<Launch>),
    /// The script used a child workflow, whose text the journal keeps under `source`.
    Loaded {
        reference: String,
        path: PathBuf,
        source: Digest,
    },
    Phase {
        title: String,
    },
    Log {
        text: String,
    },
    /// Words from fanfold to the user.
    Notice {
        #[serde(default, skip_serializing_if = "is_default")]
        call: Option<CallId>,
        text: String,
    },
    /// `parallel` or `pipeline` turned the script's own exception into `null`.
    Swallowed {
        error: ScriptError,
    },
    Asked(Asked),
    Started {
        call: CallId,
        attempt: u32,
        model: String,
        /// The attempt goes on from the recorded turns. Otherwise it begins a new conversation.
        #[serde(default, skip_serializing_if = "is_default")]
        continues: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        note: Option<String>,
    },
    /// The attempt that has just started goes without a tool that the call asks for.
    Denied {
        call: CallId,
        denial: Denial,
    },
    /// A request is about to be sent, and can cost this much at most.
    Reserved {
        call: CallId,
        cost: Cost,
    },
    Billed {
        call: CallId,
        #[serde(flatten)]
        bill: Bill,
    },
    /// The call's work on another machine, as far as it is on record.
    Posted {
        call: CallId,
        posting: Option<Posting>,
        #[serde(default, skip_serializing_if = "is_default")]
        lost: Cost,
    },
    /// That work may spend this much more.
    Allowed {
        call: CallId,
        cost: Cost,
    },
    /// A turn joined the call's transcript, under this event's `seq`.
    Recorded {
        call: CallId,
        #[serde(flatten)]
        footprint: Footprint,
    },
    /// A worktree's branch was moved or merged.
    Saved {
        call: CallId,
        branch: Branch,
    },
    Progress {
        call: CallId,
        #[serde(flatten)]
        activity: Activity,
    },
    Ended {
        call: CallId,
        outcome: Outcome,
    },
    /// It cannot start, since a live call holds some of its `files`.
    Blocked {
        call: CallId,
    },
    /// An attempt stopped with the call unfinished.
    Suspended {
        call: CallId,
    },
    /// The user paused this call, or with none asked the whole run to pause or stop.
    Held {
        #[serde(default, skip_serializing_if = "is_default")]
        call: Option<CallId>,
    },
    Released {
        call: CallId,
    },
    TimerFired {
        timer: TimerKey,
    },
    /// The script seems to be retrying the failed `call` with `by`.
    Retried {
        call: CallId,
        by: CallId,
    },
    /// The script returned, and the failure of `call` cost it nothing, thanks to `by`.
    Recovered {
        call: CallId,
        by: CallId,
    },
    /// The run passed the size at which its operator is told what it will cost.
    Grew {
        agents: usize,
        projected: Cost,
    },
    /// The leg ended. The totals spare a list of runs from folding each one.
    Finished {
        ending: Ending,
        status: Status,
        agents: AgentCounts,
        cost: Cost,
        workspace: WorkspaceState,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Launch {
    /// The release of fanfold that ran this leg.
    pub version: String,
    pub name: String,
    /// The titles in `meta.phases`.
    pub phases: Vec<String>,
    /// Where the script was read from. `None` for one that has no file.
    pub script_path: Option<PathBuf>,
    /// The journal keeps the script's text, and the JSON text of the args, under these digests.
    pub script: Digest,
    pub args: Option<Digest>,
    pub settings: Settings,
    pub workspace: PathBuf,
    pub workspace_state: WorkspaceState,
    /// What differs from the leg before.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changes: Vec<Change>,
    /// Calls that the operator wants done again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub redo: Vec<CallId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep_stale: bool,
    /// What a leg that nobody asked for in full leaves as it is: failures that replay, and calls that stay paused.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep_failed: Vec<CallId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub held: Vec<CallId>,
}

/// Enough about a workspace to tell later whether someone has changed it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkspaceState {
    /// The commit that is checked out, if this is a git repository.
    #[serde(skip_serializing_if = "is_default")]
    pub head: Option<String>,
    /// Stands for every file that is not ignored. Taken only when some result depends on it, since it takes a scan.
    #[serde(skip_serializing_if = "is_default")]
    pub files: Option<Digest>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Script,
    Args,
    /// Another commit is checked out.
    Head,
    /// Files changed after the run ended.
    Files,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Script => "the script has changed since this run last ran",
            Self::Args => "the args have changed since this run last ran",
            Self::Head => "the repository has changed since this run last ran: another commit is checked out",
            Self::Files => "files in the workspace have changed since this run ended",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Asked {
    pub call: CallId,
    pub key: Digest,
    #[serde(default, skip_serializing_if = "is_default")]
    pub label: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub phase: Option<String>,
    /// The start of the prompt, for a call with no label.
    #[serde(default, skip_serializing_if = "is_default")]
    pub excerpt: String,
    /// The call whose result led the script to ask.
    #[serde(default, skip_serializing_if = "is_default")]
    pub after: Option<CallId>,
    /// It needs no model, and is not counted among the agents.
    #[serde(default, skip_serializing_if = "is_default")]
    pub step: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub question: Option<Box<Question>>,
    /// The send whose conversation it continues.
    #[serde(default, skip_serializing_if = "is_default")]
    pub follows: Option<CallId>,
    #[serde(flatten)]
    pub reason: Reason,
}

impl Asked {
    /// The label, or the start of the prompt.
    pub fn title(&self) -> &str {
        self.label.as_deref().unwrap_or(&self.excerpt)
    }
}

/// Why a call is answered from the journal, or why it runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum Reason {
    Reused,
    /// It is stale, and the operator accepts its result as it is.
    Kept {
        staleness: Staleness,
    },
    New,
    /// It is new, and takes the label of a recorded call that the script has not asked for.
    Changed {
        was: CallId,
    },
    Unfinished,
    Failed {
        cause: Cause,
    },
    Stale {
        staleness: Staleness,
    },
    Redo,
}

impl Reason {
    /// Whether the journal answers the call.
    pub fn replays(&self) -> bool {
        matches!(self, Self::Reused | Self::Kept { .. })
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reused => f.write_str("its result is recorded"),
            Self::Kept { staleness } => write!(f, "--keep-stale accepts it, although {staleness}"),
            Self::New => f.write_str("it is new"),
            Self::Changed { was } => write!(f, "its prompt or options differ from those of {was}"),
            Self::Unfinished => f.write_str("it did not finish"),
            Self::Failed { cause } => write!(f, "it failed with {cause}"),
            Self::Stale { staleness } => write!(f, "it is stale: {staleness}"),
            Self::Redo => f.write_str("it was named with --redo"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "why", rename_all = "snake_case")]
pub enum Staleness {
    Overwritten { by: CallId, path: String },
    NowAllowed,
    WorkspaceChanged,
    Superseded,
    Diverged { after: CallId },
    Outdated { by: CallId },
}

impl fmt::Display for Staleness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Overwritten { by, path } if Footprint::local(path) == Footprint::ANYWHERE => {
                write!(f, "{by} may have changed any file since")
            }
            Self::Overwritten { by, path } => write!(f, "{by} has changed {} since", Footprint::local(path)),
            Self::Diverged { after } => write!(f, "it continues {after}, which has run again since"),
            Self::Outdated { by } => write!(f, "it was answered before {by} ran"),
            Self::NowAllowed => f.write_str("it was denied something that is now allowed"),
            Self::WorkspaceChanged => f.write_str("it saw a command fail, and the workspace has changed since"),
            Self::Superseded => f.write_str("it wrote files, and another version of the script has finished since"),
        }
    }
}

/// What makes a timer the same one on resume: the delivery that led to it, its delay, and its place among its equals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TimerKey {
    pub after: Seq,
    pub ms: u64,
    pub nth: u32,
}
