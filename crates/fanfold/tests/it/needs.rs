//! A run never goes without what it needs, unless its operator says so.

use fanfold_testkit::Response;
use serde_json::json;

use crate::rig::{Expect, Rig, assert_contains, column, needing};

fn rig(needs: &str) -> Rig {
    let rig = Rig::new("");
    rig.write("flow.js", needing(needs, "await agent('look'); return await agent('sum up', { tools: [] })"));
    rig
}

#[test]
fn an_unsettled_need_is_refused_with_both_flags() {
    let rig = rig("['web', 'net', 'WebFetch(domain:Wiki.example)']");
    let all =
        "pass --allow-web --allow-net --allow 'WebFetch(domain:wiki.example)', or --no-web --no-net to run without";
    rig.launch(&[]).expect_code(2).says("the workflow research needs the web and the network").says(all);
    rig.launch(&["--detach", "--no-web"]).expect_code(2).says("pass --allow-net, or --no-net to run without");
    rig.run_with_input(&["run", "flow.js"], "y\n").expect_code(2);
    assert!(rig.run_ids().is_empty());

    assert_eq!(rig.launch(&["--dry-run"]).report(0)["denials"], json!([]));
    assert!(rig.sent().is_empty());
    let report = rig.launch(&["--allow-web", "--allow-net", "--allow", "WebFetch(domain:wiki.example)"]).report(0);
    assert_eq!(report["denials"], json!([]));
}

#[test]
fn what_cannot_be_granted_is_refused() {
    rig("['wbe']").launch(&["--dry-run"]).expect_code(2).says("meta.needs: `wbe`").says("'web', 'net' or a rule");
    rig("['Bassh(gh *)']").launch(&[]).expect_code(2).says("is not a rule such as");
    rig("[]").launch(&["--allow", "gh *"]).expect_code(2).says("is not a rule such as");
    rig("[]").launch(&["--allow-web", "--no-web"]).expect_code(2);
}

#[test]
fn going_without_is_reported_remembered_and_made_good() {
    let rig = rig("['web']");
    let report = rig.launch(&["--no-web"]).report(0);
    assert_contains(&report["notices"].to_string(), "needs the web, and runs without because of --no-web");
    assert_eq!(column(&report["denials"], "call"), ["c1", "c1"]);
    assert_eq!(rig.resume(&[]).report(0)["denials"], report["denials"]);
    assert!(rig.sent().is_empty());

    assert_eq!(rig.resume(&["--allow-web"]).report(0)["denials"], json!([]));
    assert_eq!(rig.asked(), ["look"]);
    rig.resume(&["--redo", "c1"]).report(0);
    assert!(rig.sent()[0].tool("WebSearch").is_some());
    rig.resume(&["--redo", "c1", "--no-web"]).report(0);
    assert!(rig.sent()[0].tool("WebSearch").is_none());
    rig.resume(&["--reset-permissions"]).expect_code(2).says("--allow-web");
}

#[test]
fn a_child_workflow_pauses_the_run_before_its_first_call() {
    let rig = Rig::new("await agent('first'); return await workflow({ scriptPath: 'child.js' })");
    rig.write("child.js", needing("['net']", "return await agent('install')"));
    let output = rig.launch(&[]).says("pass --allow-net, or --no-net");
    output.says(&format!("fanfold resume {} --allow-net", rig.id())).report(4);
    assert_eq!(rig.asked(), ["first"]);
    assert_eq!(rig.resume(&["--no-net"]).says("runs without because of --no-net").result(), "install");
    assert_eq!(rig.asked(), ["install"]);
}

#[test]
fn a_call_that_names_a_web_tool_pauses_the_run_before_it_spends() {
    for call in ["'Use WebSearch'", "'look', { tools: ['WebFetch'] }", "'look', { agentType: 'scout' }"] {
        let rig = Rig::new(&format!("await agent('Do not use WebSearch'); return await agent({call})"));
        rig.write(".claude/agents/scout.md", "---\nname: scout\ndescription: d\ntools: Read, WebSearch\n---\nScout.");
        rig.launch(&[]).says("which asks for Web").says("pass --allow-web, or --no-web to run without").report(4);
        assert_eq!(rig.asked(), ["Do not use WebSearch"]);

        let report = rig.resume(&["--no-web"]).says("it ran without this tool, because of --no-web").report(0);
        assert_eq!(column(&report["denials"], "call"), ["c2"]);
        assert_contains(rig.sent()[0].system(), "You have no web tools");
        assert_eq!(rig.plan(&["--allow-web"]), ["reused", "stale"]);
    }
}

#[test]
fn an_agent_that_reached_for_the_web_is_stale_once_it_is_allowed() {
    let rig = Rig::new("return await agent('What is new?')");
    rig.when(|request| request.turn() == 1, Response::tool("WebSearch", json!({ "query": "news" })));
    rig.launch(&[]).says("WebSearch: the web is off").says("allow it with --allow-web").report(0);
    assert_eq!((rig.plan(&[]), rig.plan(&["--allow-web"])), (vec!["reused".into()], vec!["stale".into()]));
}
