//! Programs that run another command.

use super::parse::{UNKNOWN, Word};

struct Wrapper {
    name: &'static str,
    /// Options that stand alone, and those that take a value.
    switches: &'static str,
    valued: &'static str,
    /// How many words come between the options and the command.
    operands: usize,
}

/// These change nothing about what the command can do, so a rule that allows the command allows them.
#[rustfmt::skip]
const TRANSPARENT: [Wrapper; 7] = [
    Wrapper { name: "timeout", switches: "-v --verbose --foreground --preserve-status", valued: "-k -s --kill-after --signal", operands: 1 },
    Wrapper { name: "nice", switches: "", valued: "-n --adjustment", operands: 0 },
    Wrapper { name: "stdbuf", switches: "", valued: "-i -o -e", operands: 0 },
    Wrapper { name: "time", switches: "-p", valued: "", operands: 0 },
    Wrapper { name: "nohup", switches: "", valued: "", operands: 0 },
    Wrapper { name: "command", switches: "", valued: "", operands: 0 },
    Wrapper { name: "env", switches: "", valued: "", operands: 0 },
];

/// Any of their arguments may be where the command starts.
#[rustfmt::skip]
const OPAQUE: &[&str] = &[
    "!", "{", "builtin", "busybox", "caffeinate", "chroot", "chrt", "coproc", "doas", "exec", "flock", "ionice", "ltrace",
    "noglob", "parallel", "setsid", "strace", "sudo", "taskset", "unshare", "watch", "xargs",
];
const SHELLS: [&str; 6] = ["sh", "bash", "dash", "zsh", "ksh", "ash"];
const INTERPRETERS: [&str; 11] = [".", "source", "python", "node", "deno", "bun", "tsx", "ruby", "perl", "php", "lua"];

pub(super) enum Inner<'a> {
    Nothing,
    /// Exactly this command.
    Command(&'a [Word]),
    /// Exactly this line, in a shell with no options of note.
    Script(&'a str),
    /// One of these commands or lines, perhaps.
    Guesses(Vec<&'a [Word]>, Vec<String>),
}

/// A program's name without its folder.
pub(crate) fn base_name(word: &Word) -> &str {
    word.text.rsplit('/').next().unwrap_or_default()
}

/// Whether it runs the files that it is given.
pub(crate) fn is_interpreter(program: &Word) -> bool {
    let name = base_name(program);
    let unversioned = name.trim_end_matches(|character: char| character.is_ascii_digit() || character == '.');
    SHELLS.contains(&name) || INTERPRETERS.contains(&name) || INTERPRETERS.contains(&unversioned)
}

pub(super) fn inner(words: &[Word]) -> Inner<'_> {
    let Some((program, arguments)) = words.split_first() else { return Inner::Nothing };
    let name = base_name(program);
    let texts = || arguments.iter().map(|word| word.text.as_str());
    let wrapper = TRANSPARENT.iter().find(|wrapper| wrapper.name == name);
    match name {
        "command" if texts().next().is_some_and(|first| ["-v", "-V"].contains(&first)) => Inner::Nothing,
        "eval" => Inner::Guesses(Vec::new(), vec![texts().collect::<Vec<_>>().join(" ")]),
        "trap" => Inner::Guesses(Vec::new(), texts().map(str::to_owned).collect()),
        "find" => {
            let starts = (1..arguments.len())
                .filter(|at| ["-exec", "-execdir", "-ok", "-okdir"].contains(&arguments[at - 1].text.as_str()));
            Inner::Guesses(starts.map(|at| &arguments[at..]).collect(), Vec::new())
        }
        _ if SHELLS.contains(&name) => shell(arguments),
        _ if wrapper.is_some() || OPAQUE.contains(&name) => match wrapper.and_then(|it| it.command(arguments)) {
            Some(command) => Inner::Command(command),
            None => {
                let takes_lines = ["env", "flock", "parallel", "watch"].contains(&name);
                let lines = texts().filter(|text| takes_lines && text.contains(' ') && !is_assignment(text));
                // Past the first word that can only be a program, an unknown one is an argument.
                let is_program = |at: &usize| {
                    let is_plain = |word: &Word| !word.text.starts_with('-') && !is_assignment(&word.text);
                    is_plain(&arguments[*at]) && (arguments[*at].is_known() || !arguments[..*at].iter().any(is_plain))
                };
                let commands = (0..arguments.len()).filter(is_program).map(|at| &arguments[at..]);
                Inner::Guesses(commands.collect(), lines.map(str::to_owned).collect())
            }
        },
        _ => Inner::Nothing,
    }
}

fn shell(arguments: &[Word]) -> Inner<'_> {
    let has_flag =
        |word: &Word, flag| word.text.strip_prefix('-').is_some_and(|it| !it.starts_with('-') && it.contains(flag));
    let operands = || arguments.iter().filter(|word| !word.text.starts_with(['-', '+']));
    match arguments {
        [flag, script] if flag.text == "-c" && script.is_known() => Inner::Script(&script.text),
        _ if arguments.iter().any(|word| has_flag(word, 'c') || has_flag(word, UNKNOWN)) => {
            Inner::Guesses(Vec::new(), operands().map(|word| word.text.clone()).collect())
        }
        [only] if only.text == "--version" => Inner::Nothing,
        // It reads its commands from its input.
        _ if operands().next().is_none() || arguments.first().is_some_and(|word| has_flag(word, 's')) => {
            Inner::Guesses(Vec::new(), vec![UNKNOWN.into()])
        }
        _ => Inner::Nothing,
    }
}

fn is_assignment(text: &str) -> bool {
    text.split_once('=').is_some_and(|(name, _)| name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_'))
}

impl Wrapper {
    /// `None` unless every word before the command is understood.
    fn command<'a>(&self, mut words: &'a [Word]) -> Option<&'a [Word]> {
        let all = words;
        while let Some(option) = words.first().map(|word| &word.text).filter(|text| text.starts_with('-')) {
            let is_attached =
                |name: &str| option.strip_prefix(name).is_some_and(|it| name.len() == 2 || it.starts_with('='));
            let length = match () {
                () if self.valued.split_whitespace().any(|name| name == option) => 2,
                () if self.switches.split_whitespace().any(|name| name == option) => 1,
                () if self.valued.split_whitespace().any(is_attached) => 1,
                () => return None,
            };
            words = words.get(length..)?;
        }
        let command = words.get(self.operands..)?;
        let is_understood = all[..all.len() - command.len()].iter().all(Word::is_known);
        (is_understood && !is_assignment(&command.first()?.text)).then_some(command)
    }
}
