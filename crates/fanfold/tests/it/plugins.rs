//! Installed plugins' workflows and agent types.

use serde_json::json;

use crate::rig::{
    Expect, Rig, assert_contains, column,
    plugins::{RECORD, install},
    workflow,
};

fn listed(rig: &Rig) -> Vec<String> {
    let all = rig.run(&["list", "--json"]).report(0);
    let named = column(&all, "name").into_iter().zip(column(&all, "path"));
    named.filter(|(_, path)| !path.starts_with("fanfold:")).map(|(name, _)| name).collect()
}

#[test]
fn a_plugins_workflow_answers_to_its_full_name_and_last_to_its_bare_one() {
    let rig = Rig::new("");
    install(&rig, ["kit", "lab"]);
    assert_eq!(listed(&rig), ["kit:audit", "lab:audit"]);
    assert_eq!(rig.run(&["run", "lab:audit"]).expect_code(0).stdout, "lab\n");
    rig.run(&["run", "audit"]).expect_code(2).says("kit:audit, lab:audit");

    rig.write(".claude/settings.local.json", r#"{ "enabledPlugins": { "lab@shop": false } }"#);
    assert_eq!(rig.run(&["run", "audit"]).expect_code(0).stdout, "kit\n");
    rig.write(rig.home().join(".claude/workflows/audit.js"), workflow("mine", "return 'mine'"));
    assert_eq!(rig.run(&["run", "audit"]).expect_code(0).stdout, "mine\n");
    assert_eq!(listed(&rig), ["kit:audit", "mine"]);
}

#[test]
fn a_plugins_agent_types_are_found_where_its_manifest_says() {
    let rig =
        Rig::new("for (const agentType of ['kit:critic', 'lab:scout', 'critic']) await agent('go', { agentType })");
    let [kit, lab] = install(&rig, ["kit", "lab"]);
    rig.write(kit.join("agents/a.md"), "---\nname: critic\ntools: Read\n---\nSee ${CLAUDE_PLUGIN_ROOT}/rules.md");
    rig.write(lab.join(".claude-plugin/plugin.json"), r#"{ "name": "lab", "agents": ["./crew/scout.md"] }"#);
    rig.write(lab.join("crew/scout.md"), "---\ndescription: Looks\n---\nLook around.");
    rig.launch(&[]).expect_code(1).says("kit:critic, lab:scout");

    let [critic, scout] = rig.sent().try_into().unwrap();
    assert_contains(critic.system(), "shop/kit/1.0.0/rules.md");
    assert_eq!(critic.tool_names(), ["Read"]);
    assert_contains(scout.system(), "Look around.");
}

#[test]
fn only_what_the_user_installed_for_this_project_counts() {
    let rig = Rig::new("await agent('go')");
    let [kit] = install(&rig, ["kit"]);
    rig.write("own/workflows/audit.js", workflow("audit", "return 1"));
    let own = json!([{ "scope": "user", "installPath": rig.workspace().join("own") }]);
    rig.write(RECORD, json!({ "plugins": { "own@shop": own } }).to_string());
    rig.write(".claude/settings.json", r#"{ "enabledPlugins": { "own@shop": true } }"#);
    assert_eq!(listed(&rig), ["kit:audit"]);

    for (project, count) in [(rig.home(), 0), (rig.workspace(), 1)] {
        let install = json!([{ "scope": "project", "projectPath": project, "installPath": kit }]);
        rig.write(rig.home().join(RECORD), json!({ "plugins": { "kit@shop": install } }).to_string());
        assert_eq!(listed(&rig).len(), count);
    }
}

#[test]
fn a_plugins_guard_that_will_not_hold_is_named_at_launch() {
    let rig = Rig::new("return await agent('go')");
    let [kit, lab, quiet] = install(&rig, ["kit", "lab", "quiet"]);
    rig.write(kit.join("hooks/hooks.json"), r#"{ "hooks": { "PreToolUse": [{}] } }"#);
    rig.write(lab.join(".claude-plugin/plugin.json"), r#"{ "hooks": { "PreToolUse": [{}] } }"#);
    rig.write(quiet.join("hooks/hooks.json"), r#"{ "hooks": { "SessionStart": [{}] } }"#);
    rig.launch(&[]).expect_code(0).says("hooks of plugins are not run (kit, lab)");
}

#[test]
fn a_broken_plugin_or_record_is_named_and_breaks_nothing_else() {
    let rig = Rig::new("return await agent('go')");
    let [gone, bad, _] = install(&rig, ["gone", "bad", "kit"]);
    std::fs::remove_dir_all(gone).unwrap();
    rig.write(bad.join(".claude-plugin/plugin.json"), "{");
    assert_eq!(listed(&rig), ["kit:audit"]);
    rig.launch(&[]).expect_code(0).says("`gone@shop` is left out").says("plugin.json is not JSON");

    rig.write(rig.home().join(RECORD), "{");
    assert_eq!(rig.launch(&[]).says("installed_plugins.json is not JSON").result(), "go");
}
