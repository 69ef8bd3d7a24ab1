//! Results that are taken apart before anything has checked them for `null`.

use std::collections::HashSet;

use oxc_ast::{
    AstKind,
    ast::{BindingPattern, ForStatementLeft},
};
use oxc_semantic::{NodeId, SymbolId};
use oxc_span::{GetSpan, Span};

use super::Context;
use crate::{
    Rule,
    finding::Draft,
    tree::{Call, Tree, argument, bound, method},
};

/// The methods of an array that give each item to a function, as its first argument.
const VISITORS: [&str; 8] = ["map", "flatMap", "forEach", "filter", "find", "findIndex", "some", "every"];

#[derive(Clone, Copy, PartialEq)]
enum Nullable {
    Value,
    /// A list whose items may be.
    Items,
}

pub fn lint(Context { tree, .. }: &Context, drafts: &mut Vec<Draft>) {
    for call in tree.calls() {
        let (nullable, cause, fix) = if tree.is_call_of(call, "agent") {
            (Nullable::Value, "this call can give null", "check it first, as in `if (!result) …`, or use `?.` and `??`")
        } else if tree.is_fan_out(call) && loses_items(tree, call) {
            (
                Nullable::Items,
                "an item that fails is null in this list",
                "use `.filter(Boolean)`, and report how many were lost",
            )
        } else {
            continue;
        };
        let mut uses = Vec::new();
        Flow { tree, seen: HashSet::new() }.promise(call.node_id(), nullable, call, &mut uses);
        drafts.extend(uses.into_iter().map(|(span, source)| {
            Draft::new(Rule::UnguardedResult, span, "this result is used with no check for null", fix)
                .caused_by(source.callee.span(), cause)
        }));
    }
}

/// Whether a call of `agent()` in a fan-out can throw, or give its `null`, with nothing in between.
fn loses_items<'a>(tree: &Tree<'a>, fan_out: Call<'a>) -> bool {
    let calls = || tree.within(fan_out.node_id()).filter_map(AstKind::as_call_expression);
    calls().any(|call| tree.is_call_of(call, "agent") && !tree.is_caught(call.node_id()))
        && !calls().any(|call| {
            matches!(method(call), Some((_, "catch"))) || call.span != fan_out.span && tree.is_fan_out(call)
        })
}

struct Flow<'t, 'a> {
    tree: &'t Tree<'a>,
    seen: HashSet<NodeId>,
}

