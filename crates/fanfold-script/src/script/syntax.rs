//! Refuses what is not a workflow, or not valid JavaScript, before anything is spent.

use std::collections::BTreeMap;

use fanfold_core::ScriptError;
use oxc_allocator::Allocator;
use oxc_ast::ast::{
    Declaration, Expression, ImportExpression, ImportMeta, ModuleDeclaration, Program, Statement,
    VariableDeclarationKind,
};
use oxc_ast_visit::{Visit, walk};
use oxc_parser::{ParseOptions, Parser, ParserReturn};
use oxc_semantic::SemanticBuilder;
use oxc_span::{GetSpan, LabeledSpan, SourceType};

use super::{Fault, Loops, Meta, Role, Unpackings, models, nesting, wrap};

/// Chains such as `a + b + c` are parsed in a loop but walked by recursion, one level a link.
const MAX_DEPTH: usize = 4000;

const META_HINT: &str = "begin the script with: export const meta = { name: '…', description: '…' }";
const IMPORT_HINT: &str = "a script stands alone: have an agent do the work, or call another script with workflow()";

/// What is learnt of a script on the way.
pub struct Checked {
    pub meta: Meta,
    pub export_at: usize,
    pub loops: Loops,
    pub unpackings: Unpackings,
    pub models: BTreeMap<String, usize>,
}

pub fn check(source: &str) -> Result<Checked, Fault> {
    let allocator = Allocator::default();
    let module = parse(&allocator, source, SourceType::mjs());
    if let Some(error) = module.diagnostics.errors().next() {
        let mut fault = syntax_error(&error.message, error.help.as_deref(), &error.labels, 0);
        if !parse(&allocator, source, SourceType::ts().with_module(true)).diagnostics.has_errors() {
            fault.error.hint = Some("this looks like TypeScript, and a script is plain JavaScript".into());
        }
        return Err(fault);
    }
    let mut forbidden = Forbidden::default();
    forbidden.visit_program(&module.program);
    forbidden.fault.map_or(Ok(()), Err)?;
    let (meta, export_at) = find_meta(&module.program)?;
    let meta = Meta::read(meta)?;
    if let Some(export) = module.program.body.iter().skip(1).find(|statement| statement.is_module_declaration()) {
        return Err(Fault::new(export.span().start, "a script can export only `meta`", "use `return` for the result"));
    }

    // Early errors are judged on the text that runs: a function body, unlike a module, may declare a function twice.
    let wrapped = wrap(source, [export_at], Role::Root);
    let function = parse(&allocator, &wrapped, SourceType::script());
    let semantic = SemanticBuilder::new().with_check_syntax_error(true).build(&function.program);
    match function.diagnostics.errors().chain(semantic.diagnostics.errors()).next() {
        Some(error) => {
            Err(syntax_error(&error.message, error.help.as_deref(), &error.labels, Role::Root.prologue().len()))
        }
        None => Ok(Checked {
            meta,
            export_at,
            loops: Loops::of(&module.program),
            unpackings: Unpackings::of(&module.program),
            models: models::named_in(&module.program),
        }),
    }
}

impl super::Script {
    /// Its source with another `meta.name`, and nothing else changed.
    pub fn renamed(&self, name: &str) -> Result<String, ScriptError> {
        let mut source = self.source.to_string();
        if name != self.meta.name {
            let span = nesting::with_room_for(&source, || name_span(&source)).map_err(|fault| fault.error)?;
            source.replace_range(span, &serde_json::json!(name).to_string());
        }
        Ok(source)
    }
}

fn name_span(source: &str) -> Result<std::ops::Range<usize>, Fault> {
    let allocator = Allocator::default();
    let module = parse(&allocator, source, SourceType::mjs());
    let (meta, _) = find_meta(&module.program)?;
    let nameless = || Fault::new(meta.span().start, "meta has no name", META_HINT);
    let Expression::ObjectExpression(object) = meta.without_parentheses() else { return Err(nameless()) };
    let mut properties = object.properties.iter().filter_map(|entry| entry.as_property());
    let name = properties.rfind(|it| it.key.is_specific_static_name("name") && !it.value.is_undefined());
    let span = name.ok_or_else(nameless)?.value.span();
    Ok(span.start as usize..span.end as usize)
}

fn parse<'a>(allocator: &'a Allocator, source: &'a str, kind: SourceType) -> ParserReturn<'a> {
    let options =
        ParseOptions { allow_return_outside_function: true, parse_regular_expression: true, ..ParseOptions::default() };
    Parser::new(allocator, source, kind).with_options(options).parse()
}

fn syntax_error(message: &str, help: Option<&str>, labels: &[LabeledSpan], shift: usize) -> Fault {
    // With several labels, the earlier ones are context, such as a name's first declaration.
    let label = labels.iter().max_by_key(|label| (label.primary(), label.offset()));
    Fault {
        error: ScriptError { hint: help.map(str::to_owned), ..ScriptError::new(format!("SyntaxError: {message}")) },
        offset: label.map(|label| (label.offset() as usize).saturating_sub(shift)),
    }
}

fn find_meta<'p, 'a>(program: &'p Program<'a>) -> Result<(&'p Expression<'a>, usize), Fault> {
    let first = program.body.first();
    if let Some(Statement::ExportDeclaration(export)) = first
        && let Declaration::VariableDeclaration(variables) = &export.declaration
        && let (VariableDeclarationKind::Const, [variable]) = (variables.kind, variables.declarations.as_slice())
        && variable.id.get_identifier_name().is_some_and(|name| name == "meta")
        && let Some(meta) = &variable.init
    {
        return Ok((meta, export.span.start as usize));
    }
    let at = first.map_or(0, |statement| statement.span().start);
    Err(Fault::new(at, "the first statement of a script must be `export const meta = {…}`", META_HINT))
}

/// Finds the first import, or the first place that is nested too deeply.
#[derive(Default)]
struct Forbidden {
    depth: usize,
    fault: Option<Fault>,
}

impl Forbidden {
    fn descend(&mut self, node: &impl GetSpan, walk: impl FnOnce(&mut Self)) {
        if self.depth == MAX_DEPTH {
            self.fault.get_or_insert_with(|| nesting::too_deep(Some(node.span().start as usize)));
        }
        if self.fault.is_none() {
            self.depth += 1;
            walk(self);
            self.depth -= 1;
        }
    }

    fn import(&mut self, at: u32) {
        self.fault.get_or_insert_with(|| Fault::new(at, "a script cannot import", IMPORT_HINT));
    }
}

impl<'a> Visit<'a> for Forbidden {
    fn visit_expression(&mut self, expression: &Expression<'a>) {
        self.descend(expression, |this| walk::walk_expression(this, expression));
    }

    fn visit_statement(&mut self, statement: &Statement<'a>) {
        self.descend(statement, |this| walk::walk_statement(this, statement));
    }

    fn visit_module_declaration(&mut self, declaration: &ModuleDeclaration<'a>) {
        match declaration {
            ModuleDeclaration::ImportDeclaration(import) => self.import(import.span.start),
            _ => walk::walk_module_declaration(self, declaration),
        }
    }

    fn visit_import_expression(&mut self, import: &ImportExpression<'a>) {
        self.import(import.span.start);
    }

    fn visit_import_meta(&mut self, import: &ImportMeta) {
        self.import(import.span.start);
    }
}
