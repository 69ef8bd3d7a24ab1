//! How many agents a run takes, by phase and model, and how that grows.

use serde::{Deserialize, Serialize};

/// The lengths that lists are given. The last three double, so that the differences show the power.
pub const LENGTHS: [usize; 4] = [2, 5, 10, 20];

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Shape {
    /// One for each list length that was rehearsed, shortest first.
    pub sizes: Vec<Size>,
    pub rows: Vec<Row>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Size {
    /// Of every list in an agent's answer, and in args that were made up.
    pub list_length: usize,
    pub agents: u64,
    /// The script ran to its end. Otherwise its counts are the least that it would take.
    pub complete: bool,
}

/// The agents of one phase on one model. Each list has an entry for each of [`Shape::sizes`].
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub phase: Option<String>,
    /// As the call, its agent type or config names it.
    pub model: String,
    pub agents: Vec<u64>,
    /// Of all their prompts, in which earlier answers are only placeholders.
    pub prompt_bytes: Vec<u64>,
    /// Some may use tools, and so take many turns.
    pub tools: bool,
    pub growth: Growth,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Growth {
    Fixed,
    /// It grows up to a limit.
    Capped,
    Linear,
    Quadratic,
    /// Faster than that.
    Steep,
    /// Too few lengths ran to their end to tell.
    Unknown,
}

impl Growth {
    pub(crate) fn of(agents: &[u64], sizes: &[Size]) -> Self {
        let complete = sizes.iter().take_while(|size| size.complete).count();
        match agents[..complete] {
            [first, _, ..] if agents.iter().all(|count| *count == first) => Self::Fixed,
            [_, .., before, last] if last <= before => Self::Capped,
            [_, least, middle, most] => match (most - middle) as f64 / middle.saturating_sub(least).max(1) as f64 {
                ..3.2 => Self::Linear,
                ..5.5 => Self::Quadratic,
                _ => Self::Steep,
            },
            _ => Self::Unknown,
        }
    }
}
