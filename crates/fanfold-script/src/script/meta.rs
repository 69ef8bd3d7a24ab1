//! Reads `meta` without running anything.

use fanfold_core::{MAX_JSON_DEPTH, Permission, Schema, Settings, Unsettled, excerpt};
use oxc_ast::ast::{BinaryOperator, Expression, ObjectPropertyKind, UnaryOperator};
use oxc_span::GetSpan;
use oxc_str::JSStr;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Fault, nesting};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Meta {
    pub name: String,
    pub description: String,
    pub when_to_use: Option<String>,
    pub phases: Vec<Phase>,
    /// A JSON Schema for the script's `args`.
    pub args: Option<Value>,
    /// What the run must be allowed before it starts: `web`, `net` or rules.
    pub needs: Vec<Permission>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Phase {
    pub title: String,
    pub detail: Option<String>,
    /// A label, which routes nothing.
    pub model: Option<String>,
}

impl Meta {
    /// The needs that must be decided on before this workflow runs. A dry run needs no permission.
    pub fn unsettled(&self, settings: &Settings) -> Option<Unsettled> {
        let needs = settings.policy.unsettled(&self.needs);
        let who = || format!("the workflow {}", excerpt(&self.name, 60));
        (!settings.dry_run && !needs.is_empty()).then(|| Unsettled { who: who(), needs })
    }

    pub(super) fn read(expression: &Expression) -> Result<Self, Fault> {
        let meta = literal(expression, 0)?;
        let wrong = |key: &str, wanted: &str| {
            let hint = "for example: { name: 'review', description: 'Reviews a branch', phases: ['Find', 'Verify'] }";
            Fault::new(place_of(expression, key), format!("meta.{key} must be {wanted}"), hint)
        };
        let name = text(&meta["name"]).filter(|name| !name.trim().is_empty());
        let needs = list(&meta["needs"], text).ok_or_else(|| wrong("needs", "a list of strings"))?;
        let unknown_need = |fault| {
            let hint = "a need is 'web', 'net' or a rule such as 'WebFetch(domain:docs.rs)'";
            Fault::new(place_of(expression, "needs"), format!("meta.needs: {fault}"), hint)
        };
        Ok(Self {
            name: name.ok_or_else(|| wrong("name", "a string that is not empty"))?,
            description: text(&meta["description"]).ok_or_else(|| wrong("description", "a string"))?,
            when_to_use: text(&meta["whenToUse"]),
            phases: list(&meta["phases"], Phase::read)
                .ok_or_else(|| wrong("phases", "a list of titles, or of { title, detail }"))?,
            needs: needs
                .iter()
                .map(|need| Permission::from_need(need).map_err(unknown_need))
                .collect::<Result<_, _>>()?,
            args: match &meta["args"] {
                // Scripts also describe their args here in prose or in a list, for people to read.
                schema @ Value::Object(_) => Schema::new(schema).map(|_| Some(schema.clone())).map_err(|error| {
                    let hint = "meta.args is a JSON Schema, such as { type: 'object', required: ['path'] }";
                    Fault::new(place_of(expression, "args"), format!("meta.args: {error}"), hint)
                })?,
                _ => None,
            },
        })
    }
}

impl Phase {
    fn read(phase: &Value) -> Option<Self> {
        let title = text(phase).or_else(|| text(&phase["title"])).or_else(|| text(&phase["name"]))?;
        Some(Self { title, detail: text(&phase["detail"]), model: text(&phase["model"]) })
    }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

fn list<T>(value: &Value, item: fn(&Value) -> Option<T>) -> Option<Vec<T>> {
    if value.is_null() { Some(Vec::new()) } else { value.as_array()?.iter().map(item).collect() }
}

fn place_of(meta: &Expression, key: &str) -> u32 {
    let Expression::ObjectExpression(object) = meta else { return meta.span().start };
    let mut properties = object.properties.iter().filter_map(ObjectPropertyKind::as_property);
    properties.rfind(|property| property.key.is_specific_static_name(key)).map_or(object.span, GetSpan::span).start
}

fn literal(expression: &Expression, depth: usize) -> Result<Value, Fault> {
    if depth == MAX_JSON_DEPTH {
        return Err(nesting::too_deep(Some(expression.span().start as usize)));
    }
    Ok(match expression.without_parentheses() {
        Expression::NullLiteral(_) => Value::Null,
        Expression::BooleanLiteral(boolean) => boolean.value.into(),
        Expression::NumericLiteral(literal) => number(literal.value),
        Expression::UnaryExpression(unary) => match (unary.operator, &unary.argument) {
            (UnaryOperator::UnaryNegation, Expression::NumericLiteral(literal)) => number(-literal.value),
            // As minifiers write booleans.
            (UnaryOperator::LogicalNot, Expression::NumericLiteral(literal)) => (literal.value == 0.0).into(),
            _ => return Err(computed(expression)),
        },
        Expression::ArrayExpression(array) => {
            let items = array.elements.iter();
            items
                .map(|item| literal(item.as_expression().ok_or_else(|| computed(item))?, depth + 1))
                .collect::<Result<_, _>>()?
        }
        Expression::ObjectExpression(object) => {
            let mut fields = Map::new();
            for entry in &object.properties {
                let property = entry.as_property().ok_or_else(|| computed(entry))?;
                let key = property.key.static_name().ok_or_else(|| computed(entry))?;
                if !property.value.is_undefined() {
                    fields.insert(well_formed(key.as_js_str()), literal(&property.value, depth + 1)?);
                }
            }
            Value::Object(fields)
        }
        other => string(other)?.into(),
    })
}

fn string(expression: &Expression) -> Result<String, Fault> {
    match expression.without_parentheses() {
        Expression::StringLiteral(literal) => Ok(well_formed(literal.value)),
        Expression::TemplateLiteral(template) => match template.quasis.as_slice() {
            [only] => Ok(only.value.cooked.map(well_formed).unwrap_or_default()),
            _ => Err(computed(expression)),
        },
        Expression::BinaryExpression(sum) if sum.operator == BinaryOperator::Addition => {
            Ok(string(&sum.left)? + &string(&sum.right)?)
        }
        _ => Err(computed(expression)),
    }
}

/// Half a surrogate pair becomes U+FFFD.
fn well_formed(text: JSStr) -> String {
    text.chars().map(|it| it.to_char().unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}

fn number(value: f64) -> Value {
    if value == (value as i64) as f64 { (value as i64).into() } else { value.into() }
}

fn computed(node: &impl GetSpan) -> Fault {
    let hint = "meta is read before the script runs, so write the value out, with no variables, calls or spreads";
    Fault::new(node.span().start, "meta must be a literal", hint)
}
