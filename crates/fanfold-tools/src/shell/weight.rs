//! Keeping builds from swamping the machine. It guesses, so no bound may rest on it.

use std::sync::LazyLock;

use tokio::sync::{Semaphore, SemaphorePermit};

#[rustfmt::skip]
const CHEAP: &[&str] = &[
    ":", "[", "[[", "awk", "basename", "cat", "cd", "chmod", "cmp", "column", "comm", "cp", "cut", "date", "df", "diff",
    "dirname", "done", "echo", "esac", "exit", "export", "false", "fi", "file", "find", "for", "git", "grep", "head", "id",
    "jq", "ln", "ls", "mkdir", "mktemp", "mv", "nl", "od", "printenv", "printf", "pwd", "read", "readlink", "realpath",
    "rg", "rm", "rmdir", "sed", "seq", "set", "sleep", "sort", "stat", "tail", "tee", "test", "touch", "tr", "tree",
    "true", "type", "uname", "uniq", "wait", "wc", "which", "whoami",
];
/// These only lead up to the program that does the work.
#[rustfmt::skip]
const PREAMBLE: &[&str] = &[
    "!", "{", "}", "if", "then", "elif", "else", "while", "until", "do", "time", "timeout", "env", "command", "xargs",
];
/// With one of these, `find` or `git` can run anything.
const DELEGATING: [&str; 5] = ["-exec", "-execdir", "bisect", "foreach", "gc"];

/// For the whole process, however many workspaces it has.
static SLOTS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(cores()));

pub(crate) fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// Waits for a core, unless the command is cheap.
pub(super) async fn admit(command: &str) -> Option<SemaphorePermit<'static>> {
    if is_cheap(command) { None } else { SLOTS.acquire().await.ok() }
}

pub(super) fn is_cheap(command: &str) -> bool {
    simple_commands(command).iter().all(|simple| {
        let is_preamble = |word: &&str| {
            PREAMBLE.contains(word) || word.contains('=') || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
        };
        let mut words = simple.split_whitespace().skip_while(is_preamble);
        words.next().is_none_or(|program| CHEAP.contains(&program)) && !words.any(|word| DELEGATING.contains(&word))
    })
}

/// Splits at operators and substitutions. What is quoted becomes `_`.
fn simple_commands(command: &str) -> Vec<String> {
    let (mut finished, mut current, mut outer) = (Vec::new(), String::new(), Vec::new());
    let (mut quote, mut previous) = (None, ' ');
    let mut characters = command.chars().peekable();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => _ = characters.next(),
            (_, '(') if quote.is_none() || previous == '$' => outer.push((std::mem::take(&mut current), quote.take())),
            (None, ')') => {
                let (resumed, open) = outer.pop().unwrap_or_default();
                finished.push(std::mem::replace(&mut current, resumed));
                quote = open;
            }
            (Some(_), '`') => finished.push("_".into()),
            (Some(_), _) => {}
            (None, '\'' | '"') => {
                quote = Some(character);
                current.push('_');
            }
            (None, '&') if previous == '>' || characters.peek() == Some(&'>') => {}
            (None, ';' | '|' | '&' | '\n' | '`') => finished.push(std::mem::take(&mut current)),
            (None, _) => current.push(character),
        }
        previous = character;
    }
    finished.extend(outer.into_iter().map(|(unclosed, _)| unclosed).chain([current]));
    finished
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_cheap_only_if_every_part_is() {
        for cheap in [
            "git log --oneline | head -5 2>&1",
            "cd src && grep -rn 'a|make; b' . | wc -l",
            "LC_ALL=C sleep 600",
            r#"for f in $(ls); do echo "$(basename "$f") (x)"; done"#,
            "find . -name '*.rs' | xargs -n 1 wc -l",
        ] {
            assert!(is_cheap(cheap), "{cheap}");
        }
        for heavy in [
            "cargo test",
            "ls && make",
            r#"echo "$(npm test)""#,
            "echo `make`",
            "ls | xargs cc",
            "find . -exec cc {} +",
            "timeout 5 ./ls",
        ] {
            assert!(!is_cheap(heavy), "{heavy}");
        }
    }
}
