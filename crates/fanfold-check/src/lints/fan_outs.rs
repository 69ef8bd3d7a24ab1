//! Misuses of `parallel()`: promises for functions, a barrier for a pipeline, and votes that forget the dead.

use oxc_ast::{
    AstKind,
    ast::{BinaryExpression, BinaryOperator, Expression},
};
use oxc_semantic::NodeId;
use oxc_span::GetSpan;

use super::Context;
use crate::{
    Rule,
    finding::Draft,
    tree::{Call, Expr, Tree, argument, as_call, member, method},
};

/// How many helpers or filters are looked through.
const DEPTH: usize = 4;

pub fn lint(context: &Context, drafts: &mut Vec<Draft>) {
    let tree = context.tree;
    for call in tree.calls().filter(|call| tree.is_call_of(call, "parallel")) {
        if let Some(promise) = thunks(tree, call).into_iter().find(|thunk| is_promise(tree, thunk, DEPTH)) {
            let (message, fix) = ("parallel() is given a promise", "put `() =>` in front, as in `() => agent(…)`");
            drafts.push(Draft::new(Rule::PromiseInParallel, promise.span(), message, fix));
        }
        if let Some(next) = sole_successor(context, call) {
            let message = "this waits for all, though each result goes on alone";
            let fix = "make the two the stages of one `pipeline(items, first, second)`, unless their order matters";
            let draft = Draft::new(Rule::NeedlessBarrier, call.callee.span(), message, fix);
            drafts.push(draft.caused_by(next.callee.span(), "this takes the results one by one"));
        }
    }
    let comparisons = tree.nodes().filter_map(AstKind::as_binary_expression);
    drafts.extend(comparisons.filter(|test| is_fixed_vote(tree, test)).map(|test| {
        let fix = "compare with the votes that came back, as in `yes > votes.length / 2`, and treat none as undecided";
        Draft::new(Rule::FixedThreshold, test.span, "this threshold assumes that every voter answered", fix)
    }));
}

/// The function that makes each item of a list, in `list.map(f)` or `Array.from(list, f)`.
fn mapper<'a>(tree: &Tree<'a>, list: Expr<'a>) -> Option<Expr<'a>> {
    let call = as_call(list)?;
    if tree.is_call_of(call, "Array.from") {
        argument(call, 1)
    } else {
        argument(call, 0).filter(|_| matches!(method(call), Some((_, "map"))))
    }
}

/// What stands for the items of the list that is given. An `async` mapper stands for its own promises.
fn thunks<'a>(tree: &Tree<'a>, parallel: Call<'a>) -> Vec<Expr<'a>> {
    let Some(given) = argument(parallel, 0) else { return Vec::new() };
    let reads = tree.symbol(given).into_iter().flat_map(|list| tree.reads(list));
    let pushes = reads.filter_map(|read| tree.method_on(read)).filter(|(_, name)| *name == "push");
    let items = tree.values(given).into_iter().flat_map(|list| match (list, mapper(tree, list)) {
        (Expression::ArrayExpression(list), _) => list.elements.iter().filter_map(|it| it.as_expression()).collect(),
        (_, Some(mapper)) => match tree.function(mapper) {
            Some(function) if tree.is_async(function) => vec![list],
            function => function.map(|function| tree.returned(function).to_vec()).unwrap_or_default(),
        },
        _ => Vec::new(),
    });
    items.chain(pushes.filter_map(|(push, _)| argument(push, 0))).collect()
}

fn is_promise<'a>(tree: &Tree<'a>, expression: Expr<'a>, depth: usize) -> bool {
    let Some(call) = as_call(tree.value(expression)).filter(|_| depth > 0) else { return false };
    let gives_promise = |function| {
        tree.is_async(function) || tree.returned(function).iter().any(|value| is_promise(tree, value, depth - 1))
    };
    ["agent", "fanfold.attempt", "workflow", "parallel", "pipeline"].iter().any(|name| tree.is_call_of(call, name))
        || matches!(method(call), Some((_, "then" | "catch")))
        || tree.function(&call.callee).is_some_and(gives_promise)
        || mapper(tree, expression).and_then(|mapper| tree.function(mapper)).is_some_and(|it| tree.is_async(it))
}

