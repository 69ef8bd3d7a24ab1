//! A real terminal, which is a tmux server of the test's own.

use fanfold_testkit::{Running, wait_until};

use super::{BINARY, Rig};

pub struct Terminal<'a> {
    rig: &'a Rig,
    _server: Running,
}

impl<'a> Terminal<'a> {
    /// Runs the workflow, and then prints `exit CODE`.
    pub fn run(rig: &'a Rig, columns: &str, variables: &str) -> Self {
        Self::shell(rig, [columns, "40"], &format!("{variables} \"$0\" run flow.js"))
    }

    /// Runs a line in which `$0` is the binary, and then prints `exit CODE`.
    pub fn shell(rig: &'a Rig, [columns, rows]: [&str; 2], line: &str) -> Self {
        let terminal = Self { rig, _server: rig.start(tmux(rig, &["-D"])) };
        wait_until(|| rig.start(tmux(rig, &["-N", "show-options", "-s"])).wait().code == 0);
        let line = format!("trap : INT; {line}; echo \"exit $?\"; read line");
        terminal.tmux(&["new-session", "-d", "-x", columns, "-y", rows, "sh", "-c", &line, BINARY]);
        terminal
    }

    pub fn tmux(&self, args: &[&str]) -> String {
        self.rig.start(tmux(self.rig, args)).wait().expect_code(0).stdout
    }

    /// The screen once it is `ready`. Durations are masked, and the spaces that line them up are dropped.
    #[track_caller]
    pub fn screen(&self, ready: impl Fn(&str) -> bool) -> String {
        let mut screen = String::new();
        wait_until(|| {
            screen = self.tmux(&["capture-pane", "-p", "-J"]);
            ready(&screen)
        });
        let mut screen = self.rig.redact(&screen);
        while screen.contains("   [TIME]") {
            screen = screen.replace("   [TIME]", "  [TIME]");
        }
        screen.trim_end().lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
    }

    pub fn ended(&self) -> String {
        self.screen(|screen| screen.contains("\nexit "))
    }

    pub fn has_colour(&self) -> bool {
        self.tmux(&["capture-pane", "-p", "-e"]).contains('\x1b')
    }
}

fn tmux(rig: &Rig, args: &[&str]) -> std::process::Command {
    let mut command = rig.program("tmux");
    command.env("LC_ALL", "C.UTF-8").args(["-u", "-f", "/dev/null", "-S"]).arg(rig.root().join("tmux")).args(args);
    command
}
