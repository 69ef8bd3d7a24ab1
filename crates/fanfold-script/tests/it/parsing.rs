use fanfold_script::{MAX_SCRIPT_BYTES, Meta, Phase, Script};
use serde_json::json;

use crate::driver::{Driver, META, line, run};

#[test]
fn meta_is_read_without_running_the_script() {
    let source = r#"'use strict'
        export const meta = {
            name: 'a' + `b`, description: 'cut \ud83d', whenToUse: "now", needs: ['web'], extra: [-1.5, !0, null],
            phases: ['One', { title: 'Two', detail: 'more', model: 'haiku' }], args: { type: 'integer', minimum: -1 },
        }
        return meta.name"#;
    let script = Script::parse("a.js", source).unwrap();
    let two = Phase { title: "Two".into(), detail: Some("more".into()), model: Some("haiku".into()) };
    let meta = Meta {
        name: "ab".into(),
        description: "cut \u{fffd}".into(),
        when_to_use: Some("now".into()),
        phases: vec![Phase { title: "One".into(), ..Phase::default() }, two],
        args: Some(json!({ "type": "integer", "minimum": -1 })),
        needs: vec![fanfold_core::Permission::Web],
    };
    assert_eq!(script.meta, meta);
    assert_eq!(Driver::default().run(script).value(), "ab");
}

#[test]
fn refusals_name_the_cause_and_the_line() {
    let body = |body| format!("{META}\n{body}");
    for (source, cause, at) in [
        (String::new(), "first statement", 1),
        (format!("\nconst a = 1\n{META}"), "first statement", 2),
        (format!("import fs from 'fs'\n{META}"), "cannot import", 1),
        ("export const meta = {\nname }".into(), "must be a literal", 2),
        ("export const meta = { name: 'a' }".into(), "meta.description", 1),
        ("export const meta = { name: 'a', description: '',\nphases: 3 }".into(), "meta.phases", 2),
        ("export const meta = { name: 'a', description: '',\nargs: { type: 'text' } }".into(), "meta.args", 2),
        (body("function never() { import('x') }"), "cannot import", 2),
        (body("import.meta.url"), "cannot import", 2),
        (body("export default 1"), "only `meta`", 2),
        (body("let a\nlet a"), "already been declared", 3),
        (body("break"), "SyntaxError", 2),
        (body("with (a) {}"), "SyntaxError", 2),
        (body("/(/"), "regular expression", 2),
        (body("}})(); (function () {{"), "SyntaxError", 2),
        (body("function f(a: string) {}"), "TypeScript", 2),
        (body("interface A {}"), "TypeScript", 2),
    ] {
        let error = Script::parse("a.js", &source).expect_err(&source);
        assert!(format!("{error:?}").contains(cause), "{source}: {error:?}");
        assert_eq!(line(&error), Some(at), "{source}: {error:?}");
    }
}

#[test]
fn a_script_is_a_function_body() {
    assert_eq!(run("return f() // export\nfunction f() { return 1 }\nfunction f() { return 2 } // end").value(), 2);
}

#[test]
fn size_is_limited() {
    let padded = |bytes| format!("{META}\nreturn 'export const'.length //{}", "x".repeat(bytes));
    assert_eq!(Driver::default().run(Script::parse("a.js", &padded(MAX_SCRIPT_BYTES - 200)).unwrap()).value(), 12);
    assert!(Script::parse("a.js", &padded(MAX_SCRIPT_BYTES)).unwrap_err().message.contains("4 MiB"));
    assert_eq!(line(&Script::parse("a.js", &(padded(100_000) + "\n)")).unwrap_err()), Some(3));
}

#[test]
fn deep_nesting_is_refused_at_any_size() {
    for opener in ["(", "[", "{", "!", "a=>", "`${", "a=", "a?a:", "({a:", "if(a)", "a+", "a.", "a(", "new ", "a<"] {
        for bytes in [48_000, 1_000_000] {
            let source = format!("{META}\n{}a", opener.repeat(bytes / opener.len()));
            let error = Script::parse("a.js", &source).expect_err(opener);
            assert!(error.message.contains("too deeply") || error.message.contains("SyntaxError"), "{error}");
        }
    }
    for (open, close) in [("[", "]"), ("(", ")"), ("{", "}")] {
        let source = format!("{META}\n{}a{}", open.repeat(20_000), close.repeat(20_000));
        assert!(Script::parse("a.js", &source).unwrap_err().message.contains("too deeply"), "{open}");
    }
    assert_eq!(run(&format!("return {}1", "1+".repeat(999))).value(), 1000);
}

#[test]
fn damaged_sources_never_panic() {
    let source = format!("{META}\r\nconst é = `a${{[1, /x/u]}}😀`\rreturn await agent(é, {{ label: 'l' }})");
    let mut rng = fastrand::Rng::with_seed(7);
    for _ in 0..500 {
        let mut characters: Vec<char> = source.chars().collect();
        let (from, to) = (rng.usize(..characters.len()), rng.usize(..characters.len()));
        characters.swap(from, to);
        characters.truncate(rng.usize(40..200));
        if let Err(error) = Script::parse("a.js", &String::from_iter(characters)) {
            let place = error.location.unwrap();
            assert!(place.snippet_offset as usize <= place.snippet.chars().count());
        }
    }
}

#[test]
fn args_are_checked_against_meta() {
    let with = |schema| {
        Script::parse("a.js", &format!("export const meta = {{ name: 'a', description: '', args: {schema} }}")).unwrap()
    };
    let strict = with("{ type: 'object', required: ['n'], properties: { n: { type: 'integer' } } }");
    assert_eq!(strict.check_args(Some(&json!({ "n": 1 }))), Ok(()));
    assert!(strict.check_args(Some(&json!({ "n": "1" }))).unwrap_err().message.contains("/n"));
    assert!(strict.check_args(None).unwrap_err().message.contains("needs args"));
    assert_eq!(with("{ type: 'object' }").check_args(None), Ok(()));
    assert_eq!(with("'a path, in prose'").check_args(Some(&json!(1))), Ok(()));
}