impl<'a> Flow<'_, 'a> {
    /// Collects the first unsafe use on each path from a promise, with the call that the path starts at.
    fn promise(&mut self, promise: NodeId, nullable: Nullable, source: Call<'a>, uses: &mut Vec<(Span, Call<'a>)>) {
        let tree = self.tree;
        let value = match (tree.method_on(promise), tree.parent(promise)) {
            (Some((call, "catch" | "finally")), _) => return self.promise(call.node_id(), nullable, source, uses),
            (Some((call, "then")), _) if tree.method_on(call.node_id()).is_none() => {
                return uses.extend(self.callback(call, nullable).map(|span| (span, source)));
            }
            (_, AstKind::AwaitExpression(awaited)) => awaited.node_id(),
            _ => promise,
        };
        if !matches!(tree.parent(value), AstKind::ReturnStatement(_) | AstKind::ArrowFunctionExpression(_)) {
            uses.extend((value != promise).then(|| self.value(value, nullable)).flatten().map(|span| (span, source)));
        } else if let Some(helper) = tree.function_around(value).filter(|helper| self.seen.insert(*helper)) {
            for call in tree.mentions(helper).into_iter().filter_map(|mention| tree.call_of(mention)) {
                self.promise(call.node_id(), nullable, call, uses);
            }
        }
    }

    fn value(&self, value: NodeId, nullable: Nullable) -> Option<Span> {
        match self.tree.variable_for(value) {
            Some(variable) => self.variable(variable, self.tree.span(value).end, nullable),
            None => self.misuse(value, nullable),
        }
    }

    /// Looks at the reads from `from` on, until the variable is next assigned.
    fn variable(&self, variable: SymbolId, from: u32, nullable: Nullable) -> Option<Span> {
        let tree = self.tree;
        let until = tree.writes(variable).map(|write| tree.span(write).start).filter(|at| *at > from).min();
        let mut reads: Vec<_> = tree
            .reads(variable)
            .filter(|read| (from..until.unwrap_or(u32::MAX)).contains(&tree.span(*read).start))
            .collect();
        reads.sort_unstable();
        let mut guarded_until = 0;
        for read in reads {
            match self.misuse(read, nullable) {
                Some(span) if tree.span(read).start >= guarded_until => return Some(span),
                Some(_) => {}
                None => guarded_until = guarded_until.max(reach_of_test(tree, read)),
            }
        }
        None
    }

    /// Where using the value as it is used here would throw.
    fn misuse(&self, value: NodeId, nullable: Nullable) -> Option<Span> {
        let (tree, span) = (self.tree, self.tree.span(value));
        match (nullable, tree.parent(value)) {
            _ if tree.is_caught(value) => None,
            (_, AstKind::VariableDeclarator(it)) if bound(&it.id).is_none() => self.pattern(&it.id, nullable),
            (Nullable::Value, AstKind::StaticMemberExpression(member)) => (!member.optional).then_some(member.span),
            (Nullable::Value, AstKind::ComputedMemberExpression(member)) => {
                (!member.optional && member.object.span() == span).then_some(member.span)
            }
            (Nullable::Value, AstKind::ForOfStatement(_)) => Some(span),
            (Nullable::Value, AstKind::SpreadElement(spread)) => {
                tree.parent(spread.node_id()).as_object_expression().is_none().then_some(spread.span)
            }
            (Nullable::Items, AstKind::ForOfStatement(each)) => match &each.left {
                ForStatementLeft::VariableDeclaration(it) => {
                    self.pattern(&it.declarations.first()?.id, Nullable::Value)
                }
                _ => None,
            },
            (Nullable::Items, _) => {
                let (call, _) = tree.method_on(value).filter(|(_, name)| VISITORS.contains(name))?;
                self.callback(call, Nullable::Value)
            }
            _ => None,
        }
    }

    fn callback(&self, call: Call<'a>, nullable: Nullable) -> Option<Span> {
        let function = argument(call, 0).filter(|function| function.is_function())?;
        self.pattern(&self.tree.parameters(function.node_id())?.items.first()?.pattern, nullable)
    }

    fn pattern(&self, pattern: &BindingPattern, nullable: Nullable) -> Option<Span> {
        match (bound(pattern), pattern) {
            (Some(variable), _) => self.variable(variable, pattern.span().end, nullable),
            (None, BindingPattern::ArrayPattern(list)) if nullable == Nullable::Items => {
                list.elements.iter().find_map(|item| self.pattern(item.as_binding_pattern()?, Nullable::Value))
            }
            (None, _) => (nullable == Nullable::Value).then(|| pattern.span()),
        }
    }
}

/// How far on a read may have ruled `null` out, by being part of a test. It errs towards too far.
fn reach_of_test(tree: &Tree, read: NodeId) -> u32 {
    let mut test = tree.span(read);
    for kind in tree.ancestors(read) {
        match kind {
            AstKind::CallExpression(call) if method(call).is_some_and(|(it, _)| tree.global(it) == Some("JSON")) => {
                break;
            }
            AstKind::CallExpression(call) if tree.global(&call.callee).is_some_and(|name| name != "Boolean") => break,
            AstKind::UnaryExpression(_)
            | AstKind::BinaryExpression(_)
            | AstKind::LogicalExpression(_)
            | AstKind::ChainExpression(_)
            | AstKind::StaticMemberExpression(_)
            | AstKind::ComputedMemberExpression(_)
            | AstKind::ConditionalExpression(_)
            | AstKind::ArrayExpression(_)
            | AstKind::CallExpression(_) => test = kind.span(),
            AstKind::IfStatement(branch) if !may_leave(tree, branch.node_id()) => return branch.span.end,
            // The outcome is kept for a later test, or a helper is there to throw.
            AstKind::IfStatement(_)
            | AstKind::WhileStatement(_)
            | AstKind::DoWhileStatement(_)
            | AstKind::ForStatement(_)
            | AstKind::SwitchStatement(_)
            | AstKind::VariableDeclarator(_)
            | AstKind::AssignmentExpression(_)
            | AstKind::ExpressionStatement(_) => return u32::MAX,
            _ => break,
        }
    }
    test.end
}

fn may_leave(tree: &Tree, branch: NodeId) -> bool {
    tree.within(branch).any(|kind| match kind {
        AstKind::CallExpression(call) => tree.symbol(&call.callee).is_some(),
        AstKind::ReturnStatement(_)
        | AstKind::ThrowStatement(_)
        | AstKind::BreakStatement(_)
        | AstKind::ContinueStatement(_)
        | AstKind::AssignmentExpression(_) => true,
        _ => false,
    })
}
