//! Finding out which workers there are, to tell the user why nothing is happening.

use std::time::Duration;

use async_nats::Client;
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::{DEFAULT_POOL, RELEASE};

const SUBJECT: &str = "fanfold.workers";
const PATIENCE: Duration = Duration::from_secs(1);

/// Every release must be able to read this.
#[derive(Serialize, Deserialize)]
pub(crate) struct Presence {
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

pub(crate) async fn call(client: &Client) -> Vec<Presence> {
    let inbox = client.new_inbox();
    let Ok(answers) = client.subscribe(inbox.clone()).await else { return Vec::new() };
    drop(client.publish_with_reply(SUBJECT, inbox, "".into()).await);
    let answers: Vec<_> = answers.take_until(sleep(PATIENCE)).collect().await;
    answers.iter().filter_map(|answer| serde_json::from_slice(&answer.payload).ok()).collect()
}

/// Why none of these can take a call for `pool`, and the remedy.
pub(crate) fn lack(workers: &[Presence], pool: &str, servers: &str) -> Option<String> {
    let mut in_pool = workers.iter().filter(|worker| worker.pool == pool);
    if in_pool.clone().any(|worker| worker.release == RELEASE) {
        return None;
    }
    let (which, flag) = match pool {
        DEFAULT_POOL => Default::default(),
        pool => (format!(" in the pool {pool}"), format!(" --pool {pool}")),
    };
    Some(match in_pool.next() {
        Some(Presence { release, .. }) => {
            format!("the workers{which} run fanfold {release}, and this is {RELEASE}; install one release everywhere")
        }
        None => format!("there is no worker{which}; start one with `fanfold worker --nats {servers}{flag}`"),
    })
}
