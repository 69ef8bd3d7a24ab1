//! A live run on a real terminal.

use fanfold_testkit::{Response, require};

use crate::rig::{Rig, Terminal, assert_contains, flat_rate, needing, obey, rejection, title};

#[test]
fn the_board_shows_each_phase_and_ctrl_c_leaves_a_summary() {
    if !require("tmux") || !require("bwrap") {
        return;
    }
    let rig = Rig::new("");
    rig.write(
        "flow.js",
        "export const meta = { name: 'audit', description: 'A test', phases: ['Scan', 'Verify', 'Report'] }
         phase('Scan'); for (const name of ['api', 'auth', 'db']) await agent(`scan ${name}`)
         log('found 2 suspects'); phase('Verify')
         await agent('verify the cache'); await agent('verify the login')",
    );
    rig.model(|request| match title(request) {
        "scan auth" => rejection(),
        "verify the login" => Response::silence(),
        _ => flat_rate(obey(request)),
    });
    let terminal = Terminal::run(&rig, "100", "");
    rig.server.wait_for_request(5);
    let live = terminal.screen(|screen| screen.contains("verify the login") && screen.trim_end().ends_with("$0.03"));
    insta::assert_snapshot!("live", live);
    assert!(terminal.has_colour());

    terminal.tmux(&["send-keys", "C-c"]);
    let ended = terminal.ended();
    let steady: Vec<_> = ended.lines().filter(|line| !line.starts_with("Requests lost in flight")).collect();
    insta::assert_snapshot!("interrupted", steady.join("\n"));
    rig.server.wait_for_hang_up();
}

#[test]
fn a_narrow_terminal_without_colour_keeps_no_trace_of_the_board() {
    if !require("tmux") {
        return;
    }
    let rig = Rig::new("phase('A phase with a long name'); await fan(9); return 'done \\x1b[2J\\x1b[31m'");
    let gate = rig.hold(|_| true);
    let terminal = Terminal::run(&rig, "50", "NO_COLOR=1");
    terminal.screen(|screen| screen.contains("and 3 more"));
    gate.open();

    let screen = terminal.ended();
    assert_contains(&screen, r"done \u001b[2J");
    assert!(screen.starts_with("Running flow") && screen.ends_with("exit 0"), "{screen}");
    assert!(screen.matches("A phase").count() == 1 && !screen.contains("item"), "{screen}");
    assert!(!terminal.has_colour());
}

#[test]
fn each_need_is_asked_about_once() {
    if !require("tmux") {
        return;
    }
    for (last_keys, ending, calls) in [(&["y", "Enter"][..], "exit 0", 2), (&["C-c"], "exit 4", 0)] {
        let rig = Rig::new("");
        let body = "await agent('Use WebSearch'); await agent('Use WebFetch')";
        rig.write("flow.js", needing("['net']", body));
        let terminal = Terminal::run(&rig, "120", "");
        let asked = |count| terminal.screen(move |screen| screen.matches("Allow it?").count() == count);
        assert_contains(&asked(1), "needs the network for its commands (--allow-net)");
        terminal.tmux(&["send-keys", "n", "Enter"]);
        assert_contains(&asked(2), "which asks for WebSearch, needs the web (--allow-web)");
        terminal.tmux(&[&["send-keys"], last_keys].concat());
        assert_contains(&terminal.ended(), ending);
        assert_eq!(rig.sent().iter().filter(|request| request.tool("WebSearch").is_some()).count(), calls);
    }
}
