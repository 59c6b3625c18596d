//! What a statement does to tables. Whatever is not known to leave rows as they are counts as changing them.

use super::layout::Known;
use super::tokens::{Query, Token};
use crate::catalog::TableName;

pub(super) enum Effect<'a> {
    Truncates(TableName),
    Drops(Vec<TableName>),
    /// These names now stand for other tables, or for none.
    Renames(Vec<TableName>),
    DropsDatabase(&'a str),
    /// With the table that it exchanges a partition with, if any.
    Alters(TableName, Vec<Clause>, Option<TableName>),
    /// A write that was logged as a statement. Any of its words may name the table.
    Writes,
    Creates,
    Nothing,
}

#[derive(Debug, PartialEq)]
pub(super) enum Clause {
    /// `is_filled` says that it gives every row a value.
    Add {
        column: Known,
        place: Where,
        is_filled: bool,
    },
    Change {
        old: String,
        column: Known,
        place: Where,
    },
    Rename {
        old: String,
        new: String,
    },
    Drop(String),
    /// Rows may come, while the columns stay.
    Refill,
    /// Rows go or change, but none comes.
    Rewrite,
    Unknown,
}

#[derive(Debug, PartialEq)]
pub(super) enum Where {
    Unsaid,
    First,
    After(String),
}

/// What ADD, DROP and RENAME can name other than a column.
const NOT_COLUMNS: &str = "INDEX KEY PRIMARY UNIQUE FOREIGN CONSTRAINT CHECK FULLTEXT SPATIAL PARTITION";
/// The clauses and options that leave columns and rows alone.
const HARMLESS: &str = "ALGORITHM ALTER ANALYZE AUTO_INCREMENT AUTOEXTEND_SIZE AVG_ROW_LENGTH CHARACTER CHARSET CHECK CHECKSUM \
    COALESCE COLLATE COMMENT COMPRESSION DEFAULT DELAY_KEY_WRITE DISABLE ENABLE ENCRYPTION ENGINE FORCE KEY_BLOCK_SIZE LOCK \
    MAX_ROWS MIN_ROWS OPTIMIZE ORDER PACK_KEYS PARTITION REBUILD REMOVE REORGANIZE ROW_FORMAT SECONDARY_ENGINE \
    STATS_AUTO_RECALC STATS_PERSISTENT STATS_SAMPLE_PAGES TABLESPACE WITH WITHOUT";

struct Words<'a>(&'a [Token]);

pub(super) fn effect(query: &Query) -> Effect<'_> {
    let words = &mut Words(&query.tokens);
    let table = |words: &mut Words<'_>| words.table(&query.database);
    if words.eat("TRUNCATE") {
        words.eat("TABLE");
        table(words).map_or(Effect::Nothing, Effect::Truncates)
    } else if words.eat("DROP RENAME") {
        let (is_database, is_table) = (words.eat("DATABASE SCHEMA"), words.eat("TABLE TABLES"));
        while words.eat("IF EXISTS") {}
        let names = || table(words).inspect(|_| _ = words.eat("TO") || words.eat_sign(','));
        match () {
            () if is_table && query.tokens[0].is("DROP") => Effect::Drops(std::iter::from_fn(names).collect()),
            () if is_table => Effect::Renames(std::iter::from_fn(names).collect()),
            () => words.name().filter(|_| is_database).map_or(Effect::Nothing, Effect::DropsDatabase),
        }
    } else if words.eat("ALTER") {
        let name = words.eat("TABLE").then(|| table(words)).flatten();
        name.map_or(Effect::Nothing, |name| alteration(name, words.0, &query.database))
    } else if words.eat("INSERT UPDATE DELETE REPLACE LOAD SELECT WITH") {
        Effect::Writes
    } else if words.eat("CREATE") && words.eat("TABLE") {
        Effect::Creates
    } else {
        Effect::Nothing
    }
}

