//! Files on their way to workers, and back.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use fanfold_core::{Cause, Denial, Failure, Job, excerpt};
use fanfold_workspace::{Bundle, Depot, GitError, Landing, Sender, top_folder};
use tokio::sync::Mutex;

use super::Custodian;
use crate::{blocking, channel::Channel, connection::Fault, wire::Files};

const NAMES_CHARACTERS: usize = 300;

pub(super) struct Shipping {
    depot: Depot,
    custodian: Arc<dyn Custodian>,
    /// One at a time, so that no snapshot holds half of a change.
    dock: Arc<Mutex<Dock>>,
}

struct Dock {
    sender: Sender,
    unsent: Vec<Bundle>,
    /// The latest snapshot, with its workspace and the time at which it was begun.
    latest: Option<(PathBuf, Instant, Files)>,
}

impl Shipping {
    pub fn new(folder: &Path, notes: &Path, custodian: Arc<dyn Custodian>) -> Result<Self, Fault> {
        let depot = Depot::open(folder).map_err(Fault::lasting)?;
        let dock = Dock { sender: Sender::new(depot.clone(), notes), unsent: Vec::new(), latest: None };
        Ok(Self { depot, custodian, dock: Arc::new(Mutex::new(dock)) })
    }

    /// Puts the workspace in the object store as it is now. Calls that arrive during one snapshot share the next. Also
    /// gives what the user should know about it.
    pub async fn send(&self, workspace: &Path, channel: &Channel) -> Result<(Files, Option<String>), Fault> {
        let (asked, workspace, custodian) = (Instant::now(), workspace.to_owned(), self.custodian.clone());
        let mut dock = self.dock.clone().lock_owned().await;
        let files;
        (dock, files) = blocking(move || {
            let files = dock.snapshot(workspace, asked, &*custodian);
            (dock, files)
        })
        .await;
        while let Some(Bundle { commit, bytes }) = dock.unsent.last() {
            channel.put(commit, bytes).await?;
            dock.unsent.pop();
        }
        let lack = dock.sender.lack().map(|error| format!("it had the files without their git history: {error}"));
        Ok((files?, lack))
    }

    /// Makes a worker's changes and commits, except those that the job could not have made here, for which it gives the denials.
    pub async fn land(&self, job: &Job, bundle: Bundle, conflicts: &Path) -> Result<Vec<Denial>, Failure> {
        let kept = conflicts.join(format!("{}-{}.patch", job.id, job.attempt));
        let job = Job { turns: Vec::new(), earlier: Vec::new(), ..job.clone() };
        let (custodian, depot) = (self.custodian.clone(), self.depot.clone());
        let mut dock = self.dock.clone().lock_owned().await;
        blocking(move || {
            let (denial, mut denials) = (custodian.writable(&job), Vec::new());
            let mut allowed = |path: &Path| denial(path).map(|denial| denials.push(denial)).is_none();
            let top = top_folder(&job.workspace);
            let cause = match dock.sender.land(&top, &bundle, &mut allowed) {
                Ok(Landing::Landed) => {
                    let objection = |path: &Path| Some(denial(&top.join(path))?.reason);
                    denials.extend(dock.sender.land_commits(&top, &bundle.commit, &objection).err().map(not_kept));
                    return Ok(denials);
                }
                Ok(Landing::Conflict(paths)) => {
                    let names: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
                    format!("somebody else has changed {} meanwhile", excerpt(&names.join(", "), NAMES_CHARACTERS))
                }
                Err(error) => error.0,
            };
            let keep = |patch| kept.parent().map(fs::create_dir_all).transpose().and_then(|_| fs::write(&kept, patch));
            let place = match depot.patch(&bundle.commit).map(keep) {
                Ok(Ok(())) => format!(", and is kept in {}", kept.display()),
                _ => String::new(),
            };
            let message = format!(
                "{cause}, so this call's last change was not applied{place}. A resume continues it on the files as they are"
            );
            Err(Failure::new(Cause::Conflict, message))
        })
        .await
    }
}

fn not_kept(cause: GitError) -> Denial {
    let reason = format!("what it staged or committed on its worker was not kept, though its files were: {cause}");
    Denial { tool: "Bash".into(), reason, needs: None }
}

impl Dock {
    fn snapshot(&mut self, workspace: PathBuf, asked: Instant, custodian: &dyn Custodian) -> Result<Files, Fault> {
        if let Some((.., files)) = self.latest.as_ref().filter(|(of, began, _)| *of == workspace && *began > asked) {
            return Ok(files.clone());
        }
        let (began, top) = (Instant::now(), top_folder(&workspace));
        let unsendable = |error| Fault::Lasting(format!("{} cannot be sent to workers: {error}", top.display()));
        let (chain, bundle) = self.sender.pack(&top, &*custodian.readable(&workspace)).map_err(unsendable)?;
        self.unsent.extend(bundle);
        Ok(self.latest.insert((workspace, began, Files { top, chain })).2.clone())
    }
}
