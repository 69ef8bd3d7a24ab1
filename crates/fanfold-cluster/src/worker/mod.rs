//! The worker: takes tickets from the queue for as long as it has a free slot.

mod scribe;
mod shift;
mod yard;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use async_nats::jetstream::{Context, Message, consumer::PullConsumer};
use fanfold_core::{Backend, Ban, Halt, Host, Job};
use futures_util::StreamExt;
use tokio::{
    sync::{Mutex, Semaphore, watch},
    time::{sleep, timeout},
};
use yard::Yard;

use crate::{Address, Brief, Level, connection::Fault, queue::Queue, roll_call};

const PULL: Duration = Duration::from_secs(2);
const SWEEP_INTERVAL: Duration = Duration::from_secs(2);

/// This machine's keys, config and policy.
pub trait Workshop: Send + Sync {
    /// Gets ready for one leg of a run. `folder` is for it alone, and goes when the run ends. Git, in agents'
    /// commands, must be able to read `depot`. May block.
    fn take_on(&self, brief: Brief, folder: &Path, depot: &Path) -> Result<Arc<dyn Outfit>, String>;
    /// A line for the worker's operator.
    fn log(&self, line: &str);
}

pub trait Outfit: Send + Sync {
    /// Gives the job the policy that holds here, and a back end that keeps to it and to `bans`. The workspace is
    /// empty for an agent with no tools.
    fn equip(&self, job: &mut Job, bans: Vec<Ban>, host: &dyn Host) -> Result<Arc<dyn Backend>, Halt>;
}

pub struct WorkerSetup {
    pub address: Address,
    pub name: String,
    pub pool: String,
    pub slots: usize,
    pub lease: Duration,
    /// For this worker alone.
    pub folder: PathBuf,
    pub workshop: Arc<dyn Workshop>,
}

pub struct Worker {
    setup: WorkerSetup,
    context: Context,
    /// By channel.
    yards: Mutex<HashMap<String, Arc<Yard>>>,
    level: watch::Receiver<Level>,
}

impl Worker {
    /// Works until `level` is raised, and then hands its calls back as each reaches the end of a turn. Fails with the
    /// cause and the remedy.
    pub async fn serve(setup: WorkerSetup, mut level: watch::Receiver<Level>) -> Result<(), String> {
        let context = setup.address.connect().await?;
        let worker = Arc::new(Self { setup, context, yards: Mutex::default(), level: level.clone() });
        let WorkerSetup { address, name, pool, slots, workshop, .. } = &worker.setup;
        let consumer = worker.consumer().await.map_err(|fault| format!("cannot use {}: {fault}", address.servers))?;
        let room = Arc::new(Semaphore::new(*slots));
        workshop.log(&format!("{name} is ready on {}, with {slots} slots in the pool {pool}", address.servers));
        tokio::select! {
            _ = level.wait_for(|level| *level != Level::Go) => {}
            () = roll_call::attend(worker.context.client(), pool.clone()) => {}
            () = worker.take_tickets(consumer, &room) => {}
            () = worker.sweep() => {}
        }
        workshop.log("draining: calls go back to the queue once the requests and commands under way have finished");
        tokio::select! {
            _ = room.acquire_many(*slots as u32) => drop(timeout(PULL, worker.context.client().flush()).await),
            _ = level.wait_for(|level| *level == Level::Cancel) => {}
        }
        Ok(())
    }

    async fn consumer(&self) -> Result<PullConsumer, Fault> {
        Queue::open(&self.context).await?.consumer(&self.setup.pool, self.setup.lease).await
    }

    /// One at a time, so that calls spread evenly and none waits in a busy worker's buffer.
    async fn take_tickets(self: &Arc<Self>, mut consumer: PullConsumer, room: &Arc<Semaphore>) {
        while let Ok(slot) = room.clone().acquire_owned().await {
            match pull(&consumer).await {
                Ok(Some(ticket)) => {
                    let worker = self.clone();
                    tokio::spawn(async move {
                        shift::work(&worker, ticket).await;
                        drop(slot);
                    });
                }
                Ok(None) => {}
                // The server may have come back with an empty disk.
                Err(()) => {
                    sleep(PULL / 10).await;
                    consumer = timeout(PULL, self.consumer()).await.ok().and_then(Result::ok).unwrap_or(consumer);
                }
            }
        }
    }

    async fn yard(&self, channel: &str) -> Result<Arc<Yard>, Fault> {
        let mut yards = self.yards.lock().await;
        if !yards.contains_key(channel) {
            yards.insert(channel.into(), Arc::new(Yard::new(&self.context, channel, &self.setup.folder).await?));
        }
        Ok(yards[channel].clone())
    }

    /// Deletes what is kept for runs that have ended.
    async fn sweep(&self) {
        loop {
            sleep(SWEEP_INTERVAL).await;
            let names: Vec<_> = self.yards.lock().await.keys().cloned().collect();
            for name in names {
                let Ok(yard) = self.yard(&name).await else { continue };
                if matches!(yard.channel.exists().await, Ok(false)) {
                    let mut yards = self.yards.lock().await;
                    // No call is using it.
                    if Arc::strong_count(&yard) == 2 {
                        yards.remove(&name);
                        drop(yards);
                        yard.clear().await;
                    }
                }
            }
        }
    }
}

async fn pull(consumer: &PullConsumer) -> Result<Option<Message>, ()> {
    let mut batch = consumer.batch().max_messages(1).expires(PULL).messages().await.map_err(drop)?;
    timeout(PULL * 2, batch.next()).await.map_err(drop)?.transpose().map_err(drop)
}