/// The next fan-out, if it is all that the results of this one are used for until then.
fn sole_successor<'a>(Context { tree, spending, .. }: &Context<'_, 'a>, first: Call<'a>) -> Option<Call<'a>> {
    mapper(tree, argument(first, 0)?).filter(|_| spending.within(first.span))?;
    let mut pending = vec![tree.parent(first.node_id()).as_await_expression()?.node_id()];
    let (mut next, mut others) = (None, Vec::new());
    while let Some(list) = pending.pop() {
        let taken = |list| tree.call_taking(list).filter(|call| tree.is_fan_out(call) && spending.within(call.span));
        match (tree.method_on(list), tree.parent(list)) {
            (Some((filter, "filter")), _) if argument(filter, 0).is_some_and(|test| test.is_specific_id("Boolean")) => {
                pending.push(filter.node_id());
            }
            (Some((map, "map")), _) if next.is_none() && taken(map.node_id()).is_some() && !sees_all(tree, map) => {
                next = taken(map.node_id());
            }
            (_, AstKind::VariableDeclarator(_)) => pending.extend(tree.reads(tree.variable_for(list)?)),
            _ if next.is_none() && taken(list).is_some() => next = taken(list),
            _ => others.push(list),
        }
    }
    let next = next.filter(|next| next.span.start > first.span.end)?;
    let is_logged =
        |read| tree.ancestors(read).filter_map(AstKind::as_call_expression).any(|it| tree.is_call_of(it, "log"));
    let block = |call: Call| {
        tree.ancestors(call.node_id())
            .find(|it| matches!(it, AstKind::BlockStatement(_) | AstKind::FunctionBody(_)))
            .map(|it| it.span())
    };
    let is_alone = others.into_iter().all(|read| tree.span(read).start > next.span.end || is_logged(read));
    let follows = block(first) == block(next) && !spending.within((first.span.end..next.span.start).into());
    (is_alone && follows).then_some(next)
}

/// A mapper's third parameter is the whole list.
fn sees_all<'a>(tree: &Tree<'a>, map: Call<'a>) -> bool {
    let parameters = argument(map, 0).and_then(|mapper| tree.parameters(tree.function(mapper)?));
    parameters.is_some_and(|parameters| parameters.items.len() > 2)
}

/// As in `votes.filter(Boolean).filter(vote => vote.real).length >= 2`, where the number of voters is fixed.
fn is_fixed_vote<'a>(tree: &Tree<'a>, test: &'a BinaryExpression<'a>) -> bool {
    let is_turned = tree.number(&test.left).is_some();
    let (count, threshold) = if is_turned { (&test.right, &test.left) } else { (&test.left, &test.right) };
    let least = match test.operator {
        BinaryOperator::StrictEquality => 2.0,
        BinaryOperator::GreaterEqualThan | BinaryOperator::LessThan => 2.0 - f64::from(is_turned),
        BinaryOperator::GreaterThan | BinaryOperator::LessEqualThan => 1.0 + f64::from(is_turned),
        _ => return false,
    };
    let Some((mut list, "length")) = member(tree.value(count)) else { return false };
    if tree.number(threshold).is_none_or(|threshold| threshold < least) {
        return false;
    }
    // As in `if (passed.length >= 2) compare(passed)`, which asks whether there is enough to work on.
    let gate = tree.parent(test.node_id()).as_if_statement().map(|gate| gate.consequent.span());
    let mut reads = tree.symbol(list).into_iter().flat_map(|list| tree.reads(list));
    if reads.any(|read| gate.is_some_and(|gate| gate.contains_inclusive(tree.span(read)))) {
        return false;
    }
    let mut counts_a_side = false;
    for _ in 0..=DEPTH {
        if counts_a_side && tree.symbol(list).is_some_and(|it| tree.reads(it).any(|read| is_length_tested(tree, read)))
        {
            return false;
        }
        match tree.value(list) {
            Expression::AwaitExpression(awaited) => {
                let parallel = as_call(&awaited.argument).filter(|call| tree.is_call_of(call, "parallel"));
                return counts_a_side && parallel.and_then(|it| argument(it, 0)).is_some_and(|it| is_panel(tree, it));
            }
            Expression::CallExpression(call) => {
                let Some((source, "filter")) = method(call) else { return false };
                counts_a_side |= argument(call, 0).is_some_and(Expression::is_function);
                list = source;
            }
            _ => return false,
        }
    }
    false
}

/// Whether the script looks at how many answered.
fn is_length_tested(tree: &Tree, list: NodeId) -> bool {
    let length = tree.parent(list).as_static_member_expression().filter(|it| it.property.name == "length");
    length.is_some_and(|it| {
        !matches!(tree.parent(it.node_id()), AstKind::TemplateLiteral(_) | AstKind::ObjectProperty(_))
    })
}

/// A list whose length is written in the script.
fn is_panel<'a>(tree: &Tree<'a>, voters: Expr<'a>) -> bool {
    let voters = tree.value(voters);
    let source = as_call(voters).and_then(method).filter(|(_, name)| *name == "map").map(|(list, _)| tree.value(list));
    match source.unwrap_or(voters) {
        Expression::ArrayExpression(list) => !list.elements.is_empty(),
        Expression::CallExpression(call) => tree.is_call_of(call, "Array.from"),
        _ => false,
    }
}
