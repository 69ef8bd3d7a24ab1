//! `// fanfold-ignore RULE: why`, at the end of a line or on the line above it.

use std::collections::HashSet;

use crate::{Rule, finding::Draft, lines::Lines, tree::Tree};

const DIRECTIVE: &str = "fanfold-ignore";

/// The rules that are silenced, with the line of each.
pub fn silenced(tree: &Tree, lines: &Lines, drafts: &mut Vec<Draft>) -> HashSet<(Rule, usize)> {
    let mut silenced = HashSet::new();
    // Backwards, so that a comment above other comments takes the line that they do.
    let mut below = (0, 0);
    for comment in tree.comments().iter().rev() {
        let (first, next) = (lines.number(comment.span.start), lines.number(comment.span.end) + 1);
        let line = if lines.before(comment.span.start).trim().is_empty() {
            below = (first, if below.0 == next { below.1 } else { next });
            below.1
        } else {
            first
        };
        let Some(rest) = tree.text(comment.content_span()).trim().strip_prefix(DIRECTIVE) else { continue };
        let names = rest.split(':').next().unwrap_or_default().split(',').map(str::trim);
        for name in names {
            match Rule::named(name) {
                Some(rule) => drop(silenced.insert((rule, line))),
                None => {
                    let fix = format!("write `// {DIRECTIVE} RULE: why`; {}", Rule::correction(name));
                    let message = format!("there is no rule `{}`", fanfold_core::excerpt(name, 60));
                    drafts.push(Draft::new(Rule::UnknownRule, comment.span, message, fix));
                }
            }
        }
    }
    silenced
}
