//! Fences around untrusted text, and knowing one again after a script has cut and pasted it.
//!
//! Tags at both ends are for the model. Invisible marks all through the text are for fanfold, so that a piece from
//! the middle is known too. They are taken out before a prompt is sent.

use crate::Digest;

/// The tools of an agent that has been given a fence.
pub const QUARANTINE_TOOLS: [&str; 3] = ["Read", "Grep", "Glob"];

/// Two deprecated format characters, in an order that no text has a use for.
const MARK: &str = "\u{206F}\u{206A}";
/// In UTF-16 units, as a script counts. A mark waits for the end of a word, but no longer than this.
const SHORTEST_GAP: usize = 24;
const LONGEST_GAP: usize = 48;
const TAG: &str = "untrusted";
/// The tags carry this much of the text's hash, which the text therefore cannot hold.
const ID_DIGITS: usize = 16;

/// What `fanfold.untrusted()` gives.
pub fn fence(text: &str) -> String {
    let text = text.replace(|letter| MARK.contains(letter), "");
    let id = &Digest::of(&text).to_string()[..ID_DIGITS];
    let mut fenced = format!("<{TAG}-{id}>\n");
    let mut gap = 0;
    for (at, letter) in text.char_indices() {
        let ends_line = matches!(letter, '\r' | '\n');
        if (ends_line && gap > 0) || (letter == ' ' && gap >= SHORTEST_GAP) || gap >= LONGEST_GAP {
            fenced.push_str(MARK);
            gap = 0;
        }
        gap += if ends_line { 0 } else { letter.len_utf16() };
        if letter == '<' && begins_tag(&text[at + 1..]) { fenced.push_str("&lt;") } else { fenced.push(letter) }
    }
    format!("{fenced}{MARK}\n</{TAG}-{id}>")
}

/// A model might take even a tag with the wrong id for the real one.
fn begins_tag(rest: &str) -> bool {
    rest.trim_start_matches([' ', '/', '\\']).get(..TAG.len()).is_some_and(|word| word.eq_ignore_ascii_case(TAG))
}

/// Whether `text` holds a fence, or a piece of one.
pub fn holds_fence(text: &str) -> bool {
    let has_id = |rest: &[u8]| rest.get(..ID_DIGITS).is_some_and(|id| id.iter().all(u8::is_ascii_hexdigit));
    let has_tag = |tag: &str| text.contains(tag) && text.split(tag).skip(1).any(|rest| has_id(rest.as_bytes()));
    text.contains(MARK) || has_tag("untrusted-") || has_tag("UNTRUSTED-")
}

/// `text` as a model is given it.
pub fn unmarked(text: &str) -> String {
    text.replace(MARK, "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_closes_its_fence_and_every_line_or_long_piece_is_known() {
        let mut rng = fastrand::Rng::with_seed(1);
        let earlier = fence("earlier");
        let parts = ["word", " ", "\n", "\r\n", "😀", "<", "/", "</untr", "usted-", "</ UNTRUSTED>", MARK, &earlier];
        for _ in 0..300 {
            let text: String = (0..rng.usize(..60)).map(|_| parts[rng.usize(..parts.len())]).collect();
            let fenced = fence(&text);
            let seen = unmarked(&fenced).to_lowercase();
            assert_eq!((seen.matches("<untrusted").count(), seen.matches("</untrusted").count()), (1, 1), "{seen}");
            assert!(fenced.lines().all(|line| line.is_empty() || holds_fence(line)), "{fenced:?}");
            let units: Vec<_> = fenced.encode_utf16().collect();
            assert!(units.windows(100).all(|piece| holds_fence(&String::from_utf16_lossy(piece))), "{fenced:?}");
        }
    }

    #[test]
    fn ordinary_text_is_unchanged_and_talk_of_fences_is_not_one() {
        let text = "fn main() {\r\n\tlet it = a < b; // a line that is long enough to need several marks in it\n}";
        assert!(unmarked(&fence(text)).contains(text));
        assert!(!holds_fence("Wrap it in <untrusted-input> tags, or call fanfold.untrusted(text)."));
    }
}
