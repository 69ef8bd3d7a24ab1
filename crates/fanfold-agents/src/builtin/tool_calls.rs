//! Giving each tool call its result, so that after any interruption at most one is in doubt.

use std::path::{Component, Path, PathBuf};

use fanfold_core::{Activity, Content, Denial, Footprint, Halt, Permission, ToolCall, ToolResult, Turn};
use fanfold_models::STRUCTURED_OUTPUT;
use fanfold_tools::{Output, Tool, Use};
use futures_util::{FutureExt, future::join_all};

use super::{
    agent::Agent,
    mcp::Shelved,
    words::{self, Cue},
};

/// Keeps a turn of very many reads from holding all their files open at once.
const READS_AT_ONCE: usize = 16;

pub enum Verdict {
    Run(Tool),
    /// An MCP tool, with the call as it gets it.
    Serve(Shelved, ToolCall),
    /// The result is known without running anything.
    Settled(Output),
}

impl Agent<'_> {
    /// Each result is durable before a later call can change anything, so only the first without one may have run.
    pub fn settle_doubt(&mut self) {
        let Some(call) = self.conversation.pending().next().filter(|_| !self.conversation.is_held()) else { return };
        let is_file_tool = match self.judge(call) {
            Verdict::Run(tool) if !tool.only_reads() => tool != Tool::Bash,
            Verdict::Serve(shelved, _) if !shelved.tool.only_reads => false,
            _ => return,
        };
        let mut output = error(words::IN_DOUBT);
        let path = match call.input["file_path"].as_str() {
            Some(path) if is_file_tool => footprint_path(&self.kit.toolbox.setup().workspace, path),
            _ => Footprint::ANYWHERE.to_owned(),
        };
        output.footprint.read.insert(path.clone());
        if !self.kit.allowance.access.read_only {
            output.footprint.wrote.insert(path);
        }
        self.record_result(output);
    }

    /// Answers at least the first call that has no result.
    pub async fn run_tools(&mut self) -> Result<(), Halt> {
        let Some(call) = self.conversation.pending().next() else { return Ok(()) };
        match self.judge(call) {
            Verdict::Settled(output) => self.record_result(output),
            // One at a time, since a search may hold the agent's one reservation.
            Verdict::Run(Tool::WebSearch) => {
                self.check_not_paused()?;
                let output = self.run_search(call).await?;
                self.record_result(output);
            }
            Verdict::Run(tool) if tool.only_reads() => self.read_together().await?,
            Verdict::Run(tool) => self.change(tool).await?,
            Verdict::Serve(shelved, call) => Box::pin(self.use_server(&shelved, &call)).await?,
        }
        Ok(())
    }

    async fn read_together(&mut self) -> Result<(), Halt> {
        self.check_not_paused()?;
        let reads = self.conversation.pending().map_while(|call| match self.judge(call) {
            Verdict::Run(tool) if tool.only_reads() && tool != Tool::WebSearch => Some(self.run(tool, call)),
            _ => None,
        });
        let reads: Vec<_> = reads.take(READS_AT_ONCE).collect();
        let outputs = join_all(reads).await;
        // What was cut short is better read again than recorded.
        let cancelled = self.host.cancelled().now_or_never().is_some();
        for output in outputs {
            if cancelled && output.is_error {
                return Err(Halt::Stopped);
            }
            self.record_result(output);
        }
        Ok(())
    }

    async fn change(&mut self, tool: Tool) -> Result<(), Halt> {
        if let Err(halt) = self.clear_to_change().await {
            self.hold();
            return Err(halt);
        }
        if let Some(call) = { self.conversation.pending().next() } {
            let output = self.run(tool, call).await;
            self.record_result(output);
        }
        Ok(())
    }

    pub async fn clear_to_change(&mut self) -> Result<(), Halt> {
        self.check_not_paused()?;
        if self.conversation.is_held() {
            self.cue(Cue::Released);
        }
        self.host.durable().await?;
        self.check_not_paused()
    }

    pub fn hold(&mut self) {
        if !self.conversation.is_held() {
            self.cue(Cue::Held);
        }
    }

    fn check_not_paused(&self) -> Result<(), Halt> {
        self.host.paused().now_or_never().map_or(Ok(()), |()| Err(Halt::Stopped))
    }

    async fn run(&self, tool: Tool, call: &ToolCall) -> Output {
        self.host.progress(Activity::Tool { headline: call.headline() });
        let (toolbox, using) = (&self.kit.toolbox, Use { tool: Some(tool), call, host: self.host });
        let cleared = match toolbox.clear(using).await {
            Ok(cleared) => cleared,
            Err(output) => return *output,
        };
        let access = self.kit.allowance.access;
        let mut output = toolbox.run_after(&self.leftovers, tool, &cleared.input, access, self.host.cancelled()).await;
        toolbox.follow_up(using, cleared, &mut output).await;
        output
    }

    async fn run_search(&self, call: &ToolCall) -> Result<Output, Halt> {
        let (toolbox, using) = (&self.kit.toolbox, Use { tool: Some(Tool::WebSearch), call, host: self.host });
        let cleared = match toolbox.clear(using).await {
            Ok(cleared) => cleared,
            Err(output) => return self.host.cancelled().now_or_never().map_or(Ok(*output), |()| Err(Halt::Stopped)),
        };
        let found = self.search(&ToolCall { input: cleared.input.clone().into_owned(), ..call.clone() }).await?;
        let mut output = found.map_or_else(error, |text| Output { is_error: false, ..error(text) });
        toolbox.follow_up(using, cleared, &mut output).await;
        Ok(output)
    }

    fn judge(&self, call: &ToolCall) -> Verdict {
        if let Some(output) = self.client.own_result(call) {
            return Verdict::Settled(output);
        }
        let structured = self.kit.structured.as_ref().filter(|_| call.name == STRUCTURED_OUTPUT);
        Verdict::Settled(match (structured, Tool::from_name(&call.name)) {
            _ if call.garbled => error(words::GARBLED),
            (Some(structured), _) => match structured.accept(&call.input) {
                Ok(_) => Output { is_error: false, ..error(words::ACCEPTED) },
                Err(faults) => error(format!("It does not fit the schema:\n- {}", faults.join("\n- "))),
            },
            _ if self.conversation.answer_demanded() => error(words::NO_MORE_TOOLS),
            (_, Some(tool)) if self.kit.allowance.tools.contains(&tool) => return Verdict::Run(tool),
            (_, known) => {
                if let Some(verdict) = self.judge_for_servers(call) {
                    return verdict;
                }
                let offered: Vec<_> = self.kit.preamble.tools.iter().map(|tool| &*tool.name).collect();
                let offered = if offered.is_empty() { "none".to_owned() } else { offered.join(", ") };
                let mut output = error(format!("You have no tool named {}. Your tools: {offered}.", call.name));
                // Where there are no skills, nothing was withheld.
                let known = known.filter(|tool| *tool != Tool::Skill || !self.backend.setup.toolbox.skills.is_empty());
                output.footprint.denials.extend(known.map(|tool| self.denial(tool)));
                output
            }
        })
    }

    fn denial(&self, tool: Tool) -> Denial {
        let (reason, needs) = match (self.kit.off.contains(&tool), self.backend.setup.toolbox.policy.allow_web) {
            _ if self.kit.allowance.guards.tracked_only => ("this agent is quarantined, and can only read", None),
            (false, _) => ("the call's options withhold this tool", None),
            (true, false) => ("the web is off", Some(Permission::Web)),
            (true, true) => ("there is no way to search", None),
        };
        let reason = self.backend.setup.toolbox.withholds(tool).unwrap_or_else(|| reason.to_owned());
        Denial { tool: tool.name().to_owned(), reason, needs }
    }

    pub fn record_result(&mut self, Output { content, is_error, footprint }: Output) {
        let Some(id) = self.conversation.pending().next().map(|call| call.id.clone()) else { return };
        self.record_touching(Turn::ToolResult(ToolResult { id, content, is_error }), footprint);
    }
}

pub fn error(text: impl Into<String>) -> Output {
    Output { content: Content::Text(text.into()), is_error: true, footprint: Footprint::default() }
}

/// The name that the file tools would have given `path`. One that cannot be told for sure may be any.
fn footprint_path(workspace: &Path, path: &str) -> String {
    let resolve = |path: &Path| -> Option<PathBuf> {
        let (found, real) = path.ancestors().find_map(|folder| Some((folder, folder.canonicalize().ok()?)))?;
        let rest = path.strip_prefix(found).ok()?.components();
        rest.clone().all(|part| matches!(part, Component::Normal(_))).then(|| real.components().chain(rest).collect())
    };
    match (resolve(workspace), resolve(&workspace.join(path))) {
        (Some(root), Some(file)) if !path.starts_with('~') => {
            file.strip_prefix(root).unwrap_or(&file).to_string_lossy().into_owned()
        }
        _ => Footprint::ANYWHERE.to_owned(),
    }
}
