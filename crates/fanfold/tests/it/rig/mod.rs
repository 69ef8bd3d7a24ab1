//! A workflow in `flow.js`, and a scripted model that does just what each prompt spells out.

pub mod plugins;
pub mod processes;
pub mod repository;
mod terminal;
pub mod tools;
pub mod web;

use std::{
    cell::Cell,
    ops::Deref,
    sync::{Arc, Mutex},
};

use fanfold_core::Usage;
use fanfold_testkit::{ApiError, Gate, Output, Request, Response, Running, Sealed, Server};
use serde_json::{Value, json};
pub use terminal::Terminal;

pub const BINARY: &str = env!("CARGO_BIN_EXE_fanfold");

/// Defines `fan(n)`, which runs the agents `item 1` to `item n` side by side. It shares the script's first line.
const FAN: &str = "function fan(n, opts) { \
    return parallel(Array.from({ length: n }, (_, i) => () => agent(`item ${i + 1}`, { label: `item ${i + 1}`, ...opts }))) }";

type Model = Box<dyn FnMut(&Request) -> Response + Send>;

pub struct Rig {
    sealed: Sealed,
    pub server: Server,
    model: Arc<Mutex<Model>>,
    seen: Cell<usize>,
}

impl Deref for Rig {
    type Target = Sealed;

    fn deref(&self) -> &Sealed {
        &self.sealed
    }
}

/// Setting up.
impl Rig {
    pub fn new(body: &str) -> Self {
        Self::around(Sealed::new(BINARY), body)
    }

    /// A git repository outside `/tmp`, since agents have a `/tmp` of their own and may write anywhere in it.
    pub fn in_repository(body: &str) -> Self {
        let rig = Self::around(Sealed::new_in(BINARY, env!("CARGO_TARGET_TMPDIR")), body);
        rig.init_git();
        rig
    }

    fn around(sealed: Sealed, body: &str) -> Self {
        let model = Arc::new(Mutex::new(Box::new(obey) as Model));
        let current = model.clone();
        let server = Server::start(move |request| current.lock().unwrap()(request));
        let rig = Self { sealed: sealed.with_server(&server), server, model, seen: Cell::new(0) };
        rig.flow(body);
        rig
    }

    pub fn adjusted(self, change: impl FnOnce(Sealed) -> Sealed) -> Self {
        Self { sealed: change(self.sealed), ..self }
    }

    /// The body starts on line 2.
    pub fn flow(&self, body: &str) {
        self.write(
            "flow.js",
            format!("export const meta = {{ name: 'flow', description: 'A test' }}; {FAN}\n{body}\n"),
        );
    }

    #[track_caller]
    pub fn edit_flow(&self, old: &str, new: &str) {
        let source = self.read("flow.js");
        assert!(source.contains(old), "the script has no `{old}`");
        self.write("flow.js", source.replace(old, new));
    }
}

/// The model.
impl Rig {
    pub fn model(&self, model: impl FnMut(&Request) -> Response + Send + 'static) {
        *self.model.lock().unwrap() = Box::new(model);
    }

    /// Obeys, except in the requests that are `chosen`.
    pub fn when(&self, chosen: impl Fn(&Request) -> bool + Send + 'static, response: Response) {
        self.model(move |request| if chosen(request) { response.clone() } else { obey(request) });
    }

    pub fn reject(&self, name: &'static str) {
        self.when(move |request| title(request) == name, rejection());
    }

    /// Obeys, but keeps the replies to the `chosen` requests behind a gate.
    pub fn hold(&self, chosen: impl Fn(&Request) -> bool + Send + 'static) -> Gate {
        let gate = Gate::new();
        let held = gate.clone();
        self.model(move |request| if chosen(request) { obey(request).held(&held) } else { obey(request) });
        gate
    }

    pub fn heal(&self) {
        self.model(obey);
    }

    /// The requests that have arrived since the test last looked.
    pub fn sent(&self) -> Vec<Request> {
        let mut requests = self.server.requests();
        requests.split_off(self.seen.replace(requests.len()))
    }

    /// The same, by title.
    pub fn asked(&self) -> Vec<String> {
        self.sent().iter().map(|request| title(request).to_owned()).collect()
    }
}

/// Running.
impl Rig {
    pub fn begin(&self, flags: &[&str]) -> Running {
        self.spawn(&[&["run", "flow.js", "--json"], flags].concat())
    }

