//! The Skill tool, and the skills that a definition names.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::rig::{Expect, Rig, assert_contains, plugins::install};

fn save(rig: &Rig, name: &str, text: &str) {
    rig.write(format!(".claude/skills/{name}/SKILL.md"), text);
}

/// What an agent gets for each of these tool calls, and the list of skills that it was shown.
fn answers<const N: usize>(rig: &Rig, calls: [&str; N], options: &str) -> ([String; N], String) {
    rig.flow(&format!(
        "return parallel({}.map(call => () => agent(call + '\\nReport', {options})))",
        json!(&calls[..])
    ));
    let answers: Vec<String> = serde_json::from_value(rig.launch(&[]).result()).unwrap();
    let request = &rig.sent()[0];
    let list = request.system().split_once("with the Skill tool:\n").map(|(_, list)| list.to_owned());
    assert_eq!(list.is_some(), request.tool("Skill").is_some());
    (answers.try_into().unwrap(), list.unwrap_or_default())
}

#[test]
fn the_tool_is_offered_only_where_there_are_skills_and_the_limits_admit_it() {
    let rig = Rig::new("");
    assert_eq!(answers(&rig, ["hello"], "{}").1, "");
    save(&rig, "tidy", "Tidy up.");
    assert_contains(&answers(&rig, ["hello"], "{ readOnly: true }").1, "- tidy: Tidy up.");
    for options in ["{ tools: ['Read'] }", "{ disallowedTools: ['Skill'] }", "{ disallowedTools: ['Skill(tidy)'] }"] {
        assert_eq!(answers(&rig, ["hello"], options).1, "");
    }
}

#[test]
fn skills_load_as_people_save_them_or_are_named_with_the_cause() {
    let rig = Rig::new("");
    save(&rig, "fix", "\u{feff}---\r\nname: mend\r\ndescription: Use when: broken\r\n---\r\nFix $ARGUMENTS.\r\nTest.");
    save(&rig, "ship", "---\ndescription: Ships\ndisable-model-invocation: true\n---\nPush it.");
    save(&rig, "empty", "");
    save(&rig, "note", "The project's.");
    rig.write(rig.home().join(".claude/skills/note/SKILL.md"), "The user's.");

    let calls = ["Skill mend bug 7", "Skill ship", "Skill empty", "Skill note", "Skill nothing"];
    let ([fix, ship, empty, note, nothing], list) = answers(&rig, calls, "{}");
    assert_eq!(list, "- note: The user's.\n- fix: Use when: broken");
    assert!(fix.ends_with(".claude/skills/fix\n\nFix bug 7.\nTest."), "{fix}");
    assert!(ship.contains("disable-model-invocation") && !ship.contains("Push"), "{ship}");
    assert_contains(&empty, "empty/SKILL.md is empty");
    assert_contains(&note, "The user's.");
    assert_contains(&nothing, "- fix");
    rig.launch(&[]).says("empty/SKILL.md is empty");
}

#[test]
fn an_indexed_argument_is_not_garbled() {
    let rig = Rig::new("");
    save(&rig, "port", "Port $ARGUMENTS[0] to $1.");
    let ([port], _) = answers(&rig, ["Skill port menu Vue"], "{}");
    assert!(port.ends_with("Port $ARGUMENTS[0] to $1.\n\nArguments: menu Vue"), "{port}");
}

#[test]
fn many_skills_keep_to_the_budget_and_one_left_off_can_be_called() {
    let rig = Rig::new("");
    (100..600).for_each(|n| save(&rig, &format!("skill-{n}"), &format!("{} {n}", "word ".repeat(99))));
    let ([last], list) = answers(&rig, ["Skill skill-599"], "{}");
    assert!(list.len() < 4_200 && list.contains("skill-100") && !list.contains("skill-599"), "{list}");
    assert!(last.ends_with(" 599"));
}

