use fanfold_script::Script;
use serde_json::Value;

use crate::driver::Driver;

#[test]
fn every_case_has_its_stated_outcome() {
    let cases = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../fanfold/tests/conformance")).unwrap();
    let paths: Vec<_> = cases.map(|entry| entry.unwrap().path()).collect();
    assert!(paths.len() >= 23);
    for path in paths {
        let clean = std::fs::read_to_string(&path).unwrap();
        let header = |name: &str| clean.lines().find_map(|line| line.strip_prefix("// ")?.strip_prefix(name));
        let json = |name| header(name).map(|text| serde_json::from_str::<Value>(text).unwrap());
        let windows = format!("\u{feff}#!/usr/bin/env fanfold\n{clean}").replace('\n', "\r\n");
        for source in [&clean, &windows] {
            let script = Script::parse("case.js", source);
            assert_eq!(script.is_err(), header("refused").is_some(), "{path:?}: {script:?}");
            if let Ok(script) = script {
                let end = Driver { args: json("args:"), ..Driver::default() }.run(script).end;
                assert_eq!(end.as_ref().ok(), json("returns:").as_ref(), "{path:?}: {end:?}");
            }
        }
    }
}
