//! The functions that compute from their arguments alone. Left out are those that read a file, a dictionary, a table,
//! a setting or the host, and those that call a service. Users' own functions are not known here either.

use std::collections::HashSet;
use std::sync::LazyLock;

static ORDINARY: LazyLock<HashSet<&str>> = LazyLock::new(|| include_str!("functions.txt").split_whitespace().collect());
static AGGREGATES: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("aggregates.txt").split_whitespace().collect());

/// Where one ends another, the longer comes first.
const COMBINATORS: [&str; 14] = [
    "argmax",
    "argmin",
    "array",
    "distinct",
    "foreach",
    "if",
    "map",
    "merge",
    "ordefault",
    "ornull",
    "resample",
    "simplestate",
    "state",
    "tuple",
];

const TABLE_FUNCTIONS: [&str; 7] =
    ["generate_series", "generateseries", "numbers", "numbers_mt", "values", "zeros", "zeros_mt"];

pub(super) fn is_harmless(function: &str) -> bool {
    let function = function.to_ascii_lowercase();
    let mut stems =
        std::iter::successors(Some(&*function), |name| COMBINATORS.iter().find_map(|end| name.strip_suffix(end)));
    ORDINARY.contains(&*function) || stems.any(|name| AGGREGATES.contains(name))
}

pub(super) fn is_harmless_as_table(function: &str) -> bool {
    TABLE_FUNCTIONS.contains(&&*function.to_ascii_lowercase())
}

/// `x IN name` reads the table of that name.
pub(super) fn is_in(function: &str) -> bool {
    let function = function.to_ascii_lowercase();
    let optional = |name: &'_ str, prefix| name.strip_prefix(prefix).unwrap_or(name).to_owned();
    let stem = ["global", "not", "null"].into_iter().fold(function, |name, prefix| optional(&name, prefix));
    matches!(&*stem, "in" | "inignoreset")
}

/// `arrayMap(name, ...)` calls the function of that name.
pub(super) fn may_take_function(function: &str) -> bool {
    let function = function.to_ascii_lowercase();
    ["array", "map"].iter().any(|family| function.starts_with(family))
        && !matches!(&*function, "array" | "arrayelement" | "map")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn combinators_extend_aggregates_only() {
        assert!(["SUM", "sumIf", "uniqMergeStateIf", "groupArrayArray", "toStartOfDay"].into_iter().all(is_harmless));
        assert!(!["file", "fileIf", "joinGetOrNull", "dictGet", "getSetting", "url", ""].into_iter().any(is_harmless));
    }

    #[test]
    fn every_form_of_in_is_known() {
        let forms = ORDINARY.iter().filter(|name| is_in(name));
        assert_eq!(forms.count(), 16);
    }
}
