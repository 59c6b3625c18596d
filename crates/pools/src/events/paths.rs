//! Finds the values of a pool's columns in an event, in one pass and with no tree.

use chferry_core::json::{Invalid, Scanner, unescape};

/// The members of one object that matter, sorted by name.
#[derive(Default)]
pub(crate) struct Paths(Vec<Member>);

struct Member {
    name: Vec<u8>,
    /// Those whose path ends here.
    columns: Vec<usize>,
    inner: Paths,
}

/// A column's value as JSON, and how deep it stood.
pub(crate) type Found<'a> = Option<(&'a [u8], u8)>;

impl Paths {
    /// At each level, a key that spells all the rest of a path, dots included, comes before descending.
    pub fn new<'a>(paths: impl Iterator<Item = &'a str>) -> Self {
        let mut root = Self::default();
        for (column, mut rest) in paths.enumerate() {
            let mut level = &mut root;
            loop {
                level.member(rest).columns.push(column);
                let Some((first, others)) = rest.split_once('.') else { break };
                (level, rest) = (&mut level.member(first).inner, others);
            }
        }
        root
    }

    fn member(&mut self, name: &str) -> &mut Member {
        let index = self.position(name.as_bytes()).unwrap_or_else(|index| {
            self.0.insert(index, Member { name: name.into(), columns: Vec::new(), inner: Self::default() });
            index
        });
        &mut self.0[index]
    }

    /// By length first, which settles most comparisons.
    #[inline]
    fn position(&self, name: &[u8]) -> Result<usize, usize> {
        self.0.binary_search_by(|member| {
            let head = |name: &[u8]| (name.len(), name.first().copied());
            head(&member.name).cmp(&head(name)).then_with(|| member.name.as_slice().cmp(name))
        })
    }

    /// Passes the object at the scanner's position.
    pub fn find<'a>(&self, scanner: &mut Scanner<'a>, found: &mut [Found<'a>]) -> Result<(), Invalid> {
        found.fill(None);
        self.walk_object(scanner, 0, found)
    }

    fn walk_object<'a>(&self, scanner: &mut Scanner<'a>, depth: u8, found: &mut [Found<'a>]) -> Result<(), Invalid> {
        let mut more = scanner.open_object()?;
        while more {
            match scanner.key()? {
                (name, false) => self.walk_value(name, scanner, depth, found)?,
                (escaped, true) => {
                    let mut name = Vec::new();
                    if unescape(escaped, &mut name) {
                        self.walk_value(&name, scanner, depth, found)?;
                    } else {
                        scanner.value()?;
                    }
                }
            }
            more = scanner.more(b'}')?;
        }
        Ok(())
    }

    fn walk_array<'a>(&self, scanner: &mut Scanner<'a>, depth: u8, found: &mut [Found<'a>]) -> Result<(), Invalid> {
        let (mut more, mut index) = (scanner.eat(b'[') && !scanner.eat(b']'), 0usize);
        while more {
            self.walk_value(index.to_string().as_bytes(), scanner, depth, found)?;
            (more, index) = (scanner.more(b']')?, index + 1);
        }
        Ok(())
    }

    #[inline]
    fn walk_value<'a>(
        &self,
        name: &[u8],
        scanner: &mut Scanner<'a>,
        depth: u8,
        found: &mut [Found<'a>],
    ) -> Result<(), Invalid> {
        let Ok(index) = self.position(name) else { return scanner.value().map(drop) };
        let (member, first) = (&self.0[index], scanner.peek());
        let start = scanner.position();
        match first {
            Some(b'{') if !member.inner.0.is_empty() => member.inner.walk_object(scanner, depth + 1, found)?,
            Some(b'[') if !member.inner.0.is_empty() => member.inner.walk_array(scanner, depth + 1, found)?,
            _ => drop(scanner.value()?),
        }
        for column in &member.columns {
            if found[*column].is_none_or(|(_, earlier)| depth < earlier) {
                found[*column] = Some((scanner.since(start), depth));
            }
        }
        Ok(())
    }
}
