use fanfold_core::Sandbox;
use fanfold_tools::Tool;
use serde_json::json;

use crate::site::{Checked, Site};

fn project() -> Site {
    let site = Site::new(Sandbox::Off);
    site.put(".gitignore", "out\n");
    site.put("src/a.rs", "one\nNeedle\nthree\nfour\nfive\nneedle\n");
    for path in ["src/deep/b.py", "top.rs", ".github/ci.yml", "out/c.rs", ".git/config", "src/[id].tsx"] {
        site.put(path, "needle\n");
    }
    site.put("binary", "needle\0");
    site.host("mkfifo pipe");
    site
}

#[tokio::test]
async fn grep_honours_its_options() {
    let site = project();
    for (input, expected) in [
        (json!({ "pattern": "needle" }), ".github/ci.yml\nsrc/[id].tsx\nsrc/a.rs\nsrc/deep/b.py\ntop.rs\n"),
        (json!({ "pattern": "needle", "path": "out" }), "out/c.rs\n"),
        (json!({ "pattern": "needle", "glob": "*.{rs,py} !deep" }), "src/a.rs\ntop.rs\n"),
        (json!({ "pattern": "needle", "glob": "src/**/*.py", "path": "src" }), "src/deep/b.py\n"),
        (json!({ "pattern": "needle", "type": "rust", "-i": true, "output_mode": "count" }), "src/a.rs:2\ntop.rs:1\n"),
        (
            json!({ "pattern": "eedle", "path": "src/a.rs", "output_mode": "content", "-B": 1, "-n": true }),
            "src/a.rs-1-one\nsrc/a.rs:2:Needle\n--\nsrc/a.rs-5-five\nsrc/a.rs:6:needle\n",
        ),
        (
            json!({ "pattern": "three.four", "multiline": true, "output_mode": "content" }),
            "src/a.rs:3:three\nsrc/a.rs:4:four\n",
        ),
        (json!({ "pattern": "haystack" }), "No matches."),
        (json!({ "pattern": "needle", "offset": 3, "pages": "" }), "src/deep/b.py\ntop.rs\n"),
        (json!({ "pattern": "needle", "type": "tsx" }), "src/[id].tsx\n"),
        (
            json!({ "pattern": "three", "output_mode": "content", "context": 1 }),
            "src/a.rs-2-Needle\nsrc/a.rs:3:three\nsrc/a.rs-4-four\n",
        ),
    ] {
        assert_eq!(site.call(Tool::Grep, input.clone()).await.ok(), expected, "{input}");
    }
}

#[tokio::test]
async fn glob_lists_files_and_records_the_folder() {
    let site = project();
    let absolute = format!("{}/src/*.rs", site.setup.workspace.display());
    for (pattern, expected, folder) in [
        ("**/*.rs", "src/a.rs\ntop.rs\n", ""),
        ("*.rs", "top.rs\n", ""),
        ("./src/**/*.{py,rs}", "src/a.rs\nsrc/deep/b.py\n", "src"),
        ("{src,out}/*/*", "src/deep/b.py\n", ""),
        ("out/*", "out/c.rs\n", "out"),
        ("src/[id].tsx", "src/[id].tsx\n", "src"),
        (&absolute, "src/a.rs\n", "src"),
    ] {
        let output = site.call(Tool::Glob, json!({ "pattern": pattern })).await;
        assert_eq!((output.ok(), &output.footprint.read), (expected, &[folder.into()].into()), "{pattern}");
    }
}

#[tokio::test]
async fn a_cut_search_gives_the_first_results_and_says_so() {
    let site = Site::new(Sandbox::Off);
    let names: Vec<_> = (0..600).map(|n| format!("{:02}/{n:03}", n / 20)).collect();
    names.iter().for_each(|name| site.put(name, "needle"));
    for _ in 0..10 {
        let output = site.call(Tool::Grep, json!({ "pattern": "needle", "head_limit": 100 })).await;
        let (found, note) = output.ok().rsplit_once('\n').unwrap();
        assert_eq!(found, names[..100].join("\n"));
        assert!(note.contains("There is more"));
    }
    let cancelled = site.call_until(Tool::Grep, json!({ "pattern": "needle" }), async {}).await;
    assert_eq!(cancelled.error(), "Cancelled.");
}

#[tokio::test]
async fn glob_enters_a_folder_whose_name_only_looks_like_a_pattern() {
    let site = project();
    site.put("app/[id]/page.tsx", "");
    site.put("app/d/page.tsx", "");
    for (pattern, expected) in [("app/[id]/*.tsx", "app/[id]/page.tsx\n"), ("app/[a-z]/*.tsx", "app/d/page.tsx\n")] {
        assert_eq!(site.call(Tool::Glob, json!({ "pattern": pattern })).await.ok(), expected);
    }
}
