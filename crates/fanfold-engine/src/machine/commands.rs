//! Steering a live run.

use fanfold_core::{CallId, CallStatus, Cause, Ending, Failure, Outcome, Pause};

use super::{Command, Engine, Now, Signal, jobs::Intent};

impl Engine {
    /// Carries out a command. Either way, the answer is a sentence for the user.
    pub fn command(&mut self, command: Command, now: Now) -> Result<String, String> {
        self.pass_time(now);
        let answer = match command {
            _ if !self.script_listens() => Ok("the run is already ending".into()),
            Command::Pause(None) => {
                self.again = None;
                self.pause(Pause::User);
                Ok("pausing once the requests and commands under way have finished".into())
            }
            Command::Stop(None) => {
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
        if self.dequeue(call) {
            self.held.insert(call);
        } else if !self.halt(call, Intent::Hold) && !self.held.contains(&call) {
            return Err(format!("{call} is not running or waiting to run"));
        }
        Ok(format!("{call} is paused until you retry it"))
    }

    fn give_up(&mut self, call: CallId) -> Result<String, String> {
        let failure = Failure::new(Cause::Stopped, "the user stopped it");
        if self.dequeue(call) || self.held.remove(&call) {
            self.conclude_call(call, Outcome::Failure(failure));
        } else if !self.halt(call, Intent::Fail(failure)) {
            return Err(format!("{call} is not running or waiting to run"));
        }
        Ok(format!("{call} is stopped, and gives null"))
    }

    fn retry(&mut self, call: CallId) -> Result<String, String> {
        if self.dequeue(call) || self.held.remove(&call) {
            self.enqueue(call);
        } else if !self.halt(call, Intent::Restart) {
            let record = self.past.history.records.get(&call).ok_or_else(|| format!("this run has no call {call}"))?;
            self.go_again(record.succeeded().then_some(call));
            return Ok(format!("{call} runs again once the requests and commands under way have finished"));
        }
        Ok(format!("{call} goes on from its last turn"))
    }

    fn retry_all(&mut self) -> String {
        for call in std::mem::take(&mut self.held) {
            self.enqueue(call);
        }
        self.signal_all(Signal::Hurry);
        if self.past.state.calls().any(|call| matches!(call.status, CallStatus::Failed { .. })) {
            self.go_again(None);
            "failed calls run again once the requests and commands under way have finished".into()
        } else {
            "nothing has failed; calls that were waiting try again now".into()
        }
    }

    /// The script has had this call's outcome and cannot be given another, so it must run again from the top.
    fn go_again(&mut self, redo: Option<CallId>) {
        self.again.get_or_insert_default().extend(redo);
        self.pause(Pause::User);
    }
}
