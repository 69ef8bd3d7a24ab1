//! The ways to give a script its `args`.

use serde_json::json;

use crate::rig::{Expect, Rig};

#[test]
fn every_way_to_give_them() {
    let rig = Rig::new("return args ?? 'absent'");
    rig.write("args.json", r#"{"dir": "src"}"#);
    let ways = [
        (&[][..], json!("absent")),
        (&["fix the bug"], json!("fix the bug")),
        (&["fix", "the", "bug"], json!("fix the bug")),
        (&["[1]"], json!("[1]")),
        (&["--args", "[1, -2]"], json!([1, -2])),
        (&["--args-file", "args.json"], json!({ "dir": "src" })),
        (&["--arg", "n=3", "--arg", "v=1.10", "--arg", "q=a=b"], json!({ "n": 3, "v": "1.10", "q": "a=b" })),
        (&["--args-file", "args.json", "--arg", "deep=true"], json!({ "dir": "src", "deep": true })),
    ];
    for (flags, expected) in ways {
        assert_eq!(rig.launch(flags).result(), expected, "{flags:?}");
    }
    assert_eq!(rig.run_with_input(&["run", "flow.js", "--json", "--args-file", "-"], "[7]").result(), json!([7]));
}

#[test]
fn a_file_may_be_saved_as_windows_saves_it() {
    let rig = Rig::new("return args");
    let text = "\u{feff}{\r\n\"name\": \"Zoë\"\r\n}\r\n";
    for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        rig.write("args.json", bytes);
        assert_eq!(rig.launch(&["--args-file", "args.json"]).result(), json!({ "name": "Zoë" }));
    }
}

#[test]
fn malformed_ones_are_refused_before_anything_starts() {
    let rig = Rig::new("return await agent('never')");
    let mistakes = [
        &["--args", "{dir: src}"][..],
        &["--args-file", "missing.json"],
        &["--arg", "dir"],
        &["--args", "[1]", "--arg", "n=1"],
    ];
    let refusals = mistakes.map(|flags| rig.launch(flags).expect_code(2).stderr);
    insta::assert_snapshot!(refusals.join("\n"));
    assert!(rig.run_ids().is_empty() && rig.sent().is_empty());
}

#[test]
fn the_scripts_schema_checks_them_and_keeps_strings_as_strings() {
    let rig = Rig::new("");
    let schema = "{ type: 'object', required: ['id'], properties: { id: { type: 'string' } } }";
    rig.write("flow.js", format!("export const meta = {{ name: 'a', description: 'b', args: {schema} }}\nreturn args"));
    rig.launch(&["--arg", "other=1"]).expect_code(2).says("id");
    assert_eq!(rig.launch(&["--arg", "id=42"]).result(), json!({ "id": "42" }));
}

#[test]
fn missing_ones_are_described_as_help_describes_them() {
    let rig = Rig::new("");
    let refusal = rig.run(&["run", "audit"]).expect_code(2).stderr;
    let help = rig.run(&["run", "audit", "--help"]).stdout;
    let fields: Vec<_> = help.lines().filter(|line| line.contains("--arg ")).collect();
    assert!(fields.len() > 1 && fields.iter().all(|field| refusal.contains(field)), "{refusal}");
    assert!(!refusal.contains('{'), "{refusal}");
}

#[test]
fn a_script_that_reads_undeclared_ones_and_is_given_none_names_the_flag() {
    for (body, flag) in [("return args.files.length", "--arg files=VALUE"), ("return args.trim()", "--args JSON")] {
        let rig = Rig::new(body);
        let failed = rig.launch(&[]).expect_code(1);
        failed.says(&format!("pass them with {flag}")).says(&format!("fanfold resume {} {flag}", rig.id()));
    }
    Rig::new("const { files } = args").launch(&[]).expect_code(1).says("flow.js:2:").says("--arg files=VALUE");
    let rig = Rig::new("return args.files.length");
    rig.launch(&[]).expect_code(1);
    assert_eq!(rig.resume(&["--arg", "files=abc"]).result(), 3);

    for (body, flags) in
        [("return args.files.length", &["--arg", "other=1"][..]), ("const job = {}; return job.args.files", &[])]
    {
        assert!(!Rig::new(body).launch(flags).expect_code(1).stderr.contains("--arg"), "{body}");
    }
}
