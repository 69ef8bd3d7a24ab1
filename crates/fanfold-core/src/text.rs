//! Text as people save it, and as views show it.

/// Decodes a text file, dropping a byte order mark. Returns `None` for bytes that are not UTF-8, or UTF-16 with a mark.
pub fn decode_text(bytes: &[u8]) -> Option<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    (!malformed).then(|| text.into_owned())
}

/// The start of `text` on one line, in at most `limit` characters.
pub fn excerpt(text: &str, limit: usize) -> String {
    let mut characters = text.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1);
    let mut line: String = characters.by_ref().take(limit).collect();
    if characters.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn excerpts_are_one_bounded_line() {
        assert_eq!(excerpt("  Review\n\n this ", 11), "Review this");
        assert_eq!(excerpt("日本語のラベル", 4), "日本語…");
    }

    #[test]
    fn byte_order_marks_are_honoured() {
        assert_eq!(decode_text(b"\xEF\xBB\xBFhi").as_deref(), Some("hi"));
        assert_eq!(decode_text(b"\xFF\xFEh\0i\0").as_deref(), Some("hi"));
        assert_eq!(decode_text(b"caf\xE9"), None);
    }
}
