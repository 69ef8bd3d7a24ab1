//! Where a script asks for agents, and with what options.

use std::collections::{BTreeSet, HashSet};

use oxc_semantic::NodeId;
use oxc_span::{GetSpan, Span};

use super::{Call, Object, Tree, argument, method, values::Reader};

/// The functions that take an agent's options, and in which argument.
const ASKERS: [(&str, usize); 3] = [("agent", 1), ("fanfold.attempt", 1), ("fanfold.session", 0)];
/// The options whose values lints look at.
const FOLLOWED: [&str; 5] = ["model", "fallback", "agentType", "phase", "schema"];
/// Options are followed through this many helpers that call each other.
const MOST_HELPERS: usize = 3;
/// Each helper multiplies the ways to reach a call. Past this many, the options that callers give count as unknown.
const MOST_ASKS: usize = 50_000;

/// One way of reaching a call that asks for an agent.
pub struct Ask<'a> {
    pub call: Call<'a>,
    /// The call of the helper that the options come from, or else `call`.
    pub site: Call<'a>,
    pub options: Object<'a>,
}

impl<'a> Ask<'a> {
    pub fn all(tree: &Tree<'a>) -> Vec<Self> {
        let mut asks = Vec::new();
        for call in tree.calls() {
            if let Some((_, index)) = ASKERS.iter().find(|(name, _)| tree.is_call_of(call, name)) {
                Self::follow(tree, call, *index, &mut Vec::new(), &mut asks);
            }
        }
        asks
    }

    fn follow(tree: &Tree<'a>, call: Call<'a>, index: usize, via: &mut Vec<Call<'a>>, asks: &mut Vec<Self>) {
        let mut reader = Reader::new(tree, via);
        let given = argument(call, index).map(|options| reader.object(options, &|key| FOLLOWED.contains(&key)));
        let open = call.arguments.iter().any(|argument| argument.is_spread());
        let helper = reader.wanted.filter(|_| via.len() < MOST_HELPERS && asks.len() < MOST_ASKS);
        let mentions = helper.map(|helper| tree.mentions(helper)).unwrap_or_default();
        let callers: Vec<_> = mentions.iter().filter_map(|mention| tree.call_of(*mention)).collect();
        if callers.is_empty() || callers.len() < mentions.len() {
            let options = given.unwrap_or(Object { fields: Vec::new(), open });
            asks.push(Self { call, site: via.last().copied().unwrap_or(call), options });
        }
        for caller in callers {
            via.push(caller);
            Self::follow(tree, call, index, via, asks);
            via.pop();
        }
    }
}

/// The places that start agents, by themselves or through the script's own functions.
pub struct Spending(BTreeSet<u32>);

impl Spending {
    pub fn of(tree: &Tree) -> Self {
        let spends = |call: &Call| {
            ["agent", "fanfold.attempt", "workflow"].iter().any(|name| tree.is_call_of(call, name))
                || method(call).is_some_and(|(object, name)| name == "send" || tree.global(object) == Some("patterns"))
        };
        let mut pending: Vec<NodeId> = tree.calls().filter(spends).map(|call| call.node_id()).collect();
        let (mut places, mut seen) = (BTreeSet::new(), HashSet::new());
        while let Some(node) = pending.pop() {
            places.insert(tree.kind(node).span().start);
            let functions = tree.ancestors(node).filter(|kind| kind.is_function_like());
            for name in functions.filter_map(|kind| tree.name_of(kind.node_id())).filter(|name| seen.insert(*name)) {
                pending.extend(tree.reads(name));
            }
        }
        Self(places)
    }

    pub fn within(&self, span: Span) -> bool {
        self.0.range(span.start..span.end.max(span.start)).next().is_some()
    }
}
