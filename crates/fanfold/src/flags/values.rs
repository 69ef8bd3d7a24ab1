//! The values that flags take.

use std::{path::PathBuf, time::Duration};

use fanfold_core::{Cost, Effort, Tolerance};

fn amount(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|amount: &f64| amount.is_finite() && *amount >= 0.0)
}

pub fn dollars(text: &str) -> Result<Cost, &'static str> {
    amount(text.trim_start_matches('$')).map(Cost::from_dollars).ok_or("give dollars, such as 5 or 0.50")
}

pub fn count(text: &str) -> Result<u64, &'static str> {
    let scaled = |suffix: [char; 2], scale: f64| Some(amount(text.strip_suffix(suffix)?)? * scale);
    let count = scaled(['k', 'K'], 1e3).or_else(|| scaled(['m', 'M'], 1e6)).map(|count| count.round() as u64);
    count.or_else(|| text.parse().ok()).ok_or("give a whole number, such as 2000, 500k or 1.5m")
}

pub fn effort(text: &str) -> Result<Effort, &'static str> {
    serde_json::from_value(text.into()).map_err(|_| "give low, medium, high, xhigh or max")
}

pub fn tolerance(text: &str) -> Result<Tolerance, &'static str> {
    match text.strip_suffix('%') {
        Some(percent) => amount(percent).filter(|percent| *percent <= 100.0).map(Tolerance::Percent),
        None => text.parse().ok().map(Tolerance::Count),
    }
    .ok_or("give a number of agents, such as 2, or a share up to 100%, such as 5%")
}

pub fn folder(text: &str) -> Result<PathBuf, String> {
    let path = std::fs::canonicalize(text).map_err(|error| format!("{error}; create the folder first"))?;
    if path.is_dir() { Ok(path) } else { Err("it is not a folder".into()) }
}

/// Only the name is taken, because settings are stored in the journal and a value may be a secret.
pub fn variable_name(text: &str) -> Result<String, &'static str> {
    let is_name = !text.is_empty() && !text.contains('=');
    is_name.then(|| text.to_owned()).ok_or("give the name alone, and set its value in the environment")
}

pub fn age(text: &str) -> Result<Duration, &'static str> {
    let units = [("s", 1), ("m", 60), ("h", 3_600), ("d", 86_400), ("w", 604_800)];
    let seconds =
        units.iter().find_map(|(unit, seconds)| text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(*seconds));
    seconds
        .or((text == "0").then_some(0))
        .map(Duration::from_secs)
        .ok_or("give a number and s, m, h, d or w, such as 7d")
}

pub fn period(text: &str) -> Result<Duration, &'static str> {
    age(text).ok().filter(|period| !period.is_zero()).ok_or("give a number and s, m, h, d or w, such as 30m")
}
