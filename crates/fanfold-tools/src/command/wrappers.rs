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
    "noglob", "parallel", "setsid", "strace", "sudo", "taskset", "unshare", "watch",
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
    /// One of these commands, which are made up as it runs.
    Built([Vec<Word>; 2]),
}

impl Inner<'_> {
    fn anything() -> Self {
        Self::Guesses(Vec::new(), vec![UNKNOWN.into()])
    }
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
        "xargs" => xargs(arguments),
        "env" if splits_string(arguments) => Inner::anything(),
        "." | "source" if arguments.iter().find(|word| word.text != "--").is_some_and(is_stream) => Inner::anything(),
        _ if SHELLS.contains(&name) => shell(arguments),
        _ if wrapper.is_some() || OPAQUE.contains(&name) => match wrapper.and_then(|it| it.command(arguments)) {
            Some(command) => Inner::Command(command),
            None => {
                let takes_lines = ["flock", "parallel", "watch"].contains(&name);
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
    let is_option = |word: &Word| word.text.starts_with(['-', '+']);
    let mut start = 0;
    while let Some(option) = arguments.get(start).filter(|word| is_option(word)) {
        start += 1 + match option.text.strip_prefix("--") {
            Some(name) => usize::from(["rcfile", "init-file", "emulate"].contains(&name)),
            None => option.text.matches(['o', 'O']).count(),
        };
    }
    let (options, script) = (&arguments[..start.min(arguments.len())], arguments.get(start));
    match (arguments, arguments.iter().position(|word| has_flag(word, 'c'))) {
        ([flag, script], _) if flag.text == "-c" && script.is_known() => Inner::Script(&script.text),
        ([only], _) if only.text == "--version" => Inner::Nothing,
        // It reads its commands from its input.
        _ if options.iter().any(|word| is_stream(word) || has_flag(word, 's') || has_flag(word, UNKNOWN)) => {
            Inner::anything()
        }
        (_, flag) if flag.is_none_or(|flag| flag > start) && script.is_none_or(is_stream) => Inner::anything(),
        (_, Some(flag)) => {
            // Shells differ on whether `-o` takes the next word.
            let next = arguments[flag..].iter().find(|word| !is_option(word));
            let mut lines: Vec<_> = script.into_iter().chain(next).map(|word| word.text.clone()).collect();
            lines.dedup();
            Inner::Guesses(Vec::new(), lines)
        }
        _ => Inner::Nothing,
    }
}

/// Whether a script may be no file, but text that the line itself supplies.
fn is_stream(script: &Word) -> bool {
    let name = base_name(script);
    script.text.ends_with(UNKNOWN)
        || ["/dev/", "/proc/"].iter().any(|folder| script.text.starts_with(folder))
        || name == "stdin"
        || name.parse::<u32>().is_ok()
}

/// Whether `env` is given `-S`, which makes a command of a string by rules of its own.
fn splits_string(arguments: &[Word]) -> bool {
    let mut texts = arguments.iter().map(|word| word.text.as_str());
    while let Some(option) = texts.next().and_then(|text| text.strip_prefix('-')) {
        let (splits, takes_value) = match option.strip_prefix('-') {
            Some(name) => (name.starts_with('s'), name.starts_with(['a', 'c', 'u']) && !name.contains('=')),
            None => {
                let rest = option.trim_start_matches(['0', 'i', 'v']);
                (rest.starts_with(['S', UNKNOWN]), ["a", "C", "P", "u"].contains(&rest))
            }
        };
        if splits {
            return true;
        }
        if takes_value {
            texts.next();
        }
    }
    false
}

/// Its input goes in the place of a marker, or else at the end of the command.
fn xargs(arguments: &[Word]) -> Inner<'_> {
    const VALUED: [&str; 6] = ["arg-file", "delimiter", "max-args", "max-chars", "max-procs", "process-slot-var"];
    let (mut words, mut marker) = (arguments.iter().peekable(), None);
    while let Some(option) = words.next_if(|word| word.text.starts_with('-')).map(|word| &word.text[1..]) {
        if let Some(long) = option.strip_prefix('-') {
            let (name, value) = long.split_once('=').unwrap_or((long, "{}"));
            if name.starts_with('r') {
                marker = Some(value);
            } else if !long.is_empty() && VALUED.iter().any(|valued| valued.starts_with(long)) {
                words.next();
            }
        } else if let Some(at) = option.find(|letter| letter == UNKNOWN || "adEeIiJLlnPRSs".contains(letter)) {
            let (letter, attached) = option[at..].split_at(1);
            let value = match (letter, attached) {
                _ if letter.starts_with(UNKNOWN) => return Inner::anything(),
                ("e" | "i" | "l", "") => Some("{}"),
                (_, "") => words.next().map(|word| word.text.as_str()),
                _ => Some(attached),
            };
            marker = value.filter(|_| "IiJ".contains(letter)).or(marker);
        }
    }
    let fill = |word: &Word| match marker.filter(|marker| word.text.contains(marker)) {
        Some(marker) => Word { text: word.text.replace(marker, &UNKNOWN.to_string()), ..word.clone() },
        None => word.clone(),
    };
    let command: Vec<_> = words.map(fill).collect();
    if command.is_empty() {
        return Inner::Nothing;
    }
    let input = Word { text: UNKNOWN.into(), source: "…".into(), is_pattern: false };
    let extended = command.iter().cloned().chain([input]).collect();
    Inner::Built([command, extended])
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
