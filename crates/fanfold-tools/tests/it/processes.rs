//! No process outlives its command. Each stray here holds a FIFO open, which shows its end to a reader on the host.

use std::{
    fs::File,
    io::{ErrorKind, Read},
    path::Path,
    process::{Command, Stdio},
};

use fanfold_core::Sandbox;
use fanfold_testkit::require;
use fanfold_tools::Tool;
use serde_json::json;

use crate::site::{Checked, Site, sandboxes, until};

const STRAY: &str = r#"cd "$TMPDIR"; mkfifo held
                       (env -i "$(which setsid)" sh -c 'exec 3<>held; touch begun; sleep 600 & sleep 600' &)
                       until test -e begun; do sleep 0.01; done"#;

fn open(scratch: &Path) -> File {
    fanfold_workspace::open_exact(&scratch.join("held")).unwrap()
}

fn is_held(fifo: &mut File) -> bool {
    fifo.read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

fn modes() -> Vec<Sandbox> {
    if require("setsid") { sandboxes().into_iter().chain([Sandbox::Off]).collect() } else { Vec::new() }
}

#[tokio::test]
async fn a_daemon_ends_with_its_command() {
    for sandbox in modes() {
        let site = Site::new(sandbox);
        site.bash(STRAY).await.ok();
        assert!(!is_held(&mut open(&site.setup.scratch)), "{sandbox:?}");

        let site = Site::new(sandbox);
        let input = json!({ "command": format!("{STRAY}; sleep 600") });
        let running = async {
            site.signalled("begun").await;
            assert!(is_held(&mut open(&site.setup.scratch)));
        };
        site.call_until(Tool::Bash, input, running).await.error();
        assert!(!is_held(&mut open(&site.setup.scratch)), "{sandbox:?}");
    }
}

#[tokio::test]
async fn a_daemon_ends_when_fanfold_is_killed() {
    const ROLE: &str = "FANFOLD_TEST_VICTIM";
    if let Ok(role) = std::env::var(ROLE) {
        let (sandbox, root): (Sandbox, String) = serde_json::from_str(&role).unwrap();
        let mut site = Site::under(&root, sandbox);
        site.setup.scratch = Path::new(&root).join("scratch");
        panic!("{}", site.bash(&format!("{STRAY}; sleep 600")).await.text());
    }
    for sandbox in modes() {
        let site = Site::new(sandbox);
        let mut victim = Command::new(std::env::current_exe().unwrap());
        victim.args(["--exact", "processes::a_daemon_ends_when_fanfold_is_killed"]).stdout(Stdio::null());
        let mut victim = victim.env(ROLE, json!([sandbox, site.root]).to_string()).spawn().unwrap();
        let scratch = site.root.join("scratch");
        until(|| scratch.join("begun").exists()).await;
        let mut fifo = open(&scratch);
        assert!(is_held(&mut fifo));
        victim.kill().unwrap();
        victim.wait().unwrap();
        until(|| !is_held(&mut fifo)).await;
    }
}
