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
    tree::{Ask, Spending, Tree},
};

struct Context<'c, 'a> {
    tree: &'c Tree<'a>,
    asks: Vec<Ask<'a>>,
    spending: Spending,
    meta: &'c Meta,
    setting: &'c dyn Setting,
}

pub fn run(tree: &Tree, meta: &Meta, setting: &dyn Setting) -> Vec<Draft> {
    let context = Context { tree, asks: Ask::all(tree), spending: Spending::of(tree), meta, setting };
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
