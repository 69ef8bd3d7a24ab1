//! `fanfold do`, with a scripted author.

use fanfold_testkit::{Output, Request, Response, require, wait_until};
use serde_json::{Value, json};

use crate::rig::{Expect, Rig, Terminal, assert_contains, column, flat_rate, obey, rejection, title};

const GOOD: &str = "export const meta = {
  name: 'greet', description: 'Greets people', phases: [{ title: 'Greet', detail: 'one agent each' }],
  args: { type: 'object', properties: { names: { type: 'array', default: ['Ada', 'Bo'] }, word: { default: 'hello' } } },
}
const { names, word } = patterns.withDefaults(meta, args)
return pipeline(names, name => agent(`${word} ${name}`, { phase: 'Greet', model: 'haiku' }))";
const BAD_SYNTAX: &str = "export const meta = { name: 'greet', description: 'Greets' }\nconst names: string[] = []";
const NULL_CRASH: &str = "export const meta = { name: 'greet', description: 'Greets' }
return (await agent('too early', { model: 'haiku' })).trim()";
const QUESTION: &str = "[c]hange in words";

fn is_authors(request: &Request) -> bool {
    title(request) == "# Writing a fanfold workflow"
}

/// The author gives these answers in turn, and then the last one again.
fn answering(answers: Vec<Value>) -> Rig {
    let (rig, mut turn) = (Rig::new(""), 0);
    rig.model(move |request| {
        turn += usize::from(is_authors(request));
        let answer = || Response::structured(answers[turn.min(answers.len()) - 1].clone());
        flat_rate(if is_authors(request) { answer() } else { obey(request) })
    });
    rig
}

fn drafting(scripts: &[&str]) -> Rig {
    answering(scripts.iter().map(|script| json!({ "script": script, "notes": "Names are in people.txt." })).collect())
}

fn fanfold_do(rig: &Rig, flags: &[&str]) -> Output {
    rig.run(&[&["do", "greet everyone", "--json"], flags].concat())
}

/// The author's prompts without the guide, and the titles of all the others, since the test last looked.
fn traffic(rig: &Rig) -> (Vec<String>, Vec<String>) {
    let (authors, others): (Vec<_>, Vec<_>) = rig.sent().into_iter().partition(is_authors);
    let mut others: Vec<_> = others.iter().map(|request| title(request).to_owned()).collect();
    others.sort();
    (authors.iter().map(|request| request.prompt().split_once("# Your job").unwrap().1.to_owned()).collect(), others)
}

#[test]
fn a_syntax_error_and_a_null_crash_are_repaired_before_anything_runs() {
    let rig = drafting(&[BAD_SYNTAX, NULL_CRASH, GOOD]);
    let output = fanfold_do(&rig, &["--yes"]).says("draft 2 goes back to the author").says("Running greet");
    assert!(!output.stderr.contains("has changed") && !output.stderr.contains("have changed"), "{output}");
    let report = output.report(0);
    assert_eq!((&report["result"], &report["agents"]["total"]), (&json!(["hello Ada", "hello Bo"]), &json!(2)));
    assert_eq!(column(&report["byPhase"], "name"), ["Drafting", "Greet"]);
    assert_eq!(report["usage"]["outputTokens"], 5 * 200);

    assert!(rig.server.requests()[..3].iter().all(is_authors));
    let (prompts, others) = traffic(&rig);
    assert_eq!(others, ["hello Ada", "hello Bo"]);
    for (prompt, parts) in prompts[1..].iter().zip([[BAD_SYNTAX, "error[invalid]"], [NULL_CRASH, "error[null-crash]"]])
    {
        parts.iter().chain(&["greet everyone", "people.txt"]).for_each(|part| assert_contains(prompt, part));
    }
    assert_eq!(column(&rig.run(&["runs", "--json"]).report(0), "name"), ["greet"]);
    rig.resume(&[]).expect_code(0);
    assert!(rig.asked().is_empty());
}

#[test]
fn the_author_can_read_and_nothing_more_whatever_the_run_may_do() {
    let rig = Rig::new("");
    rig.write("people.txt", "Ada");
    rig.model(|request| match request.turn() {
        1 => Response::tool("Read", json!({ "file_path": "people.txt" }))
            .and_tool("Write", json!({ "file_path": "new.txt", "content": "x" })),
        _ => Response::structured(json!({ "script": GOOD })),
    });
    fanfold_do(&rig, &["--allow-web", "--allow-net"]).expect_code(4).says("search and fetch the web");
    let sent = rig.sent();
    assert!(["Edit", "Write", "Bash", "WebFetch", "WebSearch"].iter().all(|tool| sent[0].tool(tool).is_none()));
    assert_contains(&sent[1].tool_results()[0].text, "Ada");
    assert!(!rig.workspace().join("new.txt").exists());
}

