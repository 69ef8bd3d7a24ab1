//! The Skill tool: which skills an agent may have, how they are listed, and what loading one gives.

use std::fmt::Write;

use fanfold_core::{Skill, excerpt};

use crate::{Toolbox, arguments::Arguments, bounds::Bounds, permissions, rejection::Rejection};

/// The list goes with every request of every agent, so it is kept to about a thousand tokens.
const MAX_LIST_BYTES: usize = 4_000;
/// Descriptions are cut to the first of these lengths at which every skill fits in the list.
const DESCRIPTION_CHARACTERS: [usize; 4] = [250, 120, 60, 0];
/// Bounds the longer list with which an unknown name is answered.
const MAX_NAMES_BYTES: usize = 20_000;
/// A body may repeat `$ARGUMENTS` thousands of times, and a long value would then fill memory.
const MAX_ARGUMENT_BYTES: usize = 256 << 10;
const INDEXED: &str = "$ARGUMENTS[";

impl Toolbox {
    /// A line for each skill that is open to this agent, if any is. The first call may search the workspace.
    pub fn skill_list(&self) -> Option<String> {
        let skills = if self.setup().skills.is_empty() { Vec::new() } else { open(self.bounds()) };
        (!skills.is_empty()).then(|| list(&skills, MAX_LIST_BYTES))
    }

    /// A skill's text for a system prompt. Fails with the cause, if it is not open to this agent.
    pub fn skill_text(&self, name: &str) -> Result<String, String> {
        text(self.bounds(), name, "").map_err(Rejection::into_reason)
    }
}

pub(crate) fn load(bounds: &Bounds, arguments: Arguments) -> Result<String, Rejection> {
    let name = arguments.text("skill")?.trim().trim_start_matches('/');
    text(bounds, name, arguments.optional_text("args")?.unwrap_or_default())
}

fn text(bounds: &Bounds, name: &str, args: &str) -> Result<String, Rejection> {
    let skill = Skill::find(&bounds.setup.skills, name).ok_or_else(|| {
        let known = list(&open(bounds), MAX_NAMES_BYTES);
        Rejection::Failed(format!("There is no skill named `{}`. The skills:{known}", excerpt(name, 80)))
    })?;
    admit(bounds, skill)?;
    if skill.body.matches("$ARGUMENTS").count() * args.len() > MAX_ARGUMENT_BYTES {
        return Err(Rejection::failed("`args` is too long for this skill; shorten it or leave it out."));
    }
    let folder = skill.folder.to_string_lossy();
    let mut text = format!("# Skill: {}\n\nIts files are in {folder}\n\n", skill.name);
    if skill.body.contains("!`") || skill.body.contains("```!") {
        text += "Commands marked with ! below have not been run. Run any that you need, if your tools allow.\n\n";
    }
    // `$ARGUMENTS[1]`, like `$1`, is left for the model, which is then shown the arguments.
    let body = skill.body.replace("${CLAUDE_SKILL_DIR}", &folder);
    text += &body.split(INDEXED).map(|part| part.replace("$ARGUMENTS", args)).collect::<Vec<_>>().join(INDEXED);
    if !args.is_empty() && (body.contains(INDEXED) || !body.contains("$ARGUMENTS")) {
        let _ = write!(text, "\n\nArguments: {args}");
    }
    Ok(text)
}

/// A skill is closed by a rule about either of its names, and by whatever would keep Read from its file.
fn admit(bounds: &Bounds, skill: &Skill) -> Result<(), Rejection> {
    if let Some(fault) = &skill.fault {
        return Err(Rejection::failed(fault));
    }
    bounds.fences.check(&skill.path, &skill.real_path, false, bounds)?;
    bounds.for_reading(&skill.real_path.to_string_lossy())?;
    permissions::judge_skill(&bounds.setup, skill)
}

fn open(bounds: &Bounds) -> Vec<&Skill> {
    bounds.setup.skills.iter().filter(|skill| admit(bounds, skill).is_ok()).collect()
}

fn list(skills: &[&Skill], budget: usize) -> String {
    let line = |skill: &Skill, length: usize| match length.min(skill.description.len()) {
        0 => format!("\n- {}", skill.name),
        _ => format!("\n- {}: {}", skill.name, excerpt(&skill.description, length)),
    };
    let whole = |length| skills.iter().map(|skill| line(skill, length)).collect::<String>();
    DESCRIPTION_CHARACTERS.into_iter().map(whole).find(|list| list.len() <= budget).unwrap_or_else(|| {
        let (mut list, mut lines) = (String::new(), skills.iter().map(|skill| line(skill, 0)).peekable());
        while let Some(line) = lines.next_if(|line| list.len() + line.len() <= budget) {
            list += &line;
        }
        format!("{list}\nand {} more, which can be called by name.", lines.count())
    })
}
