//! Steering a live run.

use fanfold_core::{CallId, Cause, Ending, Event, Failure, Outcome, Pause};

use super::{Command, Engine, Now, Signal, jobs::Intent};

impl Engine {
    /// Carries out a command. Either way, the answer is a sentence for the user.
    pub fn command(&mut self, command: Command, now: Now) -> Result<String, String> {
        self.pass_time(now);
        let answer = match command {
            // An answer is worth keeping even if only a later leg will hear of it.
            Command::Answer(call, answer) => self.answer(call, answer),
            Command::Attend(attended) => {
                self.questions.attended = attended;
                Ok("noted".into())
            }
            _ if !self.script_listens() => Ok("the run is already ending".into()),
            Command::Pause(None) => {
                self.again = None;
                self.emit(Event::Held { call: None });
                self.pause(Pause::User);
                Ok("pausing once the requests and commands under way have finished".into())
            }
            Command::Stop(None) => {
                self.emit(Event::Held { call: None });
                self.end(Ending::Interrupted);
                Ok("stopping".into())
            }
            Command::Retry(None) => Ok(self.retry_all()),
            Command::Pause(Some(call)) => self.hold(call),
            Command::Stop(Some(call)) => self.give_up(call),
            Command::Retry(Some(call)) => self.retry(call),
        };
        self.advance();
        answer
    }

    fn hold(&mut self, call: CallId) -> Result<String, String> {
        let waits = self.dequeue(call) || self.held.contains(&call);
        if !waits && !self.halt(call, Intent::Hold) {
            return Err(format!("{call} is not running or waiting to run"));
        }
        self.emit(Event::Held { call: Some(call) });
        if waits {
            self.enqueue(call);
        }
        Ok(format!("{call} is paused until you retry it"))
    }

    fn release(&mut self, call: CallId) {
        if self.past.state.held.contains(&call) {
            self.emit(Event::Released { call });
        }
        if self.held.remove(&call) {
            self.enqueue(call);
        }
    }

    fn give_up(&mut self, call: CallId) -> Result<String, String> {
        let failure = Failure::new(Cause::Stopped, "the user stopped it");
        if self.dequeue(call) || self.held.remove(&call) {
            self.conclude_call(call, Outcome::Failure(failure));
        } else if !self.halt(call, Intent::Fail(failure)) {
            return Err(format!("{call} is not running or waiting to run"));
        }
        let is_step = self.past.history.record(call).step;
        Ok(format!("{call} is stopped, and {}", if is_step { "throws" } else { "gives null" }))
    }

    fn retry(&mut self, call: CallId) -> Result<String, String> {
        self.release(call);
        if self.dequeue(call) {
            self.enqueue(call);
        } else if !self.halt(call, Intent::Restart) {
            self.past.state.call(call).ok_or_else(|| format!("this run has no call {call}"))?;
            self.go_again(vec![call]);
            return Ok(format!("{call} runs again once the requests and commands under way have finished"));
        }
        Ok(format!("{call} goes on from its last turn"))
    }

    fn retry_all(&mut self) -> String {
        self.past.state.held.clone().into_iter().for_each(|call| self.release(call));
        self.signal_all(Signal::Hurry);
        let failed: Vec<_> = self.past.state.failures().filter_map(|failure| failure.call).collect();
        if failed.is_empty() {
            return "nothing has failed; calls that were waiting try again now".into();
        }
        self.go_again(failed);
        "failed calls run again once the requests and commands under way have finished".into()
    }

    /// The script has had these calls' outcomes and cannot be given others, so it must run again from the top.
    fn go_again(&mut self, calls: Vec<CallId>) {
        self.again.get_or_insert_default().extend(calls);
        self.pause(Pause::User);
    }
}