#[test]
fn with_no_terminal_the_script_is_saved_and_only_a_yes_launches_it() {
    let rig = drafting(&[GOOD]);
    let output = fanfold_do(&rig, &[]);
    insta::assert_snapshot!("proposal", rig.redact(&output.stderr));
    let (report, id) = (output.report(4), rig.id());
    let path = report["scriptPath"].as_str().unwrap();
    assert_eq!(rig.read(path).trim_end(), GOOD);
    assert_eq!(rig.run(&["show", "--script"]).stdout.trim_end(), GOOD);
    assert_contains(&rig.run(&["show"]).stdout, "waits for your approval");
    assert_eq!(column(&rig.run(&["runs", "--json"]).report(0), "status"), ["paused"]);
    assert_contains(&rig.run(&["runs"]).stdout, "draft: greet everyone");
    for command in [&["resume"][..], &["resume", "--detach"], &["retry", &id], &["retry", &id, "c1", "--detach"]] {
        rig.run_with_input(command, "run\nyes\n").expect_code(4).says("Nothing was launched");
    }
    rig.run(&["resume", "--plan"]).expect_code(0);
    assert_eq!(rig.sent().len(), 1);

    rig.write(path, NULL_CRASH);
    rig.resume(&["--yes"]).expect_code(1).says("null-crash");
    rig.write(path, GOOD.replace("'Bo'", "'Cy'"));
    assert_eq!(rig.resume(&["--yes", "--arg", "word=hi"]).result(), json!(["hi Ada", "hi Cy"]));
    assert_eq!(rig.server.requests().len(), 3);
}

#[test]
fn a_later_yes_means_the_args_ceiling_and_permissions_that_were_last_shown() {
    let rig = drafting(&[GOOD]);
    fanfold_do(&rig, &["--allow-net"]).expect_code(4).says("with the network");
    let flags = ["--arg", "word=hi", "--max-cost", "3", "--reset-permissions"];
    let path = rig.resume(&flags).says("before $3.00").says("with no network").report(4)["scriptPath"].take();
    assert!(rig.sent().is_empty());
    assert_contains(&rig.run(&["runs"]).stdout, " 1/1 ");

    rig.write(path.as_str().unwrap(), GOOD.replace("'Bo'", "'Cy'"));
    let output = rig.resume(&["--yes"]).says("up to $3.00").says("with no network");
    assert_eq!(output.result(), json!(["hi Ada", "hi Cy"]));
    assert_contains(&rig.run(&["show", &rig.id(), "c1"]).stdout, "Your job");
}

#[test]
fn the_page_of_a_run_that_waits_for_approval_has_the_draft_as_it_stands() {
    let rig = drafting(&[GOOD]);
    let path = fanfold_do(&rig, &[]).report(4)["scriptPath"].take();
    rig.write(path.as_str().unwrap(), BAD_SYNTAX);
    rig.run(&["report", "--script", "--output", "page.html"]).expect_code(0);
    assert_contains(&rig.read("page.html"), &json!(BAD_SYNTAX).to_string());
}

#[test]
fn a_yes_to_one_draft_does_not_launch_its_repair() {
    let rig = drafting(&[GOOD, &GOOD.replace("haiku", "opus")]);
    fanfold_do(&rig, &[]).expect_code(4);
    rig.write("fanfold.toml", "[check]\ntiers = ['opus']");
    rig.resume(&["--yes"]).expect_code(4).says("draft 1 goes back").says("Nothing was launched");
    assert!(traffic(&rig).1.is_empty());
    rig.resume(&["--yes"]).expect_code(0);
}

#[test]
fn a_draft_that_would_break_once_saved_is_repaired() {
    let rig = drafting(&[&GOOD.replace("patterns.withDefaults(meta, args)", "args"), GOOD]);
    fanfold_do(&rig, &["--yes"])
        .expect_code(0)
        .says("goes back to the author: the script does not call `patterns.withDefaults`");
}

