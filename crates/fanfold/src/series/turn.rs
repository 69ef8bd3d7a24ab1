//! The runs of a series take turns, whoever starts or resumes them. A turn is a lock, and a draw on the day's ceiling.

use std::{
    fs::{File, TryLockError},
    sync::{Arc, Mutex},
    time::Duration,
};

use fanfold_core::{Backend, RunState};

use super::{
    Series,
    memory::{Memory, Remembering},
};
use crate::{
    error::{CommandError, INTERRUPTED, Result},
    launch::{Helm, Order, Replies},
    purse::{Purse, place},
    runs::RunFolder,
    store::unwritable,
    ui::Ui,
};

const POLL: Duration = Duration::from_millis(50);
pub(super) const WAITING: Replies =
    Replies { to_stop: "stopping", to_others: "the run is waiting for its turn in its series" };

pub struct Turn {
    _lock: File,
    purse: Purse,
    /// A dry run handles nothing, so it has none.
    memory: Option<Arc<Mutex<Memory>>>,
    /// The run's folder, as the memory names it.
    run: String,
}

impl Series {
    /// Waits until none of its runs is at work, and keeps it so for as long as the file is open.
    pub(super) async fn quiet(&self, ui: &Ui) -> Result<File> {
        let path = self.folder.path.join("turn");
        let file = File::options().create(true).append(true).open(&path).map_err(|error| unwritable(&path, &error))?;
        let mut notice = Some(format!("waiting for another run of the series {} to end", self.id()));
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(error)) => return Err(unwritable(&path, &error)),
                Err(TryLockError::WouldBlock) => notice.take().iter().for_each(|notice| ui.note(notice)),
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

impl Turn {
    /// Waits for the run's turn, and fits `order` to what the series has spent and handled. `None` if it is in no series.
    pub async fn take(
        order: &mut Order,
        (run, state): (&RunFolder, &RunState),
        helm: &mut Helm,
        ui: &Ui,
    ) -> Result<Option<Self>> {
        let Some(membership) = order.settings.series.clone() else { return Ok(None) };
        let series = Series::at(&order.site.machine, &membership.id);
        let mut purse = series.purse()?;
        let lock = tokio::select! {
            lock = series.quiet(ui) => lock?,
            () = helm.stop_request(&WAITING) => {
                let (cause, remedy) = ("the run was stopped before its turn", format!("go on with `fanfold resume {}`", run.id));
                return Err(CommandError { code: INTERRUPTED.into(), ..CommandError::refused(cause, remedy) });
            }
        };
        order.settings.max_cost = purse.draw((run, state), |_| true, |day| Ok(membership.daily - day.spent))?;
        let (mut memory, run) = (Memory::open(&series)?, place(run));
        order.revisit.redo.extend(memory.outdated(&run)?);
        let memory = (!order.settings.dry_run).then(|| Arc::new(Mutex::new(memory)));
        Ok(Some(Self { _lock: lock, purse, memory, run }))
    }

    pub fn remembering(&self, rest: Arc<dyn Backend>) -> Arc<dyn Backend> {
        let Some(memory) = self.memory.clone() else { return rest };
        Arc::new(Remembering { memory, run: self.run.clone(), rest })
    }
}

impl Drop for Turn {
    /// If this fails, the next turn does it.
    fn drop(&mut self) {
        drop(self.purse.settle(|_| true));
    }
}
