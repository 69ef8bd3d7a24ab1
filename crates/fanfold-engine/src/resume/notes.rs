//! What an agent is told so that it checks earlier work and does not blindly repeat it.

use std::collections::BTreeSet;

use fanfold_core::{Footprint, Outcome, Staleness, excerpt};

use super::{Record, Writes};

/// A longer list would cost tokens and tell the agent no more than `git status` can.
const MOST_PATHS: usize = 30;
const ANSWER_CHARACTERS: usize = 2_000;

/// For a stale writer that continues its conversation.
pub(super) fn what_changed(staleness: &Staleness, record: &Record, writes: &Writes) -> String {
    let news = match staleness {
        Staleness::Overwritten { .. } => {
            format!("Other agents have since changed {}.", list(writes.unseen_by(record).map(|(path, _)| path)))
        }
        Staleness::Diverged { .. } | Staleness::Outdated { .. } => "Earlier work has been done again.".into(),
        Staleness::NowAllowed => "Something that you were denied is now allowed.".into(),
        Staleness::WorkspaceChanged => {
            "The user has since changed the workspace, so a command that failed may now work.".into()
        }
        Staleness::Superseded => {
            "A different version of this workflow has run since, and may have altered your changes.".into()
        }
    };
    format!(
        "This workflow was resumed. {news} Look at the files as they are now, keep the work that still holds, and do \
         only what is missing or has been undone. Then give your final answer again, in full."
    )
}

/// For a new conversation that takes over from one that wrote.
pub(super) fn earlier_work(earlier: &Record) -> Option<String> {
    if earlier.wrote.is_empty() {
        return None;
    }
    let ending = match &earlier.outcome {
        Some((_, Outcome::Value(value))) => {
            let answer = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            format!("It answered: {}", excerpt(&answer, ANSWER_CHARACTERS))
        }
        _ => "It did not finish.".into(),
    };
    Some(format!(
        "An earlier version of this task has already run here, and changed {}. Check what is in place before you \
         change anything, so that nothing is done twice. {ending}",
        list(earlier.wrote.keys().map(String::as_str))
    ))
}

fn list<'a>(paths: impl Iterator<Item = &'a str>) -> String {
    let mut paths: BTreeSet<_> = paths.map(Footprint::local).collect();
    let incomplete = paths.remove(Footprint::ANYWHERE) || paths.len() > MOST_PATHS;
    let named = paths.into_iter().take(MOST_PATHS).collect::<Vec<_>>().join(", ");
    match (named.is_empty(), incomplete) {
        (true, _) => "files that were not recorded".into(),
        (false, true) => format!("{named} and perhaps more"),
        (false, false) => named,
    }
}
