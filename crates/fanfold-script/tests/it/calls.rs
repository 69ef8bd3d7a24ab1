use std::sync::Arc;

use fanfold_core::Call;
use serde_json::json;

use crate::driver::run;

#[test]
fn options_become_a_call() {
    let run = run("phase('Outer')
        await agent('p', { label: 7, phase: 'Own', schema: { type: 'string' }, model: 'opus', effort: 'xhigh',
            fallback: ['sonnet'], agentType: 'Plan', isolation: 'worktree', maxTurns: 3, stallMs: 1.5, timeoutMs: 9,
            tools: [], disallowedTools: ['Bash'], readOnly: true, bashCommandClamp: ['Bash(make)'], files: ['*.md'] })
        await agent('q', { model: 'inherit', label: undefined, schema: null, isolation: false })
        await agent('r', new (class { get readOnly() { return true } })())");
    let expected = json!([
        {
            "prompt": "p", "label": "7", "phase": "Own", "schema": { "type": "string" }, "model": "opus",
            "effort": "xhigh", "fallback": ["sonnet"], "agentType": "Plan", "isolation": "worktree", "maxTurns": 3,
            "stallMs": 2, "timeoutMs": 9,
            "limits": {
                "tools": [], "disallowedTools": ["Bash"], "readOnly": true, "bashCommandClamp": ["Bash(make)"],
                "files": ["*.md"],
            },
        },
        { "prompt": "q", "phase": "Outer" },
        { "prompt": "r", "phase": "Outer", "limits": { "readOnly": true } },
    ]);
    assert_eq!(run.calls(), serde_json::from_value::<Vec<Call>>(expected).unwrap().iter().collect::<Vec<_>>());
    assert_eq!(run.warnings(), [""; 0]);
}

#[test]
fn bad_calls_reject_and_warn_with_no_request() {
    for (arguments, fault) in [
        ("", "the prompt must be a string, not undefined"),
        ("' '", "the prompt is empty"),
        ("Promise.resolve('a')", "needs an `await`"),
        ("'a', 'opus'", "the options must be an object"),
        ("'a', { effort: 'ultra' }", "low, medium, high, xhigh or max, not 'ultra'"),
        ("'a', { readOnly: 'yes' }", "readOnly must be true or false"),
        ("'a', { files: [1] }", "each of files must be a string"),
        ("'a', { maxTurns: NaN }", "maxTurns must be a number above 0"),
        ("'a', { schema: { type: 'text' } }", "/type"),
        ("'a', { workspace: {} }", "workspace must be a tree from fanfold.worktree()"),
        ("'a', { readonly: true }", "write `readOnly`"),
        ("'a', { allowed_tools: ['Read'] }", "write `tools`"),
        ("'a', { disalowedTools: ['Bash'] }", "write `disallowedTools`"),
    ] {
        let run = run(&format!(
            "return [await agent({arguments}).catch(error => error.name), (await fanfold.attempt({arguments})).ok]"
        ));
        assert_eq!(run.value(), json!(["TypeError", false]), "{arguments}");
        assert!(run.calls().is_empty());
        assert!(matches!(run.warnings()[..], [only] if only.contains(fault)), "{arguments}: {:?}", run.warnings());
    }
}

#[test]
fn unknown_options_warn_once() {
    let run = run("for (const n of [1, 2]) await agent('a', { lable: n, mine: n })");
    assert_eq!(run.calls().len(), 2);
    assert_eq!(
        run.warnings().iter().map(|warning| warning.split_once(" (at test.js:2:").unwrap().0).collect::<Vec<_>>(),
        [
            "agent() ignores the unknown option `lable`; did you mean `label`?",
            "agent() ignores the unknown option `mine`"
        ]
    );
}

#[test]
fn failures_give_null_or_throw_by_cause() {
    let run = run("const thrown = await agent('fail budget').catch(error => error)
        const cyclic = {}; cyclic.not = cyclic
        return [await agent('fail api_error'), thrown instanceof Error, thrown.cause, thrown.message,
            await fanfold.attempt('fail stalled'), await fanfold.attempt('a'),
            (await fanfold.attempt('a', { schema: cyclic })).ok]");
    let failed = json!({ "ok": false, "cause": "stalled", "message": "it went wrong" });
    assert_eq!(
        run.value(),
        json!([null, true, "budget", "it went wrong", failed, { "ok": true, "value": "ok" }, false])
    );
    assert_eq!(run.warnings().len(), 1);
}

#[test]
fn a_schema_is_shared_until_it_changes() {
    let run = run("const schema = { enum: [1] }
        const both = [agent('a', { schema }), agent('b', { schema })]
        schema.enum = [2]
        return Promise.all([...both, agent('c', { schema })])");
    assert_eq!(run.value(), json!([1, 1, 2]));
    assert!(Arc::ptr_eq(run.calls()[0].schema.as_ref().unwrap(), run.calls()[1].schema.as_ref().unwrap()));
}

#[test]
fn half_a_surrogate_pair_is_repaired_wherever_text_leaves() {
    let run = run(r"const cut = 'a😀'.slice(0, 2), tail = '😀b'.slice(1)
        phase(cut); log(cut); console.log({ [cut]: cut })
        await agent(cut, { label: tail, schema: { enum: [cut] }, [cut]: 1 })
        return { [cut]: [tail, cut + tail, '\\ud83d', '\0'] }");
    let (cut, tail) = ("a\u{fffd}", "\u{fffd}b");
    assert_eq!(run.value(), json!({ cut: [tail, "a😀b", "\\ud83d", "\0"] }));
    assert_eq!(
        json!(run.calls()),
        json!([{ "prompt": cut, "label": tail, "phase": cut, "schema": { "enum": [cut] } }])
    );
    assert_eq!(run.logs(), [cut, "{ 'a\u{fffd}': 'a\u{fffd}' }"]);
    assert_eq!(crate::driver::run("throw new Error('a😀'.slice(0, 2))").error().message, format!("Error: {cut}"));
}
