//! What a syntax tree may hold.

use std::collections::BTreeSet;

use chferry_clickhouse::sql::{list, literal};

use super::functions::{is_harmless, is_harmless_as_table, is_in, may_take_function};
use super::tree::{Form, Node, children};
use crate::runner::Runner;
use crate::{Error, Result};

/// Those whose whole content shows in the tree.
const KINDS: [&str; 25] = [
    "ArrayJoin",
    "Asterisk",
    "ColumnsExceptTransformer",
    "ColumnsListMatcher",
    "ColumnsRegexpMatcher",
    "ColumnsReplaceTransformer",
    "ColumnsReplaceTransformer::Replacement",
    "ColumnsTransformerList",
    "ExpressionList",
    "InterpolateElement",
    "Literal",
    "OrderByElement",
    "QualifiedAsterisk",
    "QualifiedColumnsListMatcher",
    "QualifiedColumnsRegexpMatcher",
    "SampleRatio",
    "SelectIntersectExceptQuery",
    "SelectQuery",
    "SelectWithUnionQuery",
    "Subquery",
    "TableExpression",
    "TableJoin",
    "TablesInSelectQuery",
    "TablesInSelectQueryElement",
    "WithElement",
];
const LONGEST_NAME: usize = 1000;

/// The names that may be tables. Each is given in all its readings, since the tree does not say where an alias starts.
#[derive(Default)]
pub(super) struct Mentions {
    /// After FROM or JOIN.
    pub sources: BTreeSet<Vec<String>>,
    /// After IN, where a column may stand too.
    pub sets: BTreeSet<Vec<String>>,
}

pub(super) fn judge(runner: &Runner, field: &str, form: Form, nodes: &[Node]) -> Result<Mentions> {
    let refuse = |what: String| Err(Error::forbidden(field, format!("{what} is not allowed in a query")));
    let mut mentions = Mentions::default();
    let (mut aliased, mut passed) = (BTreeSet::new(), BTreeSet::new());
    for (at, node) in nodes.iter().enumerate() {
        if node.kind != "Literal" && node.rest.len() > LONGEST_NAME {
            return refuse(format!("a name of over {LONGEST_NAME} bytes"));
        }
        let argument = |place: usize| {
            let found = &nodes[children(nodes, children(nodes, at).next()?).nth(place)?];
            (found.kind == "Identifier").then(|| readings(found))
        };
        match node.kind.as_str() {
            "Function" => {
                let name = &readings(node)[0];
                let is_source = at > 0 && nodes[at - 1].kind == "TableExpression";
                if !(is_harmless_as_table(name) || !is_source && is_harmless(name)) {
                    return refuse(format!("the function {name}"));
                }
                mentions.sets.extend(argument(1).filter(|_| is_in(name)));
                passed.extend(argument(0).filter(|_| may_take_function(name)).into_iter().flatten());
            }
            "TableIdentifier" => drop(mentions.sources.insert(readings(node))),
            "Identifier" => aliased.extend(node.rest.contains(" (alias ").then(|| readings(node))),
            "WindowDefinition" | "WindowListElement" => {}
            // Whoever made the view chose them, and read-only mode refuses any change.
            "Set" if form == Form::View => {}
            "Set" => return refuse("SETTINGS".into()),
            "ColumnsApplyTransformer" => return refuse("APPLY".into()),
            kind if KINDS.contains(&kind) => {}
            kind => return refuse(kind.into()),
        }
    }
    // The name after IN may be an alias of any other.
    if !mentions.sets.is_empty() {
        mentions.sets.extend(aliased);
    }
    match first_function(runner, passed.iter().filter(|name| !is_harmless(name)))? {
        Some(name) => refuse(format!("the function {name} (write TABLE.{name} for a column)")),
        None => Ok(mentions),
    }
}

/// The shortest first.
fn readings(node: &Node) -> Vec<String> {
    let ends = [" (alias ", " (children "].into_iter().flat_map(|mark| node.rest.match_indices(mark));
    let ends = BTreeSet::from_iter(ends.map(|(end, _)| end).chain([node.rest.len()]));
    ends.into_iter().map(|end| node.rest[..end].to_owned()).collect()
}

fn first_function<'a>(runner: &Runner, names: impl Iterator<Item = &'a String>) -> Result<Option<String>> {
    let names = list(names.map(|name| literal(&name.to_ascii_lowercase())));
    if names.is_empty() {
        return Ok(None);
    }
    let mut found = runner.look_up(&format!("SELECT name FROM system.functions WHERE lower(name) IN ({names})"))?;
    Ok(found.pop().map(|[name]| name))
}
