//! The bundled workflows, end to end on a small repository, with a model that answers by rule.

use fanfold_testkit::{Request, Response, require};
use serde_json::{Value, json};

use crate::rig::{Expect, Rig, assert_contains, column, rejection};

/// Two files that say `old`, of which `a.txt` has changed since the tag `base`.
fn fixture(model: impl Fn(&Request) -> Option<Response> + Send + 'static) -> Rig {
    let rig = Rig::in_repository("");
    for (file, text) in [("a.txt", "older\n"), ("b.txt", "old\n"), ("CLAUDE.md", "Never say old.\n")] {
        rig.write(file, text);
    }
    rig.git(&["add", "."]);
    rig.git(&["commit", "-m", "Base"]);
    rig.git(&["tag", "base"]);
    rig.write("a.txt", "old\n");
    rig.git(&["commit", "-am", "Change"]);
    rig.model(move |request| model(request).unwrap_or_else(|| Response::dry(request)));
    rig
}

/// The answer to any request that has all of `words` in its prompt.
fn on(request: &Request, words: &[&str], answer: Value) -> Option<Response> {
    words.iter().all(|word| request.prompt().contains(word)).then(|| Response::structured(answer))
}

fn writing(request: &Request, words: &str, file: &str) -> Option<Response> {
    let command = json!({ "command": format!("echo new > {file}") });
    (request.turn() == 1 && request.prompt().contains(words)).then(|| Response::tool("Bash", command))
}

/// The report of a run, which a resume must give again without a request.
#[track_caller]
fn report(rig: &Rig, args: &[&str]) -> String {
    let result = rig.run(&[&["run", "--json"], args].concat()).result();
    assert_eq!((rig.resume(&[]).result(), rig.sent().len()), (result.clone(), 0));
    result.as_str().expect("a report").to_owned()
}

#[test]
fn all_are_listed_and_have_no_findings() {
    let rig = Rig::new("");
    let names = column(&rig.run(&["list", "--json"]).report(0), "name");
    assert_eq!(names.len(), 14);
    let checked = names.iter().map(|name| (name, rig.run(&["check", name, "--json"]).json()["findings"].take()));
    let faulty: Vec<_> =
        checked.filter(|(_, found)| *found != json!([])).map(|(name, found)| format!("{name}: {found}")).collect();
    assert!(faulty.is_empty(), "{}", faulty.join("\n"));
}

#[test]
fn they_come_last_serve_as_children_and_show_their_args() {
    let rig = Rig::new("return (await workflow('fanfold:rank', { by: 'size', items: ['x'], json: true })).ranking");
    assert_contains(&rig.run(&["run", "rank", "--help"]).expect_code(0).stdout, "--arg by=TEXT");
    assert_contains(&rig.run(&["run", "--help"]).expect_code(0).stdout, "--dry-run");
    rig.run(&["run"]).expect_code(2);
    rig.write("audit.js", "");
    rig.run(&["run", "audit", "x"]).expect_code(2).says("name ./audit.js or fanfold:audit");
    rig.write(".fanfold/workflows/rank.js", crate::project::workflow("rank", "return 'mine'"));
    assert_eq!(rig.run(&["run", "rank"]).expect_code(0).stdout, "mine\n");
    assert_eq!(rig.launch(&[]).result(), json!(["x"]));
}

#[test]
fn audit_keeps_what_survives_and_names_what_was_lost() {
    let rig = fixture(|request| {
        let found =
            json!({ "findings": [{ "line": 1, "fault": "Real." }, { "line": 2, "fault": "Bogus." }], "more": false });
        on(request, &["Audit", "a.txt"], found)
            .or_else(|| request.prompt().contains("b.txt").then(rejection))
            .or_else(|| on(request, &["Bogus."], json!({ "verdict": "refuted", "evidence": "Guarded." })))
    });
    let ran = rig.run(&["run", "audit", "stale words", "--arg", "files=*.txt"]).expect_code(3);
    for part in [
        "**Incomplete:**",
        "## Confirmed\n\n- `a.txt:1` Real.",
        "## Refuted\n\n- `a.txt:2` Bogus.\n  Guarded.",
        "- read b.txt (api_error)",
    ] {
        assert_contains(&ran.stdout, part);
    }
}

