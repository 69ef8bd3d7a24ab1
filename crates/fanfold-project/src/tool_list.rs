//! The value of `tools` or `disallowedTools`: a YAML list in either style, or names with commas between them.

use fanfold_core::{TOOLS, excerpt};

use crate::{front_matter::Field, names::is_typo_of};

pub(crate) enum ToolList {
    /// The key has no value.
    Blank,
    All,
    /// Names, and rules such as `Bash(git diff *)`.
    These(Vec<String>),
}

impl ToolList {
    /// Fails on anything that is not plainly a list of tools: the words of "all but Bash" would name the wrong ones.
    pub fn read(field: &Field) -> Result<Self, String> {
        let text = field.lines().collect::<Vec<_>>().join("\n");
        let items = items(&text)?;
        let phrase = items.join(",").to_lowercase();
        match &*phrase {
            "" if text.trim_start().starts_with('[') => Ok(Self::These(Vec::new())),
            "" | "~" | "null" => Ok(Self::Blank),
            "none" => Ok(Self::These(Vec::new())),
            "all" | "all tools" | "inherit" => Ok(Self::All),
            _ if items.iter().any(|item| item == "*") => Ok(Self::All),
            _ => {
                let tools: Vec<_> = items.iter().map(|item| tools(item)).collect::<Result<_, _>>()?;
                Ok(Self::These(tools.concat()))
            }
        }
    }
}

/// Fails on a rule that was meant to withhold a tool, and would withhold none.
pub(crate) fn check_withholds(rule: &str) -> Result<(), String> {
    let name = name_of(rule).to_lowercase();
    let run_together = || name.split(['/', '.']).filter(|part| *part != name).find_map(known);
    match TOOLS.into_iter().find(|tool| is_typo_of(&name, &tool.to_lowercase())).or_else(run_together) {
        Some(meant) => Err(format!("holds `{rule}`, which is not a tool; did you mean `{meant}`?")),
        None if name.contains(char::is_whitespace) => Err(not_a_tool(rule)),
        None => Ok(()),
    }
}

fn not_a_tool(item: &str) -> String {
    format!("holds `{}`, which is not a tool; write a list such as `Read, Grep`", excerpt(item, 60))
}

/// Splits at commas and line ends, dropping YAML's marks. Inside parentheses every character is the rule's own.
fn items(text: &str) -> Result<Vec<String>, String> {
    let mut items = Vec::new();
    let mut item = String::new();
    let mut depth = 0_usize;
    let text = text.replace("\\\"", "\"");
    let mut characters = text.chars().chain(['\n']);
    while let Some(c) = characters.next() {
        match c {
            '(' => depth += 1,
            ')' => depth = depth.checked_sub(1).ok_or("has a `)` that nothing opens")?,
            _ if depth > 0 => {}
            '"' | '\'' | '[' | ']' => continue,
            '-' if item.trim().is_empty() => continue,
            ',' | '\n' | '#' => {
                if c == '#' {
                    characters.find(|&c| c == '\n');
                }
                items.extend((!item.trim().is_empty()).then(|| item.trim().to_owned()));
                item.clear();
                continue;
            }
            _ => {}
        }
        item.push(c);
    }
    if depth == 0 { Ok(items) } else { Err("has a `(` that nothing closes".into()) }
}

/// One tool, or several known ones with spaces between them.
fn tools(item: &str) -> Result<Vec<String>, String> {
    let mut depth = 0;
    let words = item.split(|c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0 && c.is_whitespace()
    });
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    // Another program's tool, such as `Team Wiki`. Its name grants nothing here.
    if words.iter().all(|word| word.chars().all(char::is_alphanumeric) && known(word).is_none()) {
        return Ok(vec![item.to_owned()]);
    }
    let understood = words.iter().all(|word| {
        let name = name_of(word);
        let well_formed = !name.is_empty()
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-*./".contains(c))
            && (name == *word || word.ends_with(')'));
        well_formed && (words.len() == 1 || known(name).is_some() || name.starts_with("mcp__"))
    });
    if !understood {
        return Err(not_a_tool(item));
    }
    let respell = |word: &str| {
        let name = name_of(word);
        format!("{}{}", known(name).unwrap_or(name), &word[name.len()..])
    };
    Ok(words.into_iter().map(respell).collect())
}

fn name_of(rule: &str) -> &str {
    rule.split_once('(').map_or(rule, |(name, _)| name)
}

fn known(name: &str) -> Option<&'static str> {
    TOOLS.into_iter().find(|tool| tool.eq_ignore_ascii_case(name))
}