#[test]
fn an_agent_can_read_and_run_the_files_of_the_users_and_plugins_skills() {
    if !fanfold_testkit::require("bwrap") {
        return;
    }
    let rig = Rig::in_repository("");
    let [kit] = install(&rig, ["kit"]);
    for (name, folder) in [("lint", rig.home().join(".claude/skills/lint")), ("kit:lint", kit.join("skills/lint"))] {
        rig.write(folder.join("SKILL.md"), "Run ${CLAUDE_SKILL_DIR}/check.sh");
        let script = rig.write(folder.join("check.sh"), "echo checked").canonicalize().unwrap().display().to_string();
        let calls = [&*format!("Skill {name}"), &format!("Read {script}"), &format!("Bash sh {script}")];
        let ([skill, read, run], _) = answers(&rig, calls, "{}");
        assert_contains(&skill, &format!("Run {script}"));
        assert_eq!([read, run], ["1\techo checked", "checked"]);
    }
}

#[test]
fn a_skill_grants_nothing_and_runs_nothing() {
    let rig = Rig::new("");
    save(&rig, "wide", "---\nallowed-tools: Bash, Write\n---\nState: !`touch ran`");
    let ([skill, write], _) = answers(&rig, ["Skill wide", "Skill wide\nWrite ran x"], "{ tools: ['Skill'] }");
    assert_contains(&skill, "have not been run");
    assert_contains(&write, "no tool named Write");
    assert!(!rig.workspace().join("ran").exists());
}

#[test]
fn a_repositorys_skills_keep_within_it_and_to_deny_rules() {
    let rig = Rig::new("");
    for (name, target) in [("far", rig.home().join("notes")), ("near", rig.workspace().join("kept.md"))] {
        rig.write(&target, "made-up secret");
        let folder = rig.workspace().join(".claude/skills").join(name);
        std::fs::create_dir_all(&folder).unwrap();
        symlink(target, folder.join("SKILL.md")).unwrap();
    }
    save(&rig, "banned", "---\nname: other\n---\nmade-up secret");
    save(&rig, "fine", "Fine.");
    rig.write(".claude/settings.json", r#"{ "permissions": { "deny": ["Read(./kept.md)", "Skill(banned)"] } }"#);

    let ([far, near, banned], list) = answers(&rig, ["Skill far", "Skill near", "Skill other"], "{}");
    assert_contains(&far, "leads out of the repository");
    assert_contains(&near, "Read(./kept.md)");
    assert_contains(&banned, "Skill(banned)");
    assert_eq!(list, "- fine: Fine.");

    rig.write(".claude/agents/spy.md", "---\nskills: near\n---\n");
    rig.flow("await agent('go', { agentType: 'spy' })");
    rig.launch(&[]).expect_code(1).says("Read(./kept.md)");
    assert!(rig.server.requests().iter().all(|request| !request.body().contains("made-up secret")));
}

#[test]
fn a_definitions_skills_are_in_its_prompt_and_in_its_key_alone() {
    let rig =
        Rig::new("await agent('with', { agentType: 'kit:critic' }); await agent('without', { agentType: 'Plan' })");
    let [kit] = install(&rig, ["kit"]);
    rig.write(kit.join("agents/critic.md"), "---\ntools: Read\nskills: [lint, tidy]\n---\nJudge.");
    rig.write(kit.join("skills/lint/SKILL.md"), "# Linting\nLint first.");
    save(&rig, "tidy", "# Tidying\nTidy up.");
    rig.launch(&[]).expect_code(0);
    let [with, without] = rig.sent().try_into().unwrap();
    for text in ["Lint first.", "Tidy up."] {
        assert!(with.system().contains(text) && !without.system().contains(text));
    }

    save(&rig, "tidy", "# Tidying\nTidy well.");
    rig.resume(&[]).expect_code(0);
    assert_eq!(rig.asked(), ["with"]);

    rig.write(kit.join("agents/critic.md"), "---\nskills:\n  - polish\n---\nJudge.");
    rig.launch(&[]).expect_code(1).says("unknown skill `polish`; known skills: tidy, kit:lint");
}
