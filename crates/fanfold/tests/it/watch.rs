//! `fanfold watch` on a real terminal.

#[path = "../../src/watch/screen.rs"]
mod screen;

use std::time::Duration;

use fanfold_testkit::{Response, require, wait_until};
use serde_json::json;

use crate::rig::{Expect, Rig, Terminal, assert_contains, flat_rate, obey, rejection, title};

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
fn a_key_that_would_spend_again_asks_first() {
    if !require("tmux") {
        return;
    }
    let rig = Rig::new("return await fan(3)");
    let gate = rig.hold(|_| true);
    let run = rig.begin(&["--concurrency", "2"]);
    rig.server.wait_for_request(2);
    let terminal = Terminal::shell(&rig, SMALL, &format!("\"$0\" watch {}", rig.id()));
    terminal.after(&[], "2 running");
    terminal.after(&["Enter", "r"], "Retry c1 item 1? What it has under way is cut off");
    terminal.after(&["n", "G", "p"], "‖ item 3");
    terminal.after(&["p"], "○ item 3");
    terminal.after(&["x", "y"], "✗ item 3");
    terminal.after(&["h", "r"], "Run every call that failed or was stopped again?");
    let failed = terminal.after(&["n", "f", "f", "f"], "Agents · failed");
    assert!(failed.contains("item 3") && !failed.contains("item 1"), "{failed}");
    gate.open();
    assert_eq!(run.wait().report(3)["result"], json!(["item 1", "item 2", null]));
    assert_eq!(rig.sent().len(), 2);
}

#[test]
fn pasted_text_is_never_keys_and_a_page_is_searched() {
    if !require("tmux") {
        return;
    }
    let rig = Rig::new("for (let n = 1; n <= 99; n++) log(`line ${n}.`); return await fanfold.ask('Name?')");
    rig.launch(&[]).expect_code(4);
    let terminal = Terminal::shell(&rig, SMALL, &format!("\"$0\" watch {}", rig.id()));
    terminal.after(&[], "a to answer");
    terminal.after(&["o", "/", "5", "0", ".", "Enter"], "line 50.");
    terminal.tmux(&["set-buffer", "q\n日本"]);
    terminal.tmux(&["paste-buffer", "-p"]);
    terminal.after(&["a", "Enter"], "the answer is empty");
    terminal.tmux(&["paste-buffer", "-p"]);
    terminal.after(&["!", "Enter"], "Resume the run in the background?");
    assert_eq!(rig.resume(&[]).result(), "q\n日本!");
}

#[test]
fn a_transcript_shows_what_an_edit_changed_and_is_searched() {
    if !require("tmux") {
        return;
    }
    let rig = Rig::new("await agent('fix it'); await fanfold.write('b.txt', 'b')");
    rig.write("a.txt", "kept\ncolour\n");
    rig.model(|request| match request.turn() {
        1 => Response::tool("Read", json!({ "file_path": "a.txt" })),
        2 => Response::tool(
            "Edit",
            json!({ "file_path": "a.txt", "old_string": "kept\ncolour", "new_string": "kept\ncolor" }),
        ),
        _ => Response::text((1..=99).map(|n| format!("point {}.\n", n % 40 * 2)).collect::<String>()),
    });
    rig.launch(&[]).expect_code(0);
    let terminal = Terminal::shell(&rig, SMALL, &format!("\"$0\" watch {}", rig.id()));
    terminal.after(&[], "fix it");
    let edit = terminal.after(&["Enter", "Enter"], "+ color");
    assert!(edit.contains("- colour") && !edit.contains("- kept"), "{edit}");
    let place = |screen: &str| screen.lines().find(|line| line.contains("Transcript")).unwrap().to_owned();
    let first = place(&terminal.after(&["/", "point 60.", "Enter"], "point 60."));
    terminal.tmux(&["send-keys", "n"]);
    terminal.screen(|screen| screen.contains("point 60.") && place(screen) != first);
    terminal.after(&["/", "nowhere", "Enter"], "no match");
    let step = terminal.after(&["h", "h", "j", "Enter"], "null");
    assert!(step.contains("write b.txt") && !step.contains("Begun"), "{step}");
}

