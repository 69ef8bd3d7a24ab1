use serde_json::{Value, json};

use super::Schema;

fn conform(schema: Value, value: Value) -> Result<Value, Vec<String>> {
    Schema::new(&schema).unwrap().conform(value)
}

fn tree() -> Value {
    json!({
        "$ref": "#/$defs/node",
        "$defs": { "node": { "type": "object", "required": ["size", "children", "next"], "properties": {
            "size": { "type": "integer" },
            "children": { "type": "array", "items": { "$ref": "#/$defs/node" } },
            "next": { "anyOf": [{ "$ref": "#/$defs/node" }, { "type": "null" }] },
        } } },
    })
}

#[test]
fn useless_schemas_are_refused_with_the_place_and_the_reason() {
    let required = |schema| json!({ "required": ["a"], "properties": { "a": schema } });
    for (schema, reason) in [
        (json!("string"), "must be an object"),
        (required(json!({ "type": "bogus" })), "/properties/a/type: \"bogus\" is not one of string"),
        (required(json!("string")), "/properties/a"),
        (json!({ "pattern": "(" }), "invalid"),
        (json!({ "$ref": "other.json" }), "inside its own schema"),
        (json!({ "$ref": "#/$defs/missing" }), "inside its own schema"),
        (json!({ "required": ["a"], "additionalProperties": false }), "/a is required"),
        (required(json!({ "enum": [] })), "/a has an empty enum"),
        (required(json!({ "type": "string", "enum": [1] })), "/a lists no value of its type"),
        (required(json!({ "type": "integer", "minimum": 0.2, "maximum": 0.8 })), "/a has no integer"),
        (required(json!({ "$ref": "#" })), "without end"),
        (json!({ "type": "array", "minItems": 3, "maxItems": 2 }), "minItems above its maxItems"),
        (json!({ "anyOf": [false, { "minLength": 2, "maxLength": 1 }] }), "allows nothing"),
    ] {
        let error = Schema::new(&schema).err().unwrap_or_else(|| panic!("accepted {schema}")).to_string();
        assert!(error.contains(reason), "{schema}: {error}");
    }
}

#[test]
fn older_habits_keep_their_meaning() {
    for (schema, good, bad) in [
        (json!({ "$schema": "http://json-schema.org/draft-07/schema", "type": "null" }), json!(null), json!(1)),
        (json!({ "type": "string", "format": "email", "description": null }), json!("no"), json!(1)),
        (json!({ "type": "string", "enum": ["a"], "nullable": true }), json!(null), json!("b")),
        (json!({ "items": [{ "type": "null" }], "additionalItems": false }), json!([null]), json!([null, 1])),
        (json!({ "minimum": 0, "exclusiveMinimum": true, "maximum": null }), json!(1), json!(0)),
        (json!({ "properties": { "a": { "required": true } } }), json!({ "a": 1 }), json!({})),
        (json!({ "required": ["a", "a"] }), json!({ "a": 1 }), json!({})),
        (json!({ "properties": { "nullable": { "enum": [] } } }), json!({}), json!({ "nullable": 1 })),
        (json!({ "$ref": "#/definitions/a", "definitions": { "a": { "const": 1 } } }), json!(1), json!(2)),
    ] {
        assert_eq!(conform(schema.clone(), good.clone()), Ok(good), "{schema}");
        assert!(conform(schema.clone(), bad).is_err(), "{schema}");
    }
}

#[test]
fn strings_are_coerced_only_where_they_do_not_fit() {
    let schema = json!({ "properties": {
        "n": { "type": "number" }, "list": { "type": "array", "items": { "type": "integer" } },
        "a/b": { "type": "boolean" }, "either": { "type": ["string", "number"] }, "level": { "enum": [1, 2] },
    } });
    assert_eq!(
        conform(schema, json!({ "n": "1.5", "list": "[\"1\"]", "a/b": "true", "either": "1", "level": "2", "x": "3" })),
        Ok(json!({ "n": 1.5, "list": [1], "a/b": true, "either": "1", "level": 2, "x": "3" }))
    );
    let leaf = json!({ "size": "2", "children": "[]", "next": null });
    assert_eq!(
        conform(tree(), json!({ "size": 1, "children": [], "next": leaf.to_string() })),
        Ok(json!({ "size": 1, "children": [], "next": { "size": 2, "children": [], "next": null } }))
    );
}

