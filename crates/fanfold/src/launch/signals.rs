//! The first Ctrl-C stops a run cleanly, and the second at once.

use fanfold_engine::{Command, Control};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};

use crate::error::INTERRUPTED;

pub fn forward(controls: &mpsc::UnboundedSender<Control>) {
    // Left alone, a file size limit kills the process. Handled, it is a failed write that the journal reports.
    drop(signal(SignalKind::from_raw(libc::SIGXFSZ)));

    let (sender, mut received) = mpsc::unbounded_channel();
    let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
    let wanted = kinds.into_iter().filter(|kind| *kind != SignalKind::hangup() || !under_nohup());
    for mut stream in wanted.filter_map(|kind| signal(kind).ok()) {
        let sender = sender.clone();
        tokio::spawn(async move { while stream.recv().await.is_some() && sender.send(()).is_ok() {} });
    }
    let controls = controls.clone();
    tokio::spawn(async move {
        if received.recv().await.is_some() {
            drop(controls.send(Control::unanswered(Command::Stop(None))));
            received.recv().await;
            // Safe at any moment: the journal is crash-proof, and every child dies with this process.
            std::process::exit(INTERRUPTED.into());
        }
    });
}

fn under_nohup() -> bool {
    // SAFETY: a zeroed `sigaction` is valid, and with no new action the call only fills it in.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}
