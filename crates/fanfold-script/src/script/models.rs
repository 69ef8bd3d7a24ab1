//! The models that a script plainly names, so that a misspelt one can be refused before the calls ahead of it are paid for.
//!
//! Every launch reads these, so it builds no scopes and follows no helpers, as `fanfold check` does.

use std::collections::{BTreeMap, HashMap};

use oxc_ast::ast::{
    BindingIdentifier, CallExpression, Expression, IdentifierReference, ObjectExpression, ObjectPropertyKind, Program,
    VariableDeclaration, VariableDeclarationKind,
};
use oxc_ast_visit::{Visit, walk};

/// Constants can refer to each other in a ring, or fan out beyond counting.
const MOST_STEPS_A_CALL: usize = 200;

/// Each name that reaches the `model` or `fallback` of an `agent()` through literals and constants alone, with an
/// offset at which it is written.
pub fn named_in(program: &Program<'_>) -> BTreeMap<String, usize> {
    let mut scan = Scan::default();
    scan.visit_program(program);
    let mut names = BTreeMap::new();
    // The script has its own `agent`, whose options may mean anything.
    if scan.declared.contains_key("agent") {
        return names;
    }
    for options in &scan.options {
        let mut reader = Reader { scan: &scan, steps: 0 };
        for value in ["model", "fallback"].into_iter().flat_map(|key| reader.field(options, key)).collect::<Vec<_>>() {
            for value in reader.values(value, false) {
                if let Expression::StringLiteral(name) = value {
                    names.entry(name.value.display().to_string()).or_insert(name.span.start as usize);
                }
            }
        }
    }
    names
}

#[derive(Default)]
struct Scan<'a> {
    /// How often each name is declared. Scopes are not followed, so only a name declared once is known.
    declared: HashMap<&'a str, usize>,
    constants: HashMap<&'a str, &'a Expression<'a>>,
    options: Vec<&'a Expression<'a>>,
    /// How often each name is used other than as a plain part of a call's options. Any such use could change an object.
    other_uses: HashMap<&'a str, isize>,
}

impl<'a> Scan<'a> {
    /// Takes back the uses in options that only read a name.
    fn discount(&mut self, expression: &Expression<'a>) {
        match expression.without_parentheses() {
            Expression::Identifier(name) => *self.other_uses.entry(name.name.as_str()).or_default() -= 1,
            Expression::StaticMemberExpression(member) => self.discount(&member.object),
            Expression::ConditionalExpression(choice) => {
                [&choice.consequent, &choice.alternate].into_iter().for_each(|side| self.discount(side));
            }
            Expression::LogicalExpression(choice) => self.discount(&choice.right),
            Expression::ArrayExpression(array) => {
                array.elements.iter().filter_map(|item| item.as_expression()).for_each(|item| self.discount(item));
            }
            Expression::ObjectExpression(object) => object.properties.iter().for_each(|property| match property {
                ObjectPropertyKind::ObjectProperty(field) => self.discount(&field.value),
                ObjectPropertyKind::SpreadProperty(spread) => self.discount(&spread.argument),
                ObjectPropertyKind::MethodProperty(_) => {}
            }),
            _ => {}
        }
    }
}

impl<'a> Visit<'a> for Scan<'a> {
    fn visit_binding_identifier(&mut self, identifier: &BindingIdentifier<'a>) {
        *self.declared.entry(identifier.name.as_str()).or_default() += 1;
    }

    fn visit_identifier_reference(&mut self, identifier: &IdentifierReference<'a>) {
        *self.other_uses.entry(identifier.name.as_str()).or_default() += 1;
    }

    fn visit_variable_declaration(&mut self, declaration: &VariableDeclaration<'a>) {
        for variable in
            self.alloc(declaration).declarations.iter().filter(|_| declaration.kind == VariableDeclarationKind::Const)
        {
            self.constants
                .extend(variable.id.get_identifier_name().map(|name| name.as_str()).zip(variable.init.as_ref()));
        }
        walk::walk_variable_declaration(self, declaration);
    }

    fn visit_call_expression(&mut self, call: &CallExpression<'a>) {
        if (call.callee.is_specific_id("agent") || call.callee.is_specific_member_access("fanfold", "attempt"))
            && let Some(options) = self.alloc(call).arguments.get(1).and_then(|options| options.as_expression())
        {
            self.options.push(options);
            self.discount(options);
        }
        walk::walk_call_expression(self, call);
    }
}

