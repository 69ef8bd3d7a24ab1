use fanfold_script::{Handle, Input, Step, Vm};
use serde_json::json;

use crate::driver::{Driver, run, script, start};

#[test]
fn the_budget_moves_on_delivery() {
    let body = "const call = agent('a'), before = budget.spent()
        await call
        const left = budget.remaining()
        await agent('b')
        return [budget.total, before, left, budget.spent(), budget.remaining()]";
    assert_eq!(Driver { budget: Some(15), ..Driver::default() }.run(script(body)).value(), json!([15, 0, 5, 20, 0]));
}

#[test]
fn pipeline_items_do_not_wait_for_each_other() {
    let run = run("const sleep = ms => new Promise(done => setTimeout(done, ms, ms))
        return pipeline([20, 10], sleep, ms => agent(`after ${ms}`))");
    assert_eq!(run.calls().iter().map(|call| &call.prompt).collect::<Vec<_>>(), ["after 10", "after 20"]);
}

#[test]
fn there_is_no_way_round_to_a_clock_chance_or_eval() {
    let run = run("const ways = [
            () => new (new Date(0).constructor)(), () => Reflect.construct(Date, []), () => Date.call(null),
            () => new (class extends Date {})(), () => new (Date.bind(null))(), () => performance.now(),
            () => new WeakRef({}), () => (0, eval)('1'), () => agent.constructor('1'), () => parallel.constructor('1'),
            () => (function* () {}).constructor('1'), () => (async function* () {}).constructor('1'),
            () => Object.getPrototypeOf(parallel.constructor)('1'), () => Object.getPrototypeOf(Date).constructor('1'),
        ]
        const open = ways.filter(way => { try { way(); return true } catch { return false } })
        return [open.map(String), new Date(5) instanceof Date, +new Date(Date.UTC(1970, 0, 2)), log instanceof Function]");
    assert_eq!(run.value(), json!([[], true, 86_400_000, true]));
}

#[test]
fn logs_show_values_readably() {
    let run = run("const loop = { list: [1, 'two', null], 'a-b': new Map([[1, new Set([2n])]]) }
        loop.self = loop
        console.log('state', loop)
        console.warn('%s of %d%%', 'half', 100, new TypeError('no'))
        log('100%% as it is')
        log(undefined)");
    let state = "state { list: [ 1, 'two', null ], 'a-b': Map(1) { 1 => Set(1) { 2n } }, self: [Circular] }";
    assert_eq!(run.logs(), [state, "half of 100% TypeError: no", "100%% as it is", "undefined"]);
}

#[test]
fn globals_can_be_replaced() {
    let body = "const plain = agent; agent = prompt => plain(prompt + '!'); args = 2; const fanfold = 3
        await agent('a'); return [globalThis.args, fanfold]";
    let run = run(body);
    assert_eq!((run.value(), &*run.calls()[0].prompt), (json!([2, 3]), "a!"));
}

#[test]
fn nothing_runs_after_the_end() {
    let mut vm = Vm::new();
    let step = vm.step(start("setTimeout(() => log('late')); (async () => { for (;;) await 0 })(); return 1"));
    assert_eq!(step.end, Some(Ok(json!(1))));
    assert_eq!(vm.step(Input::Fire { handle: Handle(1) }), Step::default());
}

#[test]
fn waiting_on_nothing_is_an_empty_step() {
    assert_eq!(Vm::new().step(start("await new Promise(() => {})")), Step::default());
}
