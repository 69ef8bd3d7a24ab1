//! Damaged project files.

use fanfold_core::ScriptError;
use fanfold_project::Project;
use fanfold_testkit::fuzz;
use serde_json::{Value, json};

use crate::{SECRET, Tree};

const CONFIG: &str = "model = 'lab/é'\nprovider = 'lab'\neffort = 'high'\nsearxng_url = 'http://127.0.0.1:1'\n\
    worktree_setup = 'make'\n[tiers]\nsonnet = 'lab/a'\nopus = { model = 'lab/b', effort = 'low' }\n\
    [providers.lab]\napi = 'chat'\nbase_url = \"http://127.0.0.1:1/v1\"\napi_key_env = 'LAB_KEY'\n\
    [providers.helper]\napi = 'acp'\ncommand = ['helper', '--acp']\npass_env = ['A']\n\
    [models.'lab/a']\ninput_price = 1.5\noutput_price = 3\ncontext_tokens = 8_000\nefforts = ['low']\n\
    [check]\ntiers = ['haiku']\nrules = { runaway = 'off' }\n";

const FRONT_MATTER: [&str; 2] = [
    "---\nname: a\ndescription: >\n  Looks: closely\ntools: Read, Bash(git diff:*), mcp__lab\nmodel: 'opus' # é\n\
     disallowedTools:\n  - Edit\n  - \"WebFetch(domain:a.example)\"\nmaxTurns: 3\neffort: low\n---\nBe brief.\n",
    "\u{feff}---\r\nname = a\r\ndescription：x\r\nallowed-tools: [Read, Grep]\r\npermissionMode: plan\r\nskills: [a]\r\n\
     mcpServers:\r\n  lab: { command: x }\r\narguments: [one, two]\r\npaths: ['*.rs']\r\n---\r\n$ARGUMENTS",
];

/// Whatever is done to the file at `path`, it is read, or refused by its name.
fn is_read_or_named<T>(path: &str, corpus: &str, read: impl Fn(&Project) -> Result<T, ScriptError>) {
    let (tree, json) = (Tree::new(), serde_json::from_str::<Value>(corpus).ok());
    tree.write(&format!("repo/{path}"), corpus);
    read(&tree.project()).unwrap();
    fuzz(500, |mutator| {
        let text = match json.clone().filter(|_| mutator.rng.bool()) {
            Some(mut value) => {
                mutator.json(&mut value, json.as_slice());
                value.to_string()
            }
            None => mutator.text(&[corpus]),
        };
        tree.write(&format!("repo/{path}"), text);
        if let Err(error) = read(&tree.project()) {
            assert!(format!("{error:?}").contains(path), "{error:?}");
        }
    });
}

#[test]
fn config() {
    is_read_or_named("fanfold.toml", CONFIG, |project| project.config().map(|layer| layer.map(|it| it.powers())));
}

#[test]
fn settings() {
    let hook = json!({ "type": "command", "command": "a", "args": ["b"], "timeout": 1.5, "if": "Bash(git *)" });
    let settings = json!({
        "permissions": { "deny": ["Read(./.env)", "WebFetch(https://a@b.example:1/c)"], "ask": ["Bash(git push:*)"] },
        "hooks": {
            "PreToolUse": [{ "matcher": "Edit|mcp__lab", "hooks": [hook] }, { "matcher": "^(?!Re)a{1,2}.*", "hooks": [] }],
            "Stop": [{ "hooks": [{ "type": "prompt", "async": true }] }],
        },
        "disabledMcpjsonServers": ["lab"],
        "disableAllHooks": false,
    });
    let read = |project: &Project| project.settings(true);
    is_read_or_named(".claude/settings.json", &format!("{settings:#}"), read);
}

#[test]
fn mcp_servers() {
    let servers = json!({ "mcpServers": {
        "lab": { "command": "node", "args": ["a.js", 1], "env": { "A": "${B:-c}", "D": true }, "timeout": 5 },
        "é b": { "type": "streamable-http", "url": "http://127.0.0.1:1", "headers": { "A": "b" }, "disabled": false },
    }});
    is_read_or_named(".mcp.json", &format!("{servers:#}"), Project::mcp_files);
}

#[test]
fn an_agent_or_a_skill_is_read_or_refused_by_name() {
    let tree = Tree::new();
    fuzz(500, |mutator| {
        let text = mutator.text(&FRONT_MATTER);
        tree.write("repo/.claude/agents/a.md", &text);
        tree.write("repo/.claude/skills/a/SKILL.md", &text);
        let project = tree.project();
        project.skills();
        assert!(project.agent_type("a").err().is_none_or(|fault| fault.contains("`a`") || fault.contains("a.md")));
    });
}

#[test]
fn instructions_import_nothing_from_outside() {
    let tree = Tree::new();
    tree.write("repo/é b.md", "@CLAUDE.md");
    let corpus =
        ["See @é\\ b.md, @../home/.ssh/id_rsa and `@a`.\n<!-- @~/.ssh/id_rsa -->\n```\n@b\n```\n- @~/.ssh/id_rsa"];
    fuzz(500, |mutator| {
        tree.write("repo/CLAUDE.md", mutator.text(&corpus));
        assert!(!format!("{:?}", tree.project().instructions(&|_| false)).contains(SECRET));
    });
}
