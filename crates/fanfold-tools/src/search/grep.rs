//! Grep.

use std::{
    fmt::Write,
    fs::File,
    io,
    path::Path,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use fanfold_core::Footprint;
use fanfold_workspace::{Found, open_exact};
use globset::GlobSet;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::types::{Types, TypesBuilder};

use super::{MAX_OUTPUT_BYTES, Scope, bounded, invalid_glob, parse_glob};
use crate::{
    arguments::Arguments,
    bounds::Bounds,
    files::{push_line, regular},
    rejection::Rejection,
};

const DEFAULT_LINES: usize = 250;
/// Minified files have lines that would use up all the output.
const MAX_LINE_BYTES: usize = 500;
/// The most that one line, or one file in a multiline search, may take of the memory.
const MAX_BUFFER_BYTES: usize = 64 << 20;
const MAX_CONTEXT_LINES: usize = 1_000;
/// Threads take files in batches, to meet less often at the walk. A search of one batch starts no thread.
const BATCH: usize = 32;
const MAX_THREADS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Files,
    Content,
    Count,
}

struct Query {
    matcher: RegexMatcher,
    searcher: SearcherBuilder,
    mode: Mode,
    /// Lines of output to pass over, and to give after those.
    offset: usize,
    limit: usize,
    has_context: bool,
    included: GlobSet,
    excluded: GlobSet,
    types: Types,
}

pub(crate) async fn grep(
    bounds: &Arc<Bounds>,
    arguments: Arguments<'_>,
    footprint: &mut Footprint,
    cancelled: impl Future<Output = ()>,
) -> Result<String, Rejection> {
    let query = Query::new(arguments)?;
    let root = bounds.for_reading(arguments.optional_text("path")?.unwrap_or("."))?;
    bounds.note_read(&root, footprint);
    Scope::search(bounds, root, cancelled, move |scope| {
        let reports = if scope.root.host.is_dir() {
            query.search_tree(scope)?
        } else {
            let (file, _) = regular(open_exact(&scope.root.host), &scope.show(&scope.root.host))?;
            query.search_file(&mut query.searcher.build(), &file, &scope.root.host, scope).into_iter().collect()
        };
        if reports.is_empty() {
            return Ok("No matches.".into());
        }
        let text = reports.join(if query.has_context { "--\n" } else { "" });
        Ok(bounded(text.lines().skip(query.offset), query.limit, "Narrow the search, or raise head_limit."))
    })
    .await
}

