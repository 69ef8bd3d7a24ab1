//! Options that do not exist, and phases that `meta` does not list.

use std::collections::HashSet;

use fanfold_core::{Level, excerpt};
use fanfold_script::{UnknownOption, unknown_option};
use oxc_ast::ast::Expression;
use oxc_span::GetSpan;

use super::Context;
use crate::{
    Rule,
    finding::Draft,
    tree::{argument, string},
};

pub fn lint(context: &Context, drafts: &mut Vec<Draft>) {
    unknown(context, drafts);
    phases(context, drafts);
}

fn unknown(Context { asks, .. }: &Context, drafts: &mut Vec<Draft>) {
    // What a helper is given may be partly for the helper itself, as a number of tries is.
    let own =
        asks.iter().flat_map(|ask| ask.options.fields.iter().map(|field| (ask.site.span == ask.call.span, field)));
    for (is_direct, field) in own {
        let value = &field.property.value;
        let is_false = matches!(value, Expression::BooleanLiteral(literal) if !literal.value);
        let unknown = unknown_option(&field.key, is_false, matches!(value, Expression::ArrayExpression(_)));
        let Some(UnknownOption { meant, restricts }) = unknown.filter(|it| is_direct || it.meant.is_some()) else {
            continue;
        };
        let outcome = if restricts { "so the call throws" } else { "and ignores it" };
        let message = format!("agent() has no option `{}`, {outcome}", excerpt(&field.key, 60));
        let fix = meant.map_or_else(|| "remove it, or say it in the prompt".into(), |meant| format!("write `{meant}`"));
        let draft = Draft::new(Rule::UnknownOption, field.property.key.span(), message, fix);
        drafts.push(if restricts { Draft { level: Level::Error, ..draft } } else { draft });
    }
}

fn phases(context @ Context { tree, meta, .. }: &Context, drafts: &mut Vec<Draft>) {
    let calls = tree.calls().filter(|call| tree.is_call_of(call, "phase"));
    let titles = calls.filter_map(|call| argument(call, 0)).flat_map(|title| tree.values(title));
    let mut known: HashSet<_> = meta.phases.iter().map(|phase| phase.title.as_str()).collect();
    for value in titles.chain(context.option("phase")) {
        if let Some(title) = string(value).filter(|title| !title.is_empty() && known.insert(*title)) {
            let message = format!("the phase `{}` is not in `meta.phases`", excerpt(title, 60));
            drafts.push(Draft::new(Rule::UndeclaredPhase, value.span(), message, "add it there, spelt the same"));
        }
    }
}
