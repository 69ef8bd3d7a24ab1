//! `fanfold check`.

use serde_json::{Value, json};

use crate::rig::{Expect, Rig, assert_contains, column};

/// `ask` is a call with nothing wrong in it. The body starts on line 2.
fn rig(body: &str) -> Rig {
    let rig = Rig::new("");
    write(&rig, body);
    rig
}

fn write(rig: &Rig, body: &str) {
    let first = "export const meta = { name: 'flow', description: 'A test', phases: ['Find', 'Verify'] }; \
        const ask = (prompt, options) => agent(prompt, { model: 'sonnet', ...options }).catch(() => null); \
        const LIST = { type: 'array', items: { type: 'string' } }";
    rig.write("flow.js", format!("{first}\n{body}\n"));
}

/// Each as `rule line`.
fn findings(rig: &Rig, flags: &[&str]) -> Vec<String> {
    let report = rig.run(&[&["check", "flow.js", "--json"], flags].concat()).json();
    let brief = |finding: &Value| format!("{} {}", finding["rule"].as_str().unwrap(), finding["line"]);
    report["findings"].as_array().unwrap().iter().map(brief).collect()
}

/// Each case is a script, and all that is found in it.
#[track_caller]
fn expect(cases: &[(&str, &[&str])]) {
    let rig = rig("");
    let wrong = cases.iter().filter_map(|(body, expected)| {
        write(&rig, body);
        let found = findings(&rig, &[]);
        (found != *expected).then(|| format!("{body}\n  expected {expected:?}, found {found:?}"))
    });
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(rig.sent().is_empty() && rig.run_ids().is_empty());
}

#[test]
fn names_are_checked_through_scopes_constants_and_helpers() {
    expect(&[
        ("await parallel([() => agent('p')])", &["missing-model 2"]),
        ("const o = { model: 'haiku' }; await parallel([() => agent('p', { ...o })])", &[]),
        (
            "const go = o => agent('p', o)\nawait parallel([() => go({ model: 'opus' }),\n() => go({})])",
            &["missing-model 4"],
        ),
        ("const agent = () => 1; await agent('Date.now()')", &[]),
        ("await ask('p', { model: 'sonet' })", &["unknown-model 2"]),
        ("await ask('p', { agentType: 'nobody' })", &["unknown-agent-type 2"]),
        ("await ask('p', { readonly: true })", &["unknown-option 2"]),
        ("phase('Find'); await ask('p', { phase: 'Fix' })", &["undeclared-phase 2"]),
        ("return process.env.HOME", &["unknown-global 2"]),
        ("await fanfold.shh('ls')", &["unknown-global 2"]),
        ("return typeof URL === 'undefined' ? new Date(0) : new URL('a')", &[]),
        ("const { random } = Math; return random()", &["crash 2"]),
        ("await patterns.verify(['a'], { rubric: 'R', phase: 'Fix' })", &["undeclared-phase 2"]),
        ("await fanfold.session().send('p').catch(log)", &["missing-model 2"]),
        ("await fanfold.session().send('p', { model: 'opus' }).catch(log)", &[]),
        ("return Date.now() +\nMath.random()", &["clock-or-chance 2", "clock-or-chance 3"]),
    ]);
}

