use std::time::Duration;

use fanfold_script::Limits;

use crate::driver::{Driver, Run, line, run, script};

fn run_within(limits: Limits, body: &str) -> Run {
    Driver { limits, ..Driver::default() }.run(script(&format!("log('before')\n{body}")))
}

#[test]
fn an_endless_loop_is_stopped_whatever_it_catches() {
    let limits = Limits { cpu: Duration::from_millis(50), ..Limits::default() };
    for body in [
        "while (true) {}",
        "for (let i = 0; i >= 0; i |= 1) Math.abs(i)\nfor (const later of []) {}",
        "function spin() { do {} while (1) }\nspin()",
        "for (;;) try { for (;;) Math.abs(1) } catch {}",
        "await parallel([() => { for (;;) Math.abs(1) }])",
        "void /(a+)+$/.test('a'.repeat(60) + 'b')",
    ] {
        let run = run_within(limits, body);
        assert!(run.error().message.contains("ran for 0.05 s"), "{body}: {run:?}");
        assert_eq!((line(&run.error()), run.logs()), (Some(3), vec!["before"]), "{body}");
    }
    let first = Driver { limits, ..Driver::default() }.run(script("let n = 0\nwhile (true) {}"));
    assert_eq!(line(&first.error()), Some(3));
    assert!(run_within(limits, "for (;;) await 0").error().message.contains("ran for"));
}

#[test]
fn a_memory_bomb_is_stopped_whatever_it_catches() {
    let limits = Limits { memory: 8 << 20, ..Limits::default() };
    for body in [
        "const all = []; for (;;) all.push('x'.repeat(1000))",
        "let list; for (;;) list = Object.create({ list })",
        "await parallel([() => new ArrayBuffer(1e9)]); await agent('a')",
    ] {
        let run = run_within(limits, body);
        assert!(run.error().message.contains("more than 8 MiB of memory"), "{body}: {run:?}");
        assert_eq!((line(&run.error()), run.logs()), (Some(3), vec!["before"]), "{body}");
    }
    assert!(run_within(limits, "try { new ArrayBuffer(1e9) } catch {}; return 1").end.is_err());
    assert_eq!(run_within(limits, "for (let i = 0; i < 100; i++) 'x'.repeat(1e6); return 1").value(), 1);
}

#[test]
fn a_flood_of_requests_is_stopped_and_none_is_made() {
    let limits = Limits { requests: 2000, text: 1 << 20, ..Limits::default() };
    for (body, message) in [
        ("for (;;) agent('x')", "more than 2000 calls"),
        ("for (;;) clearTimeout(setTimeout(log))", "more than 2000 calls"),
        ("for (;;) workflow('x')", "more than 2000 calls"),
        ("for (;;) try { log('x') } catch {}", "more than 2000 log lines"),
        ("for (;;) log('x'.repeat(1e5))", "more than 1 MiB of text"),
        ("for (;;) agent('x', { tools: Array(1000).fill('') })", "more than 1 MiB of text"),
    ] {
        let run = run_within(limits, body);
        assert!(run.error().message.contains(message), "{body}: {}", run.error());
        assert_eq!((line(&run.error()), run.logs()[0]), (Some(3), "before"), "{body}");
        assert!(run.calls().is_empty() && run.requests.len() <= 1000, "{body}");
    }
    assert_eq!(run_within(limits, "for (let i = 0; i < 2100; i++) await agent('x')").calls().len(), 2100);
}

#[test]
fn lists_are_limited() {
    assert!(run("await pipeline(Array(1e6 + 1))").error().message.contains("at most 1000000 items"));
}
