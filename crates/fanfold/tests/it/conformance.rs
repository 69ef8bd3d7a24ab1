//! Each script in `tests/conformance` opens with the outcome that it must have.

use std::{fs, path::Path};

use fanfold_testkit::{Sealed, Server};
use serde_json::Value;

use crate::rig::BINARY;

fn conform(sealed: &Sealed, flags: &[&str]) {
    let cases: Vec<_> =
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/conformance")).unwrap().collect();
    assert!(!cases.is_empty());
    for case in cases {
        let path = case.unwrap().path().display().to_string();
        let source = fs::read_to_string(&path).unwrap();
        let header =
            |name| source.lines().map_while(|line| line.strip_prefix("// ")).find_map(|line| line.strip_prefix(name));
        let mut args = [&["run", &path, "--json"], flags].concat();
        args.extend(header("args: ").into_iter().flat_map(|json| ["--args", json]));
        let output = sealed.run(&args);
        if let Some(json) = header("returns: ") {
            assert!(matches!(output.code, 0 | 3), "{path}: {output}");
            assert_eq!(output.json()["result"], serde_json::from_str::<Value>(json).unwrap(), "{path}");
        } else {
            let code = header("fails").map(|_| 1).or(header("refused").map(|_| 2));
            assert_eq!(Some(output.code), code, "{path}: {output}");
        }
    }
}

#[test]
fn as_a_dry_run_with_no_provider() {
    conform(&Sealed::new(BINARY), &["--dry-run"]);
}

#[test]
fn through_http() {
    let server = Server::dry();
    conform(&Sealed::new(BINARY).with_server(&server), &[]);
    assert!(server.tally().requests > 0);
}
