use std::sync::Arc;

use fanfold_core::{AgentDefinition, Effort, ToolLimits};

use crate::{SECRET, Tree, as_saved, soup};

fn load(file: impl AsRef<[u8]>) -> Result<Arc<AgentDefinition>, String> {
    let tree = Tree::new();
    tree.write("repo/.claude/agents/it.md", file);
    tree.project().agent_type("it")
}

fn with(fields: &str) -> Result<Arc<AgentDefinition>, String> {
    load(format!("---\nname: it\n{fields}\n---\nPrompt.\n"))
}

fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| name.to_string()).collect()
}

#[test]
fn explore_and_plan_only_read_and_skip_instructions() {
    let project = Tree::new().project();
    for (name, narrow) in [("general-purpose", false), ("Explore", true), ("Plan", true)] {
        let definition = project.agent_type(name).unwrap();
        assert_eq!((definition.limits.read_only, definition.skips_instructions), (narrow, narrow));
    }
}

#[test]
fn every_field_is_read_however_the_file_was_saved() {
    let file = "\n---\nname: \"it\" # short\ndescription: Use when: asked\nuser: \"go on\"\n<example>\n\ntools: Read, Bash\n\
                disallowedTools: [Write]\nmodel: opus\neffort: High\nmaxTurns: 7\nisolation: worktree\ncolor: red\n\
                mcpServers:\n  - issues\n  - browser:\n      command: run\n      tools: all\n\
                ---\n\nBe kind.\n\n---\n\nCafé.\n";
    let limits = ToolLimits {
        tools: Some(names(&["Read", "Bash"])),
        disallowed_tools: names(&["Write"]),
        ..ToolLimits::default()
    };
    let expected = AgentDefinition {
        name: "it".into(),
        system_prompt: "Be kind.\n\n---\n\nCafé.".into(),
        limits,
        model: Some("opus".into()),
        effort: Some(Effort::High),
        max_turns: Some(7),
        isolation: Some("worktree".into()),
        skills: Vec::new(),
        skills_digest: None,
        mcp_servers: names(&["issues", "browser"]),
        skips_instructions: false,
    };
    for saved in as_saved(file).into_iter().chain([file.into()]) {
        assert_eq!(*load(saved).unwrap(), expected);
    }
}

#[test]
fn tools_are_listed_in_many_ways() {
    for fields in [
        "tools: Read, Bash(git log, git diff)",
        "tools: Read,Bash(git log, git diff), # no more",
        "tools: \"Read, Bash(git log, git diff)\"",
        "tools: ['Read', \"Bash(git log, git diff)\"]",
        "tools:\n  [\n    Read,\n    Bash(git log, git diff)\n  ]",
        "tools: # few\n  - Read # first\n  # - Write\n  - \"Bash(git log, git diff)\"",
        "tools:\n- Read\n- Bash(git log, git diff)",
        "tools: >-\n  Read,\n  Bash(git log, git diff)",
        "tools: Read Bash(git log, git diff)",
        "Tools : read, bash(git log, git diff)",
        "allowed-tools:Read, Bash(git log, git diff)",
        "tools = [\"Read\", \"Bash(git log, git diff)\"]",
        "description: |\n  tools: Write\n  ---\ntools: Read, Bash(git log, git diff)",
    ] {
        assert_eq!(with(fields).unwrap().limits.tools, Some(names(&["Read", "Bash(git log, git diff)"])), "{fields}");
    }
    for fields in ["tools: []", "tools: none", "disallowedTools: '*'\ntools: Read", "tools: Read\ndisallowedTools: all"]
    {
        assert_eq!(with(fields).unwrap().limits.tools, Some(vec![]), "{fields}");
    }
}

#[test]
fn another_programs_tools_are_kept_as_names() {
    let tools = ["Read", "Team Wiki", "edit/editFiles", "mcp__wiki__*"];
    assert_eq!(with(&format!("tools: {}", tools.join(", "))).unwrap().limits.tools, Some(names(&tools)));
}

#[test]
fn some_values_mean_the_default() {
    let plain = with("").unwrap();
    for fields in [
        "tools: '*'",
        "tools: ['*']",
        "model: inherit",
        "model:",
        "effort: default",
        "disallowedTools:",
        "permissionMode: bypassPermissions",
    ] {
        assert_eq!(with(fields).unwrap(), plain, "{fields}");
    }
}

#[test]
fn plan_mode_is_read_only() {
    for fields in ["permissionMode: plan", "permission_mode: 'Plan'", "readonly: true\npermissionMode: default"] {
        assert!(with(fields).unwrap().limits.read_only, "{fields}");
    }
}

