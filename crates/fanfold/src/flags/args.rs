//! The script's `args`, from the command line.

use std::{fs::File, io::Read, path::PathBuf};

use fanfold_core::{decode_text, excerpt};
use fanfold_script::{Meta, Script};
use serde_json::{Map, Value, json};

use crate::{
    error::{CommandError, Result},
    ui::{Paint, describe_args},
};

/// The args are held in the journal, in this process and in the script's.
const MOST_BYTES: u64 = 64 << 20;

/// JavaScript rounds whole numbers above this.
const LARGEST_EXACT: f64 = 9_007_199_254_740_991.0;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "The script's args")]
pub struct ArgsInput {
    /// Pass this JSON value as `args`
    #[arg(long, value_name = "JSON", allow_hyphen_values = true)]
    args: Option<String>,
    /// Read `args` from a JSON file, or from standard input with `-`
    #[arg(long, value_name = "FILE", conflicts_with = "args")]
    args_file: Option<PathBuf>,
    /// Set one field of `args`. A value that is not JSON is a string
    #[arg(long, value_name = "KEY=VALUE")]
    arg: Vec<String>,
}

/// The same after a script's name, where plain words can stand for its args.
#[derive(clap::Args)]
pub struct TextOrArgs {
    /// Pass this text as `args`, or as the first field that `meta.args` declares
    #[arg(conflicts_with_all = ["args", "args_file"])]
    text: Vec<String>,
    #[command(flatten)]
    flags: ArgsInput,
}

impl TextOrArgs {
    pub fn is_given(&self) -> bool {
        !self.text.is_empty() || self.flags.is_given()
    }

    pub fn resolve(&self, script: &Script) -> Result<Option<Value>> {
        self.flags.resolve((!self.text.is_empty()).then(|| self.text.join(" ").into()), script)
    }
}

impl ArgsInput {
    pub fn is_given(&self) -> bool {
        self.args.is_some() || self.args_file.is_some() || !self.arg.is_empty()
    }

    /// `base` is what the args are if no flag replaces them.
    pub fn resolve(&self, base: Option<Value>, script: &Script) -> Result<Option<Value>> {
        let mut args = match (&self.args, &self.args_file) {
            (Some(json), _) => Some(parse(json, "--args")?),
            (None, Some(path)) => Some(parse(&read(path)?, &path.display().to_string())?),
            (None, None) => match (base, text_field(&script.meta)) {
                (Some(text @ Value::String(_)), Some(key)) => Some(json!({ key: text })),
                (base, _) => base,
            },
        };
        for pair in &self.arg {
            let Some((key, text)) = pair.split_once('=').filter(|(key, _)| !key.is_empty()) else {
                return Err(CommandError::refused(format!("--arg {pair} has no key"), "write it as --arg KEY=VALUE"));
            };
            let Value::Object(fields) = args.get_or_insert_with(|| Map::new().into()) else {
                let cause = "--arg sets a field, and the other args are not an object";
                return Err(CommandError::refused(cause, "give all of them with --args"));
            };
            let declared = script.meta.args.as_ref().map(|schema| &schema["properties"][key]["type"]);
            fields.insert(key.to_owned(), field(text, declared.is_some_and(|kind| kind == "string")));
        }
        script.check_args(args.as_ref()).map_err(|misfit| match usage(&script.meta) {
            Some(usage) => misfit.with_hint(usage),
            None => misfit,
        })?;
        Ok(args)
    }
}

fn usage(meta: &Meta) -> Option<String> {
    let fields = describe_args(Paint::PLAIN, meta.args.as_ref()?)?;
    let text = text_field(meta).map(|key| format!(", and text after its name stands for `{key}`"));
    Some(format!("it takes these{}:\n{fields}", text.unwrap_or_default()))
}

/// The field that `TEXT` fills: the first that `meta.args` declares, if that is a string.
pub fn text_field(meta: &Meta) -> Option<&str> {
    let schema = meta.args.as_ref().filter(|schema| schema["type"] == "object")?;
    let (key, field) = schema["properties"].as_object()?.iter().next()?;
    (field["type"] == "string").then_some(key)
}

/// Text stays text where a number would lose some of it, as with version `1.10` or a long id.
fn field(text: &str, declared_string: bool) -> Value {
    let keeps =
        |value: &Value| value.as_f64().is_none_or(|number| number.abs() <= LARGEST_EXACT && number.to_string() == text);
    serde_json::from_str(text).ok().filter(|value| !declared_string && keeps(value)).unwrap_or_else(|| text.into())
}

fn parse(json: &str, source: &str) -> Result<Value> {
    serde_json::from_str(json).map_err(|error| {
        let line = json.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
        CommandError::refused(
            format!("{source} is not valid JSON: {error}, in `{}`", excerpt(line, 80)),
            r#"write JSON such as '{"dir": "src"}', or use --arg dir=src; plain text goes after the script's name"#,
        )
    })
}

fn read(path: &PathBuf) -> Result<String> {
    let refuse = |problem: &str, remedy: &str| CommandError::refused(format!("{} {problem}", path.display()), remedy);
    let mut bytes = Vec::new();
    let mut take = |source: &mut dyn Read| source.take(MOST_BYTES + 1).read_to_end(&mut bytes);
    let read = if path.as_os_str() == "-" {
        take(&mut std::io::stdin())
    } else {
        File::open(path).and_then(|mut file| take(&mut file))
    };
    read.map_err(|error| refuse(&format!("cannot be read: {error}"), "give --args-file the path of a JSON file"))?;
    if bytes.len() as u64 > MOST_BYTES {
        return Err(refuse(
            "is over the limit of 64 MiB for args",
            "pass the names of files, and let agents read them",
        ));
    }
    let text = decode_text(&bytes).ok_or_else(|| refuse("is not UTF-8 text", "save it as UTF-8"))?;
    if text.trim().is_empty() { Err(refuse("is empty", "put JSON in it, or leave --args-file out")) } else { Ok(text) }
}
