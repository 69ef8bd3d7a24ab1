//! `fanfold report`, and what the page makes of text that looks like markup.

use std::os::unix::fs::PermissionsExt;

use fanfold_testkit::{ApiError, Browser, require};
use serde_json::json;

use crate::rig::{Expect, Rig, assert_contains, title, web::view};

const HOSTILE: &str = "</script><!--<img/src=x/onerror=window.ran=1><b>&amp;\u{1b}[31m\u{202e}";
const AS_SHOWN: &str = "</script><!--<img/src=x/onerror=window.ran=1><b>&amp;\\u001b[31m\\u202e";

fn report(rig: &Rig, flags: &[&str]) -> String {
    rig.run(&[&["report", &rig.id(), "--output", "run.html"], flags].concat()).expect_code(0);
    rig.read("run.html")
}

#[test]
fn a_report_holds_prompts_and_transcripts_only_when_asked() {
    let rig = Rig::new("await agent('Worded so\\nRead a.txt'); await agent(`Rejected ${args}`); return 'all done'");
    rig.write("a.txt", "file-contents");
    rig.when(|request| title(request).starts_with("Rejected"), crate::rig::rejection());
    rig.launch(&["the-argument"]).expect_code(3);
    let holds = |flags: &[&str]| {
        let html = report(&rig, flags);
        assert_contains(&html, "all done");
        assert!(!html.contains(rig.server.key()));
        ["Worded so", "the-argument", "file-contents"].map(|text| html.contains(text))
    };
    assert_eq!(holds(&[]), [false, false, false]);
    assert_eq!(holds(&["--script"]), [true, false, false]);
    assert_eq!(holds(&["--transcripts"]), [true, true, true]);
    let mode = rig.workspace().join("run.html").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o077, 0, "it replaced a file that others could read");
    rig.run(&["report", "--output", "nowhere/run.html"]).expect_code(1).says("cannot write nowhere/run.html");
}

#[test]
fn a_failure_or_a_denial_carries_no_command_reply_or_tool_call_into_a_report() {
    let rig = Rig::new(
        "await fanfold.read('../the-path').catch(() => {})
         await agent('the-reply', { schema: { type: 'object' } }).catch(() => {})
         await agent('try\\nWrite /the-tool-call x'); await agent('no')",
    );
    rig.reject("no");
    rig.launch(&[]).expect_code(3);
    let holds = |flags: &[&str]| {
        let html = report(&rig, flags);
        assert_contains(&html, "invalid_request_error");
        ["the-path", "the-reply", "the-tool-call"].map(|text| html.contains(text))
    };
    assert_eq!(holds(&[]), [false; 3]);
    assert_eq!(holds(&["--transcripts"]), [true; 3]);
}

#[test]
fn markup_and_escape_codes_stay_text_served_and_offline() {
    if !require("chromium") {
        return;
    }
    let rig = Rig::new(&format!(
        "const text = {} // {HOSTILE}
         phase(text); log(text)
         await agent('rejected', {{ label: 'rejected' }})
         return await agent(`${{text}}\\nWrite a.txt ${{text}}`, {{ label: text }})",
        json!(HOSTILE)
    ));
    rig.when(|request| title(request) == "rejected", ApiError::BadRequest(HOSTILE.into()).into());
    rig.launch(&[]).expect_code(3);
    report(&rig, &["--transcripts"]);

    let look_everywhere = |browser: &mut Browser| {
        let see = |browser: &mut Browser, places: &[&str]| {
            places.iter().for_each(|place| browser.see(place, AS_SHOWN));
            let harmed =
                "window.ran ?? document.querySelector('body img') ?? /[\\u001b\\u202e]/.test(document.body.innerText)";
            assert_eq!(browser.eval(harmed), false);
        };
        browser.click(".line.done", AS_SHOWN);
        see(
            browser,
            &[".bands", ".line.phase", ".line.failed", ".inspector h2", ".entry.task", ".diff", ".entry.result"],
        );
        for (key, places) in [
            ("2", &[".shares"][..]),
            ("3", &[".card > .prose", ".card dd", ".card > pre:not(.prose)"]),
            ("4", &[".source"]),
        ] {
            browser.press(&[key]);
            see(browser, places);
        }
    };
    let (_server, mut browser) = view(&rig);
    look_everywhere(&mut browser);

    let (file, before) = (format!("file://{}", rig.workspace().join("run.html").display()), browser.requests().len());
    browser.visit(&file);
    look_everywhere(&mut browser);
    assert_eq!(browser.eval("document.querySelectorAll('.buttons button').length"), 0);
    assert_eq!(browser.requests()[before..], [file]);
}
