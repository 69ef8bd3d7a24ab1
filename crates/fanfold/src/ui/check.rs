//! What `check` found, in words. With [`Paint::PLAIN`] they are fit to give to a model.

use std::collections::HashSet;

use console::measure_text_width;
use fanfold_check::{Finding, Growth, Place, Report, Shape};
use fanfold_core::Level;

use super::{Paint, Table, clean, clean_line, diagnostic, format::count, text::hanging};

pub fn report(paint: Paint, report: &Report) -> String {
    let made_up = report.made_up_args.iter().map(|args| {
        format!("no args were given, so the rehearsals made some up: {}", fanfold_core::excerpt(&args.to_string(), 200))
    });
    let notes: Vec<_> = made_up.chain(report.notes.clone()).map(|note| diagnostic::note(paint, &note)).collect();
    let parts =
        [findings(paint, &report.findings), shape(paint, &report.shape), notes.join("\n"), verdict(paint, report)];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// A reason and a fix are given once, where several findings share them.
pub fn findings(paint: Paint, findings: &[Finding]) -> String {
    let mut explained = HashSet::new();
    let shown = findings.iter().map(|it| finding(paint, it, explained.insert((it.rule, &it.fix))));
    shown.collect::<Vec<_>>().join("\n\n")
}

fn finding(paint: Paint, finding: &Finding, explain: bool) -> String {
    let (severity, colour): (_, fn(Paint, &str) -> String) =
        if finding.severity == Level::Error { ("error", Paint::bad) } else { ("warning", Paint::warn) };
    let mut marks = vec![(&finding.place, colour(paint, &underline(&finding.place, "^")))];
    marks.extend(
        finding
            .cause
            .iter()
            .map(|cause| (&cause.place, paint.active(&format!("{} {}", underline(&cause.place, "-"), cause.message)))),
    );
    marks.sort_by_key(|(place, _)| place.start.line);
    let width = marks.iter().map(|(place, _)| place.start.line.to_string().len()).max().unwrap_or_default();
    let margin = |left: &str, bar: &str| paint.dim(&format!("{left:>width$} {bar}"));

    let heading = colour(paint, &format!("{severity}[{}]:", finding.rule.name()));
    let mut lines = vec![
        format!("{heading} {}", paint.bold(&hanging(&finding.message, 2))),
        format!("{:width$}{} {}", "", paint.dim("-->"), clean(&finding.place.start.to_string())),
    ];
    let mut above: Option<&Place> = None;
    for (place, mark) in marks {
        if above.is_some_and(|above| above.start.line + 1 < place.start.line) {
            lines.push(paint.dim("..."));
        }
        if above
            .is_none_or(|above| (above.start.line, &above.start.snippet) != (place.start.line, &place.start.snippet))
        {
            let code = diagnostic::code(&place.start.snippet);
            lines.push(format!("{} {code}", margin(&place.start.line.to_string(), "|")).trim_end().to_owned());
        }
        lines.push(format!("{} {mark}", margin("", "|")));
        above = Some(place);
    }
    if explain {
        lines.push(format!("{} {} {}", margin("", "="), paint.bold("why:"), finding.reason));
        lines.push(format!("{} {} {}", margin("", "="), paint.bold("fix:"), hanging(&finding.fix, width + 8)));
    }
    lines.join("\n")
}

fn underline(Place { start, length }: &Place, stroke: &str) -> String {
    let mut characters = start.snippet.chars();
    let mut width = |count| measure_text_width(&diagnostic::code(&characters.by_ref().take(count).collect::<String>()));
    " ".repeat(width(start.snippet_offset as usize)) + &stroke.repeat(width(*length).max(1))
}

/// Empty if no rehearsal started an agent.
pub fn shape(paint: Paint, Shape { sizes, rows }: &Shape) -> String {
    if rows.is_empty() {
        return String::new();
    }
    // A run that lists do not change needs one column.
    let varies = rows.iter().any(|row| row.agents.iter().any(|agents| *agents != row.agents[0]));
    let sizes = &sizes[..if varies { sizes.len() } else { 1 }];
    let heading = |size: &fanfold_check::Size| if varies { format!("n={}", size.list_length) } else { "agents".into() };
    let cell =
        |(agents, size): (u64, &fanfold_check::Size)| format!("{agents}{}", if size.complete { "" } else { "+" });

    let mut table = Table::new(paint, &[]);
    let headings = ["phase".into(), "model".into()].into_iter().chain(sizes.iter().map(heading));
    table.row(headings.chain(varies.then(|| "growth".into())).map(|heading: String| paint.dim(&heading)).collect());
    for row in rows {
        let names = [clean_line(row.phase.as_deref().unwrap_or("-"), 40), clean_line(&row.model, 40)];
        let counts = row.agents.iter().copied().zip(sizes).map(cell);
        table.row(names.into_iter().chain(counts).chain(varies.then(|| growth(paint, row.growth))).collect());
    }
    if rows.len() > 1 {
        let totals = sizes.iter().map(|size| paint.bold(&cell((size.agents, size))));
        table.row([paint.bold("all"), String::new()].into_iter().chain(totals).collect());
    }
    let title = if varies { "Agents in a rehearsal where each list has n items" } else { "Agents in a rehearsal" };
    let caveat = if sizes.iter().all(|size| size.complete) { "" } else { " (+: it stopped before the end)" };
    format!("{}{caveat}\n  {}", paint.bold(title), table.lines().join("\n  "))
}

fn growth(paint: Paint, growth: Growth) -> String {
    match growth {
        Growth::Fixed => "fixed".into(),
        Growth::Capped => "capped".into(),
        Growth::Linear => "with n".into(),
        Growth::Quadratic => paint.warn("with n²"),
        Growth::Steep => paint.bad("faster than n²"),
        Growth::Unknown => String::new(),
    }
}

fn verdict(paint: Paint, report: &Report) -> String {
    let found = match (report.count(Level::Error), report.count(Level::Warning)) {
        (0, 0) => paint.good("No findings"),
        (0, warnings) => paint.warn(&count(warnings, "warning")),
        (errors, 0) => paint.bad(&count(errors, "error")),
        (errors, warnings) => {
            format!("{}, {}", paint.bad(&count(errors, "error")), paint.warn(&count(warnings, "warning")))
        }
    };
    format!("{found} · {} · nothing spent", count(report.rehearsals, "rehearsal"))
}
