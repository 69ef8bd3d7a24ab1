//! Schemas to make up `args` from, when none are given: the declared one, or one read off how the script uses them.

use std::collections::{BTreeMap, HashSet};

use fanfold_script::Meta;
use oxc_ast::{
    AstKind,
    ast::{BinaryOperator, BindingPattern, Expression, ForStatementLeft, LogicalOperator},
};
use oxc_semantic::{NodeId, SymbolId};
use oxc_span::GetSpan;
use serde_json::{Map, Value, json};

use crate::tree::{Expr, Tree, argument, bound, method, string};

const LIST_METHODS: [&str; 10] =
    ["map", "flatMap", "filter", "forEach", "find", "some", "every", "join", "reduce", "sort"];
/// What both a list and a string have.
const SHARED_MEMBERS: [&str; 5] = ["length", "slice", "includes", "indexOf", "concat"];
/// A value is followed this far into functions and fields.
const MOST_DEPTH: usize = 24;

/// In order of preference. `None` stands for no args at all.
pub fn candidates(tree: &Tree, meta: &Meta) -> Vec<Option<Value>> {
    if let Some(declared) =
        meta.args.as_ref().filter(|it| ["type", "properties", "anyOf", "oneOf"].iter().any(|key| it.get(key).is_some()))
    {
        return vec![Some(with_defaults(declared, false)), Some(with_defaults(declared, true))];
    }
    let mut usage = Usage::default();
    let mut reader = Reader { tree, seen: HashSet::new(), depth: 0 };
    let mentions = tree.nodes().filter_map(AstKind::as_identifier_reference);
    let mentions: Vec<_> = mentions.filter(|name| name.name == "args" && tree.resolve(name).is_none()).collect();
    mentions.iter().for_each(|name| reader.value(name.node_id(), &mut usage));
    if mentions.is_empty() { vec![None] } else { vec![Some(usage.schema()), Some(json!({ "type": "string" })), None] }
}

/// Fixes each field that has a default or an example to that. Of the others, keeps the required ones, or `all`.
fn with_defaults(declared: &Value, all: bool) -> Value {
    let mut schema = declared.clone();
    let required = declared["required"].as_array().map_or(&[][..], Vec::as_slice);
    if let Some(fields) = schema.get_mut("properties").and_then(Value::as_object_mut) {
        fields.retain(|name, field| {
            let example = field.get("examples").and_then(|it| it.get(0)).filter(|it| !it.is_array());
            let is_shown = field.get("default").or(field.get("examples")).is_some();
            if let Some(value) = field.get("default").or(example) {
                *field = json!({ "const": value });
            }
            is_shown || required.iter().any(|it| it == name) || all && !names_a_choice(name)
        });
    }
    schema
}

/// A made-up model would be refused.
fn names_a_choice(field: &str) -> bool {
    ["model", "effort", "tier", "agenttype"].iter().any(|word| field.to_lowercase().contains(word))
}

#[derive(Default)]
struct Usage {
    fields: BTreeMap<String, Usage>,
    items: Option<Box<Usage>>,
    is_number: bool,
    is_flag: bool,
    /// The script has a value of its own for when it is absent.
    has_default: bool,
}

impl Usage {
    fn schema(&self) -> Value {
        let given = self.fields.iter().filter(|(name, it)| !it.has_default && !it.is_flag && !names_a_choice(name));
        let properties: Map<_, _> = given.map(|(name, field)| (name.clone(), field.schema())).collect();
        match &self.items {
            Some(items) if properties.is_empty() => json!({ "type": "array", "items": items.schema() }),
            _ if !self.fields.is_empty() => json!({ "type": "object", "properties": properties }),
            _ if self.is_number => json!({ "const": 2 }),
            _ => json!({ "type": "string" }),
        }
    }

    fn field(&mut self, name: &str) -> &mut Self {
        self.fields.entry(name.to_owned()).or_default()
    }

    fn items(&mut self) -> &mut Self {
        self.items.get_or_insert_default()
    }
}

struct Reader<'t, 'a> {
    tree: &'t Tree<'a>,
    seen: HashSet<SymbolId>,
    depth: usize,
}

