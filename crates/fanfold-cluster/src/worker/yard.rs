//! What a worker keeps for one run: its brief, its snapshots, and a folder for each of its calls that run at once.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use async_nats::jetstream::Context;
use fanfold_workspace::{Bundle, Depot, GitError, Replica};
use tokio::sync::Mutex;

use super::{Outfit, Workshop};
use crate::{
    blocking,
    channel::{Channel, parse},
    connection::{Fault, persist},
    wire::{Files, Ticket},
};

const DEPOT: &str = "depot";

pub(super) struct Yard {
    pub channel: Channel,
    folder: PathBuf,
    /// For the latest leg.
    outfit: Mutex<Option<(u64, Arc<dyn Outfit>)>>,
    /// The snapshots that have been fetched.
    received: Mutex<HashSet<String>>,
    /// Folders that no call is using, and how many have been made.
    replicas: Mutex<(Vec<Replica>, usize)>,
}

impl Yard {
    pub async fn new(context: &Context, channel: &str, parent: &Path) -> Result<Self, Fault> {
        Ok(Self {
            channel: Channel::named(context, channel).await?,
            folder: parent.join(channel),
            outfit: Mutex::default(),
            received: Mutex::default(),
            replicas: Mutex::default(),
        })
    }

    pub async fn outfit(&self, ticket: &Ticket, workshop: &Arc<dyn Workshop>) -> Result<Arc<dyn Outfit>, Fault> {
        let mut known = self.outfit.lock().await;
        if let Some((_, outfit)) = known.as_ref().filter(|(leg, _)| *leg == ticket.leg) {
            return Ok(outfit.clone());
        }
        let name = ticket.brief.to_string();
        let brief = parse(&persist(|| self.channel.get(&name)).await?)?;
        let (workshop, folder, depot) = (workshop.clone(), self.folder.join(name), self.folder.join(DEPOT));
        let outfit = blocking(move || workshop.take_on(brief, &folder, &depot)).await.map_err(Fault::Lasting)?;
        Ok(known.insert((ticket.leg, outfit)).1.clone())
    }

    /// A folder with `files`, and on top of them the `changes` that earlier workers made.
    pub async fn replica(&self, files: &Files, changes: Vec<Bundle>) -> Result<Replica, Fault> {
        let origin = files.chain.last().ok_or_else(|| Fault::lasting("the ticket names no snapshot"))?.clone();
        let mut received = self.received.lock().await;
        // Opening it again while git is at work there would cut files short for a moment.
        let depot = self.folder.join(DEPOT);
        let depot = if received.is_empty() { Depot::open(&depot).map_err(trouble)? } else { Depot::at(&depot) };
        for commit in &files.chain {
            if !received.contains(commit) {
                let bundle = Bundle { commit: commit.clone(), bytes: persist(|| self.channel.get(commit)).await? };
                let depot = depot.clone();
                blocking(move || depot.receive(&bundle)).await.map_err(trouble)?;
                received.insert(commit.clone());
            }
        }
        drop(received);
        let idle = {
            let (idle, made) = &mut *self.replicas.lock().await;
            idle.pop().ok_or_else(|| {
                *made += 1;
                // Some tools name things after the folder.
                self.folder.join(made.to_string()).join(files.top.file_name().unwrap_or("work".as_ref()))
            })
        };
        let set = move || {
            changes.iter().try_for_each(|change| depot.receive(change))?;
            let mut replica = idle.or_else(|top| Replica::create(&depot, &top))?;
            replica.set(&origin, changes.last().map_or(&origin, |change| &change.commit))?;
            Ok(replica)
        };
        blocking(set).await.map_err(trouble)
    }

    /// All of its changes must have been taken.
    pub async fn give_back(&self, replica: Replica) {
        self.replicas.lock().await.0.push(replica);
    }

    pub async fn clear(&self) {
        let folder = self.folder.clone();
        drop(blocking(move || fanfold_workspace::remove_folder(&folder)).await);
    }
}

fn trouble(error: GitError) -> Fault {
    Fault::Lasting(format!("the workspace cannot be unpacked: {error}"))
}
