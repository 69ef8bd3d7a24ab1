//! Restricting the calling process on Linux, for good.

use std::{ffi::OsString, io, path::Path};

use landlock::{
    ABI, Access, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    RulesetStatus, Scope,
};
use rustix::{
    fs::{Mode, OFlags},
    process::{Signal, set_parent_process_death_signal},
    thread::{CapabilitySet, CapabilitySets, remove_capability_from_bounding_set, set_capabilities},
};

use super::{Restriction, landlock::Grant, seccomp};

/// An older kernel enforces what it can of this, and the seccomp filter makes up for the rest.
const WANTED: ABI = ABI::V6;

pub(super) fn has_landlock() -> bool {
    const ASK_FOR_VERSION: libc::c_uint = 1;
    // SAFETY: with this flag the call reads no memory and creates nothing.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0usize, ASK_FOR_VERSION) >= 1 }
}

pub(super) fn restrict(restriction: &Restriction) -> io::Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    match restriction {
        Restriction::None => Ok(()),
        Restriction::AroundBubblewrap => {
            let scoped = Ruleset::default().scope(Scope::AbstractUnixSocket).and_then(Ruleset::create);
            scoped.and_then(|ruleset| ruleset.restrict_self()).map_err(io::Error::other)?;
            if seccomp::is_supported() { seccomp::close_key_ring() } else { Ok(()) }
        }
        Restriction::Landlock { grants, net } => {
            if confine(grants).map_err(io::Error::other)? == RulesetStatus::NotEnforced {
                return Err(io::Error::other("the kernel does not enforce Landlock"));
            }
            drop_capabilities()?;
            seccomp::complete_landlock(*net)
        }
    }
}

fn confine(grants: &[(OsString, Grant)]) -> Result<RulesetStatus, RulesetError> {
    let mut ruleset =
        Ruleset::default().handle_access(AccessFs::from_all(WANTED))?.scope(Scope::from_all(WANTED))?.create()?;
    for (path, grant) in grants {
        let rights: BitFlags<AccessFs> = match grant {
            Grant::List => AccessFs::ReadDir.into(),
            Grant::Read => AccessFs::from_read(WANTED),
            Grant::Device => AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate,
            Grant::Write => AccessFs::from_all(WANTED),
        };
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        if let Ok(place) = rustix::fs::open(Path::new(path), flags, Mode::empty()) {
            ruleset = ruleset.add_rule(PathBeneath::new(place, rights))?;
        }
    }
    Ok(ruleset.restrict_self()?.ruleset)
}

/// Landlock has set `no_new_privs`, so running a program does not bring them back, even for root.
fn drop_capabilities() -> io::Result<()> {
    for capability in CapabilitySet::all().iter() {
        // Only root may shrink the bounding set.
        let _ = remove_capability_from_bounding_set(capability);
    }
    let none = CapabilitySet::empty();
    Ok(set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?)
}
