//! Telling from a failed command's output that it met a bound, so that the model stops trying and the operator is told.

use fanfold_core::Permission;

use crate::{
    Access,
    bounds::Bounds,
    rejection::Rejection,
    sandbox::{Mechanism, is_degraded, lacking, sandbox_advice},
};

/// Phrases match in any case. Error codes match only in capitals, since `numberOfSamples` holds one.
#[rustfmt::skip]
const NO_NETWORK: &[&str] = &[
    "could not resolve host", "couldn't resolve host", "temporary failure in name resolution", "temporary failure resolving",
    "name or service not known", "nodename nor servname", "network is unreachable", "failed to lookup address",
    "getaddrinfo ENOTFOUND", "EAI_AGAIN", "ENETUNREACH", "dial tcp: lookup", "unknownhostexception", "unable to resolve host",
];
const READ_ONLY: &[&str] = &["read-only file system", "EROFS"];
/// What a pinned or masked path answers to being moved or removed.
const HELD: &[&str] = &["device or resource busy", "EBUSY"];
/// How Landlock and Seatbelt refuse.
const REFUSED: &[&str] = &["permission denied", "operation not permitted", "EACCES", "EPERM"];
const READ_ONLY_GIT: &str = "git is read-only during the user's own merge or rebase, and to a command that does not run \
                             it by name; to let a script commit, begin the command with `git version &&`";
/// Each costs a look at the file system.
const MAX_PATHS: usize = 8;

/// The reason for a denial, and what would lift it.
pub(super) type Hint = (String, Option<Permission>);

pub(super) fn diagnose(bounds: &Bounds, mechanism: &Mechanism, access: Access, output: &str) -> Vec<Hint> {
    let lines: Vec<_> = output.lines().collect();
    let find = |signs: &[&str]| {
        lines
            .iter()
            .position(|line| signs.iter().any(|sign| line.contains(sign) || line.to_ascii_lowercase().contains(sign)))
    };
    let mut hints = Vec::new();
    if find(NO_NETWORK).is_some() && lacking(bounds, Permission::Net).is_some() {
        hints.push(("the sandbox has no network; the operator can pass --allow-net".into(), Some(Permission::Net)));
    }

    let has_mounts = matches!(mechanism, Mechanism::Bubblewrap(_));
    let certain = find(READ_ONLY).filter(|_| has_mounts);
    let Some(index) = certain.or_else(|| find(if has_mounts { HELD } else { REFUSED })) else { return hints };
    // Some tools name the path a few lines before the cause.
    let paths = lines[index.saturating_sub(4)..=index].iter().rev().flat_map(|line| paths_in(line)).take(MAX_PATHS);
    let denied =
        paths.filter_map(|path| bounds.for_writing(path, access).err()).find_map(|rejection| match rejection {
            Rejection::Denied { reason, needs } => Some((reason, needs)),
            Rejection::Failed(_) => None,
        });
    let is_about_git = certain.is_some() && lines[index].contains(".git/") && lines[index].contains(".lock");
    hints.extend(match denied {
        _ if is_about_git && !access.read_only => Some((READ_ONLY_GIT.into(), None)),
        Some((reason, None)) => Some((reason, None)),
        _ if bounds.setup.guards.claim.is_some() && !access.read_only => {
            Some(("this call is held to its `files`".into(), None))
        }
        _ if access.read_only => Some(("this agent is read-only".into(), None)),
        _ if is_degraded(bounds) => Some((
            format!(
                "commands can write only in $TMPDIR here, though Edit and Write work; for more, {}",
                sandbox_advice()
            ),
            lacking(bounds, Permission::WritingShell),
        )),
        Some((reason, Some(Permission::Write(folder)))) => Some((
            format!("{reason}; the operator can pass --allow-write {}", folder.display()),
            lacking(bounds, Permission::Write(folder)),
        )),
        _ => certain.map(|_| ("the command tried to write outside the workspace or to a protected file".into(), None)),
    });
    hints
}

/// The words of a message that may be paths, last first, without the name of the program that it starts with.
fn paths_in(line: &str) -> impl Iterator<Item = &str> {
    const QUOTES: [char; 5] = ['\'', '"', '`', '‘', '’'];
    let message = line.split_once(": ").map_or(line, |(program, rest)| if program.contains(' ') { line } else { rest });
    let quoted = message.split(QUOTES).skip(1).step_by(2).filter(|text| text.starts_with('/'));
    let words = message
        .rsplit(|c: char| c.is_whitespace() || QUOTES.contains(&c))
        .map(|word| word.trim_end_matches([':', ',', '.']));
    quoted.chain(words.filter(|word| word.contains(['/', '.']) && !word.contains("://")))
}
