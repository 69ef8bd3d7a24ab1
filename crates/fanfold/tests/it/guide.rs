//! `fanfold guide`.

use std::{collections::BTreeSet, fs};

use serde_json::json;

use crate::rig::{Expect, Rig, assert_contains};

const CLAUDE: &str = ".claude/skills/fanfold/SKILL.md";
const CODEX: &str = ".agents/skills/fanfold/SKILL.md";

fn guide(rig: &Rig) -> String {
    rig.run(&["guide"]).expect_code(0).stdout
}

#[test]
fn every_example_passes_check_with_no_findings() {
    let rig = Rig::new("");
    let guide = guide(&rig);
    let examples: Vec<_> = guide.split("```").skip(1).step_by(2).collect();
    assert!(examples.len() >= 3);
    for example in examples {
        rig.write("example.js", example.strip_prefix("js\n").expect("each example is a whole script"));
        let report = rig.run(&["check", "example.js", "--json"]).json();
        assert_eq!(report["findings"], json!([]), "{example}");
        assert!(report["shape"]["sizes"][0]["agents"].as_u64() > Some(0), "{example}");
    }
}

#[test]
fn it_names_the_whole_api_and_nothing_else() {
    let rig = Rig::new("return [fanfold, patterns, patterns.roles].map(Object.keys)");
    let [steps, patterns, roles]: [BTreeSet<String>; 3] = serde_json::from_value(rig.launch(&[]).result()).unwrap();
    let guide = guide(&rig);
    let word = |text: &str| text.chars().take_while(char::is_ascii_alphabetic).collect::<String>();
    let members = |of: &str| guide.split(of).skip(1).map(word).filter(|name| !name.is_empty()).collect::<Vec<_>>();
    let column = |heading: &str| {
        let rows = guide.split_once(heading).unwrap().1.lines().skip(2).take_while(|row| !row.is_empty());
        rows.flat_map(|row| row.split('|').nth(2).unwrap().split('`').skip(1).step_by(2)).map(word).collect::<Vec<_>>()
    };
    assert_eq!(BTreeSet::from_iter(members("fanfold.")), steps);
    assert_eq!(BTreeSet::from_iter([members("patterns."), column("| For | Call on")].concat()), patterns);
    assert_eq!(BTreeSet::from_iter(column("| Stage | Roles")), roles);
}

#[test]
fn it_is_installed_for_the_agents_that_are_here_as_a_skill_that_loads() {
    let rig = Rig::new("return agent('Skill fanfold\\nReport')");
    rig.run(&["guide", "--install"]).expect_code(2).says("--install claude");
    fs::create_dir(rig.home().join(".codex")).unwrap();
    rig.run(&["guide", "--install"]).expect_code(0).says(CODEX);
    assert!(!rig.home().join(".claude").exists());

    rig.run(&["guide", "--install", "claude"]).expect_code(0);
    rig.run(&["guide", "--install"]).expect_code(0).says(CLAUDE).says(CODEX);
    assert_contains(&rig.read(rig.home().join(CODEX)), &guide(&rig));
    assert_contains(rig.launch(&[]).result().as_str().unwrap(), "## Routing by tier");
}

#[test]
fn what_a_user_wrote_edited_or_linked_is_left_alone() {
    let rig = Rig::new("");
    let path = rig.home().join(CLAUDE);
    rig.run(&["guide", "--install", "claude"]).expect_code(0);
    let installed = rig.read(&path);
    for own in ["Mine.".to_owned(), installed.replace("`haiku`", "`sonnet`"), format!("{installed}And mine.\n")] {
        rig.write(&path, &own);
        rig.run(&["guide", "--install", "claude", "codex"]).expect_code(1).says("left alone").says(CODEX);
        assert_eq!(rig.read(&path), own);
    }
    fs::remove_file(&path).unwrap();
    std::os::unix::fs::symlink("nowhere.md", &path).unwrap();
    rig.run(&["guide", "--install", "claude"]).expect_code(1);
    assert!(path.is_symlink() && !path.exists());
}
