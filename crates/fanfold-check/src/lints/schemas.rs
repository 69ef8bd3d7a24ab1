//! Schemas that bound what should be loose, and leave loose what should be bound.

use std::collections::HashSet;

use oxc_ast::ast::Expression;
use oxc_span::{GetSpan, Span};

use super::Context;
use crate::{
    Rule,
    finding::Draft,
    tree::{Expr, Object, Tree, string},
};

/// A few sentences fit under this with room to spare.
const ROOMY_CHARACTERS: f64 = 1000.0;
/// A limit this many times the length that the description asks for catches only runaways.
const ROOMY_FACTOR: f64 = 3.0;
/// The last words of the names that free text goes under.
const PROSE: [&str; 24] = [
    "analysis",
    "answer",
    "body",
    "comment",
    "critique",
    "description",
    "detail",
    "evidence",
    "explanation",
    "feedback",
    "fix",
    "impact",
    "justification",
    "message",
    "note",
    "problem",
    "rationale",
    "reason",
    "recommendation",
    "report",
    "suggestion",
    "summary",
    "text",
    "why",
];

pub fn lint(context @ Context { tree, .. }: &Context, drafts: &mut Vec<Draft>) {
    let mut seen = HashSet::new();
    let roots = context.option("schema");
    let mut pending: Vec<(Expr, String, Option<Span>)> = roots.map(|root| (root, String::new(), None)).collect();
    while let Some((expression, name, key)) = pending.pop() {
        if !matches!(expression, Expression::ObjectExpression(_)) || !seen.insert(expression.span()) {
            continue;
        }
        let schema = tree.object(expression);
        drafts.extend(tight(tree, &schema, &name));
        let holds_objects = || schema.values("items").any(|item| tree.object(item).is("type", "object"));
        if schema.is("type", "array") && schema.lacks("maxItems") && holds_objects() {
            let what = if name.is_empty() { "this".into() } else { format!("`{name}`") };
            let message = format!("{what} is an array of objects with no `maxItems`");
            let fix = "add `maxItems`, and have the prompt say what to keep if there is more";
            drafts.push(Draft::new(Rule::UnboundedArray, key.unwrap_or(expression.span()), message, fix));
        }
        pending.extend(schema.values("items").map(|item| (item, name.clone(), None)));
        for field in schema.values("properties").flat_map(|properties| tree.object(properties).fields) {
            let key = Some(field.property.key.span());
            pending.extend(field.values.iter().map(|value| (*value, field.key.to_string(), key)));
        }
    }
}

/// As `rootCauseNotes` and `reasoning` do, and `prefix` and `comment_id` do not.
fn names_prose(name: &str) -> bool {
    let starts_word = |(at, letter): &(usize, char)| {
        name[..*at]
            .ends_with(|before: char| !before.is_alphanumeric() || before.is_lowercase() && letter.is_uppercase())
    };
    let last = name[name.char_indices().rfind(starts_word).map_or(0, |(at, _)| at)..].to_lowercase();
    PROSE.iter().any(|word| matches!(last.strip_prefix(word), Some("" | "s" | "es" | "ing")))
}

fn tight<'a>(tree: &Tree<'a>, schema: &Object<'a>, name: &str) -> Option<Draft> {
    let field = schema.fields.iter().find(|field| field.key == "maxLength")?;
    let limit = tree.number(&field.property.value).filter(|limit| *limit < ROOMY_CHARACTERS)?;
    let description = schema.values("description").find_map(string).unwrap_or_default();
    let is_prose = names_prose(name) || description.contains("sentence");
    let asked = description.split_once("char").and_then(|(before, _)| {
        before.trim_end_matches([' ', '-']).rsplit(|c: char| !c.is_ascii_digit()).next()?.parse::<f64>().ok()
    });
    let is_loose = asked.is_some_and(|asked| limit >= ROOMY_FACTOR * asked);
    (is_prose && !is_loose && schema.lacks("enum") && schema.lacks("pattern")).then(|| {
        let message = format!("`{name}` is prose, and is rejected if it passes {limit} characters");
        let fix = "ask for the length in `description`, and drop `maxLength` or make it three times that";
        Draft::new(Rule::TightMaxLength, field.property.span, message, fix)
    })
}
