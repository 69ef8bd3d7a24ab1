use std::{fs, os::unix::fs::PermissionsExt};

use base64::{Engine, prelude::BASE64_STANDARD};
use fanfold_core::{Content, Sandbox};
use fanfold_tools::Tool;
use futures_util::future::join_all;
use serde_json::json;

use crate::site::{Checked, Site};

#[tokio::test]
async fn files_read_the_same_however_they_were_saved() {
    let site = Site::new(Sandbox::Off);
    let utf16: Vec<_> = "\u{FEFF}é\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in ["é\nb\n".as_bytes(), "\u{FEFF}é\r\nb\r\n".as_bytes(), &utf16] {
        site.put("file", bytes);
        let output = site.read("file").await;
        assert_eq!(output.ok(), "1\té\n2\tb\n");
        assert_eq!(output.footprint.read, ["file".into()].into());
        let found = site.call(Tool::Grep, json!({ "pattern": "^é$", "output_mode": "content" })).await;
        assert_eq!(found.ok(), "file:1:é\n");
    }
    assert!(!site.setup.scratch.exists());
}

#[tokio::test]
async fn a_long_file_is_read_in_parts() {
    let site = Site::new(Sandbox::Off);
    site.put("long", (1..=50_000).map(|n| format!("line {n}\n")).collect::<String>());
    assert!(site.read("long").await.ok().ends_with("2000\tline 2000\n[The file goes on. Continue with offset 2001.]"));
    let part = |offset| site.call(Tool::Read, json!({ "file_path": "long", "offset": offset, "limit": "1" }));
    assert_eq!(part(50_000).await.ok(), "50000\tline 50000\n");
    assert_eq!(part(50_001).await.error(), "long ends at line 50000.");

    site.put("wide", "é".repeat(1 << 20) + "\nnext");
    let wide = site.read("wide").await;
    assert!(wide.ok().len() < 9_000 && wide.ok().ends_with("é… [line cut]\n2\tnext\n"));
}

#[tokio::test]
async fn what_is_not_text_gets_a_message() {
    let site = Site::new(Sandbox::Off);
    site.host("mkfifo pipe; mkdir folder; ln -s loop loop");
    site.put("binary", b"\x7FELF\0\0");
    site.put("huge", "text\n".repeat(10_000));
    fs::File::options().write(true).open(site.at("huge")).unwrap().set_len(2 << 30).unwrap();
    for (path, expected) in [
        ("pipe", "not a regular file"),
        ("folder", "is a folder"),
        ("binary", "binary file"),
        ("huge", "Use Bash"),
        ("loop", "form a loop"),
        ("/dev/zero", "devices"),
    ] {
        assert!(site.read(path).await.error().contains(expected), "{path}");
        assert!(site.edit(path, "a", "b").await.is_error);
    }
    let missing = site.read("missing").await;
    assert_eq!((missing.error(), &missing.footprint.read), ("missing does not exist.", &["missing".into()].into()));
}

#[tokio::test]
async fn images_are_shown_unless_a_provider_would_refuse_them() {
    const PIXEL: &str =
        "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
    let (site, mut bytes) = (Site::new(Sandbox::Off), BASE64_STANDARD.decode(PIXEL).unwrap());
    site.put("misnamed.jpg", &bytes);
    let expected = Content::Image { media_type: "image/png".into(), base64: PIXEL.into() };
    assert_eq!(site.read("misnamed.jpg").await.content, expected);
    bytes[18] = 0x40;
    site.put("wide.png", &bytes);
    assert!(site.read("wide.png").await.error().contains("16385 by 1 pixels"));
}

#[tokio::test]
async fn an_edit_changes_the_match_alone() {
    let site = Site::new(Sandbox::Off);
    site.put("run.bat", "\u{FEFF}one\r\ntwo\r\ntwo\r\n");
    fs::set_permissions(site.at("run.bat"), fs::Permissions::from_mode(0o750)).unwrap();
    site.host("ln -s run.bat link");
    assert_eq!(site.edit("link", "one\ntwo", "1\n2").await.wrote(), ["run.bat"]);
    assert_eq!(site.get("run.bat"), "\u{FEFF}1\r\n2\r\ntwo\r\n");
    assert_eq!(site.at("run.bat").metadata().unwrap().permissions().mode() & 0o777, 0o750);
    assert_eq!(site.host("ls -A; readlink link"), "link\nrun.bat\nrun.bat\n");

    assert!(site.edit("run.bat", "\n", "").await.error().contains("occurs 3 times"));
    assert!(site.edit("run.bat", "three", "").await.error().contains("does not occur"));
    let idle = site.edit("run.bat", "two", "two").await;
    assert!(idle.ok().starts_with("Nothing changed") && idle.wrote().is_empty());
}

#[tokio::test]
async fn write_makes_folders_and_reports_only_real_changes() {
    let site = Site::new(Sandbox::Off);
    assert_eq!(site.write("a/b/new", "text").await.wrote(), ["a/b/new"]);
    assert_eq!(site.get("a/b/new"), "text");
    assert!(site.write("a/b/new", "text").await.wrote().is_empty());
    assert!(site.write("a/b", "").await.error().contains("is a folder"));
}

#[tokio::test]
async fn agents_editing_one_file_lose_nothing() {
    let site = Site::new(Sandbox::Off);
    let lines = |word: &str| (0..40).map(|n| format!("<{word} {n}>")).collect::<Vec<_>>();
    let (old, new) = (lines("todo"), lines("done"));
    site.put("shared", old.join("\n"));
    join_all(old.iter().zip(&new).map(|(old, new)| site.edit("shared", old, new))).await;
    assert_eq!(site.get("shared"), new.join("\n"));
}

#[tokio::test]
async fn bad_arguments_say_what_is_wrong() {
    let site = Site::new(Sandbox::Off);
    for (tool, input, expected) in [
        (Tool::Read, json!([]), "JSON object"),
        (Tool::Read, json!({ "path": "a" }), "It takes: file_path, offset, limit."),
        (Tool::Read, json!({ "file_path": "a", "offset": -1 }), "`offset` must be a whole number"),
        (Tool::Read, json!({ "file_path": "a\0" }), "NUL"),
        (Tool::Write, json!({ "file_path": "a" }), "`content` is required"),
        (Tool::Edit, json!({ "file_path": "a", "old_string": "", "new_string": "b" }), "use Write"),
        (Tool::Grep, json!({ "pattern": "(" }), "not valid"),
        (Tool::Grep, json!({ "pattern": "a\\nb" }), "Set multiline"),
        (Tool::Grep, json!({ "pattern": "a", "type": "nonesuch" }), "Use `glob`"),
        (Tool::Glob, json!({ "pattern": "*.{a" }), "not valid"),
        (Tool::Bash, json!({ "command": "ls", "run_in_background": true }), "no argument"),
    ] {
        let output = site.call(tool, input).await;
        assert!(output.error().contains(expected), "{}", output.text());
    }
}
