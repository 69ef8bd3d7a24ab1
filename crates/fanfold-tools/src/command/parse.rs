//! Taking a command line apart into the simple commands that it runs.

use tree_sitter::{Node, Parser};

/// Stands in a word for what only the running shell can know. No command holds one, and only `*` fits it.
pub(crate) const UNKNOWN: char = '\0';
/// Keeps hostile nesting from overflowing the stack. Each `&&` is a level.
const MAX_DEPTH: usize = 200;

/// Where one of these is taken for a program, as after `time`, the grammar has lost the line's structure.
const KEYWORDS: [&str; 14] =
    ["if", "then", "elif", "else", "fi", "for", "while", "until", "do", "done", "case", "esac", "function", "}"];

/// How much of a line can be told beforehand, from the most to the least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Shape {
    /// Simple commands, joined by `&&`, `||`, `|` and `;`.
    #[default]
    Flat,
    /// Also substitutions, groups and conditions.
    Nested,
    /// Also what sets or evaluates variables, and so can change what a name runs.
    Intricate,
    /// The parser failed, or may have read it differently from bash.
    Unclear,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Word {
    /// Without its quotes.
    pub text: String,
    pub source: String,
    /// The shell may put file names, or a home folder, in its place.
    pub is_pattern: bool,
}

impl Word {
    pub fn is_known(&self) -> bool {
        !self.is_pattern && !self.text.contains(UNKNOWN)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Redirect {
    /// With its descriptor, as in `2>`.
    pub operator: String,
    pub target: Word,
    pub source: String,
}

/// One simple command.
#[derive(Clone, Debug, Default)]
pub(crate) struct Part {
    /// The operator before it.
    pub joiner: &'static str,
    pub assignments: Vec<Word>,
    pub words: Vec<Word>,
    pub redirects: Vec<Redirect>,
}

#[derive(Debug, Default)]
pub(crate) struct Line {
    pub parts: Vec<Part>,
    pub shape: Shape,
}

impl Line {
    pub fn parse(text: &str) -> Self {
        let mut parser = Parser::new();
        let tree = parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok().and_then(|()| parser.parse(text, None));
        let mut reader = Reader { text, line: Self::default(), joiner: None, latest: None };
        match tree.as_ref().map(|tree| tree.root_node()) {
            Some(root) => {
                let is_whole = !root.has_error() && is_blank(&text[..root.start_byte()]);
                reader.suspect(!is_whole || !is_blank(&text[root.end_byte()..]) || text.contains(UNKNOWN));
                reader.visit(root, 0);
            }
            None => reader.suspect(true),
        }
        reader.line
    }
}

struct Reader<'a> {
    text: &'a str,
    line: Line,
    joiner: Option<&'static str>,
    /// The part that a redirection belongs to.
    latest: Option<usize>,
}

impl<'a> Reader<'a> {
    fn source(&self, node: Node) -> &'a str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    fn widen(&mut self, shape: Shape) {
        self.line.shape = self.line.shape.max(shape);
    }

    fn suspect(&mut self, is_unclear: bool) {
        self.widen(if is_unclear { Shape::Unclear } else { Shape::Flat });
    }

    fn visit(&mut self, node: Node, depth: usize) {
        if depth > MAX_DEPTH {
            return self.suspect(true);
        }
        let children: Vec<_> = node.children(&mut node.walk()).collect();
        self.check(node, &children);
        match node.kind() {
            "command" => return self.command(&children, depth),
            "file_redirect" => self.redirect(node, &children),
            "heredoc_redirect" => {
                self.widen(Shape::Intricate);
                let more: Vec<_> =
                    node.children_by_field_name("argument", &mut node.walk()).map(|it| self.word(it)).collect();
                self.latest_part().words.extend(more);
            }
            "&&" | "||" | "|" => self.joiner = ["&&", "||", "|"].into_iter().find(|it| *it == node.kind()),
            "&"
            | "|&"
            | "subshell"
            | "command_substitution"
            | "process_substitution"
            | "negated_command"
            | "if_statement"
            | "elif_clause"
            | "else_clause"
            | "while_statement"
            | "do_group" => {
                self.widen(Shape::Nested);
            }
            "compound_statement" if self.source(node).starts_with('{') => self.widen(Shape::Nested),
            "expansion" if children.len() == 3 => {}
            "program"
            | "list"
            | "pipeline"
            | "redirected_statement"
            | "comment"
            | "command_name"
            | "word"
            | "number"
            | "string"
            | "string_content"
            | "raw_string"
            | "concatenation"
            | "simple_expansion"
            | "variable_name"
            | "special_variable_name"
            | "file_descriptor" => {}
            _ if node.is_named() => self.widen(Shape::Intricate),
            _ => {}
        }
        let outer = self.latest;
        children.into_iter().for_each(|child| self.visit(child, depth + 1));
        if node.kind().ends_with("_substitution") {
            self.latest = outer;
        }
    }

