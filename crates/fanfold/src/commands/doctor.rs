//! `fanfold doctor`. It contacts no server, and prints no secret.

use std::{path::Path, process::ExitCode};

use fanfold_core::{Content, McpAddress, Policy, Refusal, Sandbox, Settings, TIERS};
use fanfold_models::{Router, Wanted};
use fanfold_tools::{Access, Tool, Toolbox};
use serde::Serialize;
use serde_json::json;

use crate::{
    error::{FAILED, Result},
    machine::Machine,
    runs::RunFolder,
    site::{Layers, Powers, Site, mcp_files, project_at, settings_files},
    ui::{Table, Ui, clean_line},
};

#[derive(clap::Args)]
pub struct Args {
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Finding {
    section: &'static str,
    name: String,
    state: State,
    detail: String,
    remedy: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Ok,
    /// Only contacting it would tell.
    Unchecked,
    /// Runs can do without it.
    Missing,
    /// Runs will be refused, or pause, until it is mended.
    Broken,
}

impl Finding {
    fn ok(section: &'static str, name: &str, detail: impl Into<String>) -> Self {
        Self { section, name: name.into(), state: State::Ok, detail: detail.into(), remedy: None }
    }

    fn but(self, state: State, remedy: impl Into<String>) -> Self {
        Self { state, remedy: Some(remedy.into()), ..self }
    }
}

pub async fn doctor(args: &Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let (site, mut findings) = read_config(machine);
    let router = site.router(&Settings::default());
    if let Err(error) = site.layers.check(&router) {
        findings.push(Finding::ok("Config", "models", error.to_string()).but(State::Broken, "correct the name"));
    }
    findings.extend(servers(&site));
    findings.extend(providers(&router));
    findings.extend(tiers(&router));
    findings.extend(this_machine(&site, &router).await);
    if args.json { ui.print_json(&findings) } else { ui.print(&render(&findings, ui)) }?;
    Ok(if findings.iter().any(|finding| finding.state == State::Broken) { FAILED.into() } else { ExitCode::SUCCESS })
}

/// Goes on with whatever config can be used.
fn read_config(machine: &Machine) -> (Site, Vec<Finding>) {
    let project = project_at(&machine.cwd, machine);
    let mut findings = Vec::new();
    let mut layers = Layers::load(machine, Some(&project)).unwrap_or_else(|error| {
        let remedy = error.detail.hint.clone().unwrap_or_else(|| "mend the line".into());
        findings.push(Finding::ok("Config", "file", error.detail.to_string()).but(State::Broken, remedy));
        Layers::default()
    });
    let file = |name, path: &Path| Finding::ok("Config", name, machine.shorten(path));
    findings.extend(layers.user.iter().map(|layer| file("user", &layer.path)));
    if let Some(layer) = layers.untrusted(machine) {
        findings
            .push(file("project", &layer.path).but(State::Broken, "it is not trusted: review it with `fanfold trust`"));
        layers.project = None;
    }
    findings.extend(layers.project.iter().map(|layer| file("project", &layer.path)));
    if let (true, Some(path)) = (findings.is_empty(), machine.config_file()) {
        findings.push(Finding::ok(
            "Config",
            "none",
            format!("it would go in {} or fanfold.toml", machine.shorten(&path)),
        ));
    }
    match settings_files(&project, &machine.cwd, machine, true) {
        Ok(files) => findings.extend(files.iter().map(|settings| {
            match Powers::of_settings(settings) {
                Some(powers) if !powers.is_trusted(machine) => file("settings", &settings.path)
                    .but(State::Broken, "its hooks are not trusted: review them with `fanfold trust`"),
                _ => file("settings", &settings.path),
            }
        })),
        Err(error) => {
            findings
                .push(Finding::ok("Config", "settings", error.detail.to_string()).but(State::Broken, "mend the file"));
        }
    }
    (Site::new(machine, &machine.cwd, project, layers), findings)
}

/// Starts none of them.
fn servers(Site { project, workspace, machine, .. }: &Site) -> Vec<Finding> {
    let found = |name: &str, detail: String| Finding::ok("MCP servers", name, detail);
    let settings = settings_files(project, workspace, machine, true).unwrap_or_default();
    let files = match mcp_files(project, workspace, &settings) {
        Ok(files) => files,
        Err(error) => return vec![found("file", error.detail.to_string()).but(State::Broken, "mend the file")],
    };
    let mut findings = Vec::new();
    for file in files {
        let is_trusted = Powers::of_servers(&file).is_none_or(|powers| powers.is_trusted(machine));
        findings.extend(file.servers.iter().map(|server| {
            // Not its arguments or its whole address, which may hold a key.
            let what = match &server.address {
                McpAddress::Command { words, .. } => format!("runs {}", words[0]),
                McpAddress::Http { .. } => "over HTTP".into(),
            };
            let finding = found(&server.name, format!("{what}, from {}", machine.shorten(&file.path)));
            if is_trusted {
                finding
            } else {
                finding.but(State::Broken, "it is not trusted: review it with `fanfold trust`")
            }
        }));
        findings
            .extend(file.warnings.into_iter().map(|why| Finding { state: State::Missing, ..found("left out", why) }));
    }
    findings
}

fn providers(router: &Router) -> impl Iterator<Item = Finding> {
    let found = router.survey().into_iter().map(|provider| {
        let finding = Finding::ok("Providers", &provider.name, provider.found);
        match provider.ready {
            false => finding.but(State::Missing, provider.how_to_set_up),
            // It takes no key and no program, so nothing here shows that the user has it at all.
            true if provider.name == "ollama" => finding.but(State::Unchecked, provider.how_to_set_up),
            true => finding,
        }
    });
    let unchecked =
        Finding::ok("Providers", "not checked", "whether keys and logins work, and whether servers are running");
    found.chain([Finding { state: State::Unchecked, ..unchecked }])
}

fn tiers(router: &Router) -> Vec<Finding> {
    let named = TIERS.into_iter().map(|tier| (tier, Some(tier)));
    let tier = |(name, model)| match router.routes(Wanted { model, ..Wanted::default() }) {
        Ok(routes) => {
            let effort =
                routes[0].effort.map(|effort| format!(", effort {}", json!(effort).as_str().unwrap_or_default()));
            Finding::ok("Tiers", name, routes[0].name.clone() + &effort.unwrap_or_default())
        }
        Err(Refusal::Unsupported(cause)) => Finding::ok("Tiers", name, "unusable").but(State::Missing, cause),
        Err(Refusal::Blocked(_)) => {
            Finding { state: State::Missing, ..Finding::ok("Tiers", name, "its provider is not set up") }
        }
    };
    let mut findings: Vec<_> = named.chain([("(default)", None)]).map(tier).collect();
    if findings.iter().all(|finding| finding.state != State::Ok) {
        let none = Finding::ok("Tiers", "all", "none is usable, so a run would pause at its first agent");
        findings.push(none.but(State::Broken, "set up one of the providers above, or name a `model` in config"));
    }
    findings
}

async fn this_machine(site: &Site, router: &Router) -> Vec<Finding> {
    let machine = &site.machine;
    let runs = Finding::ok("Machine", "runs", machine.shorten(&machine.state));
    let search = match &site.config.searxng_url {
        Some(_) => Finding::ok("Machine", "web search", "SearXNG, from config"),
        None if router.provider().is_none() || router.lacks_search(None, None) => {
            Finding::ok("Machine", "web search", "none").but(State::Missing, "set searxng_url in config")
        }
        None => Finding::ok("Machine", "web search", "the provider's own"),
    };
    match tempfile::tempdir() {
        Ok(trial) if can_create(&machine.state) => vec![sandbox(site, trial.path()).await, search, runs],
        Ok(_) => vec![search, runs.but(State::Broken, "set FANFOLD_HOME to a folder that you can write")],
        Err(error) => {
            vec![Finding::ok("Machine", "temporary folder", error.to_string()).but(State::Broken, "set TMPDIR")]
        }
    }
}

fn can_create(path: &Path) -> bool {
    let nearest = path.ancestors().find(|folder| folder.exists());
    nearest.is_some_and(|folder| folder.is_dir() && rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).is_ok())
}