#[test]
fn fan_outs_loops_and_schemas_are_linted() {
    expect(&[
        ("await parallel(['a'].map(x => ask(x)))", &["promise-in-parallel 2"]),
        ("await parallel(['a'].map(x => () => ask(x, { model: 'fable' })))", &["frontier-fan-out 2"]),
        ("await ask('p', { model: 'fable' })", &[]),
        ("await pipeline([1, 2, 3, 4, 5], () => ask('p', { model: 'fable' }))", &["frontier-fan-out 2"]),
        (
            "const a = await parallel(['a'].map(x => () => ask(x)))\nawait parallel(a.filter(Boolean).map(x => () => ask(x)))",
            &["needless-barrier 2"],
        ),
        ("const a = await parallel(['a'].map(x => () => ask(x)))\nawait parallel(a.map(x => () => ask(`p${a}`)))", &[]),
        (
            "const votes = (await parallel([1, 2, 3].map(() => () => ask('p')))).filter(Boolean)\n\
             return votes.filter(vote => vote === 'yes').length >= 2",
            &["fixed-threshold 3"],
        ),
        ("let dry = 0; while (dry < 2) { if (await ask('p') === 'new') dry = 0; else dry++ }", &["uncapped-loop 2"]),
        ("let dry = 0; while (dry < 1) { if (await ask('p') !== 'new') dry++ }", &["uncapped-loop 2"]),
        ("let tries = 0; while (tries < 3) { if (!await ask('p')) { tries++; continue } break }", &[]),
        ("for (let round = 0; ; round++) { await ask('p'); if (round > 3) break }", &[]),
        ("while (budget.remaining() > 1000) if (await ask('p') !== 'more') break", &["unset-budget 2"]),
        (
            "while (await ask('p') === 'more') { await ask('q'); if (budget.total && budget.remaining() < 9) break }",
            &["unset-budget 2"],
        ),
        ("while (budget.total && budget.remaining() > 1000) await ask('p')", &[]),
        ("await ask('p', { schema: { type: 'array', items: { type: 'object' } } })", &["unbounded-array 2"]),
        (
            "await ask('p', { schema: { properties: { summary: { type: 'string', maxLength: 200 } } } })",
            &["tight-max-length 2"],
        ),
        ("await ask('p', { schema: { properties: { prefix: { maxLength: 8 }, commentId: { maxLength: 9 } } } })", &[]),
        ("await ask('p', { schema: { properties: { finalReasoning: { maxLength: 99 } } } })", &["tight-max-length 2"]),
        (
            "await patterns.fanOut(['a'], { brief: 'B', schema: { type: 'array', items: { type: 'object' } } })",
            &["unbounded-array 2"],
        ),
        ("let a = 0, b = 9; while (a < b) { const m = (a + b) >> 1; if (await ask('p')) b = m; else a = m + 1 }", &[]),
        (
            "const a = await parallel(['a'].map(x => () => ask(x)))\nawait parallel(a.map((x, i, all) => () => ask(`p${all}`)))",
            &[],
        ),
        (
            "const votes = await parallel([1, 2, 3].map(() => () => ask('p')))\nreturn 2 <= votes.filter(it => it === 'y').length",
            &["fixed-threshold 3"],
        ),
        ("for (const file of await fanfold.glob('*')) await ask(file, { model: 'fable' })", &["frontier-fan-out 2"]),
        ("for (const step of ['plan', 'judge']) await ask(step, { model: 'fable' })", &[]),
        ("await ask('p', { schema: { properties: { sha: { type: 'string', maxLength: 40 } } } })", &[]),
    ]);
}

#[test]
fn a_loop_is_uncapped_only_if_answers_can_keep_it_going() {
    expect(&[
        (
            "const fail = why => { throw new Error(why) }\n\
             for (let i = 0; ; i++) { if (await ask('p')) break; if (i >= 3) fail('too many') }",
            &[],
        ),
        (
            "const warn = why => { log(why) }\n\
             for (let i = 0; ; i++) { if (await ask('p')) break; if (i >= 3) warn('many') }",
            &["uncapped-loop 3"],
        ),
        (
            "const above = tier => ({ haiku: 'opus' })[tier] ?? null; let tier = 'haiku', next\n\
             while ((next = above(tier)) !== null) { tier = next; if (await ask(tier)) break }",
            &[],
        ),
        ("for (let task = { next: {} }; task; task = task.next) await ask('p')", &[]),
        ("let task = 'a'; while (task) { task = await ask(task) }", &["uncapped-loop 2"]),
        (
            "let all = ''; while (!all.includes('ok')) { const more = await ask('p'); all = `${all}${more}` }",
            &["uncapped-loop 2"],
        ),
        ("let task = {}; while (task) { if (await ask('p')) task = task.next }", &["uncapped-loop 2"]),
        ("const jobs = ['a']; while (true) { const job = jobs.shift(); if (!job) break; await ask(job) }", &[]),
        (
            "const jobs = ['a']; while (true) { const job = jobs.shift(); if (!job) break; if (await ask(job) === 'more') jobs.push(job) }",
            &["uncapped-loop 2"],
        ),
    ]);
}

