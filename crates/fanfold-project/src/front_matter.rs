//! Front matter as people write it. Much of it is not YAML, so this reads lines: a key at the margin starts a field, and
//! every other line continues the last one.

/// A Markdown file, split at its front matter.
#[derive(Default)]
pub(crate) struct Document<'a> {
    pub fields: Vec<Field<'a>>,
    pub body: &'a str,
    /// Why the fields cannot be relied on. It follows the file's name.
    pub fault: Option<String>,
}

pub(crate) struct Field<'a> {
    /// As written.
    pub key: &'a str,
    /// From 1.
    pub line: usize,
    /// What follows the key on its line.
    pub inline: &'a str,
    pub continuation: Vec<&'a str>,
}

impl<'a> Document<'a> {
    pub fn parse(markdown: &'a str) -> Self {
        let mut document = Self::default();
        let mut lines = (1..).zip(markdown.split_inclusive('\n'));
        let mut read = 0;
        let mut next_line =
            || lines.next().inspect(|(_, line)| read += line.len()).map(|(n, line)| (n, line.trim_end()));

        let Some((_, opening)) = std::iter::from_fn(&mut next_line).find(|(_, line)| !line.is_empty()) else {
            return document.faulty("is empty".into());
        };
        if !is_fence(opening.trim_start()) {
            return document.faulty("has no front matter; begin it with `---`, `name: …` and `---`".into());
        }
        let mut margin = None;
        loop {
            let Some((number, line)) = next_line() else {
                return document.faulty("has no `---` line to end its front matter".into());
            };
            if is_fence(line.trim_start()) && indent(line) <= indent(opening) {
                break;
            }
            if line.is_empty() || line.trim_start().starts_with('#') {
                continue;
            }
            let at_margin = indent(line) <= *margin.get_or_insert(indent(line));
            match (key_and_value(line).filter(|_| at_margin), document.fields.last_mut()) {
                (Some((key, inline)), _) => {
                    document.fields.push(Field { key, line: number, inline, continuation: Vec::new() });
                }
                (None, Some(field)) => field.continuation.push(line),
                (None, None) => document = document.faulty(format!("line {number}: expected `key: value`")),
            }
        }
        Self { body: &markdown[read..], ..document }
    }

    fn faulty(mut self, fault: String) -> Self {
        self.fault.get_or_insert(fault);
        self
    }
}

impl Field<'_> {
    /// Whether the value is a YAML block of text, which begins with `|` or `>`.
    pub fn is_block(&self) -> bool {
        self.inline.starts_with(['|', '>'])
    }

    /// The whole value, a line at a time.
    pub fn lines(&self) -> impl Iterator<Item = &str> {
        let inline =
            (!self.is_block() && !self.inline.is_empty() && !self.inline.starts_with('#')).then_some(self.inline);
        inline.into_iter().chain(self.continuation.iter().copied())
    }

    /// The value as one word or phrase, without quotes or a comment. `None` if it is empty or null.
    pub fn scalar(&self) -> Option<String> {
        let line = self.lines().next()?.trim();
        let quoted = ['"', '\''].into_iter().find_map(|quote| Some(line.strip_prefix(quote)?.split_once(quote)?.0));
        let value = quoted.or_else(|| line.split(" #").next())?.trim();
        (!["", "~", "null"].contains(&value)).then(|| value.to_owned())
    }

    /// The names in a list, or the keys of a map, without what is nested under them.
    pub fn names(&self) -> Vec<String> {
        let margin = self.lines().map(indent).min();
        let outer = self.lines().filter(|line| Some(indent(line)) == margin);
        let items = outer.flat_map(|line| line.split(" #").take(1)).flat_map(|line| {
            // A colon inside a name, as in `plugin:skill`, has no space after it.
            line.split_once(": ").map_or(line.trim_end_matches(':'), |(key, _)| key).split(',')
        });
        let names = items.map(|item| item.trim_matches(|c: char| c.is_whitespace() || "-[]{}\"'".contains(c)));
        names.filter(|name| !name.is_empty()).map(str::to_owned).collect()
    }
}

pub(crate) fn is_fence(line: &str) -> bool {
    line.len() >= 3 && line.bytes().all(|byte| byte == b'-')
}

/// Splits `key: value`, and the slips `key = value` and `key：value`.
pub(crate) fn key_and_value(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once([':', '=', '：'])?;
    let key = key.trim().trim_matches(['"', '\'']);
    let is_word = key.starts_with(|c: char| c.is_ascii_alphabetic())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_ ".contains(c));
    is_word.then(|| (key, value.trim()))
}

/// One spelling for `maxTurns`, `max_turns`, `max-turns` and `Max turns`.
pub(crate) fn fold(key: &str) -> String {
    key.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}
