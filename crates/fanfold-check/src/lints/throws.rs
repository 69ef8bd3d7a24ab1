//! Calls whose exception nothing catches before the top of the script.

use std::collections::HashMap;

use oxc_ast::AstKind;
use oxc_semantic::NodeId;
use oxc_span::GetSpan;

use super::Context;
use crate::{
    Rule,
    finding::Draft,
    tree::{Call, Tree, method},
};

pub fn lint(Context { tree, .. }: &Context, drafts: &mut Vec<Draft>) {
    let mut paths = Paths { tree, known: HashMap::new() };
    for call in tree.calls().filter(|call| tree.is_call_of(call, "agent") && paths.escapes(call.node_id())) {
        let fix = "use `fanfold.attempt()`, or add `.catch(() => null)` and handle the null";
        drafts.push(Draft::new(Rule::BareAwait, call.callee.span(), "nothing catches a throw from this call", fix));
    }
}

struct Paths<'t, 'a> {
    tree: &'t Tree<'a>,
    /// Whether a rejection escapes from a function or a variable.
    known: HashMap<NodeId, bool>,
}

impl Paths<'_, '_> {
    /// Whether the script fails if this promise is rejected.
    fn escapes(&mut self, promise: NodeId) -> bool {
        let tree = self.tree;
        if let Some((call, name)) = tree.method_on(promise) {
            return (name == "finally" || name == "then" && call.arguments.len() == 1) && self.escapes(call.node_id());
        }
        match tree.parent(promise) {
            AstKind::AwaitExpression(_) if tree.is_caught(promise) => false,
            AstKind::AwaitExpression(_) | AstKind::ReturnStatement(_) | AstKind::ArrowFunctionExpression(_) => {
                let Some(function) = tree.function_around(promise) else { return true };
                self.once(function, |this| tree.mentions(function).into_iter().any(|it| this.escapes_from(it)))
            }
            AstKind::CallExpression(call) => {
                ["Promise.all", "Promise.race"].iter().any(|it| tree.is_call_of(call, it))
                    && self.escapes(call.node_id())
            }
            kind
            @ (AstKind::ArrayExpression(_) | AstKind::ConditionalExpression(_) | AstKind::LogicalExpression(_)) => {
                self.escapes(kind.node_id())
            }
            _ => tree
                .variable_for(promise)
                .is_some_and(|variable| self.once(promise, |this| tree.reads(variable).any(|read| this.escapes(read)))),
        }
    }

    /// The same, for the promise that a function gives where it is mentioned.
    fn escapes_from(&mut self, function: NodeId) -> bool {
        let passes_on = |call: &Call| matches!(method(call), Some((_, "map" | "then" | "from")));
        let call = self.tree.call_of(function).or_else(|| self.tree.call_taking(function).filter(passes_on));
        call.is_some_and(|call| self.escapes(call.node_id()))
    }

    fn once(&mut self, key: NodeId, find: impl FnOnce(&mut Self) -> bool) -> bool {
        if let Some(known) = self.known.get(&key) {
            return *known;
        }
        // Ends a function's calls of itself.
        self.known.insert(key, false);
        let found = find(self);
        self.known.insert(key, found);
        found
    }
}
