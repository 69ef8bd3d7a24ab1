//! Learning from the kernel which folders need another look. Where that cannot be had, all of them do.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

/// Watches come from one allowance for all the user's programs, and an editor needs some too.
const MAX_WATCHES: usize = 30_000;

#[derive(Default)]
pub(crate) struct Watch {
    queue: Option<OwnedFd>,
    folders: HashMap<i32, PathBuf>,
    /// Every folder has been watched since the scan before, and no event was lost.
    complete: bool,
    /// Folders in or under which something happened.
    disturbed: HashSet<PathBuf>,
    /// Folders that came or went, so that nothing known of what is under them holds.
    replaced: HashSet<PathBuf>,
}

impl Watch {
    pub fn start() -> Self {
        Self { queue: kernel::open(), ..Self::default() }
    }

    /// Call it before listing the folder, so that no change falls between the two.
    pub fn add(&mut self, folder: &File, path: &Path) {
        let Some(queue) = &self.queue else { return };
        match kernel::add(queue, folder).filter(|_| self.folders.len() < MAX_WATCHES) {
            Some(id) => _ = self.folders.insert(id, path.into()),
            None => *self = Self::default(),
        }
    }

    /// Takes in what has happened since the last call.
    pub fn catch_up(&mut self) {
        self.disturbed.clear();
        self.replaced.clear();
        let Some(queue) = &self.queue else { return };
        let watching = !self.folders.is_empty();
        let none_lost = kernel::drain(queue, |event| {
            let Some(folder) = self.folders.get(&event.id) else { return };
            if !self.disturbed.contains(folder) {
                self.disturbed.extend(folder.ancestors().map(Path::to_owned));
            }
            self.replaced.extend(event.subfolder.map(|name| folder.join(name)));
            if event.is_last {
                self.folders.remove(&event.id);
            }
        });
        self.complete = watching && none_lost;
    }

    pub fn is_quiet(&self, folder: &Path) -> bool {
        self.complete && !self.disturbed.contains(folder)
    }

    pub fn was_replaced(&self, folder: &Path) -> bool {
        self.replaced.contains(folder)
    }
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
struct Event<'a> {
    id: i32,
    subfolder: Option<&'a std::ffi::OsStr>,
    is_last: bool,
}

#[cfg(target_os = "linux")]
mod kernel {
    use std::{
        ffi::OsStr,
        mem::MaybeUninit,
        os::{fd::AsRawFd, unix::ffi::OsStrExt},
    };

    use rustix::{
        fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags},
        io::Errno,
    };

    use super::{Event, File, OwnedFd};

    pub fn open() -> Option<OwnedFd> {
        inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()
    }

    pub fn add(queue: &OwnedFd, folder: &File) -> Option<i32> {
        let changes = WatchFlags::ALL_EVENTS - WatchFlags::ACCESS - WatchFlags::OPEN - WatchFlags::CLOSE_NOWRITE;
        inotify::add_watch(queue, format!("/proc/self/fd/{}", folder.as_raw_fd()), changes).ok()
    }

    /// Returns whether every event was seen.
    pub fn drain(queue: &OwnedFd, mut each: impl FnMut(Event)) -> bool {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = inotify::Reader::new(queue, &mut buffer);
        let mut none_lost = true;
        loop {
            let event = match reader.next() {
                Ok(event) => event,
                Err(error) => return none_lost && error == Errno::AGAIN,
            };
            let flags = event.events();
            none_lost &= !flags.contains(ReadFlags::QUEUE_OVERFLOW);
            let subfolder = event.file_name().filter(|_| flags.contains(ReadFlags::ISDIR));
            each(Event {
                id: event.wd(),
                subfolder: subfolder.map(|name| OsStr::from_bytes(name.to_bytes())),
                is_last: flags.contains(ReadFlags::IGNORED),
            });
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod kernel {
    use super::{Event, File, OwnedFd};

    pub fn open() -> Option<OwnedFd> {
        None
    }

    pub fn add(_: &OwnedFd, _: &File) -> Option<i32> {
        None
    }

    pub fn drain(_: &OwnedFd, _: impl FnMut(Event)) -> bool {
        false
    }
}
