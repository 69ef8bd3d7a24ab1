//! A script's syntax tree and scopes, and the questions that several lints ask of them.

mod calls;
mod values;

use std::collections::HashMap;

pub use calls::{Ask, Spending};
use oxc_allocator::Allocator;
use oxc_ast::{
    AstKind, Comment,
    ast::{BindingPattern, CallExpression, Expression, FormalParameters},
};
use oxc_parser::{ParseOptions, Parser};
use oxc_semantic::{NodeId, Semantic, SemanticBuilder, SymbolId};
use oxc_span::{GetSpan, SourceType, Span};
pub use values::Object;

pub type Expr<'a> = &'a Expression<'a>;
pub type Call<'a> = &'a CallExpression<'a>;

pub struct Tree<'a> {
    semantic: Semantic<'a>,
    /// What each function returns.
    returns: HashMap<NodeId, Vec<Expr<'a>>>,
}

impl<'a> Tree<'a> {
    /// `source` is known to be valid.
    pub fn parse(allocator: &'a Allocator, source: &'a str) -> Self {
        let options =
            ParseOptions { allow_return_outside_function: true, preserve_parens: false, ..ParseOptions::default() };
        let program =
            allocator.alloc(Parser::new(allocator, source, SourceType::mjs()).with_options(options).parse().program);
        let semantic = SemanticBuilder::new().with_build_nodes(true).build(program).semantic;
        let mut tree = Self { semantic, returns: HashMap::new() };
        let returned = tree.nodes().filter_map(|kind| match kind {
            AstKind::ReturnStatement(statement) => {
                tree.function_around(kind.node_id()).zip(statement.argument.as_ref())
            }
            AstKind::ArrowFunctionExpression(arrow) => Some((kind.node_id(), arrow.get_expression()?)),
            _ => None,
        });
        for (function, value) in returned.collect::<Vec<_>>() {
            tree.returns.entry(function).or_default().push(value);
        }
        tree
    }

