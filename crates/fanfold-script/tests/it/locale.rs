use serde_json::Value;

use crate::driver::run;

/// Each line is an expression, then `=>`, then the JSON of its value in Node 20.
const RECORDED: &str = include_str!("locale.txt");

#[test]
fn values_are_those_of_v8() {
    for case in RECORDED.lines() {
        let (expression, expected) = case.rsplit_once(" => ").unwrap();
        let run = run(&format!("return {expression}"));
        assert_eq!(run.end, Ok(serde_json::from_str::<Value>(expected).unwrap()), "{expression}");
        assert_eq!(run.warnings(), [""; 0], "{expression}");
    }
}

#[test]
fn what_is_not_covered_is_not_silent() {
    let run = run("return (1234.5).toLocaleString('de-DE', { signDisplay: 'always' })");
    assert_eq!(run.value(), "1,234.5");
    assert!(run.warnings()[0].contains("not as de-DE") && run.warnings()[1].contains("signDisplay"));
}
