//! Offsets to lines and back, without reading the script again for each of thousands of findings.

use fanfold_core::Location;
use fanfold_script::Script;
use oxc_span::Span;

use crate::Place;

/// More of a line than a snippet shows, in bytes.
const WINDOW: usize = 600;

pub struct Lines<'s> {
    script: &'s Script,
    starts: Vec<usize>,
}

impl<'s> Lines<'s> {
    pub fn of(script: &'s Script) -> Self {
        Self { script, starts: fanfold_script::line_starts(&script.source).collect() }
    }

    /// From 1.
    pub fn number(&self, offset: u32) -> usize {
        self.starts.partition_point(|start| *start <= offset as usize)
    }

    /// What precedes `offset` on its line.
    pub fn before(&self, offset: u32) -> &'s str {
        &self.script.source[self.starts[self.number(offset) - 1]..offset as usize]
    }

    /// Of a line and a column in bytes, both from 1.
    pub fn offset(&self, (line, column): (usize, usize)) -> u32 {
        let start = self.starts.get(line.saturating_sub(1)).copied().unwrap_or_default();
        self.script.source.floor_char_boundary(start + column.saturating_sub(1)) as u32
    }

    /// `None` if it is in another script.
    pub fn offset_of(&self, location: &Location) -> Option<u32> {
        let start = *self.starts.get(location.line as usize - 1).filter(|_| location.file == self.script.file)?;
        let (column, _) = self.script.source[start..].char_indices().nth(location.column as usize - 1)?;
        Some((start + column) as u32)
    }

    pub fn place(&self, span: Span) -> Place {
        let (source, before, at) = (&self.script.source, self.before(span.start), span.start as usize);
        let from = source.floor_char_boundary(at - before.len().min(WINDOW));
        let near = fanfold_script::locate(&self.script.file, &source[from..], at - from);
        Place {
            start: Location {
                line: self.number(span.start) as u32,
                column: before.chars().count() as u32 + 1,
                ..*near
            },
            length: span.source_text(source).chars().take_while(|c| !matches!(c, '\n' | '\r')).count().max(1),
        }
    }
}
