//! `--goal`: a command that exits with 0 once there is nothing more to do.
//!
//! It has the bounds of `fanfold.sh()`, since a goal such as `cargo test` runs code that agents wrote.

use std::future::pending;

use async_trait::async_trait;
use fanfold_core::{
    Action, Activity, Bill, CallId, Cause, CommandLine, Cost, Denial, Footprint, Halt, Host, Policy, Posting, Sh, Turn,
    excerpt,
};
use fanfold_tools::{Access, Errand, Toolbox, Trouble};

use crate::{
    error::{CommandError, Result},
    runs::RunFolder,
    site::Site,
};

/// What a shell gives for a program that it cannot run, or cannot find.
const CANNOT_RUN: [i64; 2] = [126, 127];

pub enum Verdict {
    Met,
    /// With the exit code and the last line of output.
    Unmet(String),
    /// No work by agents is likely to change this.
    Hindered(CommandError),
}

/// `scratch` supplies the command's `/tmp`.
pub async fn judge(command: &str, site: &Site, policy: &Policy, scratch: &RunFolder) -> Verdict {
    let action = Action::Sh(Sh { command: CommandLine::Text(command.into()), cwd: None, stdin: None });
    let errand =
        Errand { id: CallId(0), access: Access { read_only: false }, timeout: None, host: &Alone, announce: &|_| {} };
    let mut footprint = Footprint::default();
    let outcome = Toolbox::new(site.tools(policy, scratch)).step(&action, &errand, &mut footprint).await;
    let hindered = |cause: &str, remedy: &str| {
        Verdict::Hindered(CommandError::refused(format!("the goal cannot be checked: {cause}"), remedy))
    };
    let denied = |Denial { reason, needs, .. }: &Denial| {
        let flag = needs.as_ref().and_then(|needs| needs.flag());
        hindered(reason, &flag.map_or("it has the bounds of an agent's command".into(), |flag| format!("pass {flag}")))
    };
    match outcome {
        Ok(ran) if ran["code"] == 0 => Verdict::Met,
        Ok(ran) => {
            let last_line = |stream: &str| ran[stream].as_str()?.lines().rfind(|line| !line.trim().is_empty());
            let said = last_line("stderr").or(last_line("stdout")).map(|line| format!(": {}", excerpt(line, 200)));
            let account = format!("it exited with {}{}", ran["code"], said.unwrap_or_default());
            match footprint.denials.first() {
                Some(denial) => denied(denial),
                None if CANNOT_RUN.iter().any(|code| ran["code"] == *code) => {
                    hindered(&account, "give --goal a shell command that exits with 0 once the goal is met")
                }
                None => Verdict::Unmet(account),
            }
        }
        Err(Trouble::Denied(denial)) => denied(&denial),
        Err(Trouble::Failed(failure) | Trouble::CutOff(Some(failure))) if failure.cause != Cause::Timeout => {
            hindered(&failure.message, "correct --goal")
        }
        Err(_) => Verdict::Unmet("it did not finish".into()),
    }
}

/// The host of a command that is in no run.
struct Alone;

#[async_trait]
impl Host for Alone {
    async fn reserve(&self, _: Cost, _: Cost) -> Result<Cost, Halt> {
        Err(Halt::Stopped)
    }

    async fn allow(&self, _: Cost, _: Cost) -> Result<Cost, Halt> {
        Err(Halt::Stopped)
    }

    async fn durable(&self) -> Result<(), Halt> {
        Ok(())
    }

    async fn paused(&self) {
        pending().await
    }

    async fn cancelled(&self) {
        pending().await
    }

    async fn hurried(&self) {
        pending().await
    }

    fn settle(&self, _: Bill) {}
    fn record(&self, _: Turn, _: Footprint) {}
    fn progress(&self, _: Activity) {}
    fn notice(&self, _: String) {}
    fn post(&self, _: Option<Posting>, _: Cost) {}
}
