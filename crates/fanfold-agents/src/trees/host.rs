//! The engine, as a job in a worktree sees it.

use std::collections::BTreeSet;

use async_trait::async_trait;
use fanfold_core::{Activity, Bill, CallId, Cost, Footprint, Halt, Host, Posting, Turn};

/// Names paths by their tree, so that work in one tree makes nothing stale in another.
pub(super) struct InTree<'a> {
    pub host: &'a dyn Host,
    pub tree: CallId,
}

#[async_trait]
impl Host for InTree<'_> {
    fn record(&self, turn: Turn, footprint: Footprint) {
        let moved = |paths: &BTreeSet<String>| paths.iter().map(|path| Footprint::in_tree(self.tree, path)).collect();
        // No change to the user's checkout can mend a command that failed here.
        let (read, wrote, command_failed) = (moved(&footprint.read), moved(&footprint.wrote), false);
        self.host.record(turn, Footprint { read, wrote, command_failed, ..footprint });
    }

    async fn reserve(&self, least: Cost, most: Cost) -> Result<Cost, Halt> {
        self.host.reserve(least, most).await
    }

    fn settle(&self, bill: Bill) {
        self.host.settle(bill);
    }

    async fn durable(&self) -> Result<(), Halt> {
        self.host.durable().await
    }

    fn progress(&self, activity: Activity) {
        self.host.progress(activity);
    }

    fn notice(&self, text: String) {
        self.host.notice(text);
    }

    fn post(&self, posting: Option<Posting>, lost: Cost) {
        self.host.post(posting, lost);
    }

    async fn allow(&self, least: Cost, most: Cost) -> Result<Cost, Halt> {
        self.host.allow(least, most).await
    }

    async fn paused(&self) {
        self.host.paused().await;
    }

    async fn cancelled(&self) {
        self.host.cancelled().await;
    }

    async fn hurried(&self) {
        self.host.hurried().await;
    }
}
