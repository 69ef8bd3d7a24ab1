//! The one thread that does a local model's work, so that the runtime never waits for it, even to exit.

use std::{
    collections::VecDeque,
    io,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use fanfold_core::{Activity, Usage};
use tokio::sync::mpsc::UnboundedSender;

use super::{
    ModelName,
    cache::Cache,
    chat::{Answer, Chat},
    decoder::Decoder,
    setback::{Progress, Setback},
};
use crate::provider::Fault;

/// Every report becomes an event in the journal.
const REPORT_INTERVAL: Duration = Duration::from_secs(1);

pub struct Order {
    pub model: ModelName,
    pub chat: Chat,
    pub caller: UnboundedSender<Update>,
}

pub enum Update {
    Doing(Activity),
    Used(Usage),
    Done(Result<Answer, Fault>),
}

/// The thread ends once the sender is dropped.
pub fn spawn(cache: Cache) -> io::Result<mpsc::Sender<Order>> {
    let (sender, arriving) = mpsc::channel();
    let queue = Queue { arriving, waiting: VecDeque::new() };
    thread::Builder::new().name("local-model".into()).spawn(move || serve(&cache, queue))?;
    Ok(sender)
}

/// Holds one model at a time, and serves all who wait for it before loading another.
fn serve(cache: &Cache, mut queue: Queue) {
    let mut loaded: Option<(ModelName, Decoder)> = None;
    while let Some(oldest) = queue.next_model() {
        if let Some((model, decoder)) = &mut loaded
            && let Some(order) = queue.take(model)
        {
            let cancelled = |_| Fault::Rejected("The call was cancelled.".into());
            let answer =
                decoder.answer(&order.chat, &|usage| order.caller.send(Update::Used(usage)).map_err(cancelled));
            order.tell(Update::Done(answer));
            continue;
        }
        drop(loaded.take());
        match prepare(cache, &oldest, &mut queue) {
            Ok(decoder) => loaded = Some((oldest, decoder)),
            Err(Setback::Abandoned) => {}
            Err(setback) => {
                let fault = Fault::Unavailable(format!("The local model {oldest} is unavailable: {setback}"));
                while let Some(order) = queue.take(&oldest) {
                    order.tell(Update::Done(Err(fault.clone())));
                }
            }
        }
    }
}

fn prepare(cache: &Cache, model: &ModelName, queue: &mut Queue) -> Result<Decoder, Setback> {
    let mut audience = Audience { queue, model, reported: None };
    let decoder = Decoder::load(&cache.obtain(model, &mut audience)?)?;
    if audience.reported.is_some() {
        audience.listener()?.tell(Update::Doing(Activity::Thinking));
    }
    Ok(decoder)
}

impl Order {
    fn tell(&self, update: Update) {
        // A caller that has gone has no use for it.
        let _ = self.caller.send(update);
    }
}

struct Queue {
    arriving: mpsc::Receiver<Order>,
    waiting: VecDeque<Order>,
}

impl Queue {
    /// Blocks until someone wants a model.
    fn next_model(&mut self) -> Option<ModelName> {
        loop {
            self.refresh();
            match self.waiting.front() {
                Some(order) => return Some(order.model.clone()),
                None => self.waiting.push_back(self.arriving.recv().ok()?),
            }
        }
    }

    fn take(&mut self, model: &ModelName) -> Option<Order> {
        let index = self.first_for(model)?;
        self.waiting.remove(index)
    }

    fn first_for(&mut self, model: &ModelName) -> Option<usize> {
        self.refresh();
        self.waiting.iter().position(|order| order.model == *model)
    }

    fn refresh(&mut self) {
        self.waiting.extend(self.arriving.try_iter());
        self.waiting.retain(|order| !order.caller.is_closed());
    }
}

/// Those who wait for one model. The work goes on while any does, and the longest-waiting hears of it.
struct Audience<'a> {
    queue: &'a mut Queue,
    model: &'a ModelName,
    reported: Option<Instant>,
}

impl Audience<'_> {
    fn listener(&mut self) -> Result<&Order, Setback> {
        let index = self.queue.first_for(self.model).ok_or(Setback::Abandoned)?;
        Ok(&self.queue.waiting[index])
    }
}

impl Progress for Audience<'_> {
    fn report(&mut self, activity: Activity) -> Result<(), Setback> {
        let due = self.reported.is_none_or(|last| last.elapsed() >= REPORT_INTERVAL);
        let listener = self.listener()?;
        if due {
            listener.tell(Update::Doing(activity));
            self.reported = Some(Instant::now());
        }
        Ok(())
    }
}
