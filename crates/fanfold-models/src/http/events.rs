//! Reads a stream of server-sent events to its closing one, within bounds on silence and size.

use std::{io, time::Duration};

use bytes::Bytes;
use fanfold_core::Reply;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use reqwest::Response;
use sse_stream::SseByteStream;
use tokio::time::{Instant, timeout, timeout_at};

use super::{Decoder, Step, root_cause};
use crate::{Fault, Meter, Pulse, briefs::Lead};

/// Several times the longest reply at one token an event. Keeps a server that never stops from filling memory.
const STREAM_BYTES: usize = 64 << 20;
/// A server can keep a connection alive for ever while the model behind it is dead.
const KEEP_ALIVE_PATIENCE: Duration = Duration::from_mins(10);
/// A connection is reused only once its body has ended, which it does just after the closing event.
const LINGER: Duration = Duration::from_millis(50);
const CUT: &str = "the stream was cut before the reply ended";

pub async fn read(
    response: Response,
    mut decoder: impl Decoder,
    stall: Duration,
    meter: &mut Meter,
    mut pulse: Pulse<'_>,
) -> Result<Reply, Fault> {
    let mut events = SseByteStream::new(bytes(response, stall));
    let patience = KEEP_ALIVE_PATIENCE.max(stall * 2);
    let mut progressed = Instant::now();
    loop {
        let event = match timeout_at(progressed + patience, events.next()).await {
            Ok(Some(event)) => event.map_err(|error| broken(&error, stall))?,
            Ok(None) => return decoder.ended(meter).unwrap_or_else(|| Err(Fault::broken(CUT))),
            Err(_) => return Err(Fault::Stalled(format!("the stream held only keep-alives for {patience:?}"))),
        };
        let Some(data) = event.data.filter(|data| !data.is_empty()) else { continue };
        match decoder.event(&data, meter)? {
            Step::KeepAlive => {}
            Step::Progress => {
                progressed = Instant::now();
                pulse.beat();
                meter.lead.take().into_iter().for_each(Lead::release_followers);
            }
            Step::Done(reply) => {
                meter.in_flight = false;
                let _ = timeout(LINGER, events.next()).await;
                return Ok(reply);
            }
        }
    }
}

/// The body of a reply that is not streamed, within the same bounds.
pub async fn whole(response: Response, stall: Duration) -> Result<Vec<u8>, Fault> {
    let (mut chunks, mut body) = (bytes(response, stall), Vec::new());
    while let Some(chunk) = chunks.next().await {
        body.extend_from_slice(&chunk.map_err(|error| broken(&sse_stream::Error::Body(error.into()), stall))?);
    }
    Ok(body)
}

/// Silence is judged on bytes, because the parser drops the comments that some servers keep a stream alive with.
fn bytes(response: Response, stall: Duration) -> BoxStream<'static, io::Result<Bytes>> {
    let next = move |(mut response, received): (Response, usize)| async move {
        let Some(chunk) = timeout(stall, response.chunk()).await?.map_err(io::Error::other)? else { return Ok(None) };
        let received = received + chunk.len();
        if received > STREAM_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        Ok(Some((chunk, (response, received))))
    };
    stream::try_unfold((response, 0), next).boxed()
}

pub fn silence(stall: Duration) -> Fault {
    Fault::Stalled(format!("the model was silent for {stall:?}"))
}

fn broken(error: &sse_stream::Error, stall: Duration) -> Fault {
    let kind = match error {
        sse_stream::Error::Body(source) => source.downcast_ref::<io::Error>().map(io::Error::kind),
        _ => None,
    };
    match kind {
        Some(io::ErrorKind::TimedOut) => silence(stall),
        Some(io::ErrorKind::FileTooLarge) => {
            Fault::Rejected(format!("the reply's stream passed the limit of {} MiB", STREAM_BYTES >> 20))
        }
        _ => Fault::broken(format!("the stream was cut: {}", root_cause(error))),
    }
}