#[test]
fn a_crash_is_blamed_on_the_call_that_failed_however_it_is_written() {
    let rig = rig("");
    for (body, line) in [
        (
            "async function go() {\nconst all = await parallel([\n() => agent(`\np\n`, { model: 'opus' })])\nreturn all[0].length }\nawait go()",
            4,
        ),
        (
            "const read = async agent =>\nagent(`\n${args}`, { model: 'opus' }).catch(() => null)\nreturn (await read(agent)).length",
            3,
        ),
    ] {
        write(&rig, body);
        let report = rig.run(&["check", "flow.js", "--json"]).report(1);
        assert_eq!(column(&report["findings"], "rule"), ["null-crash"], "{body}");
        assert_eq!(report["findings"][0]["cause"]["line"], line, "{body}");
    }
    write(&rig, "const one = await agent(`\np\n`, { model: 'opus' }).catch(() => null)");
    let report = rig.run(&["check", "flow.js", "--json"]).report(0);
    // That is the call in `ask`, which this script does not use.
    assert_eq!(report["notes"], json!(["no rehearsal reached the call on line 1"]));
}

#[test]
fn failing_calls_are_rehearsed() {
    expect(&[
        ("await agent('p', { model: 'opus' })", &["bare-await 2"]),
        ("await agent(\nString(1),\n{ model: String('opus') })", &["bare-await 2"]),
        ("const o = { go: () => agent('p', { model: 'opus' }) }\nawait o.go()", &["uncaught-throw 2"]),
        ("try { await agent('p', { model: 'opus' }) } catch (error) { log(error); throw error }", &[]),
        ("const a = await ask('p')\nreturn a.length", &["null-crash 3"]),
        ("const a = await ask('p')\nif (args?.deep === true) return a.length", &["unguarded-result 3"]),
        ("const a = await ask('p')\nif (!a) throw new TypeError('no answer')\nreturn a.length", &[]),
        ("const a = await ask('p') ?? await ask('again')\nreturn a.length", &["null-crash 3"]),
        (
            "const a = await parallel([1, 2].map(() => () => ask('p')))\nif (a.some(Boolean)) return a[0].length",
            &["null-crash 3"],
        ),
        (
            "const a = await ask('p', { schema: { type: 'boolean' } })\nif (a === false) return (await ask('q')).length",
            &["null-crash 3"],
        ),
        ("const a = await ask('p', { schema: LIST })\nreturn a && a[0].length", &["list-crash 3"]),
        (
            "const test = () => fanfold.sh('make')\nif ((await test()).code) return [await ask('fix')][0].length",
            &["null-crash 3"],
        ),
        (
            "const test = async () => (await fanfold.sh('make')).code\nif (await test()) throw new Error('broken')\n\
             await ask('change')\nif (await test()) return [await ask('fix')][0].length",
            &["null-crash 5"],
        ),
        ("const a = await fanfold.attempt('p', { model: 'opus' })\nif (!a.ok) throw new Error(a.message)", &[]),
        ("log(late)\nconst late = 1", &["crash 2"]),
        ("return JSON.parse(await ask('p'))", &[]),
    ]);
}

