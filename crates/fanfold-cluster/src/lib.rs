//! A back end that runs calls on NATS workers, and the worker.
//!
//! A call is *posted* as a ticket on a work queue. The worker that takes it writes all that happens to the posting's
//! *log*, each entry expecting the one before, so whoever writes next shuts the last writer out: another worker that
//! takes over, or the run when it gives up. The run copies the log into its journal along with a bookmark, and steers
//! the worker by *orders*.
//!
//! | Subject | Holds |
//! |---|---|
//! | `fanfold.calls.RELEASE.POOL.RUN.POSTING` | A ticket, in the work queue that all runs share. |
//! | `fanfold.run.RUN.log.POSTING` | Its log, in the run's own stream. |
//! | `fanfold.run.RUN.orders.POSTING` | Its orders, in the same. |
//! | `fanfold.holder.RUN.POSTING` | Nothing. The worker that is doing it answers. |
//! | `fanfold.workers` | Nothing. Every worker answers. |

mod brief;
mod channel;
mod connection;
mod paths;
mod queue;
mod roll_call;
mod run;
mod wire;
mod worker;

pub use brief::{Brief, PackedSkill, narrow};
pub use connection::{Address, FILE_VARIABLES};
pub use queue::{DEFAULT_POOL, LOCAL_POOL, pool_name};
pub use run::{Cluster, ClusterSetup, Custodian, PathTest, discard, has_traces};
pub use wire::Level;
pub use worker::{Outfit, Worker, WorkerSetup, Workshop};

/// A run and its workers must have the same one, since an older worker would pass over a limit that it does not know.
const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// Does work that may block off the runtime's thread.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
