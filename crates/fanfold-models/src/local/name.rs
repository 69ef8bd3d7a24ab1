//! Names that are safe in a URL and in a path.

use std::{fmt, str::FromStr};

use super::DEFAULT_MODEL;

/// The hub's own limit, which also keeps a name within what file systems allow.
const MAX_PART_LENGTH: usize = 96;

/// `owner/name`, as on the hub.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModelName(String);

impl ModelName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for ModelName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('/') {
            Some((owner, name)) if is_plain(owner) && is_plain(name) => Ok(Self(text.to_owned())),
            _ => Err(format!(
                "{:?} is not the name of a model on Hugging Face. Write local/OWNER/NAME, as in local/{DEFAULT_MODEL}.",
                fanfold_core::excerpt(text, 2 * MAX_PART_LENGTH)
            )),
        }
    }
}

impl fmt::Display for ModelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Whether `part` can only ever be one ordinary segment of a path.
pub(super) fn is_plain(part: &str) -> bool {
    (1..=MAX_PART_LENGTH).contains(&part.len())
        && !part.starts_with(['.', '-'])
        && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}
