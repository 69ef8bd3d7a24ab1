//! `localeCompare`, by the same Unicode rules as V8's.

use std::collections::{HashMap, hash_map::Entry};

use icu_collator::{
    CollatorBorrowed, CollatorPreferences,
    options::{AlternateHandling, CaseLevel, CollatorOptions, Strength},
    preferences::{CollationCaseFirst, CollationNumericOrdering},
};
use icu_locale_core::Locale;
use serde::Deserialize;

/// A sort compares with the same settings each time. A script that varies them without end must not fill memory.
const MAX_COLLATORS: usize = 64;

/// By their settings as JSON.
#[derive(Default)]
pub struct Collators(HashMap<String, CollatorBorrowed<'static>>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    locale: Option<String>,
    numeric: Option<bool>,
    ignore_punctuation: bool,
    sensitivity: Option<Sensitivity>,
    case_first: Option<CaseFirst>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Sensitivity {
    Base,
    Accent,
    Case,
    Variant,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum CaseFirst {
    Upper,
    Lower,
    False,
}

impl Collators {
    pub fn compare(&mut self, left: &str, right: &str, settings: String) -> Result<i32, String> {
        if self.0.len() > MAX_COLLATORS {
            self.0.clear();
        }
        let collator = match self.0.entry(settings) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let collator = collator(unknown.key()).map_err(|error| format!("localeCompare: {error}"))?;
                unknown.insert(collator)
            }
        };
        Ok(collator.compare(left, right) as i32)
    }
}

fn collator(settings: &str) -> Result<CollatorBorrowed<'static>, String> {
    let settings: Settings = serde_json::from_str(settings).map_err(|error| error.to_string())?;
    let tag = settings.locale.as_deref().unwrap_or("en-US");
    let locale = Locale::try_from_str(tag).map_err(|_| format!("{tag:?} is not a language tag"))?;
    let mut preferences = CollatorPreferences::from(&locale);
    if let Some(numeric) = settings.numeric {
        preferences.numeric_ordering =
            Some(if numeric { CollationNumericOrdering::True } else { CollationNumericOrdering::False });
    }
    if let Some(first) = settings.case_first {
        preferences.case_first = Some(match first {
            CaseFirst::Upper => CollationCaseFirst::Upper,
            CaseFirst::Lower => CollationCaseFirst::Lower,
            CaseFirst::False => CollationCaseFirst::False,
        });
    }
    let mut options = CollatorOptions::default();
    (options.strength, options.case_level) = match settings.sensitivity {
        Some(Sensitivity::Base) => (Some(Strength::Primary), None),
        Some(Sensitivity::Accent) => (Some(Strength::Secondary), None),
        Some(Sensitivity::Case) => (Some(Strength::Primary), Some(CaseLevel::On)),
        Some(Sensitivity::Variant) | None => (None, None),
    };
    options.alternate_handling = settings.ignore_punctuation.then_some(AlternateHandling::Shifted);
    CollatorBorrowed::try_new(preferences, options).map_err(|error| error.to_string())
}