    /// Looks for the places where the grammar is known to part from bash.
    fn check(&mut self, node: Node, children: &[Node]) {
        let source = self.source(node);
        let mut gaps = children.windows(2).filter_map(|pair| self.text.get(pair[0].end_byte()..pair[1].start_byte()));
        let is_unclear = match node.kind() {
            "command" | "file_redirect" | "redirected_statement" => {
                let runs_on = |gap: &str| gap.replace("\\\n", "").contains('\n');
                let is_simple = node.kind() == "command";
                let splits_word = |pair: &[Node]| {
                    is_simple && pair[0].end_byte() == pair[1].start_byte() && !pair[1].kind().ends_with("_redirect")
                };
                gaps.any(|gap| !is_blank(gap) || runs_on(gap)) || children.windows(2).any(splits_word)
            }
            "concatenation" => gaps.any(|gap| !gap.is_empty()),
            "simple_expansion" => source.trim_start().contains(char::is_whitespace),
            "heredoc_start" => source.contains(['$', '`']),
            "comment" => !self.text[..node.start_byte()].chars().next_back().is_none_or(|last| " \t\n;".contains(last)),
            "command_substitution" => {
                source.trim_start().starts_with('`') && source.contains('\\') || gaps.any(|gap| !is_blank(gap))
            }
            "command_name" => KEYWORDS.contains(&source),
            "word" if !is_in_expansion(node) => {
                unescaped(source).contains([' ', '\t', '\n', '`', ';', '&', '|', '(', '\'', '"'])
            }
            "word" | "string_content" | "regex" | "extglob_pattern" => hides_command(source),
            "heredoc_redirect" => {
                let of_kind = |kind| children.iter().find(|child| child.kind() == kind);
                let is_quoted = of_kind("heredoc_start").is_some_and(|it| self.source(*it).contains(['\'', '"', '\\']));
                of_kind("heredoc_body").filter(|_| !is_quoted).is_some_and(|body| {
                    let text = unescaped(self.source(*body));
                    let is_found = |child: &Node| child.kind() == "command_substitution";
                    let found = body.children(&mut body.walk()).filter(is_found).count();
                    text.contains('`') || text.matches("$(").count() > found
                })
            }
            // These hold text that is not all in their children.
            "string" | "heredoc_body" | "expansion" => false,
            _ => gaps.any(|gap| !is_blank(gap)),
        };
        self.suspect(is_unclear);
    }

    fn command(&mut self, children: &[Node], depth: usize) {
        let index = self.line.parts.len();
        self.line.parts.push(Part { joiner: self.joiner.take().unwrap_or(";"), ..Part::default() });
        for &child in children {
            self.latest = Some(index);
            match child.kind() {
                "variable_assignment" => {
                    let word = self.word(child);
                    self.line.parts[index].assignments.push(word);
                    child.children(&mut child.walk()).for_each(|inner| self.visit(inner, depth + 1));
                    continue;
                }
                "file_redirect" | "herestring_redirect" | "subshell" | "comment" => {}
                _ => {
                    let word = self.word(child);
                    self.line.parts[index].words.push(word);
                }
            }
            self.visit(child, depth + 1);
        }
        self.latest = Some(index);
    }

