//! Confining an agent, and opening its session.

use std::path::{Path, PathBuf};

use agent_client_protocol::{
    schema::ProtocolVersion,
    v1::schema::{
        ClientCapabilities, ClientSessionCapabilities, FileSystemCapabilities, HttpHeader, Implementation,
        InitializeRequest, LoadSessionRequest, McpServer, McpServerHttp, NewSessionRequest, SessionConfigKind,
        SessionConfigOption, SessionConfigOptionCategory, SessionConfigSelectOptions, SessionId, SessionUpdate,
        SetSessionConfigOptionRequest, TokenUsageCapabilities,
    },
};
use fanfold_core::{Pause, Refusal, Sandbox};
use fanfold_models::{Route, STRUCTURED_OUTPUT};
use fanfold_tools::{Guest, Setup, Tool, sandbox_advice};
use tokio::sync::mpsc::unbounded_channel;

use super::{
    Acp,
    lending::Lending,
    link::{Link, Message},
    qwen, trouble,
};
use crate::programs::{
    mcp, recap,
    session::{Brief, Opened, Trouble},
};

/// A project's files from which agents take hooks, MCP servers, permissions and the address of their model.
const PROJECT_CONFIG: [&str; 8] =
    [".env", ".mcp.json", ".claude", ".codex", ".gemini", ".qwen", ".opencode", "opencode.json"];

const LENT_TOOLS: &str = "Run commands and change files with the tools of the `fanfold` MCP server, which you may have \
                          to search for. Your own shell and web tools are refused, and your own process cannot write.";

/// What agents call the mode in which they ask before they act. They may start in one where a model decides instead.
const ASKING_MODE: &str = "default";

/// An agent may read, and run what it deems harmless, without asking.
pub fn check(route: &Route, tools: &[Tool], read_only: bool, setup: &Setup) -> Result<(), Refusal> {
    let name = &route.name;
    if setup.policy.sandbox == Sandbox::ReadOnly {
        let message = format!("`{name}` is an ACP agent, which needs the full sandbox: {}", sandbox_advice());
        return Err(Refusal::Blocked(Pause::Provider { message }));
    }
    let unconfined = setup.policy.sandbox == Sandbox::Off && !read_only;
    let own = [Tool::Read, Tool::Grep, Tool::Glob, Tool::Bash].into_iter();
    let mut own = own.chain([Tool::Edit, Tool::Write].into_iter().filter(|_| unconfined));
    own.find(|tool| !tools.contains(tool)).map_or(Ok(()), |tool| {
        Err(Refusal::Unsupported(format!(
            "the call withholds {}, but `{name}` is an ACP agent, whose own tools cannot be turned off; use \
             `readOnly` instead, or another model",
            tool.name()
        )))
    })
}

pub async fn open(brief: Brief<'_>) -> Result<Opened, Trouble> {
    let (process, lines) = brief.programs.toolbox.host(guest(brief)).await.map_err(Trouble::unstarted)?;
    let (sender, mut inbox) = unbounded_channel();
    let lending = Lending::start(brief.preamble.tools.clone(), sender.clone()).await.map_err(Trouble::unstarted)?;
    let greeted = match Link::over(lines, sender.clone()).await {
        Some(link) => greet(brief, &link, &lending).await.map(|greeting| (link, greeting)),
        None => Err(Trouble::exited()),
    };
    let (link, Greeting { id, reopened, takes_loans, model }) = match greeted {
        Ok(greeted) => greeted,
        Err(trouble) => {
            return Err(match (trouble, process.end().await) {
                (Trouble::Crashed(words), complaints) => brief.would_not_start(&words, &complaints),
                (trouble, _) => trouble,
            });
        }
    };
    // A loaded session is replayed. Some agents load one that they no longer have as an empty one.
    let earlier = std::iter::from_fn(|| inbox.try_recv().ok());
    let is_prompt = |message: &Message| matches!(message, Message::Update(update) if matches!(**update, SessionUpdate::UserMessageChunk(_)));
    let remembers = earlier.filter(is_prompt).count() > 0 && reopened;

    let answer_tool = brief.preamble.tools.iter().find(|tool| tool.name == STRUCTURED_OUTPUT);
    let opening = if remembers {
        recap::with_earlier_steps(brief.turns)
    } else {
        // Some agents show a lent tool only once the model has searched for it, so the schema is spelt out.
        let answer = answer_tool.map(|tool| {
            format!(
                "In place of calling {STRUCTURED_OUTPUT}, end with nothing but JSON that fits {}",
                tool.input_schema
            )
        });
        let tools = takes_loans.then(|| LENT_TOOLS.to_owned()).into_iter().chain(answer).collect::<Vec<_>>().join("\n");
        // The protocol has no system prompt. Coming first, this also keeps a task from being taken for a command.
        format!("{}\n\n{tools}\n\n# The task\n\n{}", brief.preamble.system, recap::from_the_start(brief.turns))
    };
    // The first answer takes a search of the workspace, which must not hold the runtime up in the middle of a turn.
    let (toolbox, access) = (brief.programs.toolbox.clone(), brief.access);
    let _ = tokio::task::spawn_blocking(move || toolbox.write_denial("file".as_ref(), access)).await;
    let desk = super::desk::Desk::new(brief, takes_loans);
    let turn = super::turn::Turn::new(model, answer_tool.is_some());
    let session = Acp { process, link, _lending: lending, inbox, sender, id, desk, turn, queued: None };
    Ok(Opened { session: Box::new(session), opening })
}

