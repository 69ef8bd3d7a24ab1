//! Notices when a script retries a failed call by itself.

use std::{collections::VecDeque, sync::Arc};

use fanfold_core::{Call, CallId, Outcome};

/// Each new call is compared with this many of the latest failures. An older one is never taken for recovered.
const WATCHED_FAILURES: usize = 1_000;

/// A failure that the call `by` seems to have made good. A rehearsal has the last word.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retry {
    pub call: CallId,
    pub by: CallId,
}

/// Failed tries at one thing, oldest first. The third wording of a prompt resembles the first, and need not resemble
/// the second.
pub(crate) type Tries = Vec<(CallId, Arc<Call>)>;

#[derive(Default)]
pub(crate) struct Retries {
    /// Things whose latest try has failed.
    open: VecDeque<Tries>,
    made_good: Vec<Retry>,
}

impl Retries {
    /// The tries that a newly asked call seems to follow. It follows one thing only, so that one success cannot stand
    /// for several identical voters.
    pub fn claim(&mut self, call: &Call) -> Tries {
        let index = self.open.iter().rposition(|tries| tries.iter().any(|(_, failed)| resembles(failed, call)));
        index.and_then(|index| self.open.remove(index)).unwrap_or_default()
    }

    /// The script has been given the outcome of `id`, which followed `tries`.
    pub fn delivered(&mut self, id: CallId, call: Arc<Call>, outcome: &Outcome, mut tries: Tries) {
        if let Outcome::Value(_) = outcome {
            return self.made_good.extend(tries.into_iter().map(|(call, _)| Retry { call, by: id }));
        }
        if self.open.len() == WATCHED_FAILURES {
            self.open.pop_front();
        }
        tries.push((id, call));
        self.open.push_back(tries);
    }

    pub fn take_made_good(&mut self) -> Vec<Retry> {
        std::mem::take(&mut self.made_good)
    }
}

/// Whether `later` asks for the same thing as `failed`, with perhaps a note before or after the prompt.
fn resembles(failed: &Call, later: &Call) -> bool {
    if failed.step != later.step || failed.session != later.session {
        return false;
    }
    let prompt = failed.prompt.as_str();
    // "Task 40" is not "Task 4" with a note.
    let apart =
        |left: &str, right: &str| !(left.ends_with(char::is_alphanumeric) && right.starts_with(char::is_alphanumeric));
    let note_after = || later.prompt.strip_prefix(prompt).is_some_and(|note| apart(prompt, note));
    let note_before = || later.prompt.strip_suffix(prompt).is_some_and(|note| apart(note, prompt));
    (note_after() || note_before()) && failed.schema == later.schema
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_retry_is_the_prompt_with_a_note_before_or_after() {
        let call = |prompt: &str| Call { prompt: prompt.into(), ..Call::default() };
        for retry in ["Task 4", "Task 4 (again)", "Task 4\n\nBe brief.", "Second try: Task 4"] {
            assert!(resembles(&call("Task 4"), &call(retry)), "{retry}");
        }
        for other in ["Task 40", "SubTask 4", "Task", "Do Task 4 now"] {
            assert!(!resembles(&call("Task 4"), &call(other)), "{other}");
        }
        assert!(!resembles(&call("Task 4"), &Call { schema: Some(Arc::new(true.into())), ..call("Task 4") }));
    }
}
