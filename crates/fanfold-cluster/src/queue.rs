//! The work queue that all runs share.

use std::time::Duration;

use async_nats::jetstream::{
    Context,
    consumer::{AckPolicy, PullConsumer, pull},
    context::PublishErrorKind,
    message::PublishMessage,
    stream::{self, RetentionPolicy, Stream},
};
use bytes::Bytes;
use fanfold_core::excerpt;

use crate::{
    RELEASE,
    channel::found,
    connection::{Fault, establish},
};

/// For calls and workers that name no pool.
pub const DEFAULT_POOL: &str = "default";
/// Stands for the run's own machine.
pub const LOCAL_POOL: &str = "local";

const STREAM: &str = "fanfold-calls";
const MOST_WORKERS_IN_A_POOL: i64 = 10_000;

/// A pool's name is part of a subject.
pub fn pool_name(name: &str) -> Result<String, String> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    (is_plain && (1..=64).contains(&name.len()))
        .then(|| name.to_owned())
        .ok_or_else(|| format!("`{}` is no name for a pool; use up to 64 letters, digits, - and _", excerpt(name, 80)))
}

pub(crate) struct Queue {
    context: Context,
    stream: Stream,
}

impl Queue {
    pub async fn open(context: &Context) -> Result<Self, Fault> {
        let create = |num_replicas| {
            context.get_or_create_stream(stream::Config {
                name: STREAM.into(),
                subjects: vec!["fanfold.calls.>".into()],
                retention: RetentionPolicy::WorkQueue,
                num_replicas,
                ..Default::default()
            })
        };
        Ok(Self { context: context.clone(), stream: establish(context, create).await? })
    }

    /// A ticket that is in the queue already is not added again.
    pub async fn post(&self, pool: &str, channel: &str, posting: &str, ticket: Bytes) -> Result<(), Fault> {
        let subject = format!("fanfold.calls.{}.{pool}.{channel}.{posting}", release());
        let message = PublishMessage::build().payload(ticket).expected_last_subject_sequence(0);
        match async { self.context.send_publish(subject, message).await?.await }.await {
            Err(error) if error.kind() != PublishErrorKind::WrongLastSequence => Err(Fault::passing(error)),
            _ => Ok(()),
        }
    }

    /// `posting` may be `*`.
    pub async fn withdraw(&self, channel: &str, posting: &str) -> Result<(), Fault> {
        let (subject, mut from) = (format!("fanfold.calls.*.*.{channel}.{posting}"), 1);
        while let Some(ticket) = found(self.stream.get_first_raw_message_by_subject(&subject, from).await)? {
            // A worker may have just done so.
            drop(self.stream.delete_message(ticket.sequence).await);
            from = ticket.sequence + 1;
        }
        Ok(())
    }

    /// A ticket goes to another worker once `lease` has passed with no word from the one that has it.
    pub async fn consumer(&self, pool: &str, lease: Duration) -> Result<PullConsumer, Fault> {
        let config = pull::Config {
            durable_name: Some(format!("{}-{pool}", release())),
            filter_subject: format!("fanfold.calls.{}.{pool}.*.*", release()),
            ack_policy: AckPolicy::Explicit,
            ack_wait: lease,
            max_ack_pending: -1,
            max_waiting: MOST_WORKERS_IN_A_POOL,
            ..Default::default()
        };
        establish(&self.context, |_| self.stream.create_consumer(config.clone())).await
    }
}

/// The channel and the posting that a ticket's subject names.
pub(crate) fn addressee(subject: &str) -> Option<(&str, &str)> {
    let (rest, posting) = subject.rsplit_once('.')?;
    Some((rest.rsplit_once('.')?.1, posting))
}

fn release() -> String {
    RELEASE.replace('.', "_")
}