impl<'a> Reader<'_, 'a> {
    fn value(&mut self, value: NodeId, usage: &mut Usage) {
        if self.depth < MOST_DEPTH {
            self.depth += 1;
            self.follow(value, usage);
            self.depth -= 1;
        }
    }

    fn follow(&mut self, value: NodeId, usage: &mut Usage) {
        let (tree, span) = (self.tree, self.tree.span(value));
        let parent = tree.parent(value);
        match parent {
            AstKind::StaticMemberExpression(member) => {
                match (member.property.name.as_str(), tree.call_of(member.node_id())) {
                    (name, Some(call)) if LIST_METHODS.contains(&name) => {
                        self.parameter(argument(call, 0), usize::from(name == "reduce"), usage.items());
                        if matches!(name, "filter" | "sort") {
                            self.value(call.node_id(), usage);
                        }
                    }
                    ("slice", Some(call)) => self.value(call.node_id(), usage),
                    (name, None) if !SHARED_MEMBERS.contains(&name) => self.value(member.node_id(), usage.field(name)),
                    _ => {}
                }
            }
            AstKind::LogicalExpression(both) if both.operator == LogicalOperator::And && both.left.span() == span => {}
            AstKind::LogicalExpression(either) => {
                usage.has_default |= either.left.span() == span && self.is_substantial(&either.right);
                self.value(either.node_id(), usage);
            }
            AstKind::ConditionalExpression(choice) if choice.test.span() == span => {}
            AstKind::ConditionalExpression(choice) => {
                usage.has_default |= choice.consequent.span() == span && self.is_substantial(&choice.alternate);
                self.value(choice.node_id(), usage);
            }
            AstKind::ChainExpression(_) => self.value(parent.node_id(), usage),
            AstKind::SpreadElement(spread) => self.value(tree.parent(spread.node_id()).node_id(), usage),
            AstKind::UnaryExpression(not) => {
                usage.is_flag |= not.operator.is_not() && tree.parent(not.node_id()).as_unary_expression().is_some();
            }
            AstKind::BinaryExpression(sum) => {
                usage.is_flag |= matches!(sum.right, Expression::BooleanLiteral(_));
                usage.is_number |= sum.operator.is_compare()
                    || sum.operator.is_arithmetic() && sum.operator != BinaryOperator::Addition;
            }
            AstKind::ForOfStatement(each) => {
                if let ForStatementLeft::VariableDeclaration(variables) = &each.left {
                    variables.declarations.iter().for_each(|item| self.pattern(&item.id, usage.items()));
                }
            }
            AstKind::VariableDeclarator(variable) => self.pattern(&variable.id, usage),
            AstKind::AssignmentExpression(_) => self.variable(tree.variable_for(value), usage),
            AstKind::ReturnStatement(_) | AstKind::ArrowFunctionExpression(_) => {
                let mentions = tree.function_around(value).map(|it| tree.mentions(it)).unwrap_or_default();
                // A helper that many call gives each something else.
                if let [only] = mentions[..]
                    && let Some(call) = tree.call_of(only)
                {
                    self.value(call.node_id(), usage);
                }
            }
            AstKind::CallExpression(call) if tree.is_call_of(call, "JSON.parse") => self.value(call.node_id(), usage),
            AstKind::CallExpression(call) if tree.is_call_of(call, "Array.isArray") => drop(usage.items()),
            AstKind::CallExpression(call) if tree.is_call_of(call, "pipeline") => {
                self.parameter(argument(call, 1), 0, usage.items());
                (1..call.arguments.len()).for_each(|stage| self.parameter(argument(call, stage), 1, usage.items()));
            }
            AstKind::CallExpression(call) => {
                let callee = method(call).map_or(&call.callee, |(object, _)| object);
                usage.is_number |= matches!(tree.global(callee), Some("Number" | "Math" | "parseInt"));
                if let Some(index) = call.arguments.iter().position(|argument| argument.span() == span) {
                    self.parameter(Some(&call.callee), index, usage);
                }
            }
            _ => {}
        }
    }

    fn parameter(&mut self, function: Option<Expr<'a>>, index: usize, usage: &mut Usage) {
        let parameters = function.and_then(|it| self.tree.parameters(self.tree.function(it)?));
        if let Some(parameter) = parameters.and_then(|it| it.items.get(index)) {
            self.pattern(&parameter.pattern, usage);
        }
    }

    fn pattern(&mut self, pattern: &'a BindingPattern<'a>, usage: &mut Usage) {
        match pattern {
            BindingPattern::BindingIdentifier(_) => self.variable(bound(pattern), usage),
            BindingPattern::AssignmentPattern(defaulted) => {
                usage.has_default |= self.is_substantial(&defaulted.right);
                self.pattern(&defaulted.left, usage);
            }
            BindingPattern::ArrayPattern(_) => drop(usage.items()),
            BindingPattern::ObjectPattern(object) => {
                for property in &object.properties {
                    if let Some(name) = property
                        .key
                        .static_name()
                        .and_then(|key| key.into_cow_str())
                        .filter(|_| self.depth < MOST_DEPTH)
                    {
                        self.depth += 1;
                        self.pattern(&property.value, usage.field(&name));
                        self.depth -= 1;
                    }
                }
            }
        }
    }

    fn variable(&mut self, variable: Option<SymbolId>, usage: &mut Usage) {
        let tree = self.tree;
        for read in variable.filter(|it| self.seen.insert(*it)).into_iter().flat_map(|it| tree.reads(it)) {
            self.value(read, usage);
        }
    }

    /// A default that the script can run on, unlike `''`, `[]` or `null`.
    fn is_substantial(&self, default: Expr<'a>) -> bool {
        match self.tree.value(default) {
            Expression::ArrayExpression(list) => {
                list.elements.iter().any(|it| it.as_expression().is_some_and(|it| !it.is_identifier_reference()))
            }
            Expression::NumericLiteral(_) | Expression::BooleanLiteral(_) => true,
            value => value.is_string_literal() && string(value) != Some(""),
        }
    }
}
