//! Scripts that go wrong: the error shows the user's own line, and nothing recorded is lost.

use std::time::Duration;

use serde_json::json;

use crate::rig::{Expect, Rig};

#[test]
fn errors_show_the_users_line() {
    let rig = Rig::new("");
    rig.script("lib/child.js", "\nthrow new Error('the child gave up')");
    let mistakes = [
        "const a = 1\nconst b = (a + ;",
        "const count: number = 1",
        "import fs from 'fs'",
        "const found = await agent('find')\nreturn found.files.length",
        "\treturn 'né' + Date.now()",
        "await agent('a', { schema: { type: 'thing' } })",
        "await workflow({ scriptPath: 'lib/child.js' })",
        "await new Promise(() => {})",
    ];
    let errors = mistakes.map(|body| {
        rig.flow(body);
        let output = rig.run(&["run", "flow.js"]);
        let error = &output.stderr[output.stderr.find("error:").expect(body)..];
        format!("exit code {}\n{}", output.code, error.split("\nfailed ·").next().unwrap().trim_end())
    });
    insta::assert_snapshot!(errors.join("\n\n"));
}

#[test]
fn an_invalid_or_missing_script_starts_nothing() {
    let rig = Rig::new("await agent('never'); }");
    rig.launch(&[]).expect_code(2).says("flow.js:2");
    rig.run(&["run", "missing.js"]).expect_code(2).says("missing.js");
    rig.flow("await agent('never')");
    rig.launch(&["--model", "nobody/nothing"]).expect_code(2).says("nobody");
    assert!(rig.run_ids().is_empty() && rig.sent().is_empty());
}

/// The script does some paid work, and then `mistake`.
fn fails_and_keeps_its_work(mistake: &str, message: &str) {
    let rig = Rig::new(&format!("const paid = await agent('paid');\n{mistake}\nreturn paid"))
        // The limit on a script is in processor time, which passes slowly on a busy machine.
        .adjusted(|sealed| sealed.with_time_limit(Duration::from_mins(5)));
    let report = rig.launch(&[]).says(message).says("fanfold resume").report(1);
    assert_eq!((&report["status"], &report["result"]), (&json!("failed"), &json!(null)));

    rig.edit_flow(mistake, "");
    assert_eq!(rig.resume(&[]).result(), "paid");
    assert!(rig.sent().is_empty());
}

#[test]
fn a_throw() {
    fails_and_keeps_its_work("throw new Error('a slip')", "flow.js:3");
}

#[test]
fn an_endless_loop() {
    fails_and_keeps_its_work("while (true) {}", "10 s");
}

#[test]
fn a_memory_bomb() {
    fails_and_keeps_its_work("const hoard = []; while (true) hoard.push(new ArrayBuffer(1 << 28))", "memory");
}

#[test]
fn endless_recursion() {
    fails_and_keeps_its_work("const down = () => down() + 1; down()", "stack");
}
