//! The bundled workflows, end to end on a small repository, with a model that answers by rule.

mod changes;
mod patterns;
mod writers;

use fanfold_testkit::{Request, Response, require};
use serde_json::{Value, json};

use crate::rig::{Expect, Rig, assert_contains, column, rejection, workflow};

/// Each workflow, with args that suit the fixture.
const EACH: [&[&str]; 14] = [
    &["audit", "x", "--arg", "files=*.txt"],
    &["deep-research", "Why?", "--allow-web"],
    &["eval", "x"],
    &["explore", "x"],
    &["migrate", "x", "--arg", "files=*.txt", "--arg", "test=true"],
    &["mine-rules", "*.txt"],
    &["rank", "x", "--arg", "items=[1,2,3]"],
    &["review", "base", "--arg", "failOn=major"],
    &["root-cause", "x"],
    &["rules", "--arg", "base=base"],
    &["ship", "x"],
    &["sweep", "x", "--arg", "maxRounds=3"],
    &["triage", "--arg", "items=[1,2]"],
    &["verify-claims", "a.txt"],
];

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

/// The report of a run, which a resume must give again without a request.
#[track_caller]
fn report(rig: &Rig, args: &[&str]) -> String {
    let result = rig.run(&[&["run", "--json"], args].concat()).result();
    assert_eq!((rig.resume(&[]).result(), rig.sent().len()), (result.clone(), 0));
    result.as_str().expect("a report").to_owned()
}

#[test]
fn each_is_listed_explained_and_saved_and_has_no_findings() {
    let rig = Rig::new("");
    let names = column(&rig.run(&["list", "--json"]).report(0), "name");
    assert_eq!(names.len(), 14);
    for name in &names {
        let help = rig.run(&["run", name, "--help"]).expect_code(0).stdout;
        assert!(help.contains("] [OPTIONS]") && help.contains("--arg json=true"), "{help}");
        let copy = format!("my-{name}");
        rig.run(&["save", name, &copy]).expect_code(0);
        // With no note, the rehearsals reached every call and the end.
        let checked = rig.run(&["check", &copy, "--json"]).json();
        assert_eq!((&checked["findings"], &checked["notes"]), (&json!([]), &json!([])), "{name}");
    }
}

#[test]
fn each_completes_a_dry_run() {
    let rig = Rig::new("");
    for args in EACH {
        let dry = rig.run(&[&["run", "--dry-run"], args].concat());
        // A placeholder settler confirms every finding, so these two say that the work is not fit.
        dry.expect_code(match args[0] {
            "review" => 1,
            "ship" => 3,
            _ => 0,
        });
    }
}

#[test]
fn none_passes_when_every_agent_is_lost_whatever_is_tolerated() {
    if !require("bwrap") {
        return;
    }
    let rig = fixture(|_| Some(rejection()));
    for args in EACH {
        let report = rig.run(&[&["run", "--json", "--tolerate", "100"], args].concat());
        let (code, said) =
            if ["rules", "ship", "verify-claims"].contains(&args[0]) { (1, "error") } else { (3, "result") };
        let said = report.report(code)[said].to_string();
        assert!(said.contains("**Incomplete:**") || said.contains("not acceptable"), "{args:?}: {said}");
    }
}

#[test]
fn rank_and_triage_fit_a_small_model_with_no_tools() {
    let rig = Rig::new("");
    rig.model(Response::dry);
    rig.write("list.txt", "I cannot sign in.\nThe export crashes.\n");
    rig.run(&["run", "triage", "list.txt"]).expect_code(0);
    rig.run(&["run", "rank", "most severe", "--arg", "file=list.txt"]).expect_code(0);
    let sent = rig.sent();
    assert_eq!(sent.len(), 3);
    for request in sent {
        assert_eq!(request.tool_names(), ["StructuredOutput"]);
        assert!(request.body().len() < 4_000, "{}", request.body());
    }
}

#[test]
fn they_come_last_serve_as_children_and_show_their_args() {
    let rig = Rig::new("return (await workflow('fanfold:rank', { by: 'size', items: ['x'], json: true })).ranking");
    assert_contains(&rig.run(&["run", "rank", "--help"]).expect_code(0).stdout, "--arg by=TEXT");
    assert_contains(&rig.run(&["run", "--help"]).expect_code(0).stdout, "--dry-run");
    rig.run(&["run"]).expect_code(2);
    rig.write("audit.js", "");
    rig.run(&["run", "audit", "x"]).expect_code(2).says("name ./audit.js or fanfold:audit");
    rig.write(".fanfold/workflows/rank.js", workflow("rank", "return 'mine'"));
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
        let ideas = ["pear", "fig", "apple"].map(|idea| json!({ "idea": idea, "why": "Sweet.", "cost": "Dear." }));
        on(request, &["generators"], json!({ "items": ideas }))
            .or_else(|| on(request, &["a filter", "fig"], json!({ "keep": false, "reason": "Too small." })))
            .or_else(|| Some(Response::structured(json!({ "winner": winner? }))))
    };
    let rig = fixture(judge);
    rig.write("fruit.txt", "\u{feff}pear\r\n\r\napple\r\nfig\r\n");
    assert_contains(&report(&rig, &["rank", "alphabet", "--arg", "file=fruit.txt"]), "1. apple\n2. fig\n3. pear");
    let ideas = report(&fixture(judge), &["explore", "A fruit"]);
    assert_contains(&ideas, "1. **apple** Sweet. Dear.\n2. **pear** Sweet. Dear.");
    assert_contains(&ideas, "- fig\n  Too small.");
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
        (&["rules", "--arg", "base=base"][..], "## Breaches\n\n- `a.txt:1` Old.\n  Rule: No old."),
        (&["mine-rules", "*.txt"], "## Rules\n\n- Ask first."),
        (&["root-cause", "It is old"], "## Cause\n\n- A commit."),
        (
            &["sweep", "old words"],
            "The search ran dry in round 3. Finds: 1 confirmed, 0 unverified, 0 refuted.\n\n## Confirmed\n\n- `b.txt:1` Old.",
        ),
        (&["verify-claims", "CLAUDE.md"], "## Contradicted\n\n- It is new.\n  Old. (a.txt:1)"),
    ] {
        assert_contains(&report(&fixture(model), args), expected);
    }
}
