//! Hands each entry that the run's consumer delivers to the call that it is about.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use async_nats::jetstream::{Message, consumer::PullConsumer};
use futures_util::StreamExt;
use tokio::{sync::mpsc, task::JoinHandle};

const HEARTBEAT: Duration = Duration::from_secs(2);

/// By posting. `None` for one whose whole log is in the journal.
type Routes = HashMap<String, Option<mpsc::UnboundedSender<Message>>>;

pub(super) struct Feed {
    routes: Arc<Mutex<Routes>>,
    task: JoinHandle<()>,
}

impl Feed {
    pub fn start(consumer: PullConsumer) -> Self {
        let routes = Arc::<Mutex<Routes>>::default();
        Self { routes: routes.clone(), task: tokio::spawn(deliver(consumer, routes)) }
    }

    /// Entries may come twice, out of order, or late.
    pub fn follow(&self, posting: &str) -> mpsc::UnboundedReceiver<Message> {
        let (sender, receiver) = mpsc::unbounded_channel();
        lock(&self.routes).insert(posting.into(), Some(sender));
        receiver
    }

    pub fn finish(&self, posting: &str) {
        lock(&self.routes).insert(posting.into(), None);
    }

    pub fn stop(&self) {
        self.task.abort();
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.stop();
    }
}

async fn deliver(consumer: PullConsumer, routes: Arc<Mutex<Routes>>) {
    loop {
        if let Ok(mut messages) = consumer.stream().heartbeat(HEARTBEAT).expires(HEARTBEAT * 5).messages().await {
            while let Some(Ok(message)) = messages.next().await {
                let route = lock(&routes).get(message.subject.rsplit('.').next().unwrap_or_default()).cloned();
                match route {
                    Some(Some(follower)) => drop(follower.send(message)),
                    Some(None) => drop(message.ack().await),
                    // The script has yet to ask for that call again.
                    None => {}
                }
            }
        }
        tokio::time::sleep(HEARTBEAT / 10).await;
    }
}

fn lock(routes: &Mutex<Routes>) -> MutexGuard<'_, Routes> {
    routes.lock().unwrap_or_else(PoisonError::into_inner)
}
