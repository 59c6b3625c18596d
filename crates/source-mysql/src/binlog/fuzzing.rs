//! The way in for the fuzz targets.

use std::sync::Arc;

use chferry_core::{Batch, Rows, Settled, Shape};

use super::ddl;
use super::events::Event;
use super::layout::Known;
use super::log::{State, Step};
use super::relation::Relation;
use super::window::Window;
use crate::catalog::Selected;
use crate::values::Collations;

/// Takes events, each a kind and a body, for the log of a table with these columns. The first is its key, and a
/// collation's number is its place among `charsets`. `None` is any fault.
pub fn follow(events: &[(u8, &[u8])], names: &[&str], charsets: &[&str], shape: &Arc<Shape>) -> Option<Batch> {
    let known = |(index, name): (usize, &&str)| {
        let mut known = Known::new(name, &[]);
        (known.is_unsigned, known.labels) = (index % 2 == 1, vec!["x".into(), "?".into()]);
        known
    };
    let (columns, key) = (Vec::from_iter(names.iter().enumerate().map(known)), [names[0].to_owned()]);
    let collations = Collations((0..).zip(charsets.iter().map(|name| name.to_string())).collect());
    let (mut state, mut window) = (State::default(), Window::default());
    for &(kind, body) in events {
        match state.take(Event { kind, seconds: 0, end: 0, body }).ok()? {
            Step::Rows(map, rows, change) => {
                let relation = Relation::new(map, &columns, &Selected::default(), &key, &collations).ok()??;
                window.push(&Arc::new(relation), change, rows.images);
            }
            Step::Statement(query, _) => drop(ddl::effect(&query)),
            _ => {}
        }
    }
    let mut rows = Rows::new(shape.clone());
    loop {
        rows.begin();
        window.write(&mut rows, "").ok()?;
        if let Settled::Batch(batch) = rows.settle().ok()? {
            return Some(batch);
        }
    }
}
