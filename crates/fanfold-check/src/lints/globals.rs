//! Globals that do not exist, and those that throw when called.

use std::{cell::LazyCell, collections::HashSet};

use fanfold_core::Level;
use fanfold_script::{absent_global_hint, globals, members};
use oxc_ast::{AstKind, ast::UnaryOperator};
use oxc_span::{GetSpan, Span};

use super::Context;
use crate::{
    Rule,
    finding::{Draft, nearest},
    tree::Tree,
};

/// Globals whose members are fanfold's own.
const NAMESPACES: [&str; 3] = ["fanfold", "patterns", "budget"];
const PASS_TIME: &str = "use `await fanfold.now()`, or pass the time in through args";

pub fn lint(Context { tree, .. }: &Context, drafts: &mut Vec<Draft>) {
    let known = globals();
    let mut passed = tested_or_defined(tree);
    let namespaces = NAMESPACES.map(|name| (name, LazyCell::new(move || members(name))));
    for kind in tree.nodes() {
        let draft = match kind {
            AstKind::IdentifierReference(name) if tree.resolve(name).is_none() => {
                let text = name.name.as_str();
                let is_unknown = text != "arguments" && !known.contains(text) && !tree.is_dead(name.node_id());
                (is_unknown && passed.insert(text)).then(|| unknown(text, text, name.span, &known))
            }
            AstKind::StaticMemberExpression(member) => {
                let namespace = namespaces.iter().find(|(name, _)| tree.global(&member.object) == Some(name));
                let name = member.property.name.as_str();
                let is_called = tree.call_of(member.node_id()).is_some_and(|call| !call.optional);
                namespace
                    .filter(|(_, known)| is_called && !known.contains(name) && !passed.contains(name))
                    .map(|(space, known)| unknown(&format!("{space}.{name}"), name, member.span, known))
            }
            _ => clock_or_chance(tree, kind).filter(|_| !tree.is_dead(kind.node_id())),
        };
        // A script that catches the exception goes on, though never as its author meant.
        let soften =
            |draft| if tree.is_caught(kind.node_id()) { Draft { level: Level::Warning, ..draft } } else { draft };
        drafts.extend(draft.map(soften));
    }
}

fn unknown(shown: &str, name: &str, span: Span, known: &std::collections::BTreeSet<String>) -> Draft {
    let slip = || nearest(name, known.iter().map(String::as_str)).map(|meant| format!("did you mean `{meant}`?"));
    let fix =
        absent_global_hint(shown).or_else(slip).unwrap_or_else(|| "define it in the script, or do without".into());
    Draft::new(Rule::UnknownGlobal, span, format!("`{shown}` is not defined"), fix)
}

/// Names that the script asks `typeof` about, or puts on `globalThis`.
fn tested_or_defined<'a>(tree: &Tree<'a>) -> HashSet<&'a str> {
    let name = |kind| match kind {
        AstKind::UnaryExpression(test) if test.operator == UnaryOperator::Typeof => {
            tree.global(&test.argument).or_else(|| crate::tree::member(&test.argument).map(|(_, name)| name))
        }
        AstKind::StaticMemberExpression(member) if tree.global(&member.object) == Some("globalThis") => {
            Some(member.property.name.as_str())
        }
        _ => None,
    };
    tree.nodes().filter_map(name).collect()
}

fn clock_or_chance<'a>(tree: &Tree<'a>, kind: AstKind<'a>) -> Option<Draft> {
    let (what, fix) = match kind {
        AstKind::NewExpression(new) if new.arguments.is_empty() && tree.global(&new.callee) == Some("Date") => {
            ("new Date()", PASS_TIME)
        }
        AstKind::CallExpression(call) if tree.is_call_of(call, "Date") => ("Date()", PASS_TIME),
        AstKind::CallExpression(call) if tree.is_call_of(call, "Date.now") => ("Date.now()", PASS_TIME),
        AstKind::CallExpression(call) if tree.is_call_of(call, "Math.random") => {
            ("Math.random()", "vary by index, or pass a seed in through args")
        }
        _ => return None,
    };
    Some(Draft::new(Rule::ClockOrChance, kind.span(), format!("`{what}` is not available in a script"), fix))
}
