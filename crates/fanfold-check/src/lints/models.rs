//! Models and agent types: missing, unknown, not allowed, or too dear for the width of a fan-out.

use std::collections::{HashMap, HashSet};

use fanfold_core::{TIERS, excerpt, tier_of};
use oxc_ast::{AstKind, ast::Expression};
use oxc_semantic::NodeId;
use oxc_span::{GetSpan, Span};

use super::Context;
use crate::{
    Rule, Setting,
    finding::Draft,
    tree::{Ask, Expr, Tree, method, string},
};

const FRONTIER: &str = TIERS[TIERS.len() - 1];

pub fn lint(context: &Context, drafts: &mut Vec<Draft>) {
    let Context { tree, asks, setting, .. } = context;
    missing(context, drafts);
    let mut judged = HashSet::new();
    for ask in asks {
        let models = ask.options.values("model").chain(ask.options.values("fallback").flat_map(items));
        for (name, span) in models.filter_map(named).filter(|(_, span)| judged.insert(*span)) {
            drafts.extend(judge_model(name, span, *setting));
        }
        for (name, span) in ask.options.values("agentType").filter_map(named).filter(|it| judged.insert(it.1)) {
            drafts.extend(judge_agent_type(name, span, *setting));
        }
        // A choice between tiers is how a script keeps the dearest for a few items.
        if let [model] = ask.options.values("model").collect::<Vec<_>>()[..]
            && let Some(draft) = string(model).and_then(|name| wide_frontier(name, ask.site.callee.span()))
            && is_for_each_item(tree, ask.site.node_id(), &mut HashSet::new())
        {
            drafts.push(draft);
        }
    }
}

pub fn judge_model(name: &str, span: Span, setting: &dyn Setting) -> Option<Draft> {
    if let Err(why) = setting.model(name) {
        let fix = format!("name a tier ({}), or a model of a provider in config", TIERS.join(", "));
        return Some(Draft::new(Rule::UnknownModel, span, why, fix));
    }
    let (why, fix) = setting.config().objection_to(name)?;
    Some(Draft::new(Rule::ForbiddenTier, span, why, fix))
}

pub fn judge_agent_type(name: &str, span: Span, setting: &dyn Setting) -> Option<Draft> {
    let why = setting.agent_type(name).err()?;
    Some(Draft::new(Rule::UnknownAgentType, span, why, "correct the name, or its definition in .claude/agents/"))
}

/// The finding for a call on `model` that is made for each of many items.
pub fn wide_frontier(model: &str, span: Span) -> Option<Draft> {
    let message = format!("`{}` is used inside a fan-out", excerpt(model, 60));
    let fix = format!("use sonnet or opus for the items, and keep {FRONTIER} for the call that draws them together");
    (tier_of(model) == Some(FRONTIER)).then(|| Draft::new(Rule::FrontierFanOut, span, message, fix))
}

fn named(value: Expr<'_>) -> Option<(&str, Span)> {
    string(value).filter(|name| !name.is_empty() && *name != "inherit").map(|name| (name, value.span()))
}

fn items(value: Expr<'_>) -> Vec<Expr<'_>> {
    match value {
        Expression::ArrayExpression(list) => list.elements.iter().filter_map(|item| item.as_expression()).collect(),
        _ => vec![value],
    }
}

fn missing(Context { tree, asks, setting, .. }: &Context, drafts: &mut Vec<Draft>) {
    let sends_take_options =
        tree.calls().any(|call| matches!(method(call), Some((_, "send"))) && call.arguments.len() > 1);
    let has_none = |ask: &Ask| {
        let leaves_it_open = |agent_type| {
            let definition = string(agent_type).and_then(|name| setting.agent_type(name).ok());
            definition.is_some_and(|definition| definition.model.is_none())
        };
        // Each send of a session may name its own.
        !(tree.is_call_of(ask.call, "fanfold.session") && sends_take_options)
            && ask.options.lacks("model")
            && ask.options.values("agentType").all(leaves_it_open)
    };
    let verdicts: Vec<_> = asks.iter().map(has_none).collect();
    let mut always = HashMap::new();
    for (ask, lacks) in asks.iter().zip(&verdicts) {
        *always.entry(ask.call.span).or_insert(true) &= lacks;
    }
    for (ask, _) in asks.iter().zip(verdicts).filter(|(_, lacks)| *lacks) {
        // If no caller of a helper names one, the helper is the place to.
        let call = if always[&ask.call.span] { ask.call } else { ask.site };
        let fix = "add a tier, such as { model: 'sonnet' }, or { model: 'inherit' } if the default is meant";
        drafts.push(Draft::new(Rule::MissingModel, call.callee.span(), "this call names no model", fix));
    }
}

fn is_for_each_item(tree: &Tree, node: NodeId, seen: &mut HashSet<NodeId>) -> bool {
    let span = tree.span(node);
    for kind in tree.ancestors(node) {
        match kind {
            AstKind::CallExpression(call) if !call.callee.span().contains_inclusive(span) => {
                let is_stage = call.arguments.iter().skip(1).any(|stage| stage.span().contains_inclusive(span));
                let maps = matches!(method(call), Some((_, "map" | "flatMap" | "from")));
                if maps || is_stage && tree.is_call_of(call, "pipeline") {
                    return true;
                }
            }
            // A list that is written out is a few stages, and no fan-out.
            AstKind::ForOfStatement(each)
                if each.body.span().contains_inclusive(span)
                    && !matches!(tree.value(&each.right), Expression::ArrayExpression(list) if !list.elements.is_empty()) =>
            {
                return true;
            }
            _ if kind.is_function_like() && tree.name_of(kind.node_id()).is_some() => {
                let mut mentions = tree.mentions(kind.node_id()).into_iter();
                return seen.insert(kind.node_id()) && mentions.any(|it| is_for_each_item(tree, it, seen));
            }
            _ => {}
        }
    }
    false
}
