//! Loops that start agents, and that only the agents' answers or the budget can end.

use std::collections::HashSet;

use oxc_ast::{
    AstKind,
    ast::{AssignmentOperator, BinaryOperator, Expression, LogicalOperator, Statement, UnaryOperator},
};
use oxc_semantic::NodeId;
use oxc_span::{GetSpan, Span};

use super::Context;
use crate::{
    Rule,
    finding::Draft,
    tree::{Expr, Tree, member, method},
};

pub fn lint(Context { tree, spending, .. }: &Context, drafts: &mut Vec<Draft>) {
    let counted: HashSet<_> = tree.nodes().filter_map(|kind| stepped(tree, kind)).collect();
    let tests_of_total: Vec<_> = tree.nodes().filter(|kind| tests_total(tree, *kind)).collect();
    for kind in tree.nodes() {
        let (test, body) = match kind {
            AstKind::WhileStatement(it) => (Some(&it.test), &it.body),
            AstKind::DoWhileStatement(it) => (Some(&it.test), &it.body),
            AstKind::ForStatement(it) => (it.test.as_ref(), &it.body),
            _ => continue,
        };
        if !spending.within(body.span()) {
            continue;
        }
        let round = Loop { tree, id: kind.node_id(), body: body.node_id() };
        let conditions = round.conditions(test);
        let is_capped =
            conditions.iter().any(|part| round.is_counter(*part, &counted) && !round.counts_outcomes(*part, test))
                || conditions.iter().any(|part| round.drains_a_list(*part))
                || test.is_some_and(|it| round.works_through_a_list(it) || round.bisects(it) || round.walks(it));
        let budgeted = conditions.iter().any(|part| budget_member(tree, *part).is_some());
        // `if (budget.total && …) break` never ends a loop that has no budget.
        let heeds_total = tests_of_total.iter().any(|total| {
            let both = tree.parent(total.node_id()).as_logical_expression().is_some_and(|it| it.operator.is_and());
            !(both && body.span().contains_inclusive(total.span()))
        });
        let head = test.map_or(Span::sized(kind.span().start, "for".len() as u32), GetSpan::span);
        if is_capped || budgeted && heeds_total {
            continue;
        }
        drafts.push(if budgeted {
            let fix = "count the rounds as well, or begin the loop's test with `budget.total &&`";
            Draft::new(Rule::UnsetBudget, head, "this loop relies on a budget that may not be set", fix)
        } else {
            let fix = "count the rounds, stop at a limit, and report what was left";
            Draft::new(Rule::UncappedLoop, head, "this loop starts agents, and has no limit on its rounds", fix)
        });
    }
}

struct Loop<'t, 'a> {
    tree: &'t Tree<'a>,
    id: NodeId,
    body: NodeId,
}

