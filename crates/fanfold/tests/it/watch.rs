//! `fanfold watch` on a real terminal.

#[path = "../../src/watch/screen.rs"]
mod screen;

use fanfold_testkit::require;
use serde_json::json;

use crate::{
    rig::{Expect, Rig, assert_contains, flat_rate, obey, rejection, title},
    terminal::Terminal,
};

const SMALL: [&str; 2] = ["80", "24"];
const SAME_MODES: &str = "[ \"$(stty -g)\" = \"$modes\" ] && echo same modes";

impl Terminal<'_> {
    /// Presses keys, and gives the screen once it has `text`.
    #[track_caller]
    fn after(&self, keys: &[&str], text: &str) -> String {
        self.tmux(&[&["send-keys"], keys].concat());
        self.screen(|screen| screen.contains(text))
    }

    #[track_caller]
    fn assert_restored(&self) -> String {
        let screen = self.ended();
        assert_contains(&screen, "same modes");
        assert_eq!(self.tmux(&["display", "-p", "#{alternate_on} #{cursor_flag}"]).trim(), "0 1");
        screen
    }
}

#[test]
fn a_run_fits_a_small_and_a_wide_screen_and_its_text_stays_text() {
    if !require("tmux") {
        return;
    }
    let rig = Rig::new(
        r"phase('調査'); for (const label of ['認証モジュールの長い長いレビューの名前', '🚀 launch', 'bad \x1b[2J']) await agent(label, { label })
          log('title \x1b]0;owned\x07'); phase('Report'); await agent('no'); return 'red \x1b[31m'",
    );
    rig.model(|request| if title(request) == "no" { rejection() } else { flat_rate(obey(request)) });
    rig.launch(&[]).expect_code(3);
    // So that no time on the screen depends on the machine.
    let journal = rusqlite::Connection::open(rig.fanfold_home().join("runs").join(rig.id()).join("journal.db"));
    journal.unwrap().execute("UPDATE events SET event = json_set(event, '$.at', 1000)", []).unwrap();
    let terminal = Terminal::shell(&rig, SMALL, &format!("\"$0\" watch {}", rig.id()));
    insta::assert_snapshot!("80x24", terminal.after(&[], "? help"));
    terminal.tmux(&["resize-window", "-x", "140", "-y", "30"]);
    insta::assert_snapshot!("140x30", terminal.screen(|screen| screen.contains("PHASE") && screen.contains("? help")));
    assert_contains(&terminal.after(&["o"], r"red \u001b[31m"), "To go on");
    terminal.after(&["h", "/", "b", "a", "d", "Enter", "Enter"], "Result");
    for size in ["1", "7", "30"] {
        terminal.tmux(&["resize-window", "-x", size, "-y", size]);
        terminal.tmux(&["send-keys", "?", "j"]);
    }
    terminal.after(&[], "Transcript");
    assert!(!terminal.tmux(&["display", "-p", "#{pane_title}"]).contains("owned"));
}

#[test]
fn a_run_is_steered_answered_resumed_and_saved() {
    if !require("tmux") {
        return;
    }
    let rig = Rig::new("return [await fan(2), await fanfold.ask('Ship it?', { choices: ['yes', 'no'] })]");
    let gate = rig.hold(|_| true);
    let run = rig.begin(&[]);
    rig.server.wait_for_request(2);
    let terminal = Terminal::shell(&rig, SMALL, "\"$0\" watch");
    terminal.after(&[], "1 running");
    terminal.after(&["Enter"], "2 running");
    terminal.after(&["Enter", "j", "x"], "Stop c2 item 2?");
    terminal.after(&["y"], "✗ item 2");
    terminal.after(&["r"], "c2 runs again");
    terminal.after(&["k", "Enter"], "Prompt");
    gate.open();
    terminal.after(&[], "Result");
    run.wait().expect_code(4);
    terminal.after(&[], "a to answer");
    terminal.after(&["a", "Down", "Enter"], "Resume the run in the background?");
    terminal.after(&["y"], "completed");
    assert_eq!(rig.run(&["show", "--wait", "--json"]).result(), json!([["item 1", "item 2"], "no"]));
    terminal.after(&["s", "C-u", "mine", "Enter"], "fanfold run mine");
    assert_contains(&rig.read(".fanfold/workflows/mine.js"), "name: \"mine\"");
}

#[test]
fn leaving_or_a_signal_restores_the_terminal_and_leaves_the_run_going() {
    if !require("tmux") {
        return;
    }
    for signal in [None, Some("TERM"), Some("HUP")] {
        let rig = Rig::new("return await fan(1)");
        let gate = rig.hold(|_| true);
        let run = rig.begin(&[]);
        rig.server.wait_for_request(1);
        let line = format!("modes=$(stty -g); sh -c 'echo $$ > pid; exec \"$0\" watch' \"$0\"; {SAME_MODES}");
        let terminal = Terminal::shell(&rig, SMALL, &line);
        terminal.after(&[], "1 running");
        terminal.after(&["Enter"], "thinking");
        match signal {
            Some(signal) => terminal.tmux(&["run-shell", &format!("kill -{signal} {}", rig.read("pid"))]),
            None => terminal.tmux(&["send-keys", "q"]),
        };
        terminal.assert_restored();
        gate.open();
        assert_eq!(run.wait().result(), json!(["item 1"]));
    }
}

/// The binary has no way to panic on request, so this test runs itself on the binary's own `Screen`.
#[test]
fn a_panic_restores_the_terminal_and_can_be_read() {
    if std::env::var_os("PANIC_ON_SCREEN").is_some() {
        screen::Screen::enter().unwrap().draw(|_| panic!("a fault in the view")).unwrap();
    } else if require("tmux") {
        let (rig, tests) = (Rig::new(""), std::env::current_exe().unwrap());
        let itself = format!("'{}' --nocapture watch::a_panic_restores", tests.display());
        let terminal =
            Terminal::shell(&rig, ["80", "40"], &format!("modes=$(stty -g); PANIC_ON_SCREEN=1 {itself}; {SAME_MODES}"));
        assert_contains(&terminal.assert_restored(), "a fault in the view");
    }
}
