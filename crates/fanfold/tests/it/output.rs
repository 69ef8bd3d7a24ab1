//! What the commands print.

use std::process::Stdio;

use fanfold_testkit::{ApiError, Response, wait_until};
use serde_json::json;

use crate::rig::{Expect, Rig, assert_contains, column, flat_rate, json_lines, obey, rejection, title};

/// A finished run in which one call of three failed.
fn review() -> Rig {
    let rig = Rig::new(
        "phase('Read'); await agent('Read the notes.\\nRead notes.txt\\nRead missing.txt', { label: 'reader' })
         log('read them'); phase('Judge')
         return { votes: await fan(2, { model: 'opus' }) }",
    );
    rig.write("notes.txt", "first\nsecond\n");
    rig.model(|request| if title(request) == "item 2" { rejection() } else { flat_rate(obey(request)) });
    rig.launch(&[]).expect_code(3);
    rig
}

#[test]
fn looking_at_a_run() {
    let rig = review();
    let shown = |args: &[&str]| rig.redact(&rig.run(args).expect_code(0).stdout);
    insta::assert_snapshot!("runs", shown(&["runs"]));
    insta::assert_snapshot!("show", shown(&["show"]));
    insta::assert_snapshot!("show_call", shown(&["show", &rig.id(), "reader"]));
    rig.edit_flow("fan(2", "fan(3");
    insta::assert_snapshot!("plan", shown(&["resume", "--plan"]));

    assert_eq!(column(&rig.run(&["runs", "--json"]).report(0), "status"), ["degraded"]);
    assert_eq!(rig.run(&["show", &rig.id(), "c3", "--json"]).report(0)["failure"]["cause"], "api_error");
    rig.run(&["show", &rig.id(), "c9"]).expect_code(2).says("no call `c9`");
    rig.run(&["show", "nothing"]).expect_code(2).says("no run `nothing`");
}

#[test]
fn standard_output_carries_the_result_alone() {
    let rig = Rig::new("console.log('noise'); await agent('work'); return args");
    assert_eq!(rig.run(&["run", "flow.js", "plain \"text\""]).says("noise").stdout, "plain \"text\"\n");
    assert_eq!(rig.run(&["run", "flow.js", "--arg", "n=1"]).json(), json!({ "n": 1 }));
}

#[test]
fn events_are_printed_as_they_happen_and_as_they_are_stored() {
    let rig = Rig::new("return await agent('work')");
    let gate = rig.hold(|_| true);
    let run = rig.spawn(&["run", "flow.js", "--events"]);
    wait_until(|| run.stdout().contains(r#""type":"started""#));
    gate.open();

    let events = json_lines(&run.wait().expect_code(0).stdout);
    assert_eq!(events, rig.events());
    assert_eq!((&events[0]["type"], &events[events.len() - 1]["type"]), (&json!("launched"), &json!("finished")));
    assert!(events.iter().zip(1..).all(|(event, seq)| event["seq"] == seq));
}

#[test]
fn escape_codes_from_scripts_and_models_stay_text() {
    let rig = Rig::new("");
    rig.write(
        ".claude/workflows/loud.js",
        r"export const meta = { name: 'loud\x1b[2J', description: '\x1b[2J', phases: ['\x1b[2J'] }
          const clear = '\x1b[2J\x9b2J\x07\r'
          phase(clear); log(clear)
          await parallel([() => agent(clear, { label: clear }), () => agent('fail'), () => { throw new Error(clear) }])
          throw new Error(clear)",
    );
    rig.model(|request| match title(request) {
        "fail" => ApiError::BadRequest("\x1b[2J".into()).into(),
        _ if request.turn() == 1 => Response::thinking("\x1b[2J").and_tool("Read", json!({ "file_path": "\x1b[2J" })),
        _ => Response::text("\x1b[2J"),
    });
    let mut outputs = vec![rig.run(&["run", "loud"])];
    let id = rig.id();
    let views =
        [&["show"][..], &["show", &id, "c1"], &["show", &id, "c2"], &["runs"], &["list"], &["resume", "--plan"]];
    outputs.extend(views.map(|args| rig.run(args)));
    for printed in outputs.iter().map(ToString::to_string) {
        assert_contains(&printed, r"\u001b[2J");
        assert!(!printed.contains(|character: char| character.is_control() && character != '\n'), "{printed:?}");
    }
}

#[test]
fn no_color_wins_over_forced_colour() {
    let rig = Rig::new("return 1").adjusted(|sealed| sealed.with_env("CLICOLOR_FORCE", "1"));
    rig.launch(&[]).says("\x1b[");
    let rig = rig.adjusted(|sealed| sealed.with_env("NO_COLOR", "1"));
    assert!(!rig.launch(&[]).expect_code(0).stderr.contains('\x1b'));
}

/// The exit code, when nobody reads either stream.
fn with_closed_pipes(rig: &Rig, args: &[&str]) -> Option<i32> {
    let closed = || Stdio::from(std::io::pipe().unwrap().1);
    rig.command(args).stdin(Stdio::null()).stdout(closed()).stderr(closed()).status().unwrap().code()
}

#[test]
fn a_closed_pipe_is_no_error() {
    let rig = Rig::new("return await fan(2)");
    for args in [&["run", "flow.js"][..], &["show"], &["show", "--events"], &["runs"]] {
        assert_eq!(with_closed_pipes(&rig, args), Some(0), "{args:?}");
    }
    assert_eq!(rig.run(&["show", "--json"]).result(), json!(["item 1", "item 2"]));
}

#[test]
fn a_run_stops_when_the_reader_of_its_events_has_gone() {
    let rig = Rig::new("for (let n = 0; n < 500; n++) await agent(`step ${n}`)");
    assert_eq!(with_closed_pipes(&rig, &["run", "flow.js", "--events"]), Some(130));
}