#[test]
fn the_proposal_counts_and_prices_the_model_that_would_run() {
    let row_and_cost = |model: &str, flags: &[&str]| {
        let said = fanfold_do(&drafting(&[&GOOD.replace("haiku", model)]), flags).stderr;
        let line = |start| said.lines().find(|line| line.starts_with(start)).unwrap().to_owned();
        (line("  Greet"), line("Cost"))
    };
    let opus = row_and_cost("opus", &[]);
    assert_eq!(row_and_cost("inherit", &["--model", "opus"]), opus);
    assert_eq!(row_and_cost("haiku", &["--force-model", "opus"]), opus);

    let rig = drafting(&["export const meta = { name: 'idle', description: 'Asks nobody' }"]);
    fanfold_do(&rig, &[]).says("no estimate, since no rehearsal started an agent");
    let rig = drafting(&[&GOOD.replace("pipeline(names", "pipeline(await patterns.readList('people.txt')")]);
    fanfold_do(&rig, &[]).says("a list from a command or a file is counted as one item");
}

#[test]
fn a_draft_that_waits_is_notified_and_so_is_the_end() {
    let rig = drafting(&[GOOD]);
    fanfold_do(&rig, &["--notify", "echo $FANFOLD_STATUS >> told"]).expect_code(4);
    rig.resume(&["--yes"]).expect_code(0);
    assert_eq!(rig.read("told"), "paused\ncompleted\n");
}

#[test]
fn repairs_are_bounded_across_resumes() {
    let no_default = GOOD.replace("args: { type: 'object',", "args: { type: 'object', required: ['place'],");
    let rig = answering(vec![json!({}), json!({ "script": no_default }), json!({ "script": NULL_CRASH })]);
    let report = fanfold_do(&rig, &["--yes"]).says("the draft has 1 error, so nothing was launched").report(1);
    assert!(column(&report["findings"], "rule").contains(&"null-crash".to_owned()));
    rig.run(&["resume", "--yes"]).expect_code(1);
    let (prompts, others) = traffic(&rig);
    assert_eq!((prompts.len(), others.len()), (4, 0));
    assert_contains(&prompts[2], "place");
}

#[test]
fn yes_grants_none_of_the_drafts_needs() {
    let rig = drafting(&[&GOOD.replace("name: 'greet',", "name: 'greet', needs: ['net', 'Bash(make deploy)'],")]);
    let output = fanfold_do(&rig, &["--yes"]).expect_code(4).says("Not granted");
    output.says(&format!("fanfold resume {} --yes --allow-net --allow 'Bash(make deploy)'", rig.id()));
    assert!(traffic(&rig).1.is_empty());

    rig.resume(&["--yes", "--allow-net", "--without", "Bash(make deploy)"]).expect_code(0);
    let launch = rig.events().into_iter().rfind(|event| event["type"] == "launched").unwrap();
    let policy = &launch["settings"]["policy"];
    assert_eq!((&policy["allowNet"], &policy["rules"]), (&json!(true), &json!([])));
}

#[test]
fn drafting_and_the_workflow_share_one_ceiling() {
    let rig = drafting(&[GOOD]);
    fanfold_do(&rig, &["--yes", "--max-cost", "0.001"]).expect_code(4).says("ceiling");
    assert!(rig.sent().is_empty());
    // The first command's `--yes` is not remembered.
    let spent = rig.resume(&["--max-cost", "5"]).report(4)["usage"]["costUsd"].to_string();
    rig.resume(&["--yes", "--max-cost", &spent]).expect_code(4).says("Running greet").says("ceiling");
    assert!(rig.sent().is_empty());
    assert_eq!(rig.resume(&["--max-cost", "5"]).result(), json!(["hello Ada", "hello Bo"]));
}

#[test]
fn an_author_that_is_cut_off_or_lost_goes_on_from_its_last_turn() {
    for (ending, code) in [("kill", None), ("ctrl-c", Some(130)), ("rejection", Some(1))] {
        let rig = Rig::new("");
        rig.model(move |request| match request.turn() {
            1 => Response::tool("Glob", json!({ "pattern": "*" })),
            _ if ending == "rejection" => rejection(),
            _ => Response::silence(),
        });
        let mut running = rig.spawn(&["do", "greet everyone", "--yes"]);
        rig.server.wait_for_request(2);
        if ending == "ctrl-c" {
            running.press_ctrl_c();
        }
        match code {
            Some(code) => running.wait().expect_code(code).says("fanfold resume"),
            None => running.kill(),
        };
        rig.run(&["save", &rig.id(), "early"]).expect_code(2).says("no draft yet");

        rig.model(|_| Response::structured(json!({ "script": GOOD })));
        rig.resume(&["--allow-web"]).expect_code(4).says("Nothing was launched");
        assert_eq!(rig.sent().iter().map(Request::turn).collect::<Vec<_>>(), [2], "{ending}");
    }
}

