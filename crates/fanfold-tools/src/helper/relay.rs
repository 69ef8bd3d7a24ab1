//! Watching the lifeline, and passing what else comes down it to a program that converses.

use std::{
    io::{self, Read, Write},
    process::ChildStdin,
    sync::mpsc,
    thread,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group};

/// Time for a program to save its session, or a login that it has just renewed.
const GRACE: Duration = Duration::from_secs(2);

/// Returns once the lifeline has closed and the group has been killed.
pub(super) fn watch(group: Pid, input: Option<ChildStdin>) {
    if let Some(mut input) = input {
        // A program that stops reading must not keep this thread from seeing the lifeline close.
        let (queue, queued) = mpsc::channel::<Vec<u8>>();
        let feeder = thread::Builder::new().spawn(move || queued.iter().try_for_each(|bytes| input.write_all(&bytes)));
        let mut buffer = vec![0; 64 << 10];
        while let (Ok(_), Ok(count @ 1..)) = (&feeder, io::stdin().read(&mut buffer)) {
            let _ = queue.send(buffer[..count].to_vec());
        }
        // Its input stays open meanwhile, or it would take a tool call for failed and pay for another request.
        let _ = kill_process_group(group, Signal::TERM);
        thread::sleep(GRACE);
    } else {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
    }
    let _ = kill_process_group(group, Signal::KILL);
}
