//! One run's own stream and object store.

use std::time::Duration;

use async_nats::{
    Request, Subscriber,
    jetstream::{
        Context, ErrorCode,
        consumer::{AckPolicy, PullConsumer, pull},
        context::GetStreamErrorKind,
        message::{PublishMessage, StreamMessage},
        object_store::{self, ObjectMetadata, ObjectStore},
        stream::{self, RawMessageError, RawMessageErrorKind, Stream},
    },
};
use bytes::Bytes;
use fanfold_core::Digest;
use serde::{Serialize, de::DeserializeOwned};
use tokio::{io::AsyncReadExt, sync::OnceCell, time::timeout};

use crate::{
    connection::{Fault, establish},
    wire::{Entry, Orders},
};

/// A payload that is this and a digest stands for the object of that name.
const REFERENCE: u8 = b'@';
const CHUNK_BYTES: usize = 128 << 10;
const READ_PATIENCE: Duration = Duration::from_secs(15);
const HOLDER_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Channel {
    pub name: String,
    pub context: Context,
    stream: Stream<()>,
    store: OnceCell<ObjectStore>,
}

impl Channel {
    /// Asks the server nothing.
    pub async fn named(context: &Context, name: &str) -> Result<Self, Fault> {
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return Err(Fault::Lasting("that is not a name for a run's stream".into()));
        }
        let stream = context.get_stream_no_info(format!("fanfold-{name}")).await.map_err(Fault::lasting)?;
        Ok(Self { name: name.into(), context: context.clone(), stream, store: OnceCell::new() })
    }

    fn storage(&self) -> String {
        format!("fanfold-{}", self.name)
    }

    fn subject(&self, kind: &str, posting: &str) -> String {
        format!("fanfold.run.{}.{kind}.{posting}", self.name)
    }

    /// Creates what is missing, and gives the consumer through which the run reads every log.
    pub async fn open(&self) -> Result<PullConsumer, Fault> {
        let store = |num_replicas| async move {
            let config = object_store::Config { bucket: self.storage(), num_replicas, ..Default::default() };
            match self.context.get_object_store(self.storage()).await {
                Ok(store) => Ok(store),
                Err(_) => self.context.create_object_store(config).await,
            }
        };
        drop(self.store.set(establish(&self.context, store).await?));
        let subjects = vec![self.subject("*", "*")];
        let config = stream::Config { name: self.storage(), subjects, ..Default::default() };
        let stream =
            |num_replicas| self.context.get_or_create_stream(stream::Config { num_replicas, ..config.clone() });
        establish(&self.context, stream).await?;
        let config = pull::Config {
            durable_name: Some("run".into()),
            filter_subject: self.subject("log", "*"),
            ack_policy: AckPolicy::Explicit,
            max_ack_pending: -1,
            ..Default::default()
        };
        establish(&self.context, |_| self.stream.create_consumer(config.clone())).await
    }

    pub async fn exists(&self) -> Result<bool, Fault> {
        match self.context.get_stream(self.storage()).await {
            Ok(_) => Ok(true),
            Err(error) => match error.kind() {
                GetStreamErrorKind::JetStream(cause) if cause.error_code() == ErrorCode::STREAM_NOT_FOUND => Ok(false),
                _ => Err(Fault::passing(error)),
            },
        }
    }

    pub async fn delete(&self) -> Result<(), Fault> {
        drop(self.context.delete_object_store(self.storage()).await);
        drop(self.context.delete_stream(self.storage()).await);
        if self.exists().await? { Err(Fault::passing("its stream is still there")) } else { Ok(()) }
    }
}

/// Objects.
impl Channel {
    async fn store(&self) -> Result<&ObjectStore, Fault> {
        match self.store.get_or_try_init(|| self.context.get_object_store(self.storage())).await {
            Ok(store) => Ok(store),
            Err(error) => Err(self.explain(error).await),
        }
    }

    async fn explain(&self, error: impl ToString) -> Fault {
        let error = error.to_string();
        if matches!(self.exists().await, Ok(false)) { Fault::Gone } else { Fault::Passing(error) }
    }

    /// An object is named for its content, so one that is there is not sent again.
    pub async fn put(&self, name: &str, mut bytes: &[u8]) -> Result<(), Fault> {
        let store = self.store().await?;
        let chunk_size = Some(self.largest_message().min(CHUNK_BYTES));
        if store.info(name).await.is_err()
            && let Err(error) = store.put(ObjectMetadata { chunk_size, ..name.into() }, &mut bytes).await
        {
            return Err(self.explain(error).await);
        }
        Ok(())
    }

