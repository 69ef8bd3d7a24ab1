//! Seeded damage to good input, for testing what parses it.

use std::{
    env,
    panic::{AssertUnwindSafe, catch_unwind},
    time::{Duration, Instant},
};

use fastrand::Rng;
use serde_json::{Value, json};

/// A search stops once it has this many failures to show.
const MOST_FAILURES: usize = 5;

/// What parsers trip on: delimiters, escapes, line ends, characters of several bytes or whose case changes their length.
#[rustfmt::skip]
const PIECES: &[&str] = &[
    "\"", "'", "`", "\\", "(", ")", "[", "]", "{", "}", "<", ">", "${", "$(", "*", "**", "?", "!", "#", "/", "..", "~", ",",
    ":", ";", "=", "|", "&", "@", "-", "---", " ", "\t", "\n", "\r", "\r\n", "\0", "\u{1b}", "\u{a0}", "\u{2028}", "\u{3000}",
    "\u{feff}", "é", "İ", "ẞ", "：", "😀", "\\u{", "\\ud800", "null", "true", "0", "-1", "1e308", "1e999", "nan", "inf",
    "4294967295", "9223372036854775807", "18446744073709551615",
];

/// Calls `case` for `rounds` seeds, and panics with the seed and the input of each call that does.
///
/// `FANFOLD_FUZZ_SCALE` multiplies the rounds, and `FANFOLD_FUZZ_SEED` is the first seed.
#[track_caller]
pub fn fuzz(rounds: u32, mut case: impl FnMut(&mut Mutator)) {
    let setting = |name| env::var(name).ok().map(|text| text.parse::<f64>().expect("a number"));
    let first = setting("FANFOLD_FUZZ_SEED").unwrap_or(0.0) as u64;
    let rounds = (f64::from(rounds) * setting("FANFOLD_FUZZ_SCALE").unwrap_or(1.0)).ceil() as u64;
    let (mut failures, mut slowest) = (Vec::new(), (Duration::ZERO, first));
    for seed in first..first + rounds {
        let (mut mutator, began) = (Mutator { rng: Rng::with_seed(seed), made: Vec::new() }, Instant::now());
        if catch_unwind(AssertUnwindSafe(|| case(&mut mutator))).is_err() {
            failures.push(format!("seed {seed}: {:.2000}", format!("{:?}", mutator.made)));
            if failures.len() == MOST_FAILURES {
                break;
            }
        }
        slowest = slowest.max((began.elapsed(), seed));
    }
    assert!(failures.is_empty(), "these failed:\n{}", failures.join("\n"));
    eprintln!("{rounds} rounds, of which seed {} took longest: {:?}", slowest.1, slowest.0);
}

pub struct Mutator {
    pub rng: Rng,
    /// For the report of a failure.
    made: Vec<String>,
}