#[test]
fn deep_research_reads_the_web_with_no_other_tool() {
    let rig = fixture(|request| on(request, &["synthesiser"], json!({ "text": "Because." })));
    rig.run(&["run", "deep-research", "Why?"]).expect_code(2).says("--allow-web");
    assert_contains(&report(&rig, &["deep-research", "Why?", "--allow-web"]), "# Why?\n\nBecause.\n\n## Sources");
    let tools: Vec<_> = rig
        .server
        .requests()
        .iter()
        .flat_map(|request| request.tool_names().into_iter().map(str::to_owned).collect::<Vec<_>>())
        .collect();
    assert!(
        tools.iter().any(|tool| tool == "WebFetch")
            && !tools.iter().any(|tool| ["Bash", "Write", "Read"].contains(&&**tool))
    );
}

#[test]
fn rank_and_explore_put_the_judges_choice_first() {
    let judge = |request: &Request| {
        let side = |tag| request.prompt().split(tag).nth(1).and_then(|rest: &str| rest.lines().next());
        let winner = side("<A>\n").zip(side("<B>\n")).map(|(a, b)| if a < b { "A" } else { "B" });
        on(request, &["generators"], json!({ "items": ["pear", "fig", "apple"] }))
            .or_else(|| on(request, &["a filter", "fig"], json!({ "keep": false, "reason": "Too small." })))
            .or_else(|| Some(Response::structured(json!({ "winner": winner? }))))
    };
    let rig = fixture(judge);
    rig.write("fruit.txt", "\u{feff}pear\r\n\r\napple\r\nfig\r\n");
    assert_contains(&report(&rig, &["rank", "alphabet", "--arg", "file=fruit.txt"]), "1. apple\n2. fig\n3. pear");
    let ideas = report(&fixture(judge), &["explore", "A fruit"]);
    assert_contains(&ideas, "1. apple\n2. pear");
    assert_contains(&ideas, "- fig\n  Too small.");
}

