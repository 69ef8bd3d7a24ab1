//! Striking keys and colour codes out of a program's words. A server's error can quote the key that it was sent.

use std::{cmp::Reverse, ffi::OsString, sync::LazyLock};

use regex_lite::Regex;

const STRUCK: &str = "[key]";
const SECRET_WORDS: [&str; 7] = ["KEY", "TOKEN", "SECRET", "PASS", "CREDENTIAL", "AUTH", "COOKIE"];
/// A shorter key is a placeholder, and striking it out would garble ordinary words.
const SHORTEST_SECRET: usize = 8;
/// From this length, one word of letters and digits is taken for a key whatever its variable is called.
const SHORTEST_OPAQUE: usize = 16;

static COLOURS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))"));
/// A login in the program's own files is not known here, and can be told only by its shape or by what precedes it.
static SHAPES: LazyLock<Regex> = LazyLock::new(|| {
    let introduced = r#"((?i:bearer\s+|api[-_]?key["']?\s*[:=]\s*["']?))[\w.~+/=-]{8,}"#;
    pattern(&format!(r"{introduced}|(://)[^\s/@]+(@)|\b(?:sk-|eyJ|AIza)[\w.-]{{8,}}|[[:alnum:]]{{32,}}"))
});

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

/// For an error, in which whatever looks like a key is better lost.
pub fn scrub(words: &str, environment: &[(OsString, OsString)]) -> String {
    let struck = strike(&COLOURS.replace_all(words, ""), environment);
    SHAPES.replace_all(&struck, format!("${{1}}${{2}}{STRUCK}${{3}}")).into_owned()
}

/// Takes out only the keys in `environment`, so that ids and hashes stay.
pub(crate) fn strike(words: &str, environment: &[(OsString, OsString)]) -> String {
    let variables = environment.iter().filter_map(|(name, value)| Some((name.to_str()?, value.to_str()?.trim())));
    let mut secrets: Vec<_> = variables.filter(|(name, value)| is_secret(name, value)).map(|pair| pair.1).collect();
    // One may be part of another.
    secrets.sort_unstable_by_key(|secret| Reverse(secret.len()));
    secrets.into_iter().fold(words.to_owned(), |text, secret| text.replace(secret, STRUCK))
}

fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let is_opaque = value.len() >= SHORTEST_OPAQUE
        && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.=+".contains(&byte))
        && value.bytes().any(|byte| byte.is_ascii_digit())
        && !name.contains("MODEL")
        && !name.ends_with("_ID");
    is_opaque || value.len() >= SHORTEST_SECRET && SECRET_WORDS.iter().any(|word| name.contains(word))
}

#[test]
fn keys_go_and_the_rest_stays() {
    let environment = [("MYKEY", "made-up-word\n"), ("LAB", "made-up-1234567890"), ("A_MODEL", "claude-sonnet-5-5")];
    let environment = environment.map(|(name, value)| (name.into(), value.into()));
    for (words, scrubbed) in [
        ("\x1b[31mERROR\x1b[0m made-\x1b[2mup-word, made-up-1234567890", "ERROR [key], [key]"),
        (r#"{"got":"Bearer a.b-c_d/e+f="}"#, r#"{"got":"Bearer [key]"}"#),
        ("x-api-key: madeupword or sk-ant-oat01-madeup", "x-api-key: [key] or [key]"),
        ("https://me:madeup@host.test/v1", "https://[key]@host.test/v1"),
        (
            "task-scheduler on claude-sonnet-5-5: set CODEX_API_KEY",
            "task-scheduler on claude-sonnet-5-5: set CODEX_API_KEY",
        ),
    ] {
        assert_eq!(scrub(words, &environment), scrubbed);
    }
}