impl Mutator {
    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.rng.usize(..items.len())]
    }

    /// One of `corpus`, with a few spans cut, repeated or replaced.
    pub fn text(&mut self, corpus: &[&str]) -> String {
        let mut text = (*self.pick(corpus)).to_owned();
        for _ in 0..self.edits() {
            self.edit_text(&mut text, corpus);
        }
        self.made.push(text.clone());
        text
    }

    /// Changes a few parts of `value`. A part may also be replaced by one of `corpus`.
    pub fn json(&mut self, value: &mut Value, corpus: &[Value]) {
        for _ in 0..self.edits() {
            let donor = self.pick(corpus);
            let donated = donor.pointer(&self.place(donor)).expect("a place in it").clone();
            let place = self.place(value);
            self.edit_json(value.pointer_mut(&place).expect("a place in it"), donated);
        }
        self.made.push(value.to_string());
    }

    /// Loses, repeats, moves or changes a few of `messages`.
    pub fn messages(&mut self, messages: &mut Vec<Value>) {
        let corpus = messages.clone();
        for _ in 0..self.edits() {
            let [at, to] = [(); 2].map(|()| self.rng.usize(..messages.len()));
            match self.rng.u8(..6) {
                0 if messages.len() > 1 => drop(messages.remove(at)),
                1 => messages.insert(to, messages[at].clone()),
                2 => messages.swap(at, to),
                _ => self.json(&mut messages[at], &corpus),
            }
        }
    }

    /// Overwrites a few spans of a file, or cuts it short.
    pub fn bytes(&mut self, bytes: &mut Vec<u8>) {
        for _ in 0..self.edits() {
            // Most of a database's page is often empty.
            let used: Vec<_> = (0..bytes.len()).filter(|at| bytes[*at] != 0).collect();
            let Some(start) = self.rng.choice(used) else { return };
            let end = bytes.len().min(start + self.pick(&[1, 1, 4, 64, 4096]));
            match self.rng.u8(..8) {
                0 => bytes.truncate(start),
                1 | 2 => bytes[start..end].fill(0),
                _ => self.rng.fill(&mut bytes[start..end]),
            }
        }
    }

    /// Mostly one, since input that is nearly right gets furthest.
    fn edits(&mut self) -> usize {
        *self.pick(&[1, 1, 1, 2, 2, 3, 6])
    }

    fn span(&mut self, text: &str) -> std::ops::Range<usize> {
        let start = text.floor_char_boundary(self.rng.usize(..=text.len()));
        let longest = *self.pick(&[0, 2, 8, 40]);
        start..text.floor_char_boundary(start + self.rng.usize(..=longest))
    }

    fn edit_text(&mut self, text: &mut String, corpus: &[&str]) {
        let (span, donor) = (self.span(text), *self.pick(corpus));
        match self.rng.u8(..16) {
            0 => text.truncate(span.start),
            1..=3 => text.replace_range(span, ""),
            4 => text.insert_str(span.start, &text[span].repeat(*self.pick(&[1, 3, 300]))),
            5 => text.insert_str(span.start, &self.pick(PIECES).repeat(*self.pick(&[2, 300]))),
            6..=8 => text.replace_range(span, &donor[self.span(donor)]),
            9..=11 => text.insert_str(span.start, self.pick(PIECES)),
            // A whole word, so that the syntax around it survives.
            _ => {
                let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
                let start = text[..span.start].trim_end_matches(is_word).len();
                let end = text.len() - text[span.start..].trim_start_matches(is_word).len();
                let words: Vec<_> = donor.split(|letter| !is_word(letter)).collect();
                text.replace_range(start..end, if self.rng.bool() { self.pick(&words) } else { self.pick(PIECES) });
            }
        }
    }

    /// A JSON pointer to any part of `value`.
    fn place(&mut self, value: &Value) -> String {
        fn gather(value: &Value, here: String, places: &mut Vec<String>) {
            let keys = value.as_object().into_iter().flatten();
            let keys = keys.map(|(key, part)| (key.replace('~', "~0").replace('/', "~1"), part));
            let items = value.as_array().into_iter().flatten().enumerate().map(|(at, part)| (at.to_string(), part));
            keys.chain(items).for_each(|(step, part)| gather(part, format!("{here}/{step}"), places));
            places.push(here);
        }
        let mut places = Vec::new();
        gather(value, String::new(), &mut places);
        self.pick(&places).clone()
    }

    fn edit_json(&mut self, value: &mut Value, donated: Value) {
        let numbers = json!([0, 1, 2, 7, -1, 0.5, 1e308, -1e308, u32::MAX, i64::MAX, i64::MIN, u64::MAX]);
        let keeps_type = self.rng.u8(..4) > 0;
        match value {
            Value::Bool(truth) if keeps_type => *truth ^= true,
            Value::Number(_) if keeps_type => *value = numbers[self.rng.usize(..12)].clone(),
            Value::String(text) if keeps_type => match donated {
                Value::String(other) if self.rng.bool() => *text = other,
                _ => self.edit_text(text, PIECES),
            },
            Value::Array(items) if keeps_type => match self.rng.usize(..=items.len()) {
                at if at < items.len() && self.rng.bool() => drop(items.remove(at)),
                at => items.insert(at, donated),
            },
            Value::Object(fields) if keeps_type => match donated {
                Value::Object(more) => fields.extend(more),
                _ => drop(self.rng.choice(fields.keys()).cloned().map(|key| fields.remove(&key))),
            },
            _ => *value = self.pick(&[json!(null), json!(""), json!(-1), json!([]), json!({}), donated]).clone(),
        }
    }
}