    /// In the order that they are written.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = AstKind<'a>> {
        self.semantic.nodes().iter().map(|node| node.kind())
    }

    /// A node and all that is inside it.
    pub fn within(&self, id: NodeId) -> impl Iterator<Item = AstKind<'a>> {
        let span = self.span(id);
        let following = (id.index()..self.semantic.nodes().len()).map(|index| self.kind(NodeId::new(index)));
        following.take_while(move |kind| span.contains_inclusive(kind.span()))
    }

    pub fn calls(&self) -> impl Iterator<Item = Call<'a>> {
        self.nodes().filter_map(AstKind::as_call_expression)
    }

    pub fn comments(&self) -> &[Comment] {
        self.semantic.comments()
    }

    pub fn text(&self, span: Span) -> &'a str {
        span.source_text(self.semantic.source_text())
    }

    pub fn kind(&self, id: NodeId) -> AstKind<'a> {
        self.semantic.nodes().kind(id)
    }

    pub fn span(&self, id: NodeId) -> Span {
        self.kind(id).span()
    }

    pub fn parent(&self, id: NodeId) -> AstKind<'a> {
        self.semantic.nodes().parent_kind(id)
    }

    pub fn ancestors(&self, id: NodeId) -> impl Iterator<Item = AstKind<'a>> {
        self.semantic.nodes().ancestor_kinds(id)
    }

    /// The name of a global that the script does not shadow.
    pub fn global(&self, expression: Expr<'a>) -> Option<&'a str> {
        let name = expression.get_identifier_reference()?;
        self.symbol(expression).is_none().then(|| name.name.as_str())
    }

    pub fn resolve(&self, reference: &oxc_ast::ast::IdentifierReference) -> Option<SymbolId> {
        self.semantic.scoping().get_reference(reference.reference_id.get()?).symbol_id()
    }

    pub fn symbol(&self, expression: Expr<'a>) -> Option<SymbolId> {
        self.resolve(expression.get_identifier_reference()?)
    }

    pub fn declaration(&self, symbol: SymbolId) -> AstKind<'a> {
        self.semantic.symbol_declaration(symbol).kind()
    }

    pub fn reads(&self, symbol: SymbolId) -> impl Iterator<Item = NodeId> {
        self.semantic.symbol_references(symbol).filter(|it| !it.is_write()).map(|it| it.node_id())
    }

    pub fn writes(&self, symbol: SymbolId) -> impl Iterator<Item = NodeId> {
        self.semantic.symbol_references(symbol).filter(|it| it.is_write()).map(|it| it.node_id())
    }

    /// The variable that a value is declared as, or assigned to.
    pub fn variable_for(&self, value: NodeId) -> Option<SymbolId> {
        match self.parent(value) {
            AstKind::VariableDeclarator(variable) => bound(&variable.id),
            AstKind::AssignmentExpression(assignment) => match &assignment.left {
                oxc_ast::ast::AssignmentTarget::AssignmentTargetIdentifier(name) => self.resolve(name),
                _ => None,
            },
            _ => None,
        }
    }

    /// Whether `call` is of a global such as `agent`, or of a global's method such as `Promise.all`.
    pub fn is_call_of(&self, call: Call<'a>, path: &str) -> bool {
        match path.split_once('.') {
            None => self.global(&call.callee) == Some(path),
            Some((object, name)) => method(call).is_some_and(|it| it.1 == name && self.global(it.0) == Some(object)),
        }
    }

    pub fn is_fan_out(&self, call: Call<'a>) -> bool {
        matches!(self.global(&call.callee), Some("parallel" | "pipeline"))
    }

    /// The call of a method on this value, and the method's name.
    pub fn method_on(&self, value: NodeId) -> Option<(Call<'a>, &'a str)> {
        let member = self.parent(value).as_static_member_expression()?;
        Some((self.call_of(member.node_id())?, member.property.name.as_str()))
    }

    /// The call in which this is what is called.
    pub fn call_of(&self, callee: NodeId) -> Option<Call<'a>> {
        self.parent(callee).as_call_expression().filter(|call| call.callee.node_id() == callee)
    }

    /// The call in which this is an argument.
    pub fn call_taking(&self, value: NodeId) -> Option<Call<'a>> {
        self.parent(value).as_call_expression().filter(|call| call.callee.node_id() != value)
    }

    pub fn function_around(&self, id: NodeId) -> Option<NodeId> {
        self.ancestors(id).find(|kind| kind.is_function_like()).map(|kind| kind.node_id())
    }

    /// The function that an expression is, or names.
    pub fn function(&self, expression: Expr<'a>) -> Option<NodeId> {
        match self.symbol(expression).map(|symbol| self.declaration(symbol)) {
            Some(AstKind::Function(function)) => Some(function.node_id()),
            Some(AstKind::VariableDeclarator(variable)) => {
                variable.init.as_ref().filter(|value| value.is_function()).map(Expression::node_id)
            }
            _ => expression.is_function().then(|| expression.node_id()),
        }
    }

    pub fn name_of(&self, function: NodeId) -> Option<SymbolId> {
        match self.kind(function) {
            AstKind::Function(function) if function.is_declaration() => function.id.as_ref()?.symbol_id.get(),
            _ => self.variable_for(function),
        }
    }

    /// Where a function is used: each mention of its name, or the function itself if it has none.
    pub fn mentions(&self, function: NodeId) -> Vec<NodeId> {
        self.name_of(function).map_or_else(|| vec![function], |name| self.reads(name).collect())
    }

    pub fn returned(&self, function: NodeId) -> &[Expr<'a>] {
        self.returns.get(&function).map_or_default(Vec::as_slice)
    }

    pub fn parameters(&self, function: NodeId) -> Option<&'a FormalParameters<'a>> {
        match self.kind(function) {
            AstKind::Function(function) => Some(&function.params),
            AstKind::ArrowFunctionExpression(arrow) => Some(&arrow.params),
            _ => None,
        }
    }

    pub fn is_async(&self, function: NodeId) -> bool {
        match self.kind(function) {
            AstKind::Function(function) => function.r#async,
            kind => kind.as_arrow_function_expression().is_some_and(|arrow| arrow.r#async),
        }
    }

    /// Whether a `catch` in the same function takes what is thrown here.
    pub fn is_caught(&self, id: NodeId) -> bool {
        let span = self.span(id);
        let mut tries =
            self.ancestors(id).take_while(|it| !it.is_function_like()).filter_map(AstKind::as_try_statement);
        tries.any(|statement| statement.handler.is_some() && statement.block.span.contains_inclusive(span))
    }

    /// Whether it is in a function that nothing mentions.
    pub fn is_dead(&self, id: NodeId) -> bool {
        let functions = self.ancestors(id).filter(|kind| kind.is_function_like());
        functions.filter_map(|kind| self.name_of(kind.node_id())).any(|name| self.reads(name).next().is_none())
    }
}

pub fn argument(call: Call<'_>, index: usize) -> Option<Expr<'_>> {
    call.arguments.get(index)?.as_expression()
}

/// The object and the name of the method that is called.
pub fn method(call: Call<'_>) -> Option<(Expr<'_>, &str)> {
    member(&call.callee)
}

pub fn member(expression: Expr<'_>) -> Option<(Expr<'_>, &str)> {
    match expression {
        Expression::StaticMemberExpression(member) => Some((&member.object, member.property.name.as_str())),
        _ => None,
    }
}

pub fn as_call(expression: Expr<'_>) -> Option<Call<'_>> {
    if let Expression::CallExpression(call) = expression { Some(call) } else { None }
}

pub fn string(expression: Expr<'_>) -> Option<&str> {
    match expression {
        Expression::StringLiteral(literal) => literal.value.as_str(),
        Expression::TemplateLiteral(template) => template.single_quasi().and_then(|text| text.as_str()),
        _ => None,
    }
}

/// The variable that a pattern is, unless it takes a value apart.
pub fn bound(pattern: &BindingPattern) -> Option<SymbolId> {
    if let BindingPattern::BindingIdentifier(name) = pattern { name.symbol_id.get() } else { None }
}
