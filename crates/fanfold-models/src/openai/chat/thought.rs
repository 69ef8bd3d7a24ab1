//! Reasoning that a server leaves at the start of a reply's text, where it would pass for the answer.

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

/// How many bytes of `text` are reasoning, with its tags and the blank lines after it. Only a block that opens the reply
/// counts: what comes before a lone closing tag may as well be the answer.
pub fn length(text: &str, is_cut_off: bool) -> usize {
    if !text.trim_start().starts_with(OPEN) {
        return 0;
    }
    let answer = text.split_once(CLOSE).map(|(_, answer)| answer).or(is_cut_off.then_some(""));
    answer.map_or(0, |answer| text.len() - answer.trim_start_matches(['\r', '\n']).len())
}

#[test]
fn only_reasoning_at_the_start_is_taken() {
    for (text, is_cut_off, answer) in [
        ("\n<think>Hm.</think>\n\n    code", false, "    code"),
        ("<think>\n\n</think>\n\nEnd it with </think>.", false, "End it with </think>."),
        ("Close it with\n</think>\n\nand go on.", false, "Close it with\n</think>\n\nand go on."),
        ("<think>Hm, and", true, ""),
    ] {
        assert_eq!(&text[length(text, is_cut_off)..], answer);
    }
    for text in ["<think> is a tag", "Use </think>", "As in\n<think>\na\n</think>\n\nb", "```\n</think>\n\n```"] {
        assert_eq!(length(text, false), 0, "{text}");
    }
}
