//! Waiting for a run, with progress notifications.

use std::time::{Duration, Instant};

use rmcp::model::ProgressNotificationParam;
use serde::Deserialize;
use serde_json::Value;

use super::{Context, Server, report};
use crate::{error::Result, runs::Follower, ui::format};

const POLL: Duration = Duration::from_millis(50);
/// Codex gives a call up after 300 s.
const USUAL_SECONDS: u64 = 240;
/// Progress is told at most once in the first, and at least once in the second.
const LEAST_GAP: Duration = Duration::from_secs(1);
const LONGEST_GAP: Duration = Duration::from_secs(15);
/// A question usually pauses the run, and that is the report to give.
const QUESTION_GRACE: Duration = Duration::from_secs(3);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Request {
    run_id: String,
    timeout_seconds: Option<u64>,
}

impl Server {
    pub(super) async fn wait(&self, request: Request, context: &Context) -> Result<Value> {
        let mut follower = Follower::new(self.find(&request.run_id)?)?;
        let (began, patience) = (Instant::now(), Duration::from_secs(request.timeout_seconds.unwrap_or(USUAL_SECONDS)));
        let (mut asking_since, mut told_at, mut has_news) = (None::<Instant>, None::<Instant>, false);
        let mut notifications = 0.0;
        loop {
            if follower.poll()? {
                has_news = true;
                let is_asking = follower.state().open_questions().next().is_some();
                asking_since = is_asking.then(|| asking_since.unwrap_or_else(Instant::now));
            }
            let has_question = asking_since.is_some_and(|since| since.elapsed() >= QUESTION_GRACE);
            if !follower.is_live() || has_question || began.elapsed() >= patience || context.ct.is_cancelled() {
                // Now, since a run that is deleted first counts at all that it might have spent.
                drop(self.purse().and_then(|mut purse| purse.settle(|run| !run.is_live())));
                return report::of(follower.run(), follower.state(), false);
            }
            let is_due = told_at.is_none_or(|at| at.elapsed() >= if has_news { LEAST_GAP } else { LONGEST_GAP });
            if let (Some(token), true) = (context.meta.get_progress_token(), is_due) {
                let state = follower.state();
                let message = format!("{} · {}", format::agents(state.counts()), format::cost(&state.ledger));
                // Progress must grow with each notification, and the agents that are done may not have.
                notifications += 1.0;
                let progress = ProgressNotificationParam::new(token, notifications).with_message(message);
                drop(context.peer.notify_progress(progress).await);
                (told_at, has_news) = (Some(Instant::now()), false);
            }
            tokio::time::sleep(POLL).await;
        }
    }
}
