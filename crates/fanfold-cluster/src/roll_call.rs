//! Finding out which workers there are, to tell the user why nothing is happening.

use std::{pin::pin, time::Duration};

use async_nats::Client;
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::{DEFAULT_POOL, RELEASE};

const SUBJECT: &str = "fanfold.workers";
const PATIENCE: Duration = Duration::from_secs(1);

/// Every release must be able to read this.
#[derive(Serialize, Deserialize)]
struct Presence {
    release: String,
    pool: String,
}

/// Answers until it is dropped.
pub(crate) async fn attend(client: Client, pool: String) {
    let answer = serde_json::to_vec(&Presence { release: RELEASE.into(), pool }).expect("plain data");
    let Ok(mut calls) = client.subscribe(SUBJECT).await else { return };
    while let Some(call) = calls.next().await {
        if let Some(reply) = call.reply {
            drop(client.publish(reply, answer.clone().into()).await);
        }
    }
}

/// Why no worker can take a call for `pool`, and the remedy. `None` as soon as one can.
pub(crate) async fn lack(client: &Client, pool: &str, servers: &str) -> Option<String> {
    let inbox = client.new_inbox();
    let mut answers = pin!(client.subscribe(inbox.clone()).await.ok()?.take_until(sleep(PATIENCE)));
    client.publish_with_reply(SUBJECT, inbox, "".into()).await.ok()?;
    let mut other_release = None;
    while let Some(answer) = answers.next().await {
        match serde_json::from_slice(&answer.payload).ok().filter(|worker: &Presence| worker.pool == pool) {
            Some(worker) if worker.release == RELEASE => return None,
            worker => other_release = worker.map(|worker| worker.release).or(other_release),
        }
    }
    let (which, flag) = match pool {
        DEFAULT_POOL => Default::default(),
        pool => (format!(" in the pool {pool}"), format!(" --pool {pool}")),
    };
    Some(match other_release {
        Some(release) => {
            format!("the workers{which} run fanfold {release}, and this is {RELEASE}; install one release everywhere")
        }
        None => format!("there is no worker{which}; start one with `fanfold worker --nats {servers}{flag}`"),
    })
}
