//! Finding `@path` in Markdown.

use pulldown_cmark::{Event, Parser, Tag};

/// What follows each `@` that starts a word, outside code and comments. Most are not files, but handles and the like.
pub(crate) fn mentions(markdown: &str) -> Vec<String> {
    if !markdown.contains('@') {
        return Vec::new();
    }
    let quoted = Parser::new(markdown).into_offset_iter().filter(|(event, range)| match event {
        Event::Code(_) | Event::Start(Tag::CodeBlock(_)) => true,
        Event::InlineHtml(_) | Event::Start(Tag::HtmlBlock) => markdown[range.clone()].trim_start().starts_with("<!--"),
        _ => false,
    });
    let mut quoted = quoted.map(|(_, range)| range).peekable();
    let mut found = Vec::new();
    let mut read_to = 0;
    for (at, _) in markdown.match_indices('@') {
        while quoted.next_if(|range| range.end <= at).is_some() {}
        let starts_word = markdown[..at].chars().next_back().is_none_or(|c| c.is_whitespace() || "([*".contains(c));
        if at >= read_to && starts_word && !quoted.peek().is_some_and(|range| range.contains(&at)) {
            let word = word(&markdown[at + 1..]);
            read_to = at + word.len();
            let path = word.split(['#', ']']).next().unwrap_or(word).trim_end_matches(|c| ".,;:!?)*\"'".contains(c));
            found.extend((!path.is_empty()).then(|| path.replace("\\ ", " ")));
        }
    }
    found
}

/// Up to the first space that has no backslash before it.
fn word(text: &str) -> &str {
    let ends = |&(index, c): &(usize, char)| c.is_whitespace() && !(c == ' ' && text[..index].ends_with('\\'));
    text.char_indices().find(ends).map_or(text, |(index, _)| &text[..index])
}