    /// The grammar takes any arguments that follow a redirection for more of its target.
    fn redirect(&mut self, node: Node, children: &[Node]) {
        let targets: Vec<_> = node.children_by_field_name("destination", &mut node.walk()).collect();
        let ends = targets.first().map_or((node.end_byte(), node.end_byte()), |it| (it.start_byte(), it.end_byte()));
        let up_to = |end| self.text.get(node.start_byte()..end).unwrap_or_default().trim().to_owned();
        let mut words = targets.iter().map(|target| self.word(*target)).collect::<Vec<_>>().into_iter();
        let closes = children.iter().any(|child| child.kind().ends_with("&-"));
        let target = if closes { Word::default() } else { words.next().unwrap_or_default() };
        let redirect = Redirect { operator: up_to(ends.0), target, source: up_to(ends.1) };
        let part = self.latest_part();
        part.redirects.push(redirect);
        part.words.extend(words);
    }

    fn latest_part(&mut self) -> &mut Part {
        let index = self.latest.unwrap_or_else(|| {
            self.line.parts.push(Part::default());
            self.line.parts.len() - 1
        });
        &mut self.line.parts[index]
    }

    fn word(&self, node: Node) -> Word {
        let mut word = Word { source: self.source(node).to_owned(), ..Word::default() };
        self.spell(node, &mut word);
        // Braces with a list or a range in them become several words.
        let is_bare = !matches!(node.kind(), "string" | "raw_string");
        let braced = word.text.split_once('{').filter(|(_, rest)| is_bare && rest.contains('}'));
        if braced.is_some_and(|(_, rest)| rest.contains(',') || rest.contains("..")) && word.is_pattern {
            word.text.insert(0, UNKNOWN);
        }
        word.is_pattern &= word.text != "{}";
        word
    }

    fn spell(&self, node: Node, word: &mut Word) {
        let source = self.source(node);
        match node.kind() {
            "command_name" | "concatenation" | "variable_assignment" => {
                node.children(&mut node.walk()).for_each(|child| self.spell(child, word));
            }
            "raw_string" => word.text.push_str(source.trim_matches('\'')),
            "string" => {
                let (mut from, mut cursor) = (node.start_byte() + 1, node.walk());
                let literal =
                    |from, to| unescape(self.text.get(from..to).unwrap_or_default(), |c| "$`\"\\".contains(c));
                for child in node.named_children(&mut cursor).filter(|child| child.kind() != "string_content") {
                    word.text.extend([literal(from, child.start_byte()), UNKNOWN.into()]);
                    from = child.end_byte();
                }
                word.text.push_str(&literal(from, node.end_byte().saturating_sub(1)));
            }
            "word" | "number" | "variable_name" | "=" | "==" if node.child_count() == 0 && !source.contains('$') => {
                word.is_pattern |= unescaped(source).contains(['*', '?', '[', '{']) || source.starts_with('~');
                word.text.push_str(&unescape(source, |_| true));
            }
            _ => word.text.push(UNKNOWN),
        }
    }
}

/// Whether bash too sees only a break between words here.
fn is_blank(gap: &str) -> bool {
    let rest = gap.replace("\\\n", "");
    rest.chars().all(|character| " \t\n".contains(character)) && (gap.is_empty() || !rest.is_empty())
}

fn is_in_expansion(word: Node) -> bool {
    let mut outer = std::iter::successors(word.parent(), Node::parent);
    outer.find(|node| node.kind() != "concatenation").is_some_and(|node| node.kind() == "expansion")
}

fn hides_command(source: &str) -> bool {
    let text = unescaped(source);
    text.contains('`') || text.contains("$(")
}

/// Only those characters that no backslash precedes.
fn unescaped(source: &str) -> String {
    let mut characters = source.chars();
    std::iter::from_fn(|| {
        loop {
            match characters.next()? {
                '\\' => _ = characters.next(),
                character => return Some(character),
            }
        }
    })
    .collect()
}

fn unescape(source: &str, is_special: impl Fn(char) -> bool) -> String {
    let (mut text, mut characters) = (String::new(), source.chars());
    while let Some(character) = characters.next() {
        match (character == '\\').then(|| characters.next()).flatten() {
            None => text.push(character),
            Some('\n') => {}
            Some(next) if is_special(next) => text.push(next),
            Some(next) => text.extend([character, next]),
        }
    }
    text
}
