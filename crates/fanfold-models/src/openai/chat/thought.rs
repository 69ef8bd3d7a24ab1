//! Reasoning that a server leaves at the start of a reply's text, where it would pass for the answer.

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";
/// Some models' templates put the opening tag in the prompt, so only this shows where the reasoning ends.
const LONE_CLOSE: &str = "\n</think>\n\n";

/// How many bytes of `text` are reasoning, with its tags and the blank lines after it.
pub fn length(text: &str, is_cut_off: bool) -> usize {
    let answer = if text.trim_start().starts_with(OPEN) {
        text.split_once(CLOSE).map(|(_, answer)| answer).or(is_cut_off.then_some(""))
    } else {
        let is_quoted = |before: &str| before.contains(OPEN) || before.matches("```").count() % 2 == 1;
        text.split_once(LONE_CLOSE).filter(|(before, _)| !is_quoted(before)).map(|(_, answer)| answer)
    };
    answer.map_or(0, |answer| text.len() - answer.trim_start_matches(['\r', '\n']).len())
}

#[test]
fn only_reasoning_at_the_start_is_taken() {
    for (text, is_cut_off, answer) in [
        ("\n<think>Hm.</think>\n\n    code", false, "    code"),
        ("<think>\n\n</think>\n\nEnd it with </think>.", false, "End it with </think>."),
        ("Hm.\n</think>\n\nYes", false, "Yes"),
        ("<think>Hm, and", true, ""),
    ] {
        assert_eq!(&text[length(text, is_cut_off)..], answer);
    }
    for text in ["<think> is a tag", "Use </think>", "As in\n<think>\na\n</think>\n\nb", "```\n</think>\n\n```"] {
        assert_eq!(length(text, false), 0, "{text}");
    }
}
