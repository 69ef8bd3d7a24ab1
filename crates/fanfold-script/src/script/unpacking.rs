//! Names the destructuring that failed, as in `const { files } = null`.
//!
//! QuickJS gives a pattern no position, and reports the last one before it in the same function.

use oxc_ast::{
    AstKind,
    ast::{Expression, Program, VariableDeclarator},
};
use oxc_ast_visit::Visit;
use oxc_span::GetSpan;
use serde::{Deserialize, Serialize};

/// What QuickJS says of a value that cannot be taken apart.
const COMPLAINTS: [&str; 3] = ["convert undefined or null to object", "'Symbol.iterator' of", "is not iterable"];

/// Everything in a script that takes a value apart, in the order that they start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Unpackings(Vec<Unpacking>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Unpacking {
    /// The start of its function, or of the last call there before it.
    lead: usize,
    start: usize,
    end: usize,
}

/// Whether the script's own code, and not a function of the language's that it called, failed to take a value apart.
pub fn has_failed(message: &str, frames: &str) -> bool {
    COMPLAINTS.iter().any(|it| message.contains(it)) && frames.lines().next().is_some_and(|it| !it.contains("(native)"))
}

impl Unpackings {
    pub fn of(program: &Program) -> Self {
        let mut finder = Finder::default();
        finder.visit_program(program);
        Self(finder.found)
    }

    /// The start of the one that `offset` leads into, or else `offset`.
    pub fn blame(&self, offset: usize) -> usize {
        self.0.iter().find(|it| (it.lead..it.end).contains(&offset)).map_or(offset, |it| it.start.max(offset))
    }
}

#[derive(Default)]
struct Finder {
    found: Vec<Unpacking>,
    lead: usize,
    outer_leads: Vec<usize>,
    cannot_fail: usize,
}

impl<'a> Visit<'a> for Finder {
    fn enter_node(&mut self, kind: AstKind<'a>) {
        let span = kind.span();
        let (start, end) = (span.start as usize, span.end as usize);
        match kind {
            AstKind::Function(_) | AstKind::ArrowFunctionExpression(_) => {
                self.outer_leads.push(std::mem::replace(&mut self.lead, start));
            }
            AstKind::CallExpression(_) => self.lead = start,
            // A literal is never null, and has no position to tell its pattern from the next.
            AstKind::VariableDeclarator(VariableDeclarator {
                init: Some(Expression::ObjectExpression(_) | Expression::ArrayExpression(_)),
                ..
            }) => self.cannot_fail = start,
            _ if start == self.cannot_fail => {}
            AstKind::ObjectPattern(_)
            | AstKind::ArrayPattern(_)
            | AstKind::ObjectAssignmentTarget(_)
            | AstKind::ArrayAssignmentTarget(_) => self.found.push(Unpacking { lead: self.lead, start, end }),
            // These are placed rightly, and must not be blamed on a pattern that follows.
            AstKind::SpreadElement(_) => self.found.push(Unpacking { lead: start, start, end }),
            AstKind::ForOfStatement(statement) => {
                let (start, end) = (statement.right.span().start as usize, statement.right.span().end as usize);
                self.found.push(Unpacking { lead: start, start, end });
            }
            _ => {}
        }
    }

    fn leave_node(&mut self, kind: AstKind<'a>) {
        if matches!(kind, AstKind::Function(_) | AstKind::ArrowFunctionExpression(_)) {
            self.lead = self.outer_leads.pop().unwrap_or_default();
        }
    }
}
