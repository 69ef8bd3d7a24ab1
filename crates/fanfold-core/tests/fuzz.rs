//! Damaged rules, globs and schemas.

use fanfold_core::{Claim, Question, Rule, Sample, Schema, ToolRule};
use fanfold_testkit::fuzz;
use serde_json::{Value, json};

#[test]
fn a_rule_reads_back_as_it_is_shown() {
    let rules = [
        "Bash(gh issue list *)",
        "Bash(npm run test:*)",
        "Read(./.env), Edit(~/notes/**) Grep",
        "WebFetch(domain:bücher.example)",
        "WebFetch(domain:[::1])",
        "mcp__lab__*",
    ];
    fuzz(10_000, |mutator| {
        let text = mutator.text(&rules);
        for rule in ToolRule::split(&text).flat_map(str::parse::<ToolRule>) {
            assert_eq!(rule.to_string().parse(), Ok(rule));
        }
        // A journal holds rules as text, so one that changed on the way would grant something else on resume.
        if let Ok(rule) = text.parse::<Rule>() {
            assert_eq!(rule.to_string().parse(), Ok(rule));
        }
    });
}

#[test]
fn claims_that_share_a_path_overlap() {
    let patterns = ["src/**", "./src/", "**/*.{ts,{c,m}js}", "src/**/test_*.[!a-c]", "app/[id]/é?.tsx", r"a\*.txt"];
    let paths = ["src/a.ts", "src/a/test_a.h", "a.mjs", "app/[id]/éü.tsx", "a*.txt"];
    fuzz(500, |mutator| {
        let claims = [(); 2].map(|()| Claim::new(&[mutator.text(&patterns)]));
        let [Ok(ours), Ok(theirs)] = claims else { return };
        let overlap = |a: &Claim, b: &Claim| a.globs().iter().any(|a| b.globs().iter().any(|b| a.overlaps(b)));
        assert_eq!(overlap(&ours, &theirs), overlap(&theirs, &ours));
        for path in paths.into_iter().filter(|path| ours.covers(path)) {
            assert!(!theirs.covers(path) || overlap(&ours, &theirs), "{path}");
            assert!(path.rsplit_once('/').is_none_or(|(folder, _)| ours.reaches_into(folder)), "{path}");
        }
    });
}

fn schemas() -> Vec<Value> {
    let text = json!({ "type": "string", "minLength": 1, "maxLength": 9, "pattern": "^[a-z]+$", "format": "date" });
    let number = json!({ "type": "integer", "minimum": 1, "maximum": 9, "multipleOf": 3, "exclusiveMinimum": true });
    vec![
        json!({ "type": "object", "required": ["a"], "additionalProperties": false, "minProperties": 1,
                "properties": { "a": text, "b": number, "c": { "enum": [1, "x", null], "nullable": true } } }),
        json!({ "type": "array", "minItems": 1, "maxItems": 3, "uniqueItems": true, "items": [text, number] }),
        json!({ "definitions": { "node": { "properties": { "kids": { "items": { "$ref": "#/definitions/node" } } } } },
                "anyOf": [{ "$ref": "#/definitions/node" }, { "type": ["number", "null"], "exclusiveMaximum": 0.5 }] }),
        json!({ "allOf": [{ "required": ["a"] }, { "not": { "const": 1 } }], "oneOf": [true, { "type": "string" }],
                "patternProperties": { "^x": { "$ref": "#" } }, "if": { "required": ["b"] }, "then": false }),
    ]
}

#[test]
fn what_a_schema_conforms_it_accepts() {
    let schemas = schemas();
    let answers = [json!({ "a": "abc", "b": "6", "c": null, "x": { "kids": [{}] } }), json!(["a", 3]), json!("[1]")];
    fuzz(300, |mutator| {
        let (mut source, mut answer) = (mutator.pick(&schemas).clone(), mutator.pick(&answers).clone());
        mutator.json(&mut source, &schemas);
        mutator.json(&mut answer, &answers);
        let Ok(schema) = Schema::new(&source) else { return };
        let made_up = [Schema::fill(&source), Schema::sample(&source, Sample { items: 3, contrary: true })];
        let question = Question { schema: Some(source.clone()), ..Question::default() };
        assert!(question.read(&answer.to_string()).iter().all(|read| schema.check(read).is_ok()));
        for value in made_up.into_iter().chain([answer]) {
            assert!(schema.conform(value).map_or_else(|faults| !faults.is_empty(), |it| schema.check(&it).is_ok()));
        }
        drop(Schema::bounded(&source));
    });
}