struct Reader<'s, 'a> {
    scan: &'s Scan<'a>,
    steps: usize,
}

impl<'a> Reader<'_, 'a> {
    /// What an expression can come to, with an array standing for its items. Of one that is `exposed` to other
    /// code, only text is still known.
    fn values(&mut self, expression: &'a Expression<'a>, mut exposed: bool) -> Vec<&'a Expression<'a>> {
        self.steps += 1;
        let sources = match expression.without_parentheses() {
            _ if self.steps > MOST_STEPS_A_CALL => Vec::new(),
            Expression::ObjectExpression(_) | Expression::ArrayExpression(_) if exposed => Vec::new(),
            Expression::Identifier(name) if self.scan.declared.get(name.name.as_str()) == Some(&1) => {
                exposed |= self.scan.other_uses.get(name.name.as_str()) != Some(&0);
                Vec::from_iter(self.scan.constants.get(name.name.as_str()).copied())
            }
            Expression::ConditionalExpression(choice) => vec![&choice.consequent, &choice.alternate],
            Expression::LogicalExpression(choice) => vec![&choice.right],
            Expression::ArrayExpression(array) => {
                array.elements.iter().filter_map(|item| item.as_expression()).collect()
            }
            Expression::StaticMemberExpression(member) => self.field(&member.object, member.property.name.as_str()),
            other => return vec![other],
        };
        sources.into_iter().flat_map(|source| self.values(source, exposed)).collect()
    }

    fn field(&mut self, object: &'a Expression<'a>, key: &str) -> Vec<&'a Expression<'a>> {
        let literal = |value: &'a Expression<'a>| {
            if let Expression::ObjectExpression(literal) = value { Some(&**literal) } else { None }
        };
        self.values(object, false)
            .into_iter()
            .filter_map(literal)
            .flat_map(|literal| self.own_field(literal, key))
            .collect()
    }

    /// The last property with that key wins, as in JavaScript.
    fn own_field(&mut self, object: &'a ObjectExpression<'a>, key: &str) -> Vec<&'a Expression<'a>> {
        let mut values = object.properties.iter().rev().map(|property| match property {
            ObjectPropertyKind::ObjectProperty(field) if field.key.is_specific_static_name(key) => vec![&field.value],
            ObjectPropertyKind::ObjectProperty(_) | ObjectPropertyKind::MethodProperty(_) => Vec::new(),
            ObjectPropertyKind::SpreadProperty(spread) => self.field(&spread.argument, key),
        });
        values.find(|found| !found.is_empty()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use crate::Script;

    fn named(body: &str) -> Vec<String> {
        let source = format!(
            "export const meta = {{ name: 'n', description: 'd', phases: [{{ title: 't', model: 'label' }}] }}\n{body}"
        );
        Script::parse("test.js", &source).unwrap().models().map(|(name, _)| name.to_owned()).collect()
    }

    #[test]
    fn follows_constants_spreads_and_choices() {
        let body = "const M = { big: 'a' }, shared = { model: args?.model ?? 'b' }, last = 'e'
            log(last)
            agent('p', { model: M.big }); agent('p', { ...shared, label: 'x' }); agent('p', { ...{ model: 'no' }, model: last })
            fanfold.attempt('p', { model: args ? 'c' : undefined, fallback: ['d'] })";
        assert_eq!(named(body), ["a", "b", "c", "d", "e"]);
    }

    #[test]
    fn names_nothing_that_it_cannot_be_sure_of() {
        for body in [
            "const car = { model: 'Focus' }; agent(car.model, { label: car.model })",
            "const model = 'data'; const ask = model => agent('p', { model })",
            "const agent = () => {}; agent('p', { model: 'mine' })",
            "const a = { ...b }, b = { ...a }; agent('p', a)",
            "const o = { model: 'bad' }; o.model = 'opus'; agent('p', o)",
            "const o = { model: 'bad' }; Object.assign(o, args); agent('p', { ...o })",
            "const o = { model: 'bad' }, same = o; delete same.model; agent('p', o)",
            "const M = { deep: { model: 'bad' } }; choose(M.deep); agent('p', M.deep)",
            "const fallback = ['bad']; fallback[0] = 'opus'; agent('p', { fallback })",
        ] {
            assert_eq!(named(body), [""; 0], "{body}");
        }
    }
}
