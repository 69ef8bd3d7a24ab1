//! The page as one document. Served, it fetches its data; as a report, it carries it.

use base64::{Engine, prelude::BASE64_STANDARD};
use fanfold_core::CallState;
use ring::digest::{SHA256, digest};
use serde::Serialize;
use serde_json::Value;

use super::{
    picture::Picture,
    scene::{Scene, Transcripts},
};
use crate::{error::Result, runs::RunFolder};

macro_rules! assets {
    ($($name:literal),*) => { [$(include_str!(concat!("../../web/", $name))),*] };
}

const STYLES: &[&str] = &assets!["base.css", "timeline.css", "panels.css"];

/// A file cannot import from itself, so these are joined into one module: each after those that it imports, with
/// top-level names that no other has.
const MODULES: &[&str] = &assets![
    "dom.js",
    "format.js",
    "source.js",
    "store.js",
    "controls.js",
    "header.js",
    "plot.js",
    "overview.js",
    "rows.js",
    "timeline.js",
    "transcript.js",
    "inspector.js",
    "cost.js",
    "result.js",
    "script.js",
    "runs.js",
    "keys.js",
    "main.js"
];

pub struct Page {
    pub html: String,
    pub policy: String,
}

/// What a report holds besides the run's shape, costs, log and result.
#[derive(Clone, Copy)]
pub struct Contents {
    pub script: bool,
    pub transcripts: bool,
}

#[derive(Serialize)]
struct Carried {
    picture: Picture,
    script: Option<Value>,
    transcripts: Option<Transcripts>,
}

pub fn report(run: RunFolder, contents: Contents) -> Result<String> {
    let scene = Scene::open(run)?;
    let calls = scene.follower.state().all_calls().map(CallState::id);
    let data = Carried {
        picture: Picture::of(&scene, contents.transcripts),
        script: (contents.script || contents.transcripts).then(|| scene.script(contents.transcripts)).transpose()?,
        transcripts: contents.transcripts.then(|| scene.transcripts(calls)).transpose()?,
    };
    // With no `<`, no text can end the element that holds it.
    let data = serde_json::to_string(&data).expect("a report is plain data").replace('<', "\\u003c");
    Ok(assemble("'none'", &format!(r#"<script id="report" type="application/json">{data}</script>"#)).html)
}

pub fn served() -> Page {
    assemble("'self'", "")
}

fn assemble(connects_to: &str, data: &str) -> Page {
    let style = joined(STYLES);
    let script = joined(MODULES);
    // Trusted types with no policy make every way of parsing text as markup throw.
    let policy = format!(
        "default-src 'none'; script-src '{}'; style-src '{}'; img-src data:; connect-src {connects_to}; \
         base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
        hash(&script),
        hash(&style),
    );
    let html =
        format!(include_str!("../../web/index.html"), policy = policy, style = style, data = data, script = script);
    Page { html, policy }
}

/// Line by line, since a browser hashes the text with its line ends made `\n`.
fn joined(files: &[&str]) -> String {
    let lines = files.iter().flat_map(|file| file.lines()).filter(|line| !line.starts_with("import "));
    lines.flat_map(|line| [line, "\n"]).collect()
}

fn hash(text: &str) -> String {
    format!("sha256-{}", BASE64_STANDARD.encode(digest(&SHA256, text.as_bytes())))
}
