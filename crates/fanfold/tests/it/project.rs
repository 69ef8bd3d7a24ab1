//! Saved workflows, instructions and agent definitions.

use serde_json::json;

use crate::rig::{Expect, Rig, assert_contains, column, plugins, workflow};

#[test]
fn saved_workflows_are_listed_and_run_by_name() {
    let rig = Rig::new("");
    rig.write(".claude/workflows/review-file.js", workflow("review", "return 'the project\\'s'"));
    rig.write(".fanfold/workflows/broken.js", "return 1");
    rig.write(rig.home().join(".claude/workflows/review.js"), workflow("review", "return 'shadowed'"));
    rig.write(rig.home().join(".claude/workflows/greet.js"), workflow("greet", "return `hello ${args}`"));

    assert_eq!(rig.run(&["run", "review"]).expect_code(0).stdout, "the project's\n");
    assert_eq!(rig.run(&["run", "review-file"]).expect_code(0).stdout, "the project's\n");
    assert_eq!(rig.run(&["run", "greet", "you"]).expect_code(0).stdout, "hello you\n");
    rig.run(&["run", "reveiw"]).expect_code(2).says("review");
    assert!(column(&rig.run(&["list", "--json"]).report(0), "name").contains(&"greet".to_owned()));
    insta::assert_snapshot!(rig.snapshot(&rig.run(&["list"])));
}

#[test]
fn children_run_by_name_and_by_path_and_share_the_slots() {
    let rig = Rig::new(
        "const unknown = await workflow('nowhere').catch(error => 'thrown')
         return [unknown, ...await Promise.all([workflow('child', 'a'), workflow({ scriptPath: 'lib/child.js' }, 'b')])]",
    );
    let child = workflow("child", "return await parallel([1, 2].map(n => () => agent(args + n)))");
    rig.write(".claude/workflows/child.js", &child);
    rig.write("lib/child.js", &child);

    assert_eq!(rig.launch(&["--concurrency", "1"]).result(), json!(["thrown", ["a1", "a2"], ["b1", "b2"]]));
    assert_eq!(rig.server.tally().peak_concurrency, 1);
    assert_eq!(rig.resume(&[]).report(0)["agents"]["replayed"], 4);
}

#[test]
fn instructions_and_their_imports_reach_every_agent_but_an_explorer() {
    let rig = Rig::new("await agent('work'); await agent('look', { agentType: 'Explore' })");
    rig.write("CLAUDE.md", "Indent with tabs. See @docs/style.md");
    rig.write("docs/style.md", "Never abbreviate.");
    rig.write(rig.home().join(".claude/CLAUDE.md"), "Write British English.");
    rig.launch(&[]).expect_code(0);

    let [worker, explorer] = rig.sent().try_into().unwrap();
    for rule in ["Indent with tabs.", "Never abbreviate.", "Write British English."] {
        assert_contains(worker.system(), rule);
        assert!(!explorer.system().contains(rule));
    }
    assert!(worker.tool("Edit").is_some() && explorer.tool("Edit").is_none());
}

#[test]
fn agents_md_stands_in_for_claude_md() {
    let rig = Rig::new("await agent('work')");
    rig.write("AGENTS.md", "Indent with tabs.");
    rig.launch(&[]).expect_code(0);
    assert_contains(rig.sent()[0].system(), "Indent with tabs.");
}

#[test]
fn a_definition_shapes_the_request_and_is_part_of_the_calls_identity() {
    let rig = Rig::new("await agent('judge', { agentType: 'critic' }); await agent('other')");
    let head =
        "---\nname: critic\ndescription: Use when: in doubt\ntools: Read, Grep\nmodel: opus\neffort: high\n---\n";
    rig.write(".claude/agents/deep/critic.md", format!("{head}Be harsh."));
    rig.write(".claude/agents/broken.md", "---\n: [\n");
    rig.launch(&[]).expect_code(0);

    let request = &rig.sent()[0];
    assert_contains(request.system(), "Be harsh.");
    assert_contains(request.model(), "opus");
    assert_eq!((request.tool_names(), request.effort()), (vec!["Read", "Grep"], Some("high")));

    rig.write(".claude/agents/deep/critic.md", format!("{head}Be kind."));
    rig.resume(&[]).expect_code(0);
    assert_eq!(rig.asked(), ["judge"]);

    rig.edit_flow("'critic'", "'cynic'");
    rig.launch(&[]).expect_code(1).says("cynic").says("critic");
}

#[test]
fn all_of_the_users_files_move_with_claudes_folder() {
    let rig = Rig::new(
        "return [await workflow('mine'), await workflow('lab:audit'), await agent('work', { agentType: 'kind' })]",
    );
    let [plugin] = plugins::install(&rig, ["lab"]);
    let (usual, moved) = (rig.home().join(".claude"), rig.root().join("moved"));
    rig.write(usual.join("CLAUDE.md"), "Be brief.");
    rig.write(usual.join("workflows/mine.js"), workflow("mine", "return 'mine'"));
    rig.write(usual.join("agents/kind.md"), "---\nname: kind\nskills: manners\n---\nBe kind.");
    rig.write(usual.join("skills/manners/SKILL.md"), "Say please.");
    let record = rig.read(rig.home().join(plugins::RECORD));
    let relocated = moved.join(plugin.strip_prefix(&usual).unwrap());
    rig.write(rig.home().join(plugins::RECORD), record.replace(plugin.to_str().unwrap(), relocated.to_str().unwrap()));
    std::fs::rename(&usual, &moved).unwrap();

    let rig = rig.adjusted(|sealed| sealed.with_env("CLAUDE_CONFIG_DIR", moved));
    assert_eq!(rig.launch(&[]).result(), json!(["mine", "lab", "work"]));
    let [request] = &rig.sent()[..] else { panic!("one request") };
    for words in ["Be brief.", "Be kind.", "Say please."] {
        assert_contains(request.body(), words);
    }
}
