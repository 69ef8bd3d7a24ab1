//! System call filters, for what Landlock and namespaces let through.

use std::io;

use libc::c_long;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    TargetArch, sock_filter,
};

/// A call, and the cases in which it is stopped: always, if there are none. A case is conditions that must all hold.
type Rule = (c_long, Vec<Vec<Condition>>);
/// An argument's position, a comparison and a value.
type Condition = (u8, SeccompCmpOp, u64);

const FCHMODAT2: c_long = 452;
/// Calls from here on are newer than this filter, and include more ways to change a file's attributes. So are the x32
/// numbers of every call.
const FIRST_UNKNOWN: u32 = 463;

const KEY_RING: [c_long; 3] = [libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key];

/// Landlock does not govern a file's attributes, nor the host's shared memory and message queues.
#[rustfmt::skip]
const FORBIDDEN: &[c_long] = &[
    libc::SYS_fchmodat, FCHMODAT2, libc::SYS_fchownat, libc::SYS_truncate, libc::SYS_setxattr, libc::SYS_lsetxattr,
    libc::SYS_fsetxattr, libc::SYS_removexattr, libc::SYS_lremovexattr, libc::SYS_fremovexattr, libc::SYS_shmat,
    libc::SYS_shmctl, libc::SYS_msgsnd, libc::SYS_msgrcv, libc::SYS_msgctl, libc::SYS_semop, libc::SYS_semtimedop,
    libc::SYS_semctl, libc::SYS_mq_open, libc::SYS_mq_unlink,
    #[cfg(target_arch = "x86_64")] libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")] libc::SYS_chown,
    #[cfg(target_arch = "x86_64")] libc::SYS_lchown,
    #[cfg(target_arch = "x86_64")] libc::SYS_utime,
    #[cfg(target_arch = "x86_64")] libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")] libc::SYS_futimesat,
];

/// Requests that set a file's flags, attributes, generation, verity or encryption policy through a read-only descriptor.
const ATTRIBUTE_IOCTLS: [u64; 6] = [0x4008_6602, 0x401C_5820, 0x4008_7602, 0x4008_6604, 0x4080_6685, 0x800C_6613];

pub(super) fn is_supported() -> bool {
    TargetArch::try_from(std::env::consts::ARCH).is_ok()
}

/// Like every filter here, this ends a program of another architecture, whose calls have other numbers.
pub(super) fn close_key_ring() -> io::Result<()> {
    answer(libc::ENOSYS, KEY_RING.map(|call| (call, Vec::new())).into())
}

pub(super) fn complete_landlock(net: bool) -> io::Result<()> {
    use SeccompCmpOp::{Eq, MaskedEq, Ne};
    let always = |call: &c_long| (*call, Vec::new());
    // Before Linux 6.2, Landlock lets a file be emptied by opening it with `O_TRUNC` but not for writing.
    let truncating = |position| {
        let flags =
            |mode| vec![(position, MaskedEq((libc::O_ACCMODE | libc::O_TRUNC) as u64), (mode | libc::O_TRUNC) as u64)];
        vec![flags(libc::O_RDONLY), flags(libc::O_ACCMODE)]
    };
    let mut forbidden: Vec<Rule> = FORBIDDEN.iter().map(always).collect();
    forbidden.extend([
        (libc::SYS_utimensat, vec![vec![(1, Ne, 0)]]),
        (libc::SYS_openat, truncating(2)),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_open, truncating(1)),
        (libc::SYS_ioctl, ATTRIBUTE_IOCTLS.map(|request| vec![(1, Eq, request)]).into()),
        // A pair of datagram sockets can still send to any address.
        (
            libc::SYS_socketpair,
            [libc::SOCK_DGRAM, libc::SOCK_RAW].map(|kind| vec![(1, MaskedEq(0xF), kind as u64)]).into(),
        ),
    ]);
    answer(libc::EPERM, forbidden)?;

    // Builds set the mode and times of the files that they copy, and give up if they can't. These succeed, to no effect.
    answer(
        0,
        vec![always(&libc::SYS_fchmod), always(&libc::SYS_fchown), (libc::SYS_utimensat, vec![vec![(1, Eq, 0)]])],
    )?;

    let not_internet = [libc::AF_INET, libc::AF_INET6].map(|family| (0, Ne, family as u64));
    answer(libc::ENETUNREACH, vec![(libc::SYS_socket, if net { vec![not_internet.into()] } else { Vec::new() })])?;

    // A filter cannot see the arguments of these. Programs fall back when a call seems not to exist.
    answer(libc::ENOSYS, [libc::SYS_io_uring_setup, libc::SYS_openat2].iter().chain(&KEY_RING).map(always).collect())?;
    refuse_unknown_calls()
}

/// Has the calls that match fail with `errno`, or succeed if that is zero, without being made.
fn answer(errno: i32, rules: Vec<Rule>) -> io::Result<()> {
    let compile = || -> Result<BpfProgram, seccompiler::BackendError> {
        let mut table = std::collections::BTreeMap::new();
        for (call, cases) in rules {
            // The kernel ignores the upper half of an `int`, so the filter must too. Only `utimensat`'s is a pointer.
            let width = if call == libc::SYS_utimensat { SeccompCmpArgLen::Qword } else { SeccompCmpArgLen::Dword };
            let condition =
                |(position, comparison, value)| SeccompCondition::new(position, width.clone(), comparison, value);
            let case =
                |case: Vec<Condition>| SeccompRule::new(case.into_iter().map(condition).collect::<Result<_, _>>()?);
            table.insert(call, cases.into_iter().map(case).collect::<Result<_, _>>()?);
        }
        let action = SeccompAction::Errno(errno as u32);
        SeccompFilter::new(table, SeccompAction::Allow, action, std::env::consts::ARCH.try_into()?)?.try_into()
    };
    seccompiler::apply_filter(&compile().map_err(io::Error::other)?).map_err(io::Error::other)
}

fn refuse_unknown_calls() -> io::Result<()> {
    let step = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    let program = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 1, FIRST_UNKNOWN),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    seccompiler::apply_filter(&program).map_err(io::Error::other)
}