fn alteration(name: TableName, tokens: &[Token], database: &str) -> Effect<'static> {
    let (mut clauses, mut partner) = (Vec::new(), None);
    for tokens in between_commas(tokens) {
        let words = &mut Words(tokens);
        if words.eat("ADD") {
            if words.eat("COLUMN") || !words.eat(NOT_COLUMNS) {
                let several = words.eat_sign('(').then(|| between_commas(&words.0[..words.0.len().saturating_sub(1)]));
                let all = several.unwrap_or_else(|| vec![words.0]);
                let columns =
                    all.into_iter().filter(|tokens| !tokens.first().is_some_and(|first| first.is(NOT_COLUMNS)));
                clauses.extend(columns.map(|tokens| addition(tokens).unwrap_or(Clause::Unknown)));
            }
        } else if words.eat("DROP") {
            if words.eat("PARTITION") {
                clauses.push(Clause::Rewrite);
                break;
            } else if !words.eat(NOT_COLUMNS) {
                words.eat("COLUMN");
                clauses.push(words.name().map_or(Clause::Unknown, |name| Clause::Drop(name.into())));
            }
        } else if words.eat("CHANGE MODIFY") {
            words.eat("COLUMN");
            let old = if tokens[0].is("CHANGE") { words.name() } else { Words(words.0).name() };
            let changed = old.zip(definition(words.0));
            clauses.push(changed.map_or(Clause::Unknown, |(old, (column, place))| Clause::Change {
                old: old.into(),
                column,
                place,
            }));
        } else if words.eat("RENAME") {
            if words.eat("COLUMN") {
                let names = words.name().filter(|_| words.eat("TO")).zip(words.name());
                clauses.push(
                    names.map_or(Clause::Unknown, |(old, new)| Clause::Rename { old: old.into(), new: new.into() }),
                );
            } else if !words.eat(NOT_COLUMNS) {
                words.eat("TO AS");
                return Effect::Renames([name].into_iter().chain(words.table(database)).collect());
            }
        } else if words.eat("TRUNCATE EXCHANGE DISCARD IMPORT CONVERT REPAIR") {
            let after_table = tokens.iter().position(|token| token.is("TABLE")).map(|at| &tokens[at + 1..]);
            partner = after_table.and_then(|rest| Words(rest).table(database));
            clauses.push(if tokens[0].is("TRUNCATE CONVERT") { Clause::Rewrite } else { Clause::Refill });
            // The commas that follow a partition lie between the names of others.
            if words.eat("PARTITION") {
                break;
            }
        } else if !(tokens.is_empty() || words.eat(HARMLESS)) {
            clauses.push(Clause::Unknown);
        } else if tokens.iter().take(2).any(|token| token.is("PARTITION ORDER")) {
            break;
        }
    }
    Effect::Alters(name, clauses, partner)
}

fn addition(tokens: &[Token]) -> Option<Clause> {
    let ((column, place), options) = (definition(tokens)?, outside_brackets(&tokens[1..]));
    let fills =
        |pair: &[&Token]| (pair[0].is("NOT") && pair[1].is("NULL")) || (pair[0].is("DEFAULT") && !pair[1].is("NULL"));
    let is_filled =
        options.windows(2).any(fills) || options.iter().any(|token| token.is("AS AUTO_INCREMENT SERIAL KEY"));
    // Without `explicit_defaults_for_timestamp`, a timestamp that does not say NULL cannot be.
    let may_be_filled = options.first()?.is("TIMESTAMP") && !options.iter().any(|token| token.is("NULL"));
    Some(Clause::Add { column, place, is_filled: is_filled || may_be_filled })
}

/// A name, a type with its options, and maybe a place.
fn definition(tokens: &[Token]) -> Option<(Known, Where)> {
    let (name, options) = (tokens.first()?.text()?, outside_brackets(&tokens[1..]));
    let after = options.windows(2).find(|pair| pair[0].is("AFTER")).and_then(|pair| pair[1].text());
    let place = match after {
        Some(other) => Where::After(other.into()),
        None if options.iter().any(|token| token.is("FIRST")) => Where::First,
        None => Where::Unsaid,
    };
    Some((Known::new(name, &tokens[1..]), place))
}

