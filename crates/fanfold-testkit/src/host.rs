//! A stand-in for the engine, for testing a back end alone.

use async_trait::async_trait;
use fanfold_core::{Activity, Bill, Cost, Footprint, Halt, Host, Posting, Turn};
use tokio::sync::{Notify, watch};

/// Keeps all that a back end tells it.
///
/// It serves one job at a time, and panics unless reservations and bills alternate. Dropping it with a reservation
/// still open fails the test.
#[derive(Default)]
pub struct RecordingHost {
    recording: watch::Sender<Recording>,
    orders: watch::Sender<Orders>,
    hurry: Notify,
}

/// What a back end has told its host, each in order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Recording {
    pub turns: Vec<Turn>,
    /// One for each turn.
    pub footprints: Vec<Footprint>,
    /// How many of the turns the back end has waited to be durable.
    pub durable_turns: usize,
    /// Only those that were granted.
    pub reservations: Vec<Reservation>,
    pub bills: Vec<Bill>,
    pub activities: Vec<Activity>,
    pub notices: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reservation {
    pub least: Cost,
    pub most: Cost,
    pub granted: Cost,
}

#[derive(Clone, Copy, Default)]
struct Orders {
    paused: bool,
    cancelled: bool,
    largest_grant: Option<Cost>,
}

impl Recording {
    /// All the footprints as one.
    pub fn footprint(&self) -> Footprint {
        let mut whole = Footprint::default();
        self.footprints.iter().for_each(|footprint| whole.absorb(footprint));
        whole
    }

    pub fn spent(&self) -> Cost {
        self.bills.iter().map(|bill| bill.cost).sum()
    }

    fn has_open_reservation(&self) -> bool {
        self.reservations.len() > self.bills.len()
    }
}

impl RecordingHost {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn recording(&self) -> Recording {
        self.recording.borrow().clone()
    }

    /// Resolves once the recording meets `condition`.
    pub async fn until(&self, condition: impl FnMut(&Recording) -> bool) {
        self.recording.subscribe().wait_for(condition).await.expect("the host holds the sender");
    }

    /// Grants no more than this to one request. A request that needs more is stopped, as at a ceiling.
    pub fn limit_grants(&self, largest: Cost) {
        self.orders.send_modify(|orders| orders.largest_grant = Some(largest));
    }

    pub fn pause(&self) {
        self.orders.send_modify(|orders| orders.paused = true);
    }

    pub fn cancel(&self) {
        self.orders.send_modify(|orders| (orders.paused, orders.cancelled) = (true, true));
    }

    /// Ends the current wait, or the next one if the back end has announced a wait and not yet begun it.
    pub fn hurry(&self) {
        self.hurry.notify_one();
    }

    async fn ordered(&self, condition: impl FnMut(&Orders) -> bool) {
        self.orders.subscribe().wait_for(condition).await.expect("the host holds the sender");
    }
}

#[async_trait]
impl Host for RecordingHost {
    async fn reserve(&self, least: Cost, most: Cost) -> Result<Cost, Halt> {
        assert!(least <= most, "a reservation's least, {least}, is above its most, {most}");
        assert!(!self.recording.borrow().has_open_reservation(), "the last reservation was never settled");
        let orders = *self.orders.borrow();
        let granted = orders.largest_grant.map_or(most, |largest| largest.min(most));
        if orders.paused || granted < least {
            return Err(Halt::Stopped);
        }
        self.recording.send_modify(|recording| recording.reservations.push(Reservation { least, most, granted }));
        self.durable().await?;
        Ok(granted)
    }

    fn settle(&self, bill: Bill) {
        assert!(self.recording.borrow().has_open_reservation(), "a bill came with no reservation: {bill:?}");
        self.recording.send_modify(|recording| recording.bills.push(bill));
    }

    fn record(&self, turn: Turn, footprint: Footprint) {
        self.recording.send_modify(|recording| {
            recording.turns.push(turn);
            recording.footprints.push(footprint);
        });
    }

    async fn durable(&self) -> Result<(), Halt> {
        self.recording.send_modify(|recording| recording.durable_turns = recording.turns.len());
        Ok(())
    }

    fn progress(&self, activity: Activity) {
        self.recording.send_modify(|recording| recording.activities.push(activity));
    }

    fn notice(&self, text: String) {
        self.recording.send_modify(|recording| recording.notices.push(text));
    }

    async fn paused(&self) {
        self.ordered(|orders| orders.paused).await;
    }

    async fn cancelled(&self) {
        self.ordered(|orders| orders.cancelled).await;
    }

    async fn hurried(&self) {
        self.hurry.notified().await;
    }

    fn post(&self, _: Option<Posting>, _: Cost) {
        panic!("a back end that posts its calls must be tested with the engine");
    }

    async fn allow(&self, _: Cost, _: Cost) -> Result<Cost, Halt> {
        panic!("only a posting has an allowance");
    }
}

impl Drop for RecordingHost {
    fn drop(&mut self) {
        let settled = !self.recording.borrow().has_open_reservation();
        assert!(settled || std::thread::panicking(), "the last reservation was never settled");
    }
}