    #[track_caller]
    pub fn launch(&self, flags: &[&str]) -> Output {
        self.begin(flags).wait()
    }

    /// Forgets the requests so far, so that [`sent`](Self::sent) then gives the resume's own.
    #[track_caller]
    pub fn resume(&self, flags: &[&str]) -> Output {
        self.sent();
        self.run(&[&["resume", "--json"], flags].concat())
    }

    /// The reason that `resume --plan` gives for each call.
    #[track_caller]
    pub fn plan(&self, flags: &[&str]) -> Vec<String> {
        let plan = self.run(&[&["resume", "--plan", "--json"], flags].concat()).report(0);
        column(&plan["calls"], "reason")
    }

    /// The only run's id.
    #[track_caller]
    pub fn id(&self) -> String {
        let [id] = self.run_ids().try_into().expect("one run");
        id
    }

    #[track_caller]
    pub fn events(&self) -> Vec<Value> {
        json_lines(&self.run(&["show", "--events"]).expect_code(0).stdout)
    }
}

pub fn needing(needs: &str, body: &str) -> String {
    format!("export const meta = {{ name: 'research', description: 'A test', needs: {needs} }}\n{body}")
}

pub fn workflow(name: &str, body: &str) -> String {
    format!("export const meta = {{ name: '{name}', description: 'Does {name}' }}\n{body}\n")
}

/// A prompt's first line.
pub fn title(request: &Request) -> &str {
    request.prompt().lines().next().unwrap_or_default()
}

/// Takes a turn for each line of the prompt that is `Bash COMMAND`, `Skill NAME ARGS`, `Read FILE`, `Write FILE TEXT` or
/// `Edit FILE OLD NEW`. It then answers with the prompt's title, or with the last tool's output if a line says `Report`.
pub fn obey(request: &Request) -> Response {
    if let Some(call) = request.prompt().lines().filter_map(tool_call).nth(request.turn() - 1) {
        return call;
    }
    match request.all_tool_results().last() {
        Some(last) if request.prompt().lines().any(|line| line == "Report") => Response::text(last.text.trim()),
        _ => Response::text(title(request)),
    }
}

fn tool_call(line: &str) -> Option<Response> {
    let (tool, rest) = line.split_once(' ')?;
    let input = match (tool, &rest.split(' ').collect::<Vec<_>>()[..]) {
        ("Bash", _) => json!({ "command": rest }),
        ("Skill", [name, args @ ..]) => json!({ "skill": name, "args": args.join(" ") }),
        ("Read", [path]) => json!({ "file_path": path }),
        ("Write", [path, text]) => json!({ "file_path": path, "content": text }),
        ("Edit", [path, old, new]) => json!({ "file_path": path, "old_string": old, "new_string": new }),
        _ => return None,
    };
    Some(Response::tool(tool, input))
}

/// A 400, which fails a call at once.
pub fn rejection() -> Response {
    ApiError::BadRequest("this request is not acceptable".into()).into()
}

/// Bills the same whatever the system prompt's length, which keeps snapshots steady.
pub fn flat_rate(response: Response) -> Response {
    response.usage(Usage { input_tokens: 4_000, output_tokens: 200, ..Usage::default() })
}

/// What `fan(count)` asks, and is answered.
pub fn items(count: usize) -> Vec<String> {
    (1..=count).map(|number| format!("item {number}")).collect()
}

/// One text field of each object in an array.
#[track_caller]
pub fn column(rows: &Value, field: &str) -> Vec<String> {
    rows.as_array().expect("an array").iter().map(|row| row[field].as_str().unwrap_or("null").to_owned()).collect()
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).expect("a line of JSON")).collect()
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected `{part}` in:\n{text}");
}

pub trait Expect {
    /// Standard error has this in it.
    fn says(self, text: &str) -> Self;
    /// Standard output as JSON, after checking the exit code.
    fn report(self, code: i32) -> Value;
    /// What the script of a run that exited with 0 returned.
    fn result(self) -> Value;
}

impl Expect for Output {
    #[track_caller]
    fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected `{text}` on standard error, but got\n{self}");
        self
    }

    #[track_caller]
    fn report(self, code: i32) -> Value {
        self.expect_code(code).json()
    }

    #[track_caller]
    fn result(self) -> Value {
        self.report(0)["result"].take()
    }
}
