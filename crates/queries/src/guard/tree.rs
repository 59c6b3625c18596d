//! Gets the server's syntax tree of a text, without letting the text run.

use chferry_clickhouse::sql::{list, literal, tokens};

use crate::runner::{Runner, Statement};
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Form {
    Select,
    /// The SELECT of a stored view.
    View,
    Expression,
}

/// In the order of a walk from the top.
pub(super) struct Node {
    pub depth: usize,
    pub kind: String,
    /// Its name or value, then perhaps ` (alias NAME)` and ` (children N)`. Names are not quoted.
    pub rest: String,
}

const NOT_A_SELECT: &str = "only one SELECT is allowed here, without FORMAT or INTO OUTFILE";

/// On lines of their own, the brackets are out of a comment's reach.
pub(super) fn enclosed(sql: &str) -> String {
    format!("(\n{sql}\n)")
}

pub(super) fn ask(
    runner: &Runner,
    field: &str,
    form: Form,
    sql: &str,
    parameters: &[(String, String)],
) -> Result<Vec<Node>> {
    let inner = enclosed(sql);
    // As a string, the text is parsed and cannot act. If it parses alone, or in two kinds of bracket, it closes no
    // bracket of ours, so it stays inside the EXPLAIN below.
    let trials = match form {
        Form::Select | Form::View => vec![sql.to_owned()],
        Form::Expression => vec![format!("SELECT {inner}"), format!("SELECT [\n{sql}\n]")],
    };
    let trials = list(trials.iter().map(|trial| format!("formatQuerySingleLine({})", literal(trial))));
    let mut printed = runner.look_up(&format!("SELECT {trials}")).map_err(|error| error.blame(field))?;
    let [printed] = printed.pop().unwrap_or_default();
    if !tokens(&printed).next().is_some_and(|first| matches!(first.text, "SELECT" | "WITH" | "(")) {
        return Err(Error::forbidden(field, NOT_A_SELECT));
    }

    let sql = &format!("EXPLAIN AST SELECT {inner}, identity({inner})");
    let answer = runner.run(&Statement { sql, parameters, ..Statement::default() }).map_err(|error| match error {
        Error::Failed(message) if message.contains("Syntax error") => Error::forbidden(field, NOT_A_SELECT),
        error => error.blame(field),
    })?;
    let lines = Vec::from_iter(answer.rows.into_iter().flatten().flatten());
    let nodes = parse(&lines).filter(|nodes| form == Form::Expression || nodes[0].kind == "Subquery");
    let nodes = nodes.ok_or_else(|| Error::forbidden(field, NOT_A_SELECT))?;
    if count_windows(&nodes) < count_printed_windows(&printed) {
        return Err(Error::forbidden(field, "on this release of ClickHouse, name the window in a WINDOW clause"));
    }
    Ok(nodes)
}

/// A name may hold line breaks, and so pass for more nodes. The text was explained twice, at two depths: the lines
/// of real nodes moved, and the others did not.
fn parse(lines: &[String]) -> Option<Vec<Node>> {
    const OPENING: usize = 4;
    const BETWEEN: usize = 2;
    let copies = lines.get(OPENING..)?;
    let (shallow, rest) = copies.split_at(copies.len().checked_sub(BETWEEN)? / 2);
    let deep = rest.get(BETWEEN..).filter(|deep| deep.len() == shallow.len())?;
    let mut nodes: Vec<Node> = Vec::new();
    for (line, moved) in shallow.iter().zip(deep) {
        if moved.strip_prefix("  ") == Some(line) {
            let text = line.trim_start_matches(' ');
            let (kind, rest) = text.split_once(' ').unwrap_or((text, ""));
            nodes.push(Node { depth: line.len() - text.len(), kind: kind.into(), rest: rest.into() });
        } else if moved == line {
            nodes.last_mut()?.rest += &format!("\n{line}");
        } else {
            return None;
        }
    }
    (!nodes.is_empty()).then_some(nodes)
}

pub(super) fn children(nodes: &[Node], parent: usize) -> impl Iterator<Item = usize> {
    let depth = nodes[parent].depth;
    (parent + 1..nodes.len())
        .take_while(move |at| nodes[*at].depth > depth)
        .filter(move |at| nodes[*at].depth == depth + 1)
}

/// Older servers leave what stands in `OVER (...)` out of the tree.
fn count_windows(nodes: &[Node]) -> usize {
    let functions = (0..nodes.len()).filter(|at| nodes[*at].kind == "Function");
    functions.flat_map(|at| children(nodes, at)).filter(|at| nodes[*at].kind == "WindowDefinition").count()
}

fn count_printed_windows(printed: &str) -> usize {
    tokens(printed).zip(tokens(printed).skip(1)).filter(|(word, next)| (word.text, next.text) == ("OVER", "(")).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pass_for_nodes() {
        let dump = "a\n b\n  c\n   d\n    Identifier x\n     Function count\n    identity\n     list\n      Identifier x\n     Function count";
        let nodes = parse(&Vec::from_iter(dump.lines().map(String::from))).unwrap();
        let found = Vec::from_iter(nodes.iter().map(|node| (&*node.kind, &*node.rest)));
        assert_eq!(found, [("Identifier", "x\n     Function count")]);
    }
}