#[test]
fn a_single_agent_gets_the_task_word_for_word() {
    let rig = answering(vec![json!({ "singleAgent": { "reason": "It is one question.", "readOnly": true } })]);
    let task = "Why is `${x}` \"odd\" in C:\\new?\u{2028}'); throw 1 //";
    let output = rig.run(&["do", task, "--yes", "--json"]).says("A single agent will do: It is one");
    assert!(!output.stderr.contains("warning"), "{output}");
    assert_eq!(output.result(), task);
    assert!(rig.sent()[1].tool("Write").is_none());
}

#[test]
fn size_goal_and_template_reach_the_author_and_a_draft_that_strays_is_flagged() {
    let rig = drafting(&[&GOOD.replace("'Bo'", "'Bo', 'Cy', 'Di', 'Ed'")]);
    rig.write(".fanfold/workflows/old.js", NULL_CRASH.replace("greet", "old"));
    for bad in [["--from", "lost"], ["--author", "sonet"], ["--size", "huge"], ["--goal", ""]] {
        fanfold_do(&rig, &bad).expect_code(2);
    }
    rig.run(&["do", " "]).expect_code(2).says("empty");
    assert!(rig.run_ids().is_empty());

    let output = fanfold_do(&rig, &["--size", "small", "--goal", "make test", "--from", "old", "--author", "haiku"]);
    output.expect_code(4).says("took 5 agents, and --size asks for under 5").says("does not hold --goal");
    let request = rig.server.wait_for_request(1);
    assert!(request.model().contains("haiku") && !request.body().contains("singleAgent"));
    for part in ["under 5 agents", "<goal>\nmake test\n</goal>", "<template>\nexport const meta = { name: 'old'"] {
        assert_contains(request.prompt(), part);
    }
}

#[test]
fn a_draft_that_drops_the_goal_is_repaired_and_its_loop_is_counted_and_ends_on_the_goal() {
    if !require("bwrap") {
        return;
    }
    let looping = "export const meta = { name: 'mend', description: 'Mends' }
const goal = { command: 'test -f done.txt' }
const act = () => agent('Write done.txt yes', { model: 'haiku' })
return (await patterns.untilDone({ brief: 'Look', goal, act })).stopped";
    let (rig, mut drafts) = (Rig::in_repository(""), [GOOD, looping].into_iter());
    rig.model(move |request| match title(request) {
        _ if is_authors(request) => Response::structured(json!({ "script": drafts.next() })),
        "Write done.txt yes" => obey(request),
        _ => Response::structured(json!({ "items": ["done.txt is missing"] })),
    });
    let output = fanfold_do(&rig, &["--goal", "test -f done.txt", "--yes"]);
    let output = output.says("goes back to the author: the script does not hold --goal").says("a rough estimate");
    assert_eq!(output.result(), "goal");
    assert_contains(&traffic(&rig).0[1], "<findings>\nthe script does not hold --goal");
}

#[test]
fn do_then_save_then_run_with_other_args() {
    let rig = drafting(&[GOOD]);
    let id = fanfold_do(&rig, &["--yes", "--detach"]).report(0)["runId"].as_str().unwrap().to_owned();
    assert_eq!(rig.run(&["show", &id, "--wait", "--json"]).result(), json!(["hello Ada", "hello Bo"]));
    rig.run(&["save", &id, "welcome"]).expect_code(0);
    assert_eq!(rig.run(&["run", "welcome", "--arg", "word=hi", "--json"]).result(), json!(["hi Ada", "hi Bo"]));
    assert_eq!(traffic(&rig).0.len(), 1);
}

/// Types a line once `prompt` is on the screen for the `nth` time, and gives that screen.
#[track_caller]
fn reply(terminal: &Terminal, prompt: &str, nth: usize, line: &str) -> String {
    let screen = terminal.screen(|screen| screen.matches(prompt).count() == nth);
    terminal.tmux(&["send-keys", "-l", line]);
    terminal.tmux(&["send-keys", "Enter"]);
    screen
}