fn guest(brief: Brief<'_>) -> Guest {
    let (setup, name) = (&brief.programs.setup, brief.provider());
    let home = setup.home.as_deref();
    let places = setup.guest_folders(name).into_iter();
    let mut own: Vec<PathBuf> = places.clone().filter(|folder| folder.exists()).collect();
    if own.is_empty() {
        own.extend(places.take(1).filter(|folder| std::fs::create_dir(folder).is_ok()));
    }
    let names = PROJECT_CONFIG.map(String::from).into_iter().chain([format!(".{name}"), format!("{name}.json")]);
    let folders = setup.workspace.ancestors().take_while(|folder| Some(*folder) != home);
    let hidden = folders.flat_map(|folder: &Path| names.clone().map(|name| folder.join(name)));
    Guest {
        command: brief.program.command.clone(),
        pass_env: brief.program.pass_env.clone(),
        variables: qwen::VARIABLES,
        hidden: hidden.filter(|path| path.exists()).collect(),
        own,
        read_only: brief.access.read_only,
    }
}

struct Greeting {
    id: SessionId,
    reopened: bool,
    takes_loans: bool,
    model: String,
}

async fn greet(brief: Brief<'_>, link: &Link, lending: &Lending) -> Result<Greeting, Trouble> {
    let files = FileSystemCapabilities::new().read_text_file(true).write_text_file(true);
    let session = ClientSessionCapabilities::new().token_usage(TokenUsageCapabilities::new());
    let request = InitializeRequest::new(ProtocolVersion::V1)
        .client_capabilities(ClientCapabilities::new().fs(files).terminal(true).session(session))
        .client_info(Implementation::new("fanfold", env!("CARGO_PKG_VERSION")));
    let abilities = link.agent.send_request(request).block_task().await.map_err(trouble)?.agent_capabilities;
    let takes_loans = abilities.mcp_capabilities.http;
    let server = McpServerHttp::new(mcp::SERVER, &lending.url)
        .headers(vec![HttpHeader::new("Authorization", &lending.authorization)]);
    let servers: Vec<_> = takes_loans.then_some(McpServer::Http(server)).into_iter().collect();
    let folder = &brief.programs.setup.workspace;

    let mut session = None;
    if let Some(id) = recap::session(brief).filter(|_| abilities.load_session) {
        let id = SessionId::new(id.to_owned());
        let request = LoadSessionRequest::new(id.clone(), folder).mcp_servers(servers.clone());
        session = link
            .agent
            .send_request(request.meta(qwen::session_options()))
            .block_task()
            .await
            .ok()
            .map(|loaded| (id, loaded.config_options));
    }
    let reopened = session.is_some();
    let (id, options) = match session {
        Some(session) => session,
        None => {
            let request = link
                .agent
                .send_request(NewSessionRequest::new(folder).mcp_servers(servers).meta(qwen::session_options()));
            request.block_task().await.map(|new| (new.session_id, new.config_options)).map_err(trouble)?
        }
    };

    let options = options.unwrap_or_default();
    let find = |category, wanted: Option<&str>| choice(&options, &category, wanted);
    let wanted = Some(&*brief.route.id).filter(|id| !id.is_empty());
    let model = find(SessionConfigOptionCategory::Model, wanted);
    if let (Some(wanted), None) = (wanted, &model) {
        return Err(Trouble::NoSuchModel(format!(
            "it offers no model `{wanted}`; name the provider alone for its default"
        )));
    }
    let effort = brief.effort().and_then(|effort| find(SessionConfigOptionCategory::ThoughtLevel, Some(&effort)));
    let mode = find(SessionConfigOptionCategory::Mode, Some(ASKING_MODE));
    for choice in [&mode, &model, &effort].into_iter().flatten().filter(|choice| !choice.is_current) {
        let request = SetSessionConfigOptionRequest::new(id.clone(), choice.option.clone(), &*choice.value);
        link.agent.send_request(request).block_task().await.map_err(trouble)?;
    }
    let model = model.filter(|_| wanted.is_none()).map(|model| model.name).unwrap_or_default();
    Ok(Greeting { id, reopened, takes_loans, model })
}

struct Choice {
    option: String,
    value: String,
    name: String,
    is_current: bool,
}

/// The setting of a category that has `wanted` as its value or name, or else the one in force.
fn choice(
    options: &[SessionConfigOption],
    category: &SessionConfigOptionCategory,
    wanted: Option<&str>,
) -> Option<Choice> {
    let option = options.iter().find(|option| option.category.as_ref() == Some(category))?;
    let SessionConfigKind::Select(select) = &option.kind else { return None };
    let values: Vec<_> = match &select.options {
        SessionConfigSelectOptions::Ungrouped(values) => values.iter().collect(),
        SessionConfigSelectOptions::Grouped(groups) => groups.iter().flat_map(|group| &group.options).collect(),
        _ => return None,
    };
    let wanted = wanted.unwrap_or(&select.current_value.0);
    let found = values.into_iter().find(|value| *value.value.0 == *wanted || value.name == wanted)?;
    Some(Choice {
        option: option.id.to_string(),
        value: found.value.to_string(),
        name: found.name.clone(),
        is_current: found.value == select.current_value,
    })
}
