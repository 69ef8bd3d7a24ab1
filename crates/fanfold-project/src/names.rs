//! Help for a name that was not found.

/// More would bury the message.
const MAX_LISTED: usize = 40;
/// The share of letters that must be right for a name to be suggested.
const MIN_SIMILARITY: f64 = 0.6;

/// `did you mean …? `, or nothing.
pub(crate) fn suggestion(name: &str, known: &[&str]) -> String {
    let name = name.to_lowercase();
    // Unlike the distance, this costs nothing when a whole prompt was passed as a name.
    let comparable = known.iter().filter(|candidate| name.len() <= 2 * candidate.len());
    comparable
        .map(|candidate| (strsim::normalized_damerau_levenshtein(&name, &candidate.to_lowercase()), candidate))
        .filter(|(similarity, _)| *similarity >= MIN_SIMILARITY)
        .max_by(|one, other| one.0.total_cmp(&other.0))
        .map_or_else(String::new, |(_, closest)| format!("did you mean `{closest}`? "))
}

pub(crate) fn listing(items: &[&str], separator: &str) -> String {
    let listed = items[..items.len().min(MAX_LISTED)].join(separator);
    match items.len().saturating_sub(MAX_LISTED) {
        0 => listed,
        more => format!("{listed}{separator}and {more} more"),
    }
}

/// Whether `word` is one slip of the keyboard from `meant`, or two if that is long.
pub(crate) fn is_typo_of(word: &str, meant: &str) -> bool {
    let slips = if meant.len() > 10 { 2 } else { 1 };
    word.len().abs_diff(meant.len()) <= slips && (1..=slips).contains(&strsim::osa_distance(word, meant))
}
