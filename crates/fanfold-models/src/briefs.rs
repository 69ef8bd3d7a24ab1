//! Agents whose tasks open with the same long brief pay for it once.
//!
//! A cache entry can be read only once the reply that wrote it has begun, so one request goes first. Where a model
//! caches only up to a marked block, the wire format also sends the task as two blocks.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use fanfold_core::{Block, Effort, Host, Reply, Turn};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use crate::{Fault, Manner, Meter, Provider, Sending, http::is_blank};

/// About the shortest prefix that any provider caches.
const LEAST_BYTES: usize = 2_048;
/// How many tasks, and briefs, a new task is compared with.
const REMEMBERED: usize = 64;
/// Long enough for the calls of one fan-out to show themselves.
const GATHERING: Duration = Duration::from_millis(2);
/// A first request that is stuck must not hold up the others for longer.
const PATIENCE: Duration = Duration::from_secs(20);
const CACHE_LIFETIME: Duration = Duration::from_mins(5);

/// The key of a [`Block::Native`] in the first reply, which says where the task was split. Thinking is bound to the
/// blocks before it, so every later request must split it there too.
const SPLIT: &str = "briefBytes";

/// When a brief was last known to be in the cache. The request that is putting it there holds the lock.
type Warmth = tokio::sync::Mutex<Option<Instant>>;

/// Held by the request that goes first, until its reply begins.
#[derive(Debug)]
pub struct Lead(tokio::sync::OwnedMutexGuard<Option<Instant>>);

impl Lead {
    pub(crate) fn release_followers(mut self) {
        *self.0 = Some(Instant::now());
    }
}

pub struct Briefed<P> {
    provider: P,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    tasks: VecDeque<(Setting, String)>,
    briefs: VecDeque<(Setting, String, Arc<Warmth>)>,
}

/// What comes before a task, and must be equal for a cache entry to serve both.
#[derive(Clone, PartialEq)]
struct Setting {
    model: String,
    effort: Option<Effort>,
    /// Calls with the same options share one preamble, so its address names it.
    preamble: usize,
}

#[async_trait]
impl<P: Provider> Provider for Briefed<P> {
    async fn send(&self, sending: Sending<'_>, meter: &mut Meter, host: &dyn Host) -> Result<Reply, Fault> {
        let turns = sending.request.turns;
        let first_reply = turns.iter().find_map(|turn| if let Turn::Reply(reply) = turn { Some(reply) } else { None });
        let brief_bytes = match first_reply {
            Some(reply) => reply.blocks.iter().find_map(recorded_split),
            None => self.await_brief(&sending, meter).await,
        };
        let manner = Manner { brief_bytes, ..sending.manner };
        let mut reply = self.provider.send(Sending { manner, ..sending }, meter, host).await?;
        if let (Some(bytes), None) = (brief_bytes, first_reply) {
            reply.blocks.push(Block::Native(json!({ SPLIT: bytes })));
        }
        Ok(reply)
    }
}

impl<P> Briefed<P> {
    pub fn new(provider: P) -> Self {
        Self { provider, seen: Mutex::default() }
    }

    /// Gives the length of the task's brief, if it has one, once that is cached or this request is to cache it.
    async fn await_brief(&self, sending: &Sending<'_>, meter: &mut Meter) -> Option<usize> {
        let Sending { request, model, manner, .. } = *sending;
        let task = request.task().filter(|task| task.len() > LEAST_BYTES)?;
        let preamble = std::ptr::from_ref(request.preamble).addr();
        let setting = Setting { model: model.to_owned(), effort: manner.effort, preamble };
        remember(&mut self.seen().tasks, (setting.clone(), task.to_owned()));
        sleep(GATHERING).await;
        let (bytes, warmth) = self.seen().brief_of(setting, task)?;

        if let Ok(mut warmth) = timeout(PATIENCE, warmth.lock_owned()).await {
            match *warmth {
                Some(since) if since.elapsed() < CACHE_LIFETIME => *warmth = Some(Instant::now()),
                _ => meter.lead = Some(Lead(warmth)),
            }
        }
        Some(bytes)
    }

    fn seen(&self) -> std::sync::MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Seen {
    fn brief_of(&mut self, setting: Setting, task: &str) -> Option<(usize, Arc<Warmth>)> {
        let opens = |brief: &str| task.strip_prefix(brief).is_some_and(|rest| !is_blank(rest));
        let known = self.briefs.iter().filter(|(other, brief, _)| *other == setting && opens(brief));
        let known = known.map(|(_, brief, warmth)| (brief.len(), warmth.clone())).max_by_key(|(bytes, _)| *bytes);
        // Splitting elsewhere pays for the whole brief again, which only a much longer one is worth.
        let worth = known.as_ref().map_or(0, |(bytes, _)| 2 * bytes);
        let Some(bytes) =
            (task.len() > worth).then(|| self.best_split(&setting, task)).flatten().filter(|bytes| *bytes > worth)
        else {
            return known;
        };
        let warmth = Arc::<Warmth>::default();
        remember(&mut self.briefs, (setting, task[..bytes].to_owned(), warmth.clone()));
        Some((bytes, warmth))
    }

    /// The opening that saves the most, which is its length times the number of other tasks that have it.
    fn best_split(&self, setting: &Setting, task: &str) -> Option<usize> {
        let others = self.tasks.iter().filter(|(other, _)| other == setting);
        let mut shared: Vec<_> = others.map(|(_, other)| common_length(task.as_bytes(), other.as_bytes())).collect();
        // The longest is the task itself, which therefore counts for nothing.
        shared.sort_unstable_by(|one, other| other.cmp(one));
        let candidates = shared.into_iter().enumerate().skip(1).filter(|(_, bytes)| *bytes >= LEAST_BYTES);
        let (_, bytes) = candidates.max_by_key(|(sharers, bytes)| sharers * bytes)?;

        // Neither block may be blank. At the end of a line, or failing that a word, the model reads the same text.
        let opening = &task[..task.floor_char_boundary(bytes.min(task.trim_end().len().saturating_sub(1)))];
        let after_last = |separator| opening.rfind(separator).map(|at| at + 1).filter(|end| *end > bytes / 4 * 3);
        let end = after_last('\n').or_else(|| after_last(' ')).unwrap_or(opening.len());
        (!is_blank(&task[..end])).then_some(end)
    }
}

fn recorded_split(block: &Block) -> Option<usize> {
    let Block::Native(mark) = block else { return None };
    mark[SPLIT].as_u64().map(|bytes| bytes as usize)
}

fn remember<T>(latest: &mut VecDeque<T>, item: T) {
    if latest.len() == REMEMBERED {
        latest.pop_front();
    }
    latest.push_back(item);
}

/// Whole chunks compare many times faster than single bytes.
fn common_length(one: &[u8], other: &[u8]) -> usize {
    const CHUNK: usize = 256;
    let chunks = one.as_chunks::<CHUNK>().0.iter().zip(other.as_chunks::<CHUNK>().0);
    let start = CHUNK * chunks.take_while(|(a, b)| a == b).count();
    start + one[start..].iter().zip(&other[start..]).take_while(|(a, b)| a == b).count()
}