#[test]
fn a_doubtful_limit_is_an_error_and_never_a_wider_agent() {
    for (fields, cause) in [
        ("tools:", "line 3: `tools` is blank"),
        ("tools: everything except Bash", "not a tool"),
        ("tools:\n  read: true\n  bash: false", "not a tool"),
        ("tools: Bash(git log", "nothing closes"),
        ("tools: Read\ntools: Bash", "given twice"),
        ("tool: Read", "did you mean `tools`"),
        ("disalowedTool: Bash", "did you mean `disallowedTools`"),
        ("disallowedTools: Wirte", "did you mean `Write`"),
        ("disallowedTools: anything that writes", "not a tool"),
        ("disallowedTools: Edit/Write", "not a tool"),
        ("disallowedTools: Edit and Write", "not a tool"),
        ("description: Reads\n  tools: Read", "`tools` indented under it"),
        ("description: Reads\n---\ntools: Read", "`tools` after the `---`"),
        ("permissionMode: planning", "not `plan`"),
        ("readOnly: mostly", "not `true` or `false`"),
        ("maxTurns: ten", "whole number"),
        ("effort: extreme", "not `low`"),
        ("hooks:\n  PreToolUse:\n    - matcher: Bash", "does not run"),
    ] {
        let error = with(fields).expect_err(fields);
        assert!(error.contains(".claude/agents/it.md") && error.contains(cause), "{error}");
    }
}

#[test]
fn what_is_no_definition_says_why() {
    let huge = "x".repeat(300_000);
    for (file, cause) in [
        ("", "is empty"),
        ("# Notes", "has no front matter"),
        ("---\nname: it\ntools: Read", "no `---` line to end"),
        ("---\n{ \"tools\": [] }\n---", "line 2: expected `key: value`"),
        (&huge, "limit of 256 KiB"),
    ] {
        assert!(load(file).unwrap_err().contains(cause), "{cause}");
    }
}

#[test]
fn nearer_definitions_override_even_when_broken() {
    let tree = Tree::new();
    let define = |path, name, rest| tree.write(path, format!("---\nname: {name}\n{rest}"));
    define("home/.claude/agents/a.md", "kit:review", "---\nUser");
    define("repo/.claude/agents/deep/er/b.md", "kit:review", "---\nProject");
    define("repo/.claude/agents/c.md", "Explore", "---\nOurs");
    define("home/.claude/agents/d.md", "fix", "---\nWide");
    define("repo/app/.claude/agents/e.md", "fix", "tools: Read(\n---\nNarrow");
    tree.write("home/.claude/agents/nameless.md", "---\ndescription: d\n---\nBy file");
    tree.link("repo/.claude/agents/loop", "repo/.claude/agents");

    let project = tree.project();
    let prompt = |name| project.agent_type(name).unwrap().system_prompt.clone();
    assert_eq!(["kit:review", "Explore", "nameless"].map(prompt), ["Project", "Ours", "By file"]);
    assert!(
        project.agent_type("fix").unwrap_err().starts_with("agent type `fix` did not load: app/.claude/agents/e.md")
    );
}

#[test]
fn an_unknown_type_lists_the_known_and_the_broken() {
    let tree = Tree::new();
    tree.write("repo/.claude/agents/blank.md", "");
    assert_eq!(
        tree.project().agent_type("explore").unwrap_err(),
        "unknown agent type `explore`; did you mean `Explore`? known types: Explore, Plan, general-purpose\n\
         these files did not load:\n  .claude/agents/blank.md is empty"
    );
}

#[test]
fn only_the_users_links_may_lead_outside() {
    let tree = Tree::new();
    tree.write("private/note.md", format!("---\nname: {SECRET}\n---\n{SECRET}"));
    tree.link("repo/.claude/agents/note.md", "private/note.md");
    tree.link("repo/.claude/agents/folder", "private");
    tree.link("repo/app/.claude/agents", "private");
    for name in ["note", "other"] {
        let error = tree.project().agent_type(name).unwrap_err();
        assert!(error.contains("leads out") && !error.contains(SECRET), "{error}");
    }
    tree.link("home/.claude/agents", "private");
    assert_eq!(tree.project().agent_type(SECRET).unwrap().system_prompt, SECRET);
}

#[test]
fn no_noise_around_a_limit_widens_it() {
    let pieces =
        ["\n", "\n  ", "description: ", "x", ": ", "|", "\"", "'", "(", ")", "[", "- ", "#", "é", ",", "skills:"];
    let tree = Tree::new();
    let mut random = fastrand::Rng::with_seed(2);
    let mut loaded = 0;
    for _ in 0..1000 {
        let (before, after) = (soup(&mut random, &pieces), soup(&mut random, &pieces));
        let file = format!("---\ncolor: {before}\ntools: Read\ncolor: {after}\n---\n");
        tree.write("repo/.claude/agents/it.md", &file);
        if let Ok(definition) = tree.project().agent_type("it") {
            assert_eq!(definition.limits.tools, Some(names(&["Read"])), "{file:?}");
            loaded += 1;
        }
    }
    assert!(loaded > 900, "{loaded}");
}