/// Runs real commands in a scratch folder, since bubblewrap is often installed where it cannot work.
async fn sandbox(site: &Site, trial: &Path) -> Finding {
    let workspace = trial.join("workspace");
    drop(std::fs::create_dir(&workspace));
    let policy = Policy { sandbox: fanfold_tools::available_sandbox(), ..Policy::default() };
    // Whether overlays work depends on the disk that runs are kept on.
    let beside_runs = tempfile::tempdir_in(&site.machine.state);
    let folder = RunFolder::at(beside_runs.as_ref().map_or(trial, |folder| folder.path()).join("run"));
    let toolbox = Toolbox::new(fanfold_tools::Setup { workspace, ..site.tools(&policy, &folder) });
    let run = async |command: &str| {
        let output =
            toolbox.run(Tool::Bash, &json!({ "command": command }), Access::default(), std::future::pending()).await;
        match output.content {
            Content::Text(text) if output.is_error => Err(text),
            _ => Ok(()),
        }
    };
    let found = |detail: &str| Finding::ok("Machine", "sandbox", detail);
    match (run("true").await, run(": > written").await) {
        (Ok(()), Ok(())) if policy.sandbox == Sandbox::Full => {
            let found = found(if cfg!(target_os = "macos") { "Seatbelt" } else { "bubblewrap" });
            if toolbox.has_layers().await { found } else { found.but(State::Missing, fanfold_tools::NO_LAYERS) }
        }
        (Ok(()), _) => {
            found("Landlock, so commands can only read").but(State::Missing, fanfold_tools::sandbox_advice())
        }
        (Err(cause), _) => found("none, so commands are denied").but(State::Missing, cause),
    }
}

fn render(findings: &[Finding], ui: &Ui) -> String {
    let paint = ui.out;
    let section = |findings: &[Finding]| {
        let mut table = Table::new(paint, &[]);
        for Finding { name, state, detail, remedy, .. } in findings {
            let mark = match state {
                State::Ok => paint.good("  ok"),
                State::Unchecked => paint.dim("  ??"),
                State::Missing => paint.dim("  --"),
                State::Broken => paint.bad("  !!"),
            };
            table.row(vec![mark, clean_line(name, 40), clean_line(detail, 400)]);
            remedy
                .iter()
                .for_each(|remedy| table.row(vec![String::new(), String::new(), paint.dim(&clean_line(remedy, 400))]));
        }
        format!("{}\n{}", paint.bold(findings[0].section), table.render())
    };
    findings.chunk_by(|one, next| one.section == next.section).map(section).collect::<Vec<_>>().join("\n\n")
}