impl<'a> Loop<'_, 'a> {
    /// Every node of what can end it, and of the constants and functions named there.
    fn conditions(&self, test: Option<Expr<'a>>) -> Vec<AstKind<'a>> {
        let tree = self.tree;
        let leaves = |kind: AstKind| {
            (matches!(kind, AstKind::BreakStatement(_) | AstKind::ReturnStatement(_) | AstKind::ThrowStatement(_))
                || calls_thrower(tree, kind))
                && tree.function_around(kind.node_id()) == tree.function_around(self.id)
        };
        let branches = tree.within(self.body).filter_map(AstKind::as_if_statement);
        let exits = branches.filter(|branch| tree.within(branch.node_id()).any(leaves)).map(|branch| &branch.test);
        let parts: Vec<_> = test.into_iter().chain(exits).flat_map(|test| tree.within(test.node_id())).collect();
        let named = parts.iter().filter_map(|part| tree.resolve(part.as_identifier_reference()?));
        let definitions = named.map(|symbol| tree.declaration(symbol)).filter(|definition| {
            !tree.within(definition.node_id()).any(|kind| matches!(kind, AstKind::AwaitExpression(_)))
        });
        let definitions: HashSet<_> = definitions.map(|definition| definition.node_id()).collect();
        definitions.into_iter().flat_map(|id| tree.within(id)).chain(parts).collect()
    }

    /// A number that is stepped and, unlike a count of dry rounds, not set back.
    fn is_counter(&self, part: AstKind<'a>, counted: &HashSet<&str>) -> bool {
        let text = self.tree.text(part.span());
        if let Some(list) = text.strip_suffix(".length") {
            // One entry for each round.
            return self.changes(list, &["push"]).any(|push| {
                !push.arguments.iter().any(|item| item.is_spread())
                    && self.tree.ancestors(push.node_id()).nth(1).is_some_and(|block| block.node_id() == self.body)
            });
        }
        counted.contains(text)
            && !self.tree.within(self.body).any(|kind| {
                let resets = |it: &oxc_ast::ast::AssignmentExpression| self.tree.text(it.left.span()) == text;
                kind.as_assignment_expression().is_some_and(resets) && stepped(self.tree, kind).is_none()
            })
    }

    /// As `while (dry < 1)` does, where only some rounds step `dry` and the others go round again.
    fn counts_outcomes(&self, counter: AstKind<'a>, test: Option<Expr<'a>>) -> bool {
        let (tree, text) = (self.tree, self.tree.text(counter.span()));
        let is_whole_test = matches!(test, Some(Expression::BinaryExpression(it)) if tree.text(it.left.span()) == text);
        let steps = || tree.within(self.body).filter(|kind| stepped(tree, *kind) == Some(text));
        let leaves = |kind| matches!(kind, AstKind::BreakStatement(_) | AstKind::ReturnStatement(_));
        let is_conditional = |step: AstKind| {
            let mut around = tree.ancestors(step.node_id()).take_while(|kind| kind.node_id() != self.body);
            around.find_map(AstKind::as_if_statement).is_some_and(|branch| !tree.within(branch.node_id()).any(leaves))
        };
        let last = tree.kind(self.body).as_block_statement().and_then(|block| block.body.last());
        is_whole_test
            && steps().count() == 1
            && steps().all(is_conditional)
            && last.is_none_or(|last| !leaves(tree.kind(last.node_id())))
    }

    /// As `while (queue.length)` does if nothing is added, or `while (done.size < tasks.length)`.
    fn works_through_a_list(&self, test: Expr<'a>) -> bool {
        let is_fixed_list = |size| {
            member(size).is_some_and(|(list, name)| matches!(name, "length" | "size") && !self.grows(list.span()))
        };
        match test {
            Expression::LogicalExpression(both) => {
                self.works_through_a_list(&both.left) || self.works_through_a_list(&both.right)
            }
            Expression::BinaryExpression(order) => match order.operator {
                BinaryOperator::LessThan | BinaryOperator::LessEqualThan => is_fixed_list(&order.right),
                _ => is_fixed_list(&order.left),
            },
            _ => is_fixed_list(test),
        }
    }

    /// As `const job = queue.shift(); if (!job) break` does, if nothing is added.
    fn drains_a_list(&self, part: AstKind<'a>) -> bool {
        self.tree.span(self.id).contains_inclusive(part.span())
            && matches!(part.as_call_expression().and_then(method), Some((list, "shift" | "pop")) if !self.grows(list.span()))
    }

    /// As `while (tier) { …; tier = above(tier) }` does: the test moves on from its own last value, whatever agents say.
    fn walks(&self, test: Expr<'a>) -> bool {
        if let Expression::LogicalExpression(both) = test
            && both.operator.is_and()
        {
            return self.walks(&both.left) || self.walks(&both.right);
        }
        let tree = self.tree;
        let is_inside = |node| tree.span(self.id).contains_inclusive(tree.span(node));
        let is_in_body = |node| tree.span(self.body).contains_inclusive(tree.span(node));
        // Each value, with the variable of the test that it comes to be assigned to.
        let (mut pending, mut seen, mut moves) = (vec![(test.node_id(), None)], HashSet::new(), false);
        while let Some((value, tested)) = pending.pop() {
            for part in tree.within(value) {
                let name = match part {
                    AstKind::AwaitExpression(_) => return false,
                    AstKind::IdentifierReference(name) => name,
                    _ => continue,
                };
                let Some(variable) = tree.resolve(name) else { continue };
                if is_in_body(tree.declaration(variable).node_id()) || self.grows(name.span) {
                    return false;
                }
                moves |= tested == Some(variable);
                let tested = tested.or(Some(variable));
                for write in tree.writes(variable).filter(|write| is_inside(*write) && seen.insert((*write, tested))) {
                    let in_every_round = (tree.ancestors(write).take_while(|it| it.node_id() != self.id))
                        .all(|it| it.node_id() == self.body || !is_in_body(it.node_id()) || is_plain_step(it));
                    let Some(step) = tree.parent(write).as_assignment_expression().filter(|_| in_every_round) else {
                        return false;
                    };
                    pending.push((step.right.node_id(), tested));
                }
            }
        }
        moves
    }

    /// As `while (low < high)` does, where a round moves one bound or the other.
    fn bisects(&self, test: Expr<'a>) -> bool {
        let tree = self.tree;
        let bounds: HashSet<_> =
            tree.within(test.node_id()).filter_map(|it| tree.resolve(it.as_identifier_reference()?)).collect();
        let moves = |bound| tree.writes(bound).any(|write| tree.span(self.body).contains_inclusive(tree.span(write)));
        let halves = |kind: AstKind<'a>| {
            kind.as_binary_expression().is_some_and(|it| match it.operator {
                BinaryOperator::Division => tree.number(&it.right) == Some(2.0),
                BinaryOperator::ShiftRight | BinaryOperator::ShiftRightZeroFill => true,
                _ => false,
            })
        };
        bounds.len() == 2 && bounds.into_iter().all(moves) && tree.within(self.body).any(halves)
    }

    fn grows(&self, list: Span) -> bool {
        self.changes(self.tree.text(list), &["push", "unshift", "add"]).next().is_some()
    }

    fn changes(&self, list: &'a str, methods: &[&str]) -> impl Iterator<Item = crate::tree::Call<'a>> {
        self.tree.within(self.body).filter_map(AstKind::as_call_expression).filter(move |call| {
            method(call).is_some_and(|(object, name)| methods.contains(&name) && self.tree.text(object.span()) == list)
        })
    }
}