#[test]
fn a_union_is_judged_by_its_closest_branch() {
    let variant = |tag, kind| json!({ "properties": { "tag": { "const": tag }, "value": { "type": kind } } });
    let schema = json!({ "oneOf": [variant("text", "string"), variant("count", "integer")] });
    let count = |value: Value| json!({ "tag": "count", "value": value });
    assert_eq!(conform(schema.clone(), count(json!("7"))), Ok(count(json!(7))));
    assert_eq!(conform(schema, count(json!("many"))).unwrap_err(), ["/value: \"many\" is not of type \"integer\""]);
}

#[test]
fn faults_have_paths_and_a_bounded_size() {
    let schema = json!({ "required": ["a"], "properties": { "b": { "items": { "enum": [1, 2, 3, 4, 5] } } } });
    let mut faults = conform(schema.clone(), json!({ "b": [1, 9] })).unwrap_err();
    faults.sort();
    assert_eq!(faults, ["(root): \"a\" is a required property", "/b/1: 9 is not one of [1,2,3,4,5]"]);

    let faults = conform(schema, json!({ "a": 1, "b": vec!["long ".repeat(1000); 500] })).unwrap_err();
    assert_eq!(faults.last().unwrap(), "and 450 more");
    assert!(faults.concat().len() < 6000);

    let deep = (0..101).fold(json!(1), |inner, _| json!([inner]));
    assert!(conform(json!({}), deep).unwrap_err()[0].contains("nested"));
}

#[test]
fn filling_follows_the_dry_runs_rules() {
    for (schema, filled) in [
        (json!({ "type": ["null", "boolean"] }), json!(true)),
        (json!({ "enum": ["b", "a"] }), json!("b")),
        (json!({ "type": "integer", "exclusiveMinimum": 4 }), json!(5)),
        (json!({ "type": "number", "maximum": 0 }), json!(0)),
        (json!({ "type": "number", "minimum": 0.25, "maximum": 0.75 }), json!(0.5)),
        (json!({ "type": "array", "items": { "minLength": 3 } }), json!(["xxx", "xxx"])),
        (json!({ "type": "array", "maxItems": 1 }), json!(["x"])),
        (json!({ "anyOf": [{ "type": "null" }, { "const": 7 }] }), json!(7)),
        (json!({ "allOf": [{ "properties": { "a": {} } }, { "required": ["b"] }] }), json!({ "a": "x", "b": "x" })),
        (tree(), json!({ "size": 1, "children": [], "next": null })),
    ] {
        assert_eq!(Schema::fill(&schema), filled, "{schema}");
    }
}

#[test]
fn filling_is_bounded() {
    let doubling = (0..60).fold(json!({}), |items, _| json!({ "items": items }));
    for schema in [doubling, json!({ "minLength": 1e15 }), json!({ "minItems": 1e15 }), json!({ "$ref": "#" })] {
        assert!(Schema::fill(&schema).to_string().len() < 2 << 20);
    }
}

fn random_schema(rng: &mut fastrand::Rng, depth: u32) -> Value {
    let least = rng.u32(..4);
    match rng.u32(..if depth == 0 { 4 } else { 7 }) {
        0 => json!({ "type": "string", "minLength": least, "maxLength": least + rng.u32(..2) }),
        1 => json!({ "type": "integer", "minimum": least, "exclusiveMaximum": least + rng.u32(1..3) }),
        2 => json!({ "type": ["null", "boolean"] }),
        3 => json!({ "enum": [least, "other"] }),
        4 => json!({ "type": "array", "minItems": least, "items": random_schema(rng, depth - 1) }),
        5 => json!({ "anyOf": [random_schema(rng, depth - 1), random_schema(rng, depth - 1)] }),
        _ => json!({ "type": "object", "required": ["a"], "additionalProperties": false, "properties": {
            "a": random_schema(rng, depth - 1), "b": random_schema(rng, depth - 1),
        } }),
    }
}

#[test]
fn a_filled_value_conforms_unchanged() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let schema = random_schema(&mut rng, 3);
        let filled = Schema::fill(&schema);
        assert_eq!(conform(schema.clone(), filled.clone()), Ok(filled), "{schema}");
    }
}