#[test]
fn a_report_reads_as_a_compilers_does() {
    let rig = rig("phase('Find')\nconst files = await ask('List', { schema: LIST })\nphase('Verify')\n\
        return pipeline(files.slice(0, 100), file => agent(file))");
    insta::assert_snapshot!(rig.run(&["check", "flow.js"]).expect_code(1).stdout);
    let crash = &rig.run(&["check", "flow.js", "--json"]).report(1)["findings"][0];
    assert_eq!([&crash["severity"], &crash["line"], &crash["cause"]["line"]], [&json!("error"), &json!(5), &json!(3)]);
}

#[test]
fn the_shape_shows_how_a_run_grows_with_made_up_or_given_args() {
    let rig =
        rig("await parallel(args.files.map(file => () => ask(file.path.trim(), { phase: 'Find', model: 'haiku' })))
        await parallel(args.files.flatMap(() => args.files.map(() => () => ask('pair', { phase: 'Verify' }))))
        await ask('merge')");
    let rows = &rig.run(&["check", "flow.js", "--json"]).report(0)["shape"]["rows"];
    assert_eq!(column(rows, "growth"), ["linear", "quadratic", "fixed"]);
    assert_eq!(rows[1]["agents"], json!([4, 25, 100, 400]));
    let given = rig.run(&["check", "flow.js", "--json", "--arg", r#"files=[{"path":"a"}]"#]).report(0);
    assert_eq!((&given["shape"]["sizes"][3]["agents"], &given["madeUpArgs"]), (&json!(3), &Value::Null));
}

#[test]
fn config_sets_levels_and_tiers_and_a_comment_silences_one_finding() {
    let rig = rig(
        "// fanfold-ignore bare-await: nothing is spent yet\n// More words.\nawait agent('a', { model: 'opus' })\n\
        await agent('b') // fanfold-ignore missing-model, bare-awaits",
    );
    assert_eq!(findings(&rig, &[]), ["bare-await 5", "unknown-rule 5"]);
    rig.run(&["check", "flow.js"]).expect_code(0);
    rig.run(&["check", "flow.js", "--strict"]).expect_code(1);
    rig.write(
        "fanfold.toml",
        "[check]\ntiers = ['sonnet']\n[check.rules]\nbare-await = 'error'\nunknown-rule = 'off'\n",
    );
    let report = rig.run(&["check", "flow.js", "--json"]).report(1);
    assert_eq!(column(&report["findings"], "rule"), ["forbidden-tier", "bare-await"]);
    assert_eq!(column(&report["findings"], "severity"), ["error", "error"]);
    rig.write("fanfold.toml", "[check.rules]\nbare-awiat = 'off'\n");
    rig.run(&["check", "flow.js"]).expect_code(2).says("did you mean `bare-await`?").says("fanfold.toml:2");
}

#[test]
fn a_run_keeps_to_the_tiers_that_are_allowed() {
    let rig = Rig::new("return (await fanfold.attempt('p', { model: args })).message ?? 'ran'");
    rig.write("fanfold.toml", "[check]\ntiers = ['sonnet']\n");
    assert_contains(&rig.launch(&["opus"]).report(3)["result"].to_string(), "`opus` is not among the `[check] tiers`");
    assert!(rig.sent().is_empty());
    assert_eq!(rig.launch(&["sonnet"]).result(), "ran");
    assert_eq!(rig.launch(&["opus", "--force-model", "haiku"]).result(), "ran");
    rig.flow("await agent('first', { model: 'sonnet' }); await agent('last', { model: 'fable' })");
    rig.sent();
    rig.run(&["run", "flow.js"]).expect_code(2).says("use sonnet");
    assert!(rig.sent().is_empty());
}

#[test]
fn text_and_args_are_taken_as_a_run_takes_them() {
    let report = rig("").run(&["check", "rank", "size", "--arg", "items=[1,2]", "--json"]).report(0);
    assert_eq!((&report["shape"]["sizes"][0]["agents"], &report["madeUpArgs"]), (&json!(1), &Value::Null));
}

#[test]
fn each_send_of_a_session_is_a_call_site() {
    let rig = rig("const chat = fanfold.session({ model: 'opus' })\nconst first = await chat.send('p').catch(log)\n\
        const second = await chat.send('q').catch(log)\nlog(first?.length)\nreturn second.length");
    let crash = &rig.run(&["check", "flow.js", "--json"]).report(1)["findings"][0];
    assert_eq!([&crash["line"], &crash["cause"]["line"]], [6, 4]);
}

#[test]
fn a_broken_script_is_a_finding_and_a_missing_one_is_bad_usage() {
    let rig = rig("const = 1");
    assert_eq!(column(&rig.run(&["check", "flow.js", "--json"]).report(1)["findings"], "rule"), ["invalid"]);
    rig.run(&["check", "absent.js"]).expect_code(2);
}

#[test]
fn a_call_in_a_child_workflow_is_blamed_on_the_line_that_runs_it() {
    let rig = rig("log('first')\nconst found = await workflow({ scriptPath: 'child.js' })\nreturn found.length");
    rig.write("child.js", "export const meta = { name: 'c', description: '' }\nawait agent('a')\nreturn agent('b')");
    let findings = &rig.run(&["check", "flow.js", "--json"]).report(1)["findings"];
    let crash = findings.as_array().unwrap().iter().find(|it| it["rule"] == "null-crash").unwrap();
    assert_eq!([&crash["line"], &crash["cause"]["line"]], [4, 3]);
}

#[test]
fn calls_inside_patterns_are_blamed_on_the_line_that_uses_the_pattern() {
    expect(&[
        ("log(1)\nreturn patterns.verify(['a', 'b', 'c'], { rubric: 'True?', refuter: 'sonnet' })", &[]),
        (
            "log(1)\nreturn patterns.verify([...'abcdef'], { rubric: 'True?', refuter: 'fable' })",
            &["frontier-fan-out 3"],
        ),
        ("return patterns.verfiy([])", &["unknown-global 2"]),
    ]);
}

#[test]
fn a_script_that_never_ends_or_fills_its_memory_is_stopped() {
    expect(&[
        ("log(1); for (;;) {}", &["runaway 2"]),
        ("const all = []; for (;;) all.push(new ArrayBuffer(1 << 26))", &["runaway 2"]),
    ]);
    let output = rig("for (;;) await ask('more')").run(&["check", "flow.js"]).expect_code(0);
    assert_contains(&output.stdout, "the script had not ended after");
}

#[test]
fn a_loop_that_cannot_be_interrupted_is_stopped_and_the_lints_are_kept() {
    let rig = rig("Array.prototype.reverse.call({ length: 2 ** 53 - 1 })\nreturn Math.random()");
    let rig = rig.adjusted(|sealed| sealed.with_time_limit(std::time::Duration::from_mins(5)));
    let findings = &rig.run(&["check", "flow.js", "--json"]).report(1)["findings"];
    assert_eq!(column(findings, "rule"), ["runaway", "clock-or-chance"]);
    assert_contains(&findings[0].to_string(), "stopped unfinished");
}

#[test]
fn one_crash_is_found_among_hundreds_of_call_sites() {
    let line = |number| {
        format!("const r{number} = await ask('p'); log(r{number}{})\n", if number == 211 { ".length" } else { "" })
    };
    let report = rig(&(2..300).map(line).collect::<String>()).run(&["check", "flow.js", "--json"]).report(1);
    assert_eq!(column(&report["findings"], "rule"), ["null-crash"]);
    assert_eq!(report["findings"][0]["cause"]["line"], 211);
    assert_contains(&report["notes"].to_string(), "call sites were failed together");
}

#[test]
fn the_manual_lists_every_rule() {
    let manual = include_str!("../../../../docs/check.md");
    for rule in fanfold_check::Rule::ALL {
        let level = json!(rule.default_level());
        assert_contains(manual, &format!("| `{}` | {} |", rule.name(), level.as_str().unwrap()));
    }
}