impl Query {
    fn new(arguments: Arguments) -> Result<Self, Rejection> {
        let mode = match arguments.optional_text("output_mode")? {
            None | Some("files_with_matches") => Mode::Files,
            Some("content") => Mode::Content,
            Some("count") => Mode::Count,
            Some(_) => return Err(Rejection::failed("`output_mode` must be files_with_matches, content or count.")),
        };
        let multiline = arguments.flag("multiline")?;
        let matcher = RegexMatcherBuilder::new()
            .case_insensitive(arguments.flag("-i")?)
            .multi_line(true)
            .dot_matches_new_line(multiline)
            .crlf(true)
            .line_terminator((!multiline).then_some(b'\n'))
            .build(arguments.text("pattern")?)
            .map_err(|error| {
                let advice =
                    if error.to_string().contains(r#""\n""#) { " Set multiline to match across lines." } else { "" };
                Rejection::Failed(format!(
                    "The pattern is not valid: {}.{advice}",
                    fanfold_core::excerpt(&error.to_string(), 600)
                ))
            })?;

        let around = arguments.count("-C")?.or(arguments.count("context")?);
        let context = |name| -> Result<usize, Rejection> {
            Ok(arguments.count(name)?.or(around).filter(|_| mode == Mode::Content).unwrap_or(0).min(MAX_CONTEXT_LINES))
        };
        let (before, after) = (context("-B")?, context("-A")?);
        let mut searcher = SearcherBuilder::new();
        searcher.binary_detection(BinaryDetection::quit(0)).heap_limit(Some(MAX_BUFFER_BYTES)).multi_line(multiline);
        searcher.line_number(mode == Mode::Content).before_context(before).after_context(after);

        let globs = arguments.optional_text("glob")?.unwrap_or_default().split_whitespace();
        let globs = globs.flat_map(|glob| glob.split(move |character| character == ',' && !glob.contains('{')));
        Ok(Self {
            matcher,
            searcher,
            mode,
            offset: arguments.count("offset")?.unwrap_or(0),
            limit: arguments.count("head_limit")?.map_or(DEFAULT_LINES, |n| if n == 0 { usize::MAX } else { n }),
            has_context: before + after > 0,
            included: glob_set(globs.clone().filter(|glob| !glob.starts_with('!')))?,
            excluded: glob_set(globs.filter_map(|glob| glob.strip_prefix('!')))?,
            types: arguments.optional_text("type")?.map_or(Ok(Types::empty()), file_type)?,
        })
    }

    /// One report for each file that matches, in path order. Threads take files in that order and finish what they take,
    /// so stopping early still gives the first results.
    fn search_tree(&self, scope: &Scope) -> Result<Vec<String>, Rejection> {
        // A glob may be written from the folder that is searched or from the workspace.
        let from_workspace = scope.root.seen.strip_prefix(&scope.bounds.workspace).unwrap_or(&scope.root.seen);
        let matches = |globs: &GlobSet, path: &Path| {
            !globs.is_empty() && (globs.is_match(path) || globs.is_match(from_workspace.join(path)))
        };
        let wanted = |path: &Path, is_folder| {
            let is_included = || self.included.is_empty() || matches(&self.included, path);
            !matches(&self.excluded, path)
                && (is_folder || is_included() && !self.types.matched(path, false).is_ignore())
        };
        let files = Mutex::new(scope.walk(wanted)?.filter(|found| !found.is_link).enumerate());
        let (lines, bytes) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let next_batch = || -> Vec<(usize, Found)> {
            let is_full = lines.load(Ordering::Relaxed) > self.limit.saturating_add(self.offset)
                || bytes.load(Ordering::Relaxed) > self.most_bytes();
            files
                .lock()
                .ok()
                .filter(|_| !is_full)
                .map(|mut files| files.by_ref().take(BATCH).collect())
                .unwrap_or_default()
        };
        let work = |mut batch: Vec<(usize, Found)>| {
            let (mut searcher, mut reports) = (self.searcher.build(), Vec::new());
            while !batch.is_empty() {
                for (index, found) in batch {
                    let report =
                        found.open().ok().and_then(|file| self.search_file(&mut searcher, &file, &found.path, scope));
                    let Some(report) = report else { continue };
                    lines.fetch_add(report.lines().count(), Ordering::Relaxed);
                    bytes.fetch_add(report.len(), Ordering::Relaxed);
                    reports.push((index, report));
                }
                batch = next_batch();
            }
            reports
        };

        let first = next_batch();
        let threads = if first.len() < BATCH { 1 } else { crate::shell::cores().min(MAX_THREADS) };
        let mut reports = thread::scope(|threads_scope| {
            let others: Vec<_> = (1..threads).map(|_| threads_scope.spawn(|| work(next_batch()))).collect();
            let mut reports = work(first);
            for other in others {
                reports.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            reports
        });
        reports.sort_unstable_by_key(|(index, _)| *index);
        Ok(reports.into_iter().map(|(_, report)| report).collect())
    }

    /// Enough to fill the output after the lines that are passed over, each of which also has a path.
    fn most_bytes(&self) -> usize {
        MAX_OUTPUT_BYTES + self.offset.saturating_mul(4 * MAX_LINE_BYTES).min(MAX_BUFFER_BYTES)
    }

    fn search_file(&self, searcher: &mut Searcher, file: &File, path: &Path, scope: &Scope) -> Option<String> {
        let mut report = Report { query: self, scope, path, shown: None, text: String::new(), matches: 0 };
        let searched = searcher.search_reader(&self.matcher, Stoppable { file, scope }, &mut report);
        Some(match (searched, self.mode) {
            (Err(error), _) => format!("{}[{} was not searched to its end: {error}]\n", report.text, scope.show(path)),
            _ if report.matches == 0 => return None,
            (_, Mode::Files) => scope.show(path) + "\n",
            (_, Mode::Count) => format!("{}:{}\n", scope.show(path), report.matches),
            (_, Mode::Content) => report.text,
        })
    }
}

/// As in an ignore file, a glob with no slash matches a name at any depth.
fn glob_set<'a>(globs: impl Iterator<Item = &'a str>) -> Result<GlobSet, Rejection> {
    let parse = |glob: &str| match glob.trim_end_matches('/') {
        glob if glob.contains('/') => parse_glob(glob.trim_start_matches("./")),
        name => parse_glob(&format!("**/{name}")),
    };
    GlobSet::new(globs.map(parse).collect::<Result<Vec<_>, _>>()?).map_err(invalid_glob)
}

fn file_type(name: &str) -> Result<Types, Rejection> {
    let name = match name {
        "tsx" => "ts",
        "jsx" => "js",
        "rs" => "rust",
        name => name,
    };
    TypesBuilder::new().add_defaults().select(name).build().map_err(|_| {
        Rejection::Failed(format!("`type` {} is not known. Use `glob`, as in *.ext.", fanfold_core::excerpt(name, 40)))
    })
}

/// Lets a cancelled search end in the middle of a huge file.
struct Stoppable<'a> {
    file: &'a File,
    scope: &'a Scope,
}

impl io::Read for Stoppable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.scope.is_stopped() { Ok(0) } else { self.file.read(buffer) }
    }
}

struct Report<'a> {
    query: &'a Query,
    scope: &'a Scope,
    path: &'a Path,
    shown: Option<String>,
    text: String,
    matches: usize,
}

impl Report<'_> {
    /// Returns whether there is room for more.
    fn push(&mut self, number: u64, separator: char, line: &[u8]) -> bool {
        let shown = self.shown.get_or_insert_with(|| self.scope.show(self.path));
        let _ = write!(self.text, "{shown}{separator}{number}{separator}");
        push_line(&mut self.text, line, MAX_LINE_BYTES);
        self.text.len() <= self.query.most_bytes() + MAX_LINE_BYTES
    }
}

impl Sink for Report<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        self.matches += 1;
        Ok(match self.query.mode {
            Mode::Files => false,
            Mode::Count => true,
            Mode::Content => {
                (found.line_number().unwrap_or(1)..).zip(found.lines()).all(|(n, line)| self.push(n, ':', line))
            }
        })
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext) -> io::Result<bool> {
        Ok(self.push(context.line_number().unwrap_or(1), '-', context.bytes()))
    }

    fn context_break(&mut self, _: &Searcher) -> io::Result<bool> {
        self.text.push_str("--\n");
        Ok(true)
    }
}