#[test]
fn triage_reads_in_quarantine_and_its_fixer_never_sees_the_ticket() {
    if !require("bwrap") {
        return;
    }
    let rig = fixture(|request| {
        on(request, &["classifier", "crash"], json!({ "label": "bug", "urgent": true, "summary": "It stops." }))
            .or_else(|| on(request, &["classifier"], json!({ "label": "noise", "urgent": false, "summary": "Spam." })))
            .or_else(|| writing(request, "<report>", "a.txt"))
    });
    rig.write("tickets.json", r#"[{ "id": "T-1", "text": "crash SECRET" }, "Buy now"]"#);
    let sorted = report(&rig, &["triage", "tickets.json", "--arg", "fix=true"]);
    assert_contains(&sorted, "## Urgent\n\n- T-1: It stops.\n  Changed on `");
    assert_contains(&sorted, "## Labelled noise\n\n- #2: Spam.");
    for request in rig.server.requests().iter().filter(|request| request.body().contains("SECRET")) {
        assert!(request.prompt().contains("<untrusted-") && request.tool("Bash").is_none());
    }
}

#[test]
fn review_fails_by_severity_and_refuses_an_empty_diff() {
    if !require("bwrap") {
        return;
    }
    let rig = fixture(|request| {
        let found = json!({ "findings": [{ "place": "a.txt:1", "problem": "Stale.", "severity": "major" }] });
        on(request, &["lens: None", "+old"], found).or_else(|| on(request, &["Your lens"], json!({ "findings": [] })))
    });
    assert_contains(
        &report(&rig, &["review", "base", "--arg", "failOn=critical"]),
        "## Confirmed\n\n- **major** `a.txt:1` Stale.",
    );
    rig.run(&["run", "review", "base", "--arg", "failOn=major"]).expect_code(1).says("major or worse, at a.txt:1");
    rig.run(&["run", "review", "HEAD"]).expect_code(1).says("no tracked file differs from HEAD");
}

#[test]
fn the_readers_report_what_was_confirmed() {
    if !require("bwrap") {
        return;
    }
    let model = |request: &Request| {
        on(request, &["List every rule"], json!({ "rules": ["No old."] }))
            .or_else(|| {
                on(request, &["Your rule", "+old"], json!({ "breaches": [{ "place": "a.txt:1", "breach": "Old." }] }))
            })
            .or_else(|| {
                on(request, &["Group these", "b.txt: "], json!({ "rules": [{ "rule": "Ask first.", "cases": [] }] }))
            })
            .or_else(|| {
                on(
                    request,
                    &["below", "<item>\nThe history"],
                    json!({ "hypotheses": [{ "cause": "A commit.", "seen": "", "test": "" }] }),
                )
            })
            .or_else(|| on(request, &["Your evidence"], json!({ "hypotheses": [] })))
            .or_else(|| {
                on(request, &["This is round"], json!({ "items": [{ "file": "b.txt", "line": 1, "what": "Old." }] }))
            })
            .or_else(|| on(request, &["extracting claims"], json!({ "claims": ["It is new."] })))
            .or_else(|| {
                on(
                    request,
                    &["<claim>\nIt is new."],
                    json!({ "source": "a.txt:1", "evidence": "Old.", "verdict": "contradicted" }),
                )
            })
    };
    for (args, expected) in [
        (&["rules", "--arg", "base=base"][..], "## Breaches\n\n- `a.txt:1` No old.\n  Old."),
        (&["mine-rules", "*.txt"], "## Rules\n\n- Ask first."),
        (&["root-cause", "It is old"], "## Cause\n\n- A commit."),
        (&["sweep", "old words"], "Confirmed 1 of 1 finds, in 3 rounds.\n\n## Confirmed\n\n- `b.txt:1` Old."),
        (&["verify-claims", "CLAUDE.md"], "## Contradicted\n\n- It is new.\n  Old. (a.txt:1)"),
    ] {
        assert_contains(&report(&fixture(model), args), expected);
    }
}

#[test]
fn migrate_needs_passing_tests_and_ends_on_one_branch() {
    if !require("bwrap") {
        return;
    }
    let rig = fixture(|request| {
        writing(request, "Migrate a.txt", "a.txt").or_else(|| writing(request, "Migrate b.txt", "b.txt"))
    });
    let migrate = |more: &[&str]| {
        rig.run(&[&["run", "--json", "migrate", "Renew", "--arg", "files=*.txt", "--arg", "json=true"], more].concat())
    };
    assert_contains(&migrate(&["--arg", "test=exit 1"]).report(1).to_string(), "fails before any change");
    assert_eq!(rig.sent().len(), 0);
    assert_eq!(migrate(&["--arg", "test=test -s a.txt", "--arg", "sample=1"]).result()["untried"], json!(["b.txt"]));

    let done = migrate(&["--arg", "test=cmp a.txt b.txt"]).result();
    assert_eq!((&done["changed"], &done["passes"]), (&json!(["a.txt", "b.txt"]), &json!(true)));
    assert_eq!(rig.git(&["show", &format!("{}:b.txt", done["branch"].as_str().unwrap())]).trim(), "new");
    assert_eq!(rig.read("b.txt"), "old\n");
}

#[test]
fn eval_judges_blind() {
    if !require("bwrap") {
        return;
    }
    let rig = fixture(|request| {
        let winner = if request.prompt().contains("<A>\npasses: true") { "A" } else { "B" };
        on(request, &["You are a judge"], json!({ "winner": winner, "reason": "It passes." }))
            .or_else(|| writing(request, "Renew", "a.txt").filter(|_| request.model().contains("opus")))
    });
    assert_contains(
        &report(&rig, &["eval", "Renew", "--arg", "test=grep new a.txt"]),
        "passes the test\n2. sonnet (no change), fails",
    );
    assert!(rig.server.requests().iter().all(|request| !request.prompt().contains("sonnet")));
}

#[test]
fn ship_fixes_a_task_or_halts_before_what_builds_on_it() {
    if !require("bwrap") {
        return;
    }
    for fixes in [true, false] {
        let rig = fixture(move |request| {
            let task = |file: &str, after: &[u32]| json!({ "name": file, "prompt": "Renew", "files": [file], "accept": format!("grep new {file}"), "after": after });
            let builds = request.prompt().starts_with("You are doing");
            on(request, &["Plan this"], json!({ "tasks": [task("a.txt", &[]), task("b.txt", &[1])] }))
                .or_else(|| on(request, &["built in parts"], json!({ "findings": [] })))
                .or_else(|| writing(request, "name: 2 b.txt", "b.txt").filter(|_| builds))
                .or_else(|| writing(request, "<problem>", "a.txt").filter(|_| fixes))
        });
        if fixes {
            assert_contains(
                &report(&rig, &["ship", "Renewal", "--arg", "test=cmp a.txt b.txt"]),
                "2 of 2 tasks passed",
            );
        } else {
            assert_contains(
                &rig.run(&["run", "ship", "Renewal"]).expect_code(3).stdout,
                "2 b.txt (halted): never started",
            );
        }
    }
}