fn is_plain_step(kind: AstKind) -> bool {
    matches!(kind, AstKind::AssignmentExpression(_) | AstKind::ExpressionStatement(_))
}

/// Whether this calls a helper that ends in a `throw`, as `fail('too many rounds')` may.
fn calls_thrower<'a>(tree: &Tree<'a>, kind: AstKind<'a>) -> bool {
    let Some(helper) = kind.as_call_expression().and_then(|call| tree.function(&call.callee)) else { return false };
    let mut bodies = tree.within(helper).filter_map(AstKind::as_function_body);
    let body = bodies.find(|body| tree.parent(body.node_id()).node_id() == helper);
    body.is_some_and(|body| matches!(body.statements.last(), Some(Statement::ThrowStatement(_))))
}

/// The text of what `n++`, `n += 1` or `n = n + 1` changes.
fn stepped<'a>(tree: &Tree<'a>, kind: AstKind<'a>) -> Option<&'a str> {
    match kind {
        AstKind::UpdateExpression(step) => Some(tree.text(step.argument.span())),
        AstKind::AssignmentExpression(step) => Some(tree.text(step.left.span())).filter(|target| {
            let from_itself =
                matches!(&step.right, Expression::BinaryExpression(it) if tree.text(it.left.span()) == *target);
            step.operator != AssignmentOperator::Assign && !step.operator.is_logical() || from_itself
        }),
        _ => None,
    }
}

fn budget_member<'a>(tree: &Tree<'a>, kind: AstKind<'a>) -> Option<&'a str> {
    let member = kind.as_static_member_expression()?;
    (tree.global(&member.object) == Some("budget")).then(|| member.property.name.as_str())
}

/// Whether this asks if `budget.total` is set, other than to carry on when it is not.
fn tests_total<'a>(tree: &Tree<'a>, kind: AstKind<'a>) -> bool {
    let parent = || tree.ancestors(kind.node_id()).find(|it| !matches!(it, AstKind::ChainExpression(_)));
    budget_member(tree, kind) == Some("total")
        && match parent() {
            Some(AstKind::BinaryExpression(test)) => test.operator.is_equality(),
            Some(AstKind::UnaryExpression(not)) if not.operator == UnaryOperator::LogicalNot => {
                let either = tree.parent(not.node_id()).as_logical_expression();
                !either.is_some_and(|it| {
                    it.operator == LogicalOperator::Or && tree.parent(it.node_id()).is_iteration_statement()
                })
            }
            Some(AstKind::TemplateLiteral(_)) => false,
            _ => true,
        }
}
