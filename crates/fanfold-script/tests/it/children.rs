use serde_json::json;

use crate::driver::{Driver, Run, script};

fn run(body: &str, child: &str) -> Run {
    let meta =
        "export const meta = { name: 'child', description: '', args: { properties: { n: { type: 'integer' } } } }";
    Driver {
        args: Some(json!("parent's")),
        workflows: vec![("child", format!("{meta}\n{child}"))],
        ..Driver::default()
    }
    .run(script(body))
}

#[test]
fn a_child_has_its_own_meta_args_and_phase() {
    let run = run(
        "phase('Parent')
        const both = await Promise.all([workflow('child', { n: 1 }), workflow({ scriptPath: 'child' }, { n: 2 })])
        await agent('after')
        return [both, meta.name, args]",
        "await agent('first'); phase(`Child ${args.n}`); await fanfold.attempt('second'); await agent('third')
        return [meta.name, globalThis.args.n]",
    );
    assert_eq!(run.value(), json!([[["child", 1], ["child", 2]], "test", "parent's"]));
    let phases: Vec<_> = run.calls().iter().map(|call| call.phase.as_deref().unwrap()).collect();
    assert_eq!(phases, ["Parent", "Parent", "Child 1", "Child 2", "Child 1", "Child 2", "Parent"]);
}

#[test]
fn args_and_results_are_copies() {
    let body = "const mine = { n: 1 }; return [await workflow('child', mine), mine, await workflow('child')]";
    let run = run(body, "if (args) { args.n++; return }\nconst log = typeof args; return log");
    assert_eq!(run.value(), json!([null, { "n": 1 }, "undefined"]));
}

#[test]
fn errors_are_placed_in_the_file_at_fault() {
    for (body, child, message, place) in [
        ("await workflow('child')", "\nthrow new Error('inner')", "Error: inner", "child:3:"),
        ("await workflow('child')", "\nlet a, a", "already been declared", "child:3:"),
        ("await workflow('child', { n: 'x' })", "", "the args do not fit the workflow child: /n", "test.js:2:"),
        ("await workflow(7)", "", "takes a name", "test.js:2:"),
    ] {
        let error = run(body, child).error();
        assert!(error.message.contains(message), "{error}");
        assert!(error.location.as_ref().unwrap().to_string().starts_with(place), "{error}");
    }
    assert_eq!(run("await workflow('other')", "").error().hint.unwrap(), "list them");
}

#[test]
fn children_nest_eight_deep() {
    let child = "return args.n === 1 ? 'bottom' : workflow('child', { n: args.n - 1 })";
    assert_eq!(run("return workflow('child', { n: 8 })", child).value(), "bottom");
    assert!(run("return workflow('child', { n: 9 })", child).error().message.contains("more than 8 deep"));
}
