//! A leg that spends and changes nothing. It shows what a resume would do, and whether a failure was really retried.
//!
//! A call that would run is given a stand-in: the outcome and the writes that it had last time, or a dry run's answer.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use fanfold_core::{
    Action, Asked, Call, CallId, Cause, Ending, Event, Failure, Footprint, Halt, Outcome, Plan, Reason, Schema, Turn,
};
use serde_json::Value;

use super::{Leg, Link, Surroundings};
use crate::{Effect, Engine, History, Input, Journal, JournalError, Now, Report, Retry, Setup, Start};

/// Stand-ins may never meet a loop's goal, so a rehearsal ends after this many calls beyond those on record.
const MOST_NEW_CALLS: u64 = 10_000;
/// A launch waits for its foresight, so that looks only this many steps of the script beyond those on record.
const MOST_FORESEEN_STEPS: usize = 200;

pub struct Rehearsal {
    /// In the order asked.
    pub calls: Vec<RehearsedCall>,
    pub ending: Ending,
}

pub struct RehearsedCall {
    pub asked: Asked,
    /// It was asked after a stand-in was given, so the real leg may differ.
    pub provisional: bool,
    /// It is a command that was cut off, and that will throw and not run.
    pub in_doubt: bool,
}

/// How far a rehearsal got.
struct Course {
    calls: Vec<RehearsedCall>,
    /// Those that would run.
    live: Vec<Arc<Call>>,
    ending: Option<Ending>,
}

pub async fn rehearse(leg: Leg, journal: &Journal, site: Arc<dyn Surroundings>) -> Result<Rehearsal, JournalError> {
    let Course { calls, ending, .. } = play(leg, journal, site, usize::MAX).await?;
    Ok(Rehearsal { calls, ending: ending.expect("nothing cuts it short") })
}

/// The first calls that the leg is likely to run.
pub async fn foresee(leg: Leg, journal: &Journal, site: Arc<dyn Surroundings>) -> Result<Vec<Arc<Call>>, JournalError> {
    let most_steps = leg.past.history.records.len() + MOST_FORESEEN_STEPS;
    Ok(play(leg, journal, site, most_steps).await?.live)
}

async fn play(
    Leg { past, mut launch, script, args, .. }: Leg,
    journal: &Journal,
    surroundings: Arc<dyn Surroundings>,
    mut steps_left: usize,
) -> Result<Course, JournalError> {
    launch.settings.dry_run = true;
    let mut link = Link::new(&past, journal, &launch, surroundings)?;
    let before = past.history.clone();
    let max_agents = before.records.len() as u64 + MOST_NEW_CALLS;
    let planner = Box::new(|_: &_| Ok(Plan { model: String::new() }));
    let mut engine = Engine::new(Setup { past, launch, script, args, planner, max_agents }, Now::default());
    let (mut calls, mut live) = (Vec::new(), Vec::new());
    loop {
        let inputs = match engine.next_effect().expect("with no real waits, the engine always has an effect") {
            Effect::Append(stamped, _) => {
                if let Event::Asked(asked) = stamped.event {
                    calls.push(RehearsedCall { asked, provisional: !live.is_empty(), in_doubt: false });
                }
                vec![Input::Durable(stamped.seq)]
            }
            Effect::Script(_) if steps_left == 0 => return Ok(Course { calls, live, ending: None }),
            Effect::Script(input) => {
                steps_left -= 1;
                vec![Input::Stepped(link.step(input).await.step)]
            }
            Effect::Start(start) if is_in_doubt(&start, journal)? => {
                calls.iter_mut().filter(|call| call.asked.call == start.id).for_each(|call| call.in_doubt = true);
                let failure = Failure::new(Cause::InDoubt, format!("{} is in doubt", start.id));
                vec![Input::Job(start.id, Report::Ended(Err(failure.into())))]
            }
            Effect::Start(start) => {
                live.push(start.call.clone());
                let replaces = engine.past().history.record(start.id).replaces;
                stand_in(&start, replaces, &before).map(|report| Input::Job(start.id, report)).into()
            }
            Effect::Proceed(..) | Effect::Signal(..) => Vec::new(),
            Effect::Conclude(conclusion) => return Ok(Course { calls, live, ending: Some(conclusion.ending) }),
        };
        inputs.into_iter().for_each(|input| engine.handle(input, Now::default()));
    }
}

