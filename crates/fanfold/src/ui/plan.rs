//! What a resume would do.

use std::collections::HashSet;

use fanfold_core::{Cause, Ending, RunState};
use fanfold_engine::{Rehearsal, RehearsedCall};
use serde_json::json;

use super::{Table, Ui, clean, clean_line, format};
use crate::error::Result;

impl Ui {
    pub fn plan(
        &self,
        id: &str,
        Rehearsal { calls, ending }: &Rehearsal,
        before: &RunState,
        as_json: bool,
    ) -> Result<()> {
        let reused = calls.iter().filter(|call| call.asked.reason.replays()).count();
        let to_run = calls.iter().filter(|call| action(call) == "run").count();
        let asked: HashSet<_> = calls.iter().map(|call| call.asked.call).collect();
        let unasked: Vec<_> = before.calls().map(|call| call.id()).filter(|id| !asked.contains(id)).collect();
        let cut_short = match ending {
            Ending::Failed(error) => Some(error.to_string()),
            Ending::Paused(pause) => Some(pause.to_string()),
            Ending::Returned(_) | Ending::Interrupted => None,
        };
        if as_json {
            let calls: Vec<_> = calls.iter().map(as_value).collect();
            let plan = json!({ "runId": id, "reuse": reused, "run": to_run, "calls": calls, "notAsked": unasked, "error": cut_short });
            return self.print_json(&plan);
        }

        let paint = self.out;
        let mut table = Table::new(paint, &["call", "label", "action", "why"]);
        for call @ RehearsedCall { asked, provisional, .. } in calls {
            let mark = if *provisional { "*" } else { "" };
            let action = if asked.reason.replays() { paint.good(action(call)) } else { paint.warn(action(call)) };
            let title = clean_line(asked.title(), format::TITLE_WIDTH);
            table.row(vec![asked.call.to_string(), title, action + mark, clean(&why(call))]);
        }
        let mut lines = vec![table.render(), String::new()];
        if calls.iter().any(|call| call.provisional) {
            lines.push(paint.dim("* If the calls that run before it answer and write as they did last time."));
        }
        lines.extend(cut_short.map(|why| format!("The plan ends early: {}", clean(&why))));
        if !unasked.is_empty() {
            lines.push(format!("The script did not ask for {}.", format::count(unasked.len(), "recorded call")));
        }
        lines.push(format!("{reused} would be reused and {to_run} would run. Nothing was spent or changed."));
        self.print(&lines.join("\n"))
    }
}

fn action(call: &RehearsedCall) -> &'static str {
    match (call.in_doubt, call.asked.reason.replays()) {
        (true, _) => "throw",
        (_, true) => "reuse",
        (_, false) => "run",
    }
}

fn why(RehearsedCall { asked, in_doubt, .. }: &RehearsedCall) -> String {
    let doubt = || format!("it was cut off and may have taken effect; --redo {} runs it again", asked.call);
    if *in_doubt { doubt() } else { asked.reason.to_string() }
}

fn as_value(call @ RehearsedCall { asked, provisional, in_doubt }: &RehearsedCall) -> serde_json::Value {
    let reason = if *in_doubt { json!(Cause::InDoubt) } else { json!(asked.reason)["reason"].take() };
    json!({
        "call": asked.call,
        "label": asked.title(),
        "action": action(call),
        "reason": reason,
        "message": why(call),
        "provisional": provisional,
    })
}