/// The brackets themselves are kept.
fn outside_brackets(tokens: &[Token]) -> Vec<&Token> {
    tokens.iter().zip(depths(tokens)).filter_map(|(token, depth)| (depth == 0).then_some(token)).collect()
}

fn between_commas(tokens: &[Token]) -> Vec<&[Token]> {
    let mut depths = depths(tokens);
    tokens.split(|token| depths.next() == Some(0) && *token == Token::Sign(',')).collect()
}

fn depths(tokens: &[Token]) -> impl Iterator<Item = i32> {
    tokens.iter().scan(0, |depth, token| {
        let before = *depth;
        *depth += i32::from(*token == Token::Sign('(')) - i32::from(*token == Token::Sign(')'));
        Some(before.min(*depth))
    })
}

impl<'a> Words<'a> {
    fn eat(&mut self, keywords: &str) -> bool {
        self.0.first().is_some_and(|token| token.is(keywords)) && self.0.split_off_first().is_some()
    }

    fn eat_sign(&mut self, sign: char) -> bool {
        self.0.first() == Some(&Token::Sign(sign)) && self.0.split_off_first().is_some()
    }

    fn name(&mut self) -> Option<&'a str> {
        self.0.split_off_first()?.text()
    }

    fn table(&mut self, database: &str) -> Option<TableName> {
        let first = self.name()?;
        Some(if self.eat_sign('.') { (first.into(), self.name()?.into()) } else { (database.into(), first.into()) })
    }
}

#[cfg(test)]
mod tests {
    use super::super::tokens::tokenize;
    use super::*;

    #[test]
    fn a_statement_names_its_tables_through_any_spelling() {
        let said =
            |sql: &str| match effect(&Query { database: "db".into(), tokens: tokenize(sql, true), is_strict: true }) {
                Effect::Truncates(name) => format!("truncates {name:?}"),
                Effect::Drops(names) => format!("drops {names:?}"),
                Effect::Renames(names) => format!("renames {names:?}"),
                Effect::DropsDatabase(name) => format!("drops {name}"),
                Effect::Alters(name, clauses, partner) => format!("alters {name:?} {clauses:?} {partner:?}"),
                Effect::Writes => "writes".into(),
                Effect::Creates | Effect::Nothing => String::new(),
            };
        for (sql, expected) in [
            ("/* app */ truncate `a``b` -- why", "truncates (db, a`b)"),
            ("DROP TABLE IF EXISTS `a`,o.b /* generated by server */", "drops [(db, a), (o, b)]"),
            ("rename table a to b, c to a", "renames [(db, a), (db, b), (db, c), (db, a)]"),
            ("ALTER TABLE a ADD KEY (x, y), RENAME TO o.b", "renames [(db, a), (o, b)]"),
            ("DROP SCHEMA IF EXISTS o", "drops o"),
            ("/*!40000 ALTER TABLE a DISABLE KEYS */", "alters (db, a) [] None"),
            ("ALTER TABLE a OPTIMIZE PARTITION p, q", "alters (db, a) [] None"),
            ("ALTER TABLE a EXCHANGE PARTITION p WITH TABLE b", "alters (db, a) [Refill] Some((db, b))"),
            ("ALTER TABLE a DROP INDEX i, DROP `key`, FROBNICATE", "alters (db, a) [Drop(key), Unknown] None"),
            ("# note\nupdate a set n = 1", "writes"),
            ("DROP TEMPORARY TABLE a", ""),
            ("RENAME USER a TO b", ""),
        ] {
            assert_eq!(said(sql).replace('"', ""), expected, "{sql}");
        }
    }
}
