//! Names the loop that a script hung in.
//!
//! QuickJS notices a hang just after jumping back to a loop's start, and then reports the last place that it has a
//! position for, which is no earlier than the last statement that made a call.

use oxc_ast::ast::{CallExpression, Program, Statement};
use oxc_ast_visit::{Visit, walk};
use oxc_span::GetSpan;
use serde::{Deserialize, Serialize};

/// In the order that they start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Loops(Vec<Loop>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Loop {
    /// The start of the last statement before it that makes a call.
    lead: usize,
    start: usize,
    end: usize,
}

impl Loops {
    pub fn of(program: &Program) -> Self {
        let mut finder = Finder::default();
        finder.visit_program(program);
        Self(finder.loops)
    }

    /// The start of the loop that `offset` leads into, or else `offset`.
    pub fn blame(&self, offset: usize) -> usize {
        let inside = self.0.iter().rfind(|it| (it.start..it.end).contains(&offset));
        let next = self.0.iter().find(|it| (it.lead..it.start).contains(&offset));
        next.filter(|next| inside.is_none_or(|inside| next.start < inside.end)).map_or(offset, |next| next.start)
    }
}

#[derive(Default)]
struct Finder {
    loops: Vec<Loop>,
    lead: usize,
}

impl<'a> Visit<'a> for Finder {
    fn visit_statement(&mut self, statement: &Statement<'a>) {
        let (lead, start, end) = (self.lead, statement.span().start as usize, statement.span().end as usize);
        if statement.is_iteration_statement() {
            self.loops.push(Loop { lead, start, end });
        }
        walk::walk_statement(self, statement);
        // A function's declaration is hoisted, so nothing runs in its place.
        self.lead = if matches!(statement, Statement::FunctionDeclaration(_)) { lead } else { self.lead.min(start) };
    }

    fn visit_call_expression(&mut self, call: &CallExpression<'a>) {
        self.lead = call.span.start as usize;
        walk::walk_call_expression(self, call);
    }
}