#[test]
fn the_time_of_a_resumed_run_is_that_of_all_its_legs_without_the_pause() {
    if !require("tmux") {
        return;
    }
    let rig = Rig::new("return await fan(1)");
    rig.launch(&[]).expect_code(0);
    rig.resume(&[]).expect_code(0);
    let journal = rusqlite::Connection::open(rig.fanfold_home().join("runs").join(rig.id()).join("journal.db"));
    let leg = "(SELECT count(*) FROM events AS e WHERE e.seq <= events.seq AND e.event ->> 'type' = 'launched')";
    let at = format!("{leg} * 3600000 + iif(event ->> 'type' = 'finished', 20000, 0)");
    journal.unwrap().execute(&format!("UPDATE events SET event = json_set(event, '$.at', {at})"), []).unwrap();
    let terminal = Terminal::shell(&rig, SMALL, &format!("\"$0\" watch {}", rig.id()));
    terminal.after(&[], "replayed");
    assert_contains(&terminal.tmux(&["capture-pane", "-p"]), " 40s · ");
}

#[test]
fn a_draft_is_neither_continued_nor_launched_from_a_view() {
    if !require("tmux") {
        return;
    }
    let rig = Rig::new("");
    rig.model(|_| rejection());
    rig.run(&["do", "greet everyone"]).expect_code(1);
    rig.sent();
    let terminal = Terminal::shell(&rig, SMALL, "\"$0\" watch");
    terminal.after(&[], "draft");
    terminal.after(&["r"], "this run has only a draft");
    assert!(rig.sent().is_empty());
}

#[test]
fn ctrl_z_gives_the_terminal_back_until_fg() {
    if !require("tmux") {
        return;
    }
    let rig = Rig::new("");
    let line = format!("set -m; modes=$(stty -g); \"$0\" watch; {SAME_MODES}; read line; fg; {SAME_MODES}");
    let terminal = Terminal::shell(&rig, SMALL, &line);
    terminal.after(&[], "None yet");
    terminal.after(&["C-z"], "same modes");
    terminal.after(&["Enter"], "None yet");
    terminal.after(&["?"], "Keys");
    terminal.tmux(&["send-keys", "q", "q"]);
    assert_eq!(terminal.assert_restored().matches("same modes").count(), 2);
}

#[test]
fn a_slow_agent_is_a_straggler_among_its_peers_alone() {
    if !require("tmux") {
        return;
    }
    let rig = Rig::new("phase('Many'); await fan(4); phase('One'); await agent('alone')");
    rig.launch(&[]).expect_code(0);
    let journal = rusqlite::Connection::open(rig.fanfold_home().join("runs").join(rig.id()).join("journal.db"));
    let at =
        "CASE WHEN event ->> 'type' != 'ended' THEN 0 WHEN event ->> 'call' IN ('c2', 'c5') THEN 9000 ELSE 2000 END";
    journal.unwrap().execute(&format!("UPDATE events SET event = json_set(event, '$.at', {at})"), []).unwrap();
    let terminal = Terminal::shell(&rig, SMALL, &format!("\"$0\" watch {}", rig.id()));
    terminal.after(&[], "alone");
    let screen = terminal.after(&["f", "f"], "Agents · stragglers");
    let rows: Vec<_> = screen.lines().filter(|line| line.contains("done")).collect();
    assert!(matches!(rows[..], [row] if row.contains("item 2") && row.contains("▲4×")), "{screen}");
}

#[test]
fn a_request_that_waits_for_room_under_the_ceiling_is_throttled() {
    if !require("tmux") {
        return;
    }
    let rig = Rig::new("return await fan(2)");
    let gate = rig.hold(|_| true);
    let run = rig.begin(&["--max-cost", "0.3"]);
    rig.server.wait_for_request(1);
    let terminal = Terminal::shell(&rig, ["160", "24"], &format!("\"$0\" watch {}", rig.id()));
    assert_eq!(terminal.after(&[], "throttled: the cost ceiling").matches("thinking").count(), 1);
    gate.open();
    run.wait().expect_code(0);
    assert_eq!(rig.events().iter().filter(|event| event["doing"] == "throttled").count(), 1);
}

#[test]
fn only_a_reply_that_keeps_arriving_gives_signs_of_life() {
    let rig = Rig::new(
        "await agent('short'); await parallel(['long', 'wedged'].map(it => () => agent(it, { stallMs: 5000 })))",
    );
    rig.model(|request| match title(request) {
        "long" => Response::text("word ".repeat(5_000)).trickled(Duration::from_millis(200)),
        "wedged" => Response::keep_alives(Duration::from_millis(50)),
        _ => obey(request),
    });
    let _run = rig.begin(&[]);
    rig.server.wait_for_request(3);
    let mut signs = Vec::new();
    wait_until(|| {
        signs = rig.events().into_iter().filter(|event| event["doing"] == "streaming").collect();
        signs.iter().filter(|sign| sign["call"] == "c2").count() >= 2
    });
    assert!(signs.iter().all(|sign| sign["call"] != "c1"), "{signs:?}");
    assert!(signs.iter().filter(|sign| sign["call"] == "c3").count() <= 1, "only its opening is news: {signs:?}");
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
