//! The lints, on damaged scripts that still parse.

use std::{process::Command, sync::Arc};

use fanfold_check::Setting;
use fanfold_core::{AgentDefinition, CheckConfig, ScriptError};
use fanfold_script::{Script, WorkflowRef};
use fanfold_testkit::fuzz;

const SCRIPTS: [&str; 3] = [
    "export const meta = { name: 'a', description: 'é', phases: ['Find'] }\r\n\
     const S = { type: 'object', required: ['a', 'b'], properties: { a: { type: 'array', items: S } } }, o = { schema: S }\r\n\
     const ask = (prompt, more) => agent(prompt, { model: 'sonnet', ...o, ...more }) // fanfold-ignore bare-await\r\n\
     phase('Find'); const { a: [first] = [] } = await ask(`${args.dir} 😀`, { modle: 'x', effort: 'high', agentType: 'a' })\r\n\
     return (await parallel(args.items.map(it => ask(it)))).filter(Boolean).flatMap(it => it.a).length",
    "export const meta = { name: 'b', description: 'b', args: { type: 'object', properties: { n: { type: 'integer' } } } }\n\
     const { n = 3, names } = args ?? {}; function again(x) { return x ? again(x - 1) : agent('a', { tools: [] }) }\n\
     let found; while (!found && budget.remaining() > 0) { found = (await again(n))?.trim(); if (Date.now()) break }\n\
     for (let i = 0; i < n; i++) try { await Promise.all([agent('b'), workflow('c', { i })]) } catch { throw window }\n\
     return pipeline(names.slice(0, 5), it => fanfold.sh(['ls', it]), async ({ code }, it) => (await agent(it)).length)",
    include_str!("../../../fanfold-project/workflows/rank.js"),
];

/// It has nothing, not even a way to rehearse.
struct Bare(CheckConfig);

impl Setting for Bare {
    fn config(&self) -> &CheckConfig {
        &self.0
    }

    fn default_model(&self) -> &str {
        "sonnet"
    }

    fn model(&self, name: &str) -> Result<(), String> {
        if name == "sonnet" { Ok(()) } else { Err("no such model".into()) }
    }

    fn agent_type(&self, _: &str) -> Result<Arc<AgentDefinition>, String> {
        Err("no such type".into())
    }

    fn workflow(&self, _: &WorkflowRef) -> Result<Script, ScriptError> {
        Err(ScriptError::new("no such workflow"))
    }

    fn rehearser(&self) -> Command {
        Command::new("/dev/null")
    }
}

#[test]
fn every_finding_is_on_a_line_of_the_script() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    assert!(SCRIPTS.iter().all(|source| Script::parse("flow.js", source).is_ok()));
    fuzz(800, |mutator| {
        let source = mutator.text(&SCRIPTS);
        let Ok(script) = Script::parse("flow.js", &source) else { return };
        let report = runtime.block_on(fanfold_check::check(&script, None, &Bare(CheckConfig::default()))).unwrap();
        let lines = 1..=source.split(['\n', '\r', '\u{2028}']).count() as u64;
        let is_placed = |finding| serde_json::json!(finding)["line"].as_u64().is_some_and(|line| lines.contains(&line));
        assert!(report.findings.iter().all(is_placed));
    });
}
