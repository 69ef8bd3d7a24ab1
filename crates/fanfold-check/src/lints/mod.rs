//! The rules that need only the syntax tree. Each keeps quiet where it cannot tell.

mod fan_outs;
mod globals;
mod loops;
mod models;
mod nulls;
mod options;
mod schemas;
mod throws;

use fanfold_script::Meta;
pub use models::{judge_agent_type, judge_model, wide_frontier};

use crate::{
    Setting,
    finding::Draft,
    tree::{Ask, Expr, Object, Spending, Tree, method},
};

struct Context<'c, 'a> {
    tree: &'c Tree<'a>,
    asks: Vec<Ask<'a>>,
    /// The options of each call of a pattern.
    patterns: Vec<Object<'a>>,
    spending: Spending,
    meta: &'c Meta,
    setting: &'c dyn Setting,
}

impl<'a> Context<'_, 'a> {
    /// What calls of agents and of patterns give for an option that they share.
    fn option(&self, key: &str) -> impl Iterator<Item = Expr<'a>> {
        self.asks.iter().map(|ask| &ask.options).chain(&self.patterns).flat_map(move |options| options.values(key))
    }
}

pub fn run(tree: &Tree, meta: &Meta, setting: &dyn Setting) -> Vec<Draft> {
    let uses =
        tree.calls().filter(|call| method(call).is_some_and(|(object, _)| tree.global(object) == Some("patterns")));
    let patterns = uses.filter_map(|call| Some(tree.object(call.arguments.last()?.as_expression()?))).collect();
    let context = Context { tree, asks: Ask::all(tree), patterns, spending: Spending::of(tree), meta, setting };
    let lints = [
        fan_outs::lint,
        globals::lint,
        loops::lint,
        models::lint,
        nulls::lint,
        options::lint,
        schemas::lint,
        throws::lint,
    ];
    let mut drafts = Vec::new();
    lints.iter().for_each(|lint| lint(&context, &mut drafts));
    drafts
}
