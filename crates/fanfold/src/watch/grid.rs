//! Rows of aligned cells, which give up their lesser columns on a narrow screen.

use ratatui::{
    style::Modifier,
    text::{Line, Span},
};

use super::{look, text::fit};

const POINTER: &str = "❯ ";
const POINTER_WIDTH: usize = 2;
/// From this width on, columns are set further apart.
const ROOMY: usize = 100;

#[derive(Clone, Copy)]
pub struct Column {
    title: &'static str,
    width: usize,
    /// Its share of the room that is left over.
    stretch: usize,
    right: bool,
    /// It is left out of a grid that is narrower than this.
    from: usize,
}

impl Column {
    pub const fn left(title: &'static str, width: usize) -> Self {
        Self { title, width, stretch: 0, right: false, from: 0 }
    }

    pub const fn right(title: &'static str, width: usize) -> Self {
        Self { right: true, ..Self::left(title, width) }
    }

    pub const fn stretching(title: &'static str, stretch: usize) -> Self {
        Self { stretch, ..Self::left(title, 0) }
    }

    pub const fn needing(self, from: usize) -> Self {
        Self { from, ..self }
    }
}

pub struct Grid<const N: usize> {
    columns: [Option<Column>; N],
    gap: usize,
}

impl<const N: usize> Grid<N> {
    pub fn new(columns: [Column; N], width: u16) -> Self {
        let width = usize::from(width);
        let gap = if width >= ROOMY { 2 } else { 1 };
        let mut columns = columns.map(|column| Some(column).filter(|column| width >= column.from));
        let fixed: usize = columns.iter().flatten().map(|column| column.width + gap).sum();
        let mut spare = (width + gap).saturating_sub(fixed + POINTER_WIDTH);
        let mut shares: usize = columns.iter().flatten().map(|column| column.stretch).sum();
        for column in columns.iter_mut().flatten().filter(|column| column.stretch > 0) {
            column.width = spare * column.stretch / shares;
            (spare, shares) = (spare - column.width, shares - column.stretch);
        }
        Self { columns, gap }
    }

    pub fn heading(&self) -> Line<'static> {
        self.row(self.columns.map(|column| Line::from(Span::styled(column.map_or("", |it| it.title), look::DIM))), None)
    }

    /// `pointer` is for the row of the cursor, and says whether keys go to this grid.
    pub fn row(&self, cells: [Line<'static>; N], pointer: Option<bool>) -> Line<'static> {
        let mut spans = vec![match pointer {
            Some(true) => Span::styled(POINTER, look::ACTIVE.bold()),
            Some(false) => Span::styled(POINTER, look::DIM),
            None => blank(POINTER_WIDTH),
        }];
        for (column, cell) in self.columns.iter().zip(cells) {
            let Some(column) = column else { continue };
            let cell = fit(cell, column.width);
            let padding = column.width.saturating_sub(cell.width());
            let before = if column.right { padding } else { 0 };
            spans.extend([blank(before)].into_iter().chain(cell.spans).chain([blank(padding - before + self.gap)]));
        }
        if pointer == Some(true) {
            spans.iter_mut().for_each(|span| span.style = span.style.remove_modifier(Modifier::DIM).bold());
        }
        Line::from(spans)
    }
}

fn blank(width: usize) -> Span<'static> {
    Span::raw(" ".repeat(width))
}
