//! Results as Markdown, printed as they come.

use crate::meter::Sample;

pub struct Table {
    name: &'static str,
    /// Until the first row, since a table may have none.
    headings: Option<Vec<&'static str>>,
}

impl Table {
    pub fn new(name: &'static str, headings: &[&'static str]) -> Self {
        Self { name, headings: Some(headings.to_vec()) }
    }

    pub fn of_samples(name: &'static str) -> Self {
        Self::new(name, &["Time", "CPU", "Memory", "Disk"])
    }

    /// Measures only if the command line asks for this row.
    pub fn row(&mut self, case: &str, cells: impl FnOnce() -> Vec<String>) {
        let title = format!("{} {case}", self.name);
        if !std::env::args().skip(1).all(|word| word.starts_with('-') || title.contains(&word)) {
            return;
        }
        if let Some(headings) = self.headings.take() {
            println!("\n| {} | {} |\n|---|{}", self.name, headings.join(" | "), "--:|".repeat(headings.len()));
        }
        println!("| {case} | {} |", cells().join(" | "));
    }

    pub fn sample(&mut self, case: &str, sample: impl FnOnce() -> Sample) {
        self.row(case, || {
            let Sample { time, cpu, memory, disk } = sample();
            vec![seconds(time), seconds(cpu), megabytes(memory), megabytes(disk)]
        });
    }
}

pub fn seconds(seconds: f64) -> String {
    if seconds < 1.0 { format!("{} ms", rounded(seconds * 1e3)) } else { format!("{} s", rounded(seconds)) }
}

pub fn megabytes(bytes: f64) -> String {
    format!("{} MB", rounded(bytes / 1e6))
}

pub fn rounded(figure: f64) -> String {
    let decimals = usize::from(figure < 10.0) + usize::from(figure < 1.0);
    format!("{figure:.decimals$}")
}

pub fn thousands(count: usize) -> String {
    if count < 1_000 { count.to_string() } else { format!("{},{:03}", thousands(count / 1_000), count % 1_000) }
}
