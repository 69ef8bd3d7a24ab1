//! The tools as a model sees them. Clients show only the names at first, so each says what it is for.

use rmcp::model::{Tool, ToolAnnotations};
use serde_json::{Value, json};

pub const WORKFLOW: &str = "Workflow";
pub const WAIT: &str = "WaitForWorkflow";
pub const INSPECT: &str = "InspectWorkflow";
pub const STEER: &str = "SteerWorkflow";
pub const ANSWER: &str = "AnswerWorkflow";
pub const CHECK: &str = "CheckWorkflow";
pub const GUIDE: &str = "WorkflowGuide";

pub const INSTRUCTIONS: &str = "fanfold runs workflows: short JavaScript scripts that direct many agents, each with a fresh \
    context. Use one for work that is too large for one context or needs independent checks, such as an audit of every \
    file or a wide migration. It costs money, so do small tasks yourself. Read WorkflowGuide, launch with Workflow, and \
    get the result with WaitForWorkflow.";

const LAUNCHING: &str = "\
Checks a workflow script, starts it in the background in this folder, and returns its runId and scriptPath at once. Get the \
result with WaitForWorkflow. Give one of script, scriptPath or name. A script is plain JavaScript with no imports:

export const meta = { name: 'audit', description: 'Finds bugs in each file' }
const BUGS = { type: 'array', items: { type: 'string' } }
const found = await parallel(args.files.map(file => () => agent(`List the bugs in ${file}.`, { schema: BUGS, readOnly: true })))
return args.files.map((file, index) => ({ file, bugs: found[index] }))

agent(prompt, { schema, model, label, phase, readOnly }) starts an agent that has file and shell tools and knows only its \
prompt. It gives text, or a value that fits the schema, or null if it is lost. parallel(functions) runs them side by side, \
and pipeline(items, ...stages) takes each item through the stages. There is no Date.now() or Math.random(). Read \
WorkflowGuide before you write anything more than this.

To go on with a run that paused or failed, or after editing its script, pass resumeFromRunId: finished work is reused.";

pub fn all() -> Vec<Tool> {
    let text = |description: &str| json!({ "type": "string", "description": description });
    let run_id = text("The run's id.");
    let source = json!({
        "script": text("The script's text."),
        "scriptPath": text("The path of a script file."),
        "name": text("A saved workflow's name. InspectWorkflow lists them."),
        "args": { "description": "Any JSON value, which the script sees as `args`." },
    });
    let mut launch = source.clone();
    launch["resumeFromRunId"] = text("Go on with this run. Its script and args are kept unless others are given.");
    launch["maxCost"] = json!({
        "type": "number",
        "description": "The most dollars to spend before pausing. By default, half of what the server has left.",
    });
    launch["maxAgents"] = json!({ "type": "integer", "description": "Pause before starting more agents than this." });
    launch["dryRun"] = json!({ "type": "boolean", "description": "Give every call a placeholder, and spend nothing." });
    launch["without"] = json!({
        "type": "array",
        "items": { "type": "string" },
        "description": "Permissions to do without: `web`, `net`, a rule such as `Bash(gh *)`, or `mcp__SERVER`.",
    });
    let seconds = json!({ "type": "integer", "description": "How long to wait. The default is 240." });
    let action = json!({ "type": "string", "enum": ["pause", "stop", "retry"] });
    vec![
        tool(WORKFLOW, LAUNCHING, launch, &[]),
        read_only(tool(
            WAIT,
            "Waits until a run ends or has a question, and gives its report with the result. A status other than \
             `completed` means that the result is partial or missing. If it is `running`, call this again.",
            json!({ "runId": run_id, "timeoutSeconds": seconds }),
            &["runId"],
        )),
        read_only(tool(
            INSPECT,
            "Gives a run's report and calls as they are now, or one call's transcript. With no runId, lists this folder's \
             runs and saved workflows.",
            json!({ "runId": run_id, "call": text("A call's id, such as c3, or its label.") }),
            &[],
        )),
        tool(
            STEER,
            "Pauses or stops a run, or retries its failed calls. With `call`, does so to that call alone.",
            json!({ "runId": run_id, "action": action, "call": text("A call's id or label.") }),
            &["runId", "action"],
        ),
        tool(
            ANSWER,
            "Answers a question that a script has asked. The question is for the user: put it to them and pass on their \
             answer. Do not answer in their place.",
            json!({
                "runId": run_id,
                "answer": text("One of the choices, text, or JSON for a question with a schema."),
                "call": text("The question's id, if several are open."),
            }),
            &["runId", "answer"],
        ),
        read_only(tool(
            CHECK,
            "Lints a script and rehearses it with failing agents, spending nothing. Gives its faults, and its agents by \
             phase and model.",
            source,
            &[],
        )),
        read_only(tool(GUIDE, "How to write a workflow: the script API, patterns, and when not to.", json!({}), &[])),
    ]
}

fn tool(name: &'static str, description: &'static str, properties: Value, required: &[&str]) -> Tool {
    let schema = [("type", "object".into()), ("properties", properties), ("required", required.into())];
    Tool::new(name, description, serde_json::Map::from_iter(schema.map(|(key, value)| (key.to_owned(), value))))
}

fn read_only(tool: Tool) -> Tool {
    tool.with_annotations(ToolAnnotations::new().read_only(true).open_world(false))
}
