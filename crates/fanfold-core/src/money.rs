//! Tokens and dollars.

use std::{fmt, iter::Sum, ops};

use serde::{Deserialize, Deserializer, Serialize, de::Error};

use crate::is_default;

/// An amount of money, held in billionths of a dollar so that sums are exact, and written as dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "f64", from = "f64")]
pub struct Cost(u64);

impl Cost {
    pub const ZERO: Self = Self(0);

    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    pub fn from_dollars(dollars: f64) -> Self {
        Self((dollars * 1e9).round() as u64)
    }

    pub const fn nanos(self) -> u64 {
        self.0
    }

    pub fn dollars(self) -> f64 {
        self.0 as f64 / 1e9
    }
}

impl From<f64> for Cost {
    fn from(dollars: f64) -> Self {
        Self::from_dollars(dollars)
    }
}

impl From<Cost> for f64 {
    fn from(cost: Cost) -> Self {
        cost.dollars()
    }
}

impl ops::Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl ops::AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// Stops at zero: what is left of a ceiling is never negative.
impl ops::Sub for Cost {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::ZERO, ops::Add::add)
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = if (1..10_000_000).contains(&self.0) { 4 } else { 2 };
        f.pad(&format!("${:.decimals$}", self.dollars()))
    }
}

/// Token counts. `input_tokens` leaves out the tokens read from or written to a cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    #[serde(deserialize_with = "tokens")]
    pub input_tokens: u64,
    #[serde(deserialize_with = "tokens")]
    pub cache_read_tokens: u64,
    #[serde(deserialize_with = "tokens")]
    pub cache_write_tokens: u64,
    #[serde(deserialize_with = "tokens")]
    pub output_tokens: u64,
}

/// Refuses a count that no run could reach, so that sums of those on record cannot overflow.
fn tokens<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    match u64::deserialize(deserializer)? {
        count if count < 1 << 44 => Ok(count),
        count => Err(D::Error::custom(format!("{count} is too many tokens"))),
    }
}

impl Usage {
    /// Every token of the prompt, cached or not.
    pub fn prompt_tokens(&self) -> u64 {
        self.input_tokens + self.cache_read_tokens + self.cache_write_tokens
    }
}

impl ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens += other.input_tokens;
        self.cache_read_tokens += other.cache_read_tokens;
        self.cache_write_tokens += other.cache_write_tokens;
        self.output_tokens += other.output_tokens;
    }
}

/// What one request came to. It settles that request's reservation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Bill {
    pub model: String,
    pub usage: Usage,
    pub cost: Cost,
    /// How many dollars more it would have cost with no cache. Writing to the cache makes it negative.
    #[serde(skip_serializing_if = "is_default")]
    pub cache_saving: f64,
    /// The model has no known price, so `cost` uses the dearest known one.
    #[serde(skip_serializing_if = "is_default")]
    pub estimated: bool,
    /// A subscription covers it, so `cost` is what the same tokens would cost with a key.
    #[serde(skip_serializing_if = "is_default")]
    pub notional: bool,
    /// The request was sent and its end was never seen, so the rest of its reservation may have been spent too.
    #[serde(skip_serializing_if = "is_default")]
    pub lost: bool,
}
