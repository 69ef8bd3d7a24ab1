//! Giving a worker money and orders, and ending a posting that has no worker to do so.

use std::{sync::atomic::Ordering, time::Duration};

use fanfold_core::{Cost, Halt};
use tokio::time::{Instant, sleep};

use super::Follower;
use crate::{
    connection::Fault,
    wire::{Entry, Level, Report},
};

/// How long a call goes without news before it looks for some.
const LULL: Duration = Duration::from_secs(1);
/// How long a worker that is told to cancel gets to say what it had spent and changed.
const CANCEL_GRACE: Duration = Duration::from_secs(5);
const SILENCES_BEFORE_GIVING_UP: u32 = 3;

impl Follower<'_> {
    pub(super) async fn steer(&mut self) -> Result<(), Fault> {
        let account = self.mark.account;
        let is_unfunded = self.orders.allowance(&account) == Cost::ZERO;
        if let (Some((least, most)), true, Level::Go) = (self.mark.wants, is_unfunded, self.orders.level) {
            self.link.starving.fetch_add(1, Ordering::Relaxed);
            match self.host.allow(least, most).await {
                Ok(cost) => (self.orders.limit, self.orders.asks) = (account.spent + cost, account.asks),
                Err(_) => self.orders.level = Level::Pause,
            }
            self.link.starving.fetch_sub(1, Ordering::Relaxed);
            self.mark.wants = None;
        }
        if self.orders.level != Level::Go && self.is_forsaken() {
            self.write(Report::Ended(Err(Halt::Stopped))).await?;
            return self.link.queue.withdraw(&self.link.channel.name, &self.mark.posting).await;
        }
        if self.given != Some(self.orders) {
            self.link.channel.order(&self.mark.posting, self.orders).await?;
            self.given = Some(self.orders);
        }
        tokio::select! {
            biased;
            () = self.host.cancelled(), if self.orders.level < Level::Cancel => self.orders.level = Level::Cancel,
            () = self.host.paused(), if self.orders.level < Level::Pause => self.orders.level = Level::Pause,
            Some(message) = self.deliveries.recv() => self.receive(message).await?,
            () = self.host.hurried() => self.orders.hurries += 1,
            () = sleep(LULL) => self.look_around().await?,
        }
        Ok(())
    }

    fn is_forsaken(&mut self) -> bool {
        let cancelled_at =
            (self.orders.level == Level::Cancel).then(|| *self.cancelled_at.get_or_insert_with(Instant::now));
        self.mark.worker.is_none()
            || self.silences >= SILENCES_BEFORE_GIVING_UP
            || cancelled_at.is_some_and(|at| at.elapsed() > CANCEL_GRACE)
    }

    async fn look_around(&mut self) -> Result<(), Fault> {
        self.behind = true;
        let is_claimed = self.mark.worker.is_some();
        let is_held = is_claimed && self.link.channel.is_held(&self.mark.posting).await;
        self.silences = if is_held { 0 } else { self.silences + 1 };
        let lack = if is_held || self.orders.level != Level::Go { None } else { self.link.lack(self.pool()).await };
        // A worker may have come and gone during the roll call.
        self.hold_up(lack.filter(|_| self.deliveries.is_empty()));
        // A call in the queue must not sit on money that one in a slot is waiting for.
        let has_money = self.orders.allowance(&self.mark.account) > Cost::ZERO;
        if !is_claimed && has_money && self.link.starving.load(Ordering::Relaxed) > 0 {
            self.write(Report::Wants { least: Cost::ZERO, most: Cost::ZERO }).await?;
        }
        Ok(())
    }

    /// Adds to the log unless a worker does so first, and then reads on either way.
    async fn write(&mut self, report: Report) -> Result<(), Fault> {
        let (channel, after) = (&self.link.channel, self.mark.cursor);
        self.behind = true;
        let entry = channel.pack(&Entry { after, reports: vec![report], change: None }).await?;
        channel.append(&self.mark.posting, after, &entry).await.map(drop)
    }
}