fn is_in_doubt(start: &Start, journal: &Journal) -> Result<bool, JournalError> {
    let Some(after) = start.conversation.filter(|_| start.call.step.is_some()) else { return Ok(false) };
    Ok(Turn::leave_doubt(&journal.turns(start.id, after)?))
}

fn stand_in(Start { id, call, .. }: &Start, replaces: Option<CallId>, before: &History) -> [Report; 2] {
    let own = before.records.get(id).filter(|record| record.attempts > 0 || record.outcome.is_some());
    let earlier = own.or_else(|| before.records.get(&replaces?));
    let mut wrote: BTreeSet<_> = earlier.into_iter().flat_map(|record| record.wrote.keys().cloned()).collect();
    if let (Some(Action::Write { path, .. }), None) = (call.step.as_deref(), own) {
        wrote.insert(path.trim_start_matches("./").to_owned());
    }
    let result = match earlier.and_then(|record| record.outcome.clone()) {
        Some((_, Outcome::Value(value))) => Ok(value),
        Some((_, Outcome::Failure(failure))) if own.is_some() => Err(Halt::Failed(failure)),
        _ => Ok(match &call.step {
            Some(action) => action.placeholder(),
            None => call.schema.as_deref().map_or_else(|| Value::from("ok"), Schema::fill),
        }),
    };
    [Report::Turn(Turn::Task(String::new()), Footprint { wrote, ..Footprint::default() }), Report::Ended(result)]
}

/// Keeps the retries that really were: had the failed call succeeded, the script would have asked for one call fewer.
///
/// Likeness alone cannot tell a retry from the next of three identical voters, or from the next item in a list.
pub(super) async fn confirm(
    mut retries: Vec<Retry>,
    mut leg: Leg,
    journal: &Journal,
    surroundings: Arc<dyn Surroundings>,
) -> Result<Vec<Retry>, JournalError> {
    leg.launch.changes.clear();
    leg.launch.redo.clear();
    leg.launch.held.clear();
    leg.launch.keep_stale = true;
    let records = &mut leg.past.history.records;
    let mut spare = Vec::new();
    for Retry { call, by } in &retries {
        let (key, outcome) = (records[by].key, records[by].outcome.clone());
        let failed = records.get_mut(call).expect("a retried call is on record");
        if failed.key == key {
            // The two swap records, as on any resume, which leaves the failure over.
            spare.push(*call);
        } else {
            failed.outcome = outcome;
            spare.push(*by);
        }
    }
    let really_asked = leg.past.state.calls().len();
    let Rehearsal { calls, ending: Ending::Returned(_) } = rehearse(leg, journal, surroundings).await? else {
        return Ok(Vec::new());
    };
    let asked: HashSet<_> = calls.iter().map(|call| call.asked.call).collect();
    let mut spare = spare.iter();
    retries.retain(|_| spare.next().is_some_and(|call| !asked.contains(call)));

    // A prompt that quotes the answer is a new call in the rehearsal, so a spare one may only have been replaced.
    let saved = really_asked.saturating_sub(calls.len());
    if saved < retries.len() {
        let is_new = |asked: &&Asked| matches!(asked.reason, Reason::New | Reason::Changed { .. });
        let led_astray: HashSet<_> = calls.iter().map(|call| &call.asked).filter(is_new).map(|new| new.after).collect();
        retries.retain(|retry| !led_astray.contains(&Some(retry.call)) && !led_astray.contains(&Some(retry.by)));
    }
    Ok(if saved < retries.len() { Vec::new() } else { retries })
}
