use fanfold_script::{Request, Script};
use serde_json::json;

use crate::driver::{Driver, META, line, run};

#[test]
fn errors_point_at_the_users_line() {
    for (body, message, at) in [
        ("await agent('a')\nnull.field", "TypeError: cannot read property 'field' of null", 3),
        ("function f() {\nthrow new RangeError('no') }\nf()", "RangeError: no", 3),
        ("log('a')\nconst { a } = await agent('fail api_error')", "undefined or null", 3),
        ("const { a } = { a: null }\nconst f = () => log(a)\nconst { b } = a\nconst { c } = a", "undefined or null", 4),
        ("log('a')\nconst r = null\nconst [a] = r", "Symbol.iterator", 4),
        ("let a\nlog('a')\n;({ a } = null)", "undefined or null", 4),
        ("function f(r) {\nconst { a } = r }\nf(null)", "undefined or null", 3),
        ("for (const { a } of [null])\nlog(a)", "undefined or null", 2),
        ("Object.keys(null)\nconst { a } = {}", "undefined or null", 2),
        ("const r = null\nconst all = [...r]\nconst [a] = all", "Symbol.iterator", 3),
        ("const r = null\nfor (const x of r) {}\nconst [a] = []", "Symbol.iterator", 3),
        ("\nJSON.parse('{')", "SyntaxError", 3),
        ("const later = agent('fail stalled')\nawait agent('a')\nawait later", "it went wrong", 2),
        ("\nawait agent('a', { tools: 'Read' })", "tools must be an array of strings, not 'Read'", 3),
        ("\nawait parallel([agent('a')])", "item 0 is a Promise", 3),
        ("\nDate.now()", "pass the time in through args", 3),
        ("Error.stackTraceLimit = 0\nthrow new Error('x')", "Error: x", 3),
        ("\nawait workflow('missing')", "there is no workflow missing", 3),
        ("\nconst f = () => f() + 1; f()", "Maximum call stack size exceeded", 3),
    ] {
        let error = run(body).error();
        assert!(error.message.contains(message), "{body}: {error}");
        assert_eq!(line(&error), Some(at), "{body}: {error}");
    }
}

#[test]
fn columns_count_characters_whatever_the_line_ends() {
    let padding = "/* é😀 */ ".repeat(30);
    for (separator, at) in [("\n", 2), ("\r\n", 2), ("\r", 2), (";", 1)] {
        let source = format!("\u{feff}{META}{separator}{padding}missing(){padding}");
        let place = Driver::default().run(Script::parse("my (own).js", &source).unwrap()).error().location.unwrap();
        let before = if at == 1 { META.len() + 1 } else { 0 } + padding.chars().count();
        assert_eq!((&*place.file, place.line, place.column as usize), ("my (own).js", at, before + 1));
        let rest: String = place.snippet.chars().skip(place.snippet_offset as usize).collect();
        assert!(rest.starts_with("missing()") && place.snippet.chars().count() <= 122, "{place:?}");
    }
}

#[test]
fn anything_can_be_thrown() {
    assert_eq!(run("throw { code: 7 }").error().message, "the script threw { code: 7 }");
    assert_eq!(run("throw null").error().message, "the script threw null");
    assert!(run("return process.env").error().hint.unwrap().contains("no access"));
    assert!(run("return new Intl.Collator()").error().hint.unwrap().contains("localeCompare"));
    assert!(run("'ab'.match(/(b)/); return RegExp.$1").error().message.contains("match()"));
    assert!(run("return new Error('why').stack").value().as_str().unwrap().starts_with("Error: why\n"));
}

#[test]
fn results_must_be_json() {
    assert_eq!(run("").value(), json!(null));
    assert!(run("return { n: 1n }").error().message.contains("the script's result cannot be written as JSON"));
    assert!(run("let a = 1; for (let i = 0; i < 200; i++) a = [a]; return a").error().message.contains("nested"));
}

#[test]
fn swallowed_exceptions_say_whether_a_call_threw_them() {
    let run = run("return parallel([\n() => agent('fail schema'),\n() => agent('a').then(() => missing)])");
    assert_eq!(run.value(), json!([null, null]));
    let handles = run.pick(|request| if let Request::Agent { handle, .. } = request { Some(*handle) } else { None });
    let swallowed = run.pick(|request| match request {
        Request::Swallowed { error, call } => Some((line(error), *call)),
        _ => None,
    });
    assert_eq!(swallowed, [(Some(3), Some(handles[0])), (Some(4), None)]);
}

#[test]
fn floating_failures_do_not_fail_the_run() {
    let run = run("agent('fail stalled')\nsetTimeout(() => missing)\nawait new Promise(done => setTimeout(done, 5))");
    assert_eq!(run.value(), json!(null));
    assert!(run.warnings()[0].contains("missing is not defined (at test.js:3:"), "{run:?}");
}
