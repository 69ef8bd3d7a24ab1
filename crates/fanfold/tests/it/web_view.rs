//! `fanfold web`, in a browser and over HTTP.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use fanfold_core::Usage;
use fanfold_testkit::{Browser, require};
use serde_json::{Value, json};

use crate::rig::{
    Expect, Rig, assert_contains, obey, title,
    web::{serve, view},
};

fn titles(browser: &mut Browser, selector: &str) -> Value {
    browser.eval(&format!("[...document.querySelectorAll('{selector} .name')].map(name => name.textContent)"))
}

#[test]
fn a_live_run_is_watched_read_and_steered() {
    if !require("chromium") {
        return;
    }
    let rig = Rig::new(
        "const done = await parallel([
           () => agent('fix it\\nRead a.txt\\nEdit a.txt colour color', { label: 'editor' }),
           () => agent('stuck', { label: 'stuck' }),
           () => fanfold.ask('Ship it?', { choices: ['Ship', 'Hold'] })])
         return [...done, await agent('last', { label: 'last' })]",
    );
    rig.write("a.txt", "colour\n");
    let gate = rig.hold(|request| title(request) == "stuck" || request.turn() == 2);
    let run = rig.begin(&["--concurrency", "1"]);
    rig.server.wait_for_request(2);
    let (_server, mut browser) = view(&rig);
    browser.see(".pill", "running");
    browser.see(".line.queued", "stuck");
    assert_eq!(browser.eval("location.hash.includes('token')"), false);

    browser.click(".line.thinking", "editor");
    browser.see(".transcript summary", "a.txt");
    gate.release(1);
    browser.see(".diff .removed", "colour");
    browser.see(".diff .added", "color");
    browser.see(".transcript .result", "fix it");

    browser.click(".questions button", "Hold");
    browser.see(".line.done", "Ship it?");
    browser.wait_for("document.querySelector('.questions form') === null");

    browser.click(".line.thinking", "stuck");
    browser.see(".inspector h2", "stuck");
    browser.click(".inspector button", "Retry");
    browser.see("dialog[open]", "cut off");
    browser.click("dialog button", "Cancel");
    browser.click(".inspector button", "Stop");
    browser.click("dialog button", "Stop");
    browser.see(".line.failed", "the user stopped it");
    browser.see(".banner", "the result is partial");
    assert_eq!(run.wait().report(3)["result"], json!(["fix it", null, "Hold", "last"]));
    assert_eq!(titles(&mut browser, ".line.critical"), json!(["stuck", "last"]));
    browser.see(".inspector", "the last of 3 results");
}

#[test]
fn a_paused_run_is_answered_and_resumed_by_keyboard() {
    if !require("chromium") {
        return;
    }
    let rig = Rig::new(
        "await fan(2); return await fan(await fanfold.ask('How many?', { schema: { type: 'integer' } }), { effort: 'low' })",
    );
    let spent = rig.launch(&[]).report(4)["usage"]["costUsd"].as_f64().unwrap();
    let (_server, mut browser) = view(&rig);
    browser.see(".questions", "How many?");
    browser.press(&["a", "x", "Enter"]);
    browser.see(".toast.bad", "does not fit the schema");
    browser.eval("document.activeElement.select()");
    browser.press(&["3", "Enter"]);
    browser.see(".toast", "resume the run to go on");

    browser.see(".banner.paused", "fanfold resume");
    browser.press(&["r"]);
    browser.see("dialog[open]", "Resume");
    browser.press(&["Enter"]);
    browser.see(".pill", "completed");
    assert_eq!(titles(&mut browser, ".line.replayed:not([data-call=c3])"), json!(["item 1", "item 2"]));
    browser.see(".stats", "1 resume");

    browser.press(&["j", "j", "Enter"]);
    browser.see(".transcript .task", "item 1");
    browser.press(&["Escape", "2"]);
    browser.see(".savings", &format!("Saved by resume{}", fanfold_core::Cost::from_dollars(spent)));
    browser.press(&["4"]);
    browser.see(".source", "fanfold.ask('How many?'");
    browser.click("a", "fanfold");
    browser.see(".runs", &rig.id());
}

#[test]
fn a_call_that_fails_again_on_resume_does_not_take_over_the_critical_path() {
    if !require("chromium") {
        return;
    }
    let rig = Rig::new("await fan(2); return await agent('last')");
    rig.reject("item 1");
    rig.launch(&["--concurrency", "1"]).expect_code(3);
    rig.resume(&[]).expect_code(3);
    let (_server, mut browser) = view(&rig);
    browser.see(".stats", "1 barrier · 1 resume");
    assert_eq!(titles(&mut browser, ".line.critical"), json!(["item 2", "last"]));
}

