//! What the calls of one leg share: the connection, the run's stream, and the folder in which it keeps snapshots.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, atomic::AtomicUsize},
    time::Duration,
};

use async_nats::jetstream::Context;
use fanfold_core::{Cost, Digest};
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use super::{ClusterSetup, Custodian, feed::Feed, shipping::Shipping};
use crate::{
    Address, blocking,
    channel::Channel,
    connection::{Fault, persist},
    queue::Queue,
    roll_call,
};

/// In the run's folder, for as long as the server has anything of the run.
const FOLDER: &str = "workers";
const NAME_FILE: &str = "stream";
const ROLL_CALL_INTERVAL: Duration = Duration::from_secs(2);
const CLOSE_PATIENCE: Duration = Duration::from_secs(20);

pub(super) struct Link {
    pub channel: Channel,
    pub queue: Queue,
    pub feed: Feed,
    pub shipping: Shipping,
    pub custodian: Arc<dyn Custodian>,
    pub brief: Digest,
    pub leg: u64,
    /// An allowance that was given under another must be taken back.
    pub max_cost: Cost,
    /// Where the changes of a call that met a conflict are kept.
    pub conflicts: PathBuf,
    /// How many calls are waiting for money.
    pub starving: AtomicUsize,
    servers: String,
    /// The latest roll call of each pool.
    lacks: Mutex<HashMap<String, (Instant, Option<String>)>>,
}

impl Link {
    /// Fails with the cause and the remedy.
    pub async fn open(setup: &ClusterSetup) -> Result<Self, String> {
        let context = setup.address.connect().await?;
        let opened = Self::on(&context, setup).await;
        opened.map_err(|fault| format!("the run cannot be set up on {}: {fault}", setup.address.servers))
    }

    async fn on(context: &Context, setup: &ClusterSetup) -> Result<Self, Fault> {
        let (queue, folder) = (Queue::open(context).await?, setup.folder.join(FOLDER));
        let channel = match earlier_channel(context, &folder).await? {
            Some(channel) if persist(|| channel.exists()).await? => channel,
            // Under a new name, so that no bookmark, and no worker, takes it for a stream that was lost.
            earlier => {
                if let Some(channel) = earlier {
                    remove(&channel, &queue).await?;
                }
                let id: String = setup.run_id.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
                let name = format!("{id}-{:08x}", fastrand::u32(..));
                fs::create_dir_all(&folder)
                    .and_then(|()| fs::write(folder.join(NAME_FILE), &name))
                    .map_err(Fault::lasting)?;
                Channel::named(context, &name).await?
            }
        };
        let feed = Feed::start(channel.open().await?);
        let custodian = setup.custodian.clone();
        let brief = blocking(move || serde_json::to_vec(&custodian.brief())).await.map_err(Fault::lasting)?;
        let name = Digest::of(&brief).to_string();
        persist(|| channel.put(&name, &brief)).await?;
        Ok(Self {
            shipping: Shipping::new(&folder.join("depot"), &setup.notes(), setup.custodian.clone())?,
            custodian: setup.custodian.clone(),
            brief: Digest::of(&brief),
            max_cost: setup.max_cost,
            leg: fastrand::u64(..),
            conflicts: setup.folder.join("conflicts"),
            starving: AtomicUsize::new(0),
            servers: setup.address.servers.clone(),
            lacks: Mutex::default(),
            channel,
            queue,
            feed,
        })
    }

    /// Why no worker can take a call for `pool`, if none can.
    pub async fn lack(&self, pool: &str) -> Option<String> {
        let mut lacks = self.lacks.lock().await;
        if lacks.get(pool).is_none_or(|(when, _)| when.elapsed() > ROLL_CALL_INTERVAL) {
            let lack = roll_call::lack(&self.channel.context.client(), pool, &self.servers).await;
            lacks.insert(pool.into(), (Instant::now(), lack));
        }
        lacks[pool].1.clone()
    }

    pub async fn close(&self, run_folder: &Path) -> Result<(), String> {
        self.feed.stop();
        tidy(persist(|| remove(&self.channel, &self.queue)), run_folder).await
    }
}

/// Whether a server may have anything of the run that is kept in this folder.
pub fn has_traces(run_folder: &Path) -> bool {
    run_folder.join(FOLDER).exists()
}

/// Removes it.
pub async fn discard(address: &Address, run_folder: &Path) -> Result<(), String> {
    let folder = run_folder.join(FOLDER);
    let context = address.connect().await?;
    let removal = async {
        let Some(channel) = earlier_channel(&context, &folder).await? else { return Ok(()) };
        remove(&channel, &Queue::open(&context).await?).await
    };
    tidy(removal, run_folder).await
}

async fn tidy(removal: impl Future<Output = Result<(), Fault>>, run_folder: &Path) -> Result<(), String> {
    let removed = timeout(CLOSE_PATIENCE, removal).await.unwrap_or_else(|error| Err(Fault::passing(error)));
    removed.map_err(|fault| fault.to_string())?;
    fs::remove_dir_all(run_folder.join(FOLDER)).map_err(|error| error.to_string())
}

async fn earlier_channel(context: &Context, folder: &Path) -> Result<Option<Channel>, Fault> {
    match fs::read_to_string(folder.join(NAME_FILE)) {
        Ok(name) if !name.is_empty() => Channel::named(context, &name).await.map(Some),
        _ => Ok(None),
    }
}

async fn remove(channel: &Channel, queue: &Queue) -> Result<(), Fault> {
    queue.withdraw(&channel.name, "*").await?;
    channel.delete().await
}
