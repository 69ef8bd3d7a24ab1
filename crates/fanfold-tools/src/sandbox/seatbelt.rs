//! The sandbox on macOS. In a profile, the last rule that matches decides.

use std::{collections::BTreeSet, ffi::OsString, fmt::Write, path::Path};

use super::Confinement;
use crate::bounds::Zone;

/// By its full path, so that nothing on `PATH` can stand in for it.
pub(super) const PROGRAM: &str = "/usr/bin/sandbox-exec";

/// No service that could start a program or give out a password is among those allowed. `kern.procargs2` would show
/// another process's environment.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork)
(allow process-info* signal (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs") (sysctl-name-prefix "kern.proc.all"))
(allow ipc-posix-sem)
(allow ipc-posix-shm-read* (ipc-posix-name-prefix "apple."))
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.system.logger")
  (global-name "com.apple.logd")
  (global-name "com.apple.bsd.dirhelper"))
(allow file-read*)
(deny file-read-data (regex #"^/dev/(tty.|r?disk|bpf)"))
(allow file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (literal "/dev/dtracehelper") (subpath "/dev/fd"))
"#;

const LOOPBACK: &str = r#"(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
"#;

const NETWORK: &str = r#"(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow file-read* (literal "/private/var/run/resolv.conf"))
(allow system-socket (require-all (socket-domain AF_SYSTEM) (socket-protocol 2)))
(allow mach-lookup
  (global-name "com.apple.dnssd.service")
  (global-name "com.apple.networkd")
  (global-name "com.apple.trustd")
  (global-name "com.apple.trustd.agent")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.SystemConfiguration.configd"))
"#;

/// Unlike a mount, this also covers what does not exist yet.
const PROTECTED_NAMES: &str = r#"(regex #"/(\.git(/.*)?|\.mcp\.json|fanfold\.toml|\.claude/settings[^/]*\.json)$")"#;

/// The words that go before a command.
pub(super) fn prefix(confinement: &Confinement) -> Vec<OsString> {
    let Confinement { bounds, frame, .. } = confinement;
    let read_only: Vec<_> = frame.read_only.iter().map(AsRef::as_ref).collect();
    let profile =
        Profile::new(&bounds.rules(), &read_only, &frame.pinned, confinement.can_write(), confinement.has_net());
    let mut words = vec![PROGRAM.into(), "-p".into(), profile.text.into()];
    for (index, path) in profile.paths.iter().enumerate() {
        let mut definition = OsString::from(format!("-DP{index}="));
        definition.push(path);
        words.push(definition);
    }
    words.push("--".into());
    words
}

/// Paths go in as parameters, so that no name can be taken for part of the profile.
struct Profile<'a> {
    text: String,
    paths: Vec<&'a Path>,
}

impl<'a> Profile<'a> {
    fn new(
        rules: &[(&'a Path, Zone)],
        read_only: &[&'a Path],
        pinned: &'a BTreeSet<std::path::PathBuf>,
        can_write: bool,
        has_net: bool,
    ) -> Self {
        let mut profile = Self { text: BASE.into(), paths: Vec::new() };
        let mut layers: Vec<_> = rules.iter().map(|(path, zone)| (*path, Some(*zone))).collect();
        layers.extend(read_only.iter().map(|path| (*path, None)));
        layers.sort_by_key(|layer| layer.0);
        for (path, zone) in layers {
            match zone {
                Some(Zone::System) => {}
                Some(Zone::Hidden | Zone::PrivateTmp) => {
                    profile.rule("deny file-read* file-write*", "(subpath ?)", path)
                }
                Some(Zone::Scratch) => {
                    profile.rule("allow file-read* file-write*", "(subpath ?)", path);
                    profile.rule("allow network-bind network-outbound", "(subpath ?)", path);
                }
                Some(Zone::Writable) if can_write => {
                    profile.rule("allow file-read* file-write*", "(subpath ?)", path);
                    profile.rule("deny file-write*", &format!("(require-all (subpath ?) {PROTECTED_NAMES})"), path);
                }
                Some(Zone::Writable | Zone::Readable) => profile.rule("allow file-read*", "(subpath ?)", path),
                None => profile.rule("deny file-write*", "(subpath ?)", path),
            }
        }
        // Programs look at each folder on the way to a file, and some of those are hidden.
        let open = rules.iter().filter(|rule| matches!(rule.1, Zone::Readable | Zone::Writable | Zone::Scratch));
        for folder in open.clone().flat_map(|rule| rule.0.ancestors().skip(1)).collect::<BTreeSet<_>>() {
            profile.rule("allow file-read-metadata", "(literal ?)", folder);
        }
        // Rules go by path, so moving a folder would take what is in it out from under them.
        for folder in open.map(|rule| rule.0).chain(pinned.iter().map(AsRef::as_ref)) {
            profile.rule("deny file-write-unlink", "(literal ?)", folder);
        }
        profile.text.push_str(if has_net { NETWORK } else { LOOPBACK });
        profile
    }

    fn rule(&mut self, verdict: &str, filter: &str, path: &'a Path) {
        let filter = filter.replacen('?', &format!("(param \"P{}\")", self.paths.len()), 1);
        let _ = writeln!(self.text, "({verdict} {filter})");
        self.paths.push(path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rules after the fixed ones, with the paths put in.
    fn rules(can_write: bool, has_net: bool) -> String {
        let zones = [("/w", Zone::Writable), ("/w/.state", Zone::Hidden), ("/w/.state/t", Zone::Scratch)];
        let pinned = ["/w/a".into()].into();
        let profile = Profile::new(
            &zones.map(|(path, zone)| (Path::new(path), zone)),
            &[Path::new("/w/a/hooks")],
            &pinned,
            can_write,
            has_net,
        );
        assert_eq!(profile.text.matches('(').count(), profile.text.matches(')').count());
        assert!(!profile.text.contains("/w"));
        let put_in = |text: String, (index, path): (usize, &&Path)| {
            text.replace(&format!("(param \"P{index}\")"), path.to_str().unwrap())
        };
        profile.paths.iter().enumerate().fold(profile.text.strip_prefix(BASE).unwrap().into(), put_in)
    }

    #[test]
    fn deeper_rules_come_later_and_so_prevail() {
        let expected = format!(
            "(allow file-read* file-write* (subpath /w))
(deny file-write* (require-all (subpath /w) {PROTECTED_NAMES}))
(deny file-read* file-write* (subpath /w/.state))
(allow file-read* file-write* (subpath /w/.state/t))
(allow network-bind network-outbound (subpath /w/.state/t))
(deny file-write* (subpath /w/a/hooks))
(allow file-read-metadata (literal /))
(allow file-read-metadata (literal /w))
(allow file-read-metadata (literal /w/.state))
(deny file-write-unlink (literal /w))
(deny file-write-unlink (literal /w/.state/t))
(deny file-write-unlink (literal /w/a))
{LOOPBACK}"
        );
        assert_eq!(rules(true, false), expected);
    }

    #[test]
    fn a_read_only_agent_writes_only_the_temporary_folder() {
        let text = rules(false, true);
        let writes: Vec<_> =
            text.lines().filter(|line| line.starts_with("(allow") && line.contains("file-write")).collect();
        assert_eq!(writes, ["(allow file-read* file-write* (subpath /w/.state/t))"]);
        assert!(text.ends_with(NETWORK));
    }
}
