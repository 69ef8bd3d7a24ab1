//! What an expression comes to, through constants, choices, spreads and the arguments of helpers.

use std::borrow::Cow;

use oxc_ast::{
    AstKind,
    ast::{Expression, LogicalOperator, ObjectProperty, ObjectPropertyKind},
};
use oxc_semantic::{NodeId, SymbolId};
use oxc_span::GetSpan;

use super::{Call, Expr, Tree, argument, bound, string};

/// Ends a reading of constants that refer to each other. What is left unread counts as unknown.
const MOST_STEPS: usize = 500;

/// The properties that an object may have.
#[derive(Default)]
pub struct Object<'a> {
    pub fields: Vec<Field<'a>>,
    /// It may have others, which cannot be read off the script.
    pub open: bool,
}

pub struct Field<'a> {
    pub key: Cow<'a, str>,
    pub property: &'a ObjectProperty<'a>,
    pub values: Vec<Expr<'a>>,
}

impl<'a> Object<'a> {
    pub fn values(&self, key: &str) -> impl Iterator<Item = Expr<'a>> {
        self.fields.iter().filter(move |field| field.key == key).flat_map(|field| field.values.iter().copied())
    }

    pub fn is(&self, key: &str, text: &str) -> bool {
        self.values(key).any(|value| string(value) == Some(text))
    }

    pub fn lacks(&self, key: &str) -> bool {
        !self.open && self.values(key).next().is_none()
    }
}

pub(super) struct Reader<'t, 'a> {
    tree: &'t Tree<'a>,
    /// Calls of helpers, which give their parameters a value.
    via: &'t [Call<'a>],
    steps: usize,
    /// A helper whose parameter was needed, and which is not in `via`.
    pub wanted: Option<NodeId>,
}

impl<'a> Tree<'a> {
    /// Each expression that this may come to. One that cannot be followed stands for itself, and `undefined` for nothing.
    pub fn values(&self, expression: Expr<'a>) -> Vec<Expr<'a>> {
        Reader::new(self, &[]).values(expression)
    }

    /// What this comes to, if that is one thing.
    pub fn value(&self, expression: Expr<'a>) -> Expr<'a> {
        if let [only] = self.values(expression)[..] { only } else { expression }
    }

    pub fn number(&self, expression: Expr<'a>) -> Option<f64> {
        if let Expression::NumericLiteral(number) = self.value(expression) { Some(number.value) } else { None }
    }

    pub fn object(&self, expression: Expr<'a>) -> Object<'a> {
        Reader::new(self, &[]).object(expression, &|_| true)
    }
}

impl<'t, 'a> Reader<'t, 'a> {
    pub fn new(tree: &'t Tree<'a>, via: &'t [Call<'a>]) -> Self {
        Self { tree, via, steps: 0, wanted: None }
    }

    fn values(&mut self, expression: Expr<'a>) -> Vec<Expr<'a>> {
        self.steps += 1;
        let sources = match expression {
            _ if self.steps > MOST_STEPS => None,
            _ if expression.is_null_or_undefined() => Some(Vec::new()),
            Expression::Identifier(_) => self.tree.symbol(expression).and_then(|symbol| self.variable(symbol)),
            Expression::ConditionalExpression(choice) => Some(vec![&choice.consequent, &choice.alternate]),
            Expression::LogicalExpression(both) if both.operator == LogicalOperator::And => Some(vec![&both.right]),
            Expression::LogicalExpression(either) => Some(vec![&either.left, &either.right]),
            Expression::StaticMemberExpression(member) => {
                let key = member.property.name.as_str();
                let object = self.object(&member.object, &|it| it == key);
                // A property that is not written out may be a built-in one, or assigned later.
                let values: Vec<_> = object.values(key).collect();
                return if object.open || values.is_empty() { vec![expression] } else { values };
            }
            _ => None,
        };
        match sources {
            Some(sources) => sources.into_iter().flat_map(|source| self.values(source)).collect(),
            None => vec![expression],
        }
    }

    fn variable(&mut self, symbol: SymbolId) -> Option<Vec<Expr<'a>>> {
        if self.tree.writes(symbol).next().is_some() {
            return None;
        }
        match self.tree.declaration(symbol) {
            AstKind::VariableDeclarator(variable) => bound(&variable.id).and(variable.init.as_ref()).map(|it| vec![it]),
            AstKind::FormalParameter(parameter) if bound(&parameter.pattern).is_some() => {
                let function = self.tree.function_around(parameter.node_id())?;
                let Some(call) = self.via.iter().find(|call| self.tree.function(&call.callee) == Some(function)) else {
                    self.wanted = self.wanted.or(self.tree.name_of(function).map(|_| function));
                    return None;
                };
                let index = self.tree.parameters(function)?.items.iter().position(|it| it.span == parameter.span)?;
                let spreads = call.arguments.iter().any(|argument| argument.is_spread());
                (!spreads).then(|| argument(call, index).or(parameter.initializer.as_deref()).into_iter().collect())
            }
            _ => None,
        }
    }

    /// Reads the values of the keys that are `needed`.
    pub fn object(&mut self, expression: Expr<'a>, needed: &dyn Fn(&str) -> bool) -> Object<'a> {
        let mut whole = Object::default();
        for value in self.values(expression) {
            let Expression::ObjectExpression(literal) = value else {
                whole.open = true;
                continue;
            };
            let mut fields: Vec<Field> = Vec::new();
            whole.open |= self.is_added_to(value);
            for entry in &literal.properties {
                let later = match entry {
                    ObjectPropertyKind::SpreadProperty(spread) => self.object(&spread.argument, needed),
                    ObjectPropertyKind::ObjectProperty(property) => self.property(property, needed),
                    // A getter may give anything.
                    ObjectPropertyKind::MethodProperty(_) => Object { fields: Vec::new(), open: true },
                };
                whole.open |= later.open;
                fields.retain(|field| later.fields.iter().all(|over| over.key != field.key));
                fields.extend(later.fields);
            }
            whole.fields.extend(fields);
        }
        whole
    }

    fn property(&mut self, property: &'a ObjectProperty<'a>, needed: &dyn Fn(&str) -> bool) -> Object<'a> {
        let Some(key) = property.key.static_name().and_then(|key| key.into_cow_str()) else {
            return Object { fields: Vec::new(), open: true };
        };
        let values = if needed(&key) { self.values(&property.value) } else { vec![&property.value] };
        Object { fields: vec![Field { key, property, values }], open: false }
    }

    /// As in `const options = {}; options.model = 'opus'`.
    fn is_added_to(&self, literal: Expr<'a>) -> bool {
        let tree = self.tree;
        let assigns = |read| match tree.parent(read) {
            AstKind::CallExpression(call) => tree.is_call_of(call, "Object.assign"),
            member if member.is_member_expression_kind() => tree
                .parent(member.node_id())
                .as_assignment_expression()
                .is_some_and(|it| it.left.span() == member.span()),
            _ => false,
        };
        tree.variable_for(literal.node_id()).is_some_and(|symbol| tree.reads(symbol).take(MOST_STEPS).any(assigns))
    }
}