    pub async fn get(&self, name: &str) -> Result<Vec<u8>, Fault> {
        let store = self.store().await?;
        let read = async {
            let (mut object, mut bytes) = (store.get(name).await.map_err(|error| error.to_string())?, Vec::new());
            bytes.reserve(object.info().size + 1);
            loop {
                let count = timeout(READ_PATIENCE, object.read_buf(&mut bytes)).await.map_err(|it| it.to_string())?;
                if count.map_err(|error| error.to_string())? == 0 {
                    return Ok::<_, String>(bytes);
                }
            }
        };
        match read.await {
            Ok(bytes) => Ok(bytes),
            Err(error) => Err(self.explain(error).await),
        }
    }

    /// It leaves room for headers.
    fn largest_message(&self) -> usize {
        self.context.client().max_payload() / 2
    }

    /// What is too large for a message goes in the object store.
    pub async fn pack(&self, message: &(impl Serialize + Sync)) -> Result<Bytes, Fault> {
        let json = serde_json::to_vec(message).map_err(Fault::lasting)?;
        if json.len() <= self.largest_message() {
            return Ok(json.into());
        }
        let name = Digest::of(&json).to_string();
        self.put(&name, &json).await?;
        Ok([&[REFERENCE], name.as_bytes()].concat().into())
    }

    pub async fn unpack<T: DeserializeOwned>(&self, payload: &[u8]) -> Result<T, Fault> {
        match payload.strip_prefix(&[REFERENCE]) {
            Some(name) => parse(&self.get(&String::from_utf8_lossy(name)).await?),
            None => parse(payload),
        }
    }
}

/// Logs and orders.
impl Channel {
    /// The entry after this one, with its sequence number.
    pub async fn next(&self, posting: &str, after: u64) -> Result<Option<(u64, Entry)>, Fault> {
        match self.next_message(posting, after).await? {
            Some(message) => Ok(Some((message.sequence, self.unpack(&message.payload).await?))),
            None => Ok(None),
        }
    }

    async fn next_message(&self, posting: &str, after: u64) -> Result<Option<StreamMessage>, Fault> {
        found(self.stream.get_first_raw_message_by_subject(self.subject("log", posting), after + 1).await)
    }

    /// Gives the entry's sequence number, or `None` if somebody else has written after `after`. It is safe to try again.
    pub async fn append(&self, posting: &str, after: u64, entry: &Bytes) -> Result<Option<u64>, Fault> {
        let message = PublishMessage::build().payload(entry.clone()).expected_last_subject_sequence(after);
        let error = match async { self.context.send_publish(self.subject("log", posting), message).await?.await }.await
        {
            Ok(receipt) => return Ok(Some(receipt.sequence)),
            Err(error) => error,
        };
        // It may have been stored, by this try or an earlier one, with only the receipt lost.
        let stored = self.next_message(posting, after).await?.ok_or_else(|| Fault::passing(error))?;
        Ok((stored.payload == entry).then_some(stored.sequence))
    }

    pub async fn order(&self, posting: &str, orders: Orders) -> Result<(), Fault> {
        let payload = self.pack(&orders).await?;
        match async { self.context.publish(self.subject("orders", posting), payload).await?.await }.await {
            Ok(_) => Ok(()),
            Err(error) => Err(self.explain(error).await),
        }
    }

    pub async fn latest_orders(&self, posting: &str) -> Result<Option<Orders>, Fault> {
        let latest = found(self.stream.get_last_raw_message_by_subject(&self.subject("orders", posting)).await)?;
        latest.map(|message| parse(&message.payload)).transpose()
    }

    /// Orders as they are given. One can be missed.
    pub async fn overhear_orders(&self, posting: &str) -> Result<Subscriber, Fault> {
        self.context.client().subscribe(self.subject("orders", posting)).await.map_err(Fault::lasting)
    }

    /// Requests from [`is_held`](Self::is_held).
    pub async fn hold(&self, posting: &str) -> Result<Subscriber, Fault> {
        self.context.client().subscribe(self.holder(posting)).await.map_err(Fault::lasting)
    }

    /// Whether a worker is alive and doing it.
    pub async fn is_held(&self, posting: &str) -> bool {
        let request = Request::new().timeout(Some(HOLDER_PATIENCE));
        self.context.client().send_request(self.holder(posting), request).await.is_ok()
    }

    fn holder(&self, posting: &str) -> String {
        format!("fanfold.holder.{}.{posting}", self.name)
    }
}

pub(crate) fn found(result: Result<StreamMessage, RawMessageError>) -> Result<Option<StreamMessage>, Fault> {
    result.map(Some).or_else(|error| match error.kind() {
        RawMessageErrorKind::NoMessageFound => Ok(None),
        RawMessageErrorKind::JetStream(cause) if cause.error_code() == ErrorCode::STREAM_NOT_FOUND => Err(Fault::Gone),
        _ => Err(Fault::passing(error)),
    })
}

pub(crate) fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, Fault> {
    let mut json = serde_json::Deserializer::from_slice(json);
    // A value that only just passed the limit on its way in is a few levels deeper inside its message.
    json.disable_recursion_limit();
    T::deserialize(&mut json).map_err(|error| Fault::Lasting(format!("a message cannot be read: {error}")))
}
