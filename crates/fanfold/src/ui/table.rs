//! Columns that line up whatever the script or colour of their cells.

use console::measure_text_width;

use super::Paint;

pub struct Table {
    rows: Vec<Vec<String>>,
}

impl Table {
    /// With no headings, it has no heading row.
    pub fn new(paint: Paint, headings: &[&str]) -> Self {
        let headings = headings.iter().map(|heading| paint.dim(&heading.to_uppercase())).collect::<Vec<_>>();
        Self { rows: if headings.is_empty() { Vec::new() } else { vec![headings] } }
    }

    /// The cells are already cleaned.
    pub fn row(&mut self, cells: Vec<String>) {
        self.rows.push(cells);
    }

    pub fn lines(&self) -> Vec<String> {
        let columns = self.rows.iter().map(Vec::len).max().unwrap_or(0);
        let width = |column| {
            self.rows
                .iter()
                .filter_map(|row: &Vec<String>| row.get(column))
                .map(|cell: &String| measure_text_width(cell))
                .max()
        };
        let widths: Vec<_> = (0..columns).map(|column: usize| width(column).unwrap_or(0)).collect();
        let line = |row: &Vec<String>| {
            let cells = row.iter().zip(&widths).filter(|(_, width)| **width > 0);
            let padded =
                cells.map(|(cell, width)| format!("{cell}{:pad$}", "", pad = width + 2 - measure_text_width(cell)));
            padded.collect::<String>().trim_end().to_owned()
        };
        self.rows.iter().map(line).collect()
    }

    pub fn render(&self) -> String {
        self.lines().join("\n")
    }
}