#[test]
fn savings_are_at_the_prices_paid_and_a_failed_step_can_be_retried() {
    if !require("chromium") {
        return;
    }
    let prices = "[models.claude-haiku-4-5]\ninput_price = 100\noutput_price = 1\ncache_read_price = 30";
    let rig = Rig::new("await agent('one', { model: 'claude-haiku-4-5' }); await fanfold.read('.').catch(() => {})")
        .adjusted(|sealed| sealed.with_config(prices));
    let usage = Usage { cache_read_tokens: 10_000, output_tokens: 1, ..Usage::default() };
    rig.model(move |request| obey(request).usage(usage));
    rig.launch(&[]).expect_code(3);
    let (_server, mut browser) = view(&rig);
    browser.see(".stats", "$0.70 by caching");
    browser.see("header button", "Retry failed");
}

#[test]
fn a_long_list_has_only_the_lines_in_view_and_then_rests() {
    if !require("chromium") {
        return;
    }
    let rig = Rig::new("return (await fan(600)).length");
    rig.launch(&["--dry-run"]).expect_code(0);
    let (_server, mut browser) = view(&rig);
    browser.see(".line", "item 1");
    browser.press(&["End"]);
    browser.see("#cursor", "item 600");
    assert_eq!(browser.eval("document.querySelectorAll('.line').length < 100"), true);
    browser.press(&["/", "5", "9", "9"]);
    browser.wait_for("document.querySelectorAll('[data-call]').length === 1");
    assert_eq!(browser.eval("document.getAnimations().length"), 0);
    assert_eq!(browser.requests().len(), 2, "the page and its one stream");
}

#[test]
fn only_its_own_page_with_the_token_is_served() {
    let rig = Rig::new("return await fanfold.ask('Ship it?')");
    rig.launch(&[]).expect_code(4);
    let (_server, link) = serve(&rig);
    let (host, token) = (link.split('/').nth(2).unwrap(), link.rsplit('=').next().unwrap());
    assert!(host.starts_with("127.0.0.1:") && token.len() == 32, "{link}");
    let ask = |line: &str, headers: &[&str]| {
        let body = r#"{"action":"answer","call":"c1","text":"yes"}"#;
        let headers =
            format!("{}\r\nContent-Type: application/json\r\nContent-Length: {}", headers.join("\r\n"), body.len());
        let (mut stream, mut response) = (TcpStream::connect(host).unwrap(), String::new());
        stream
            .write_all(format!("{line} HTTP/1.1\r\n{headers}\r\nConnection: close\r\n\r\n{body}").as_bytes())
            .unwrap();
        stream.read_to_string(&mut response).unwrap();
        response
    };
    let (named, origin) = (&*format!("Host: {host}"), &*format!("Origin: http://{host}"));
    let (bearer, run) = (&*format!("Authorization: Bearer {token}"), format!("/api/runs/{}", rig.id()));
    let steer = &*format!("POST {run}/steer");

    for path in ["/api/runs", &run, &format!("{run}/script"), &format!("{run}/calls/c1")] {
        assert_contains(&ask(&format!("GET {path}"), &[named]), "401 Unauthorized");
    }
    for (line, headers, status) in [
        (steer, &[named, origin][..], "401"),
        (steer, &[named, origin, "Authorization: Bearer 0"], "401"),
        (steer, &[named, bearer], "403"),
        (steer, &[named, bearer, "Origin: http://127.0.0.1:1"], "403"),
        (steer, &[named, bearer, "Origin: null"], "403"),
        (steer, &["Host: other.invalid", bearer, "Origin: http://other.invalid"], "403"),
        ("GET /", &["Host: 127.0.0.1.other.invalid"], "403"),
        (&format!("GET /api/runs/..%2Fruns%2F{}/script", rig.id()), &[named, bearer], "400"),
        (&format!("GET {run}/calls/c9"), &[named, bearer], "400"),
    ] {
        assert_contains(&ask(line, headers), &format!("HTTP/1.1 {status}"));
    }
    let page = ask("GET /", &[named]);
    assert_contains(&page, "content-security-policy: default-src 'none'");
    assert!(!page.contains(token) && !page.contains(&rig.id()));
    assert_contains(&ask(steer, &[named, origin, bearer]), "c1 is answered");

    let port = host.rsplit(':').next().unwrap();
    rig.run(&["web", "--port", port]).expect_code(1).says("choose another port");
}