#[test]
fn in_a_terminal_the_draft_is_read_changed_edited_and_run() {
    if !require("tmux") {
        return;
    }
    let needy = GOOD.replace("'hello'", "'ahoy'").replace("name: 'greet',", "name: 'greet', needs: ['net'],");
    let rig = drafting(&[GOOD, &needy]);
    rig.write("editor.sh", "cp edited.js \"$1\"");
    let terminal = Terminal::shell(&rig, ["160", "200"], "EDITOR='sh editor.sh' \"$0\" do greet everyone");
    assert_contains(&reply(&terminal, QUESTION, 1, ""), "a rough estimate");
    reply(&terminal, QUESTION, 2, "v");
    assert_contains(&reply(&terminal, QUESTION, 3, "c"), "5 | const { names, word }");
    reply(&terminal, "What should change?", 1, "talk like a pirate");

    rig.write("edited.js", BAD_SYNTAX);
    assert_contains(&reply(&terminal, QUESTION, 4, "e"), r#"word = "ahoy""#);
    assert_contains(&reply(&terminal, QUESTION, 5, "r"), "error[invalid]");
    rig.write("edited.js", needy.replace("'Bo'", "'Cy'"));
    reply(&terminal, QUESTION, 6, "e");
    terminal.screen(|screen| screen.matches(QUESTION).count() == 7);
    rig.write(rig.fanfold_home().join("runs").join(rig.id()).join("draft-2.js"), needy.replace("'Bo'", "'Di'"));
    reply(&terminal, QUESTION, 7, "r");
    assert_contains(&reply(&terminal, QUESTION, 8, "r"), "the file has changed since it was shown");
    reply(&terminal, "Allow it?", 1, "n");

    assert_contains(&terminal.ended(), "exit 0");
    let (prompts, others) = traffic(&rig);
    assert_eq!((prompts.len(), others), (2, vec!["ahoy Ada".to_owned(), "ahoy Di".to_owned()]));
    [GOOD, "talk like a pirate"].iter().for_each(|part| assert_contains(&prompts[1], part));
}

#[test]
fn a_draft_hides_nothing_on_the_screen() {
    if !require("tmux") {
        return;
    }
    let hidden = "log('one') // \x1b[2K\n// two\u{2028}log('three')\n// four\rlog('five\u{e0041}\u{202e}')\nreturn";
    let rig = drafting(&[&GOOD.replace("return", hidden).replace("Greets", "\x1b[2JGreets")]);
    let terminal = Terminal::shell(&rig, ["160", "200"], "\"$0\" do greet everyone");
    assert_contains(&reply(&terminal, QUESTION, 1, "v"), "characters that an editor may hide");
    let screen = reply(&terminal, QUESTION, 2, "q");
    for part in [
        r"greet · \u001b[2JGreets people",
        r"6 | log('one') // \u001b[2K",
        r"7 | // two\u{2028}",
        r"8 | log('three')",
        r"10 | log('five\u{e0041}\u202e')",
    ] {
        assert_contains(&screen, part);
    }
}

#[test]
fn leaving_the_prompt_in_any_way_launches_and_loses_nothing() {
    if !require("tmux") {
        return;
    }
    let rig = Rig::new("");
    let gate = fanfold_testkit::Gate::new();
    rig.when(is_authors, Response::structured(json!({ "script": GOOD })).held(&gate));
    let line = "\"$0\" do greet everyone; for again in 1 2 3 4; do echo \"left with $?\"; \"$0\" resume; done";
    let terminal = Terminal::shell(&rig, ["160", "200"], line);
    let asked = |nth| terminal.screen(move |screen| screen.matches(QUESTION).count() == nth);
    // What was typed before the question came is no answer to it.
    rig.server.wait_for_request(1);
    terminal.tmux(&["send-keys", "r", "Enter"]);
    gate.open();
    for (keys, nth) in [&["q", "Enter"][..], &["C-c"], &["C-d"]].into_iter().zip(1..) {
        asked(nth);
        terminal.tmux(&[&["send-keys"], keys].concat());
    }
    asked(4);
    rig.run(&["retry"]).expect_code(2).says("waits for an answer at its own terminal");
    rig.run(&["stop"]).expect_code(0);
    assert_eq!(reply(&terminal, QUESTION, 5, "run").matches("left with 4").count(), 4);
    wait_until(|| rig.server.requests().len() == 3);
    assert_contains(&terminal.ended(), "exit 0");
    assert_eq!(traffic(&rig).0.len(), 1);
}
