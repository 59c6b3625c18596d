//! Dealing a column's rows out to several columns.

use super::{Column, read_varint};

impl Column {
    /// Gives `counts.len()` columns. `homes` names one of them for each row, and `counts` has each one's rows.
    pub fn scatter(self, homes: &[u16], counts: &[usize]) -> Vec<Self> {
        assert_eq!(homes.len(), self.rows, "a home for each row");
        let data_type = self.data_type;
        let mut parts = Vec::from_iter(counts.iter().map(|rows| Self { rows: *rows, ..Self::new(data_type) }));
        if let Some(only) = counts.iter().position(|rows| *rows == self.rows) {
            parts[only] = self;
            return parts;
        }
        let (mut element_homes, mut element_counts) = (Vec::new(), vec![0; counts.len()]);
        let mut start = 0;
        for (end, home) in self.offsets.iter().zip(homes) {
            element_counts[usize::from(*home)] += (end - start) as usize;
            parts[usize::from(*home)].offsets.push(element_counts[usize::from(*home)] as u64);
            element_homes.resize(*end as usize, *home);
            start = *end;
        }
        let (homes, counts) = if data_type.array { (&element_homes[..], &element_counts[..]) } else { (homes, counts) };
        let data = match data_type.scalar.width() {
            None => scatter_texts(&self.data, homes, counts),
            Some(1) => scatter_fixed::<1>(&self.data, homes, counts),
            Some(2) => scatter_fixed::<2>(&self.data, homes, counts),
            Some(4) => scatter_fixed::<4>(&self.data, homes, counts),
            Some(8) => scatter_fixed::<8>(&self.data, homes, counts),
            Some(16) => scatter_fixed::<16>(&self.data, homes, counts),
            Some(_) => scatter_fixed::<32>(&self.data, homes, counts),
        };
        parts.iter_mut().zip(data).for_each(|(part, data)| part.data = data);
        if self.nulls.contains(&1) {
            let nulls = scatter_fixed::<1>(&self.nulls, homes, counts);
            parts.iter_mut().zip(nulls).for_each(|(part, nulls)| part.nulls = nulls);
        } else if data_type.nullable {
            parts.iter_mut().zip(counts).for_each(|(part, count)| part.nulls = vec![0; *count]);
        }
        parts
    }
}

fn scatter_fixed<const WIDTH: usize>(data: &[u8], homes: &[u16], counts: &[usize]) -> Vec<Vec<u8>> {
    let mut parts = Vec::from_iter(counts.iter().map(|count| Vec::<[u8; WIDTH]>::with_capacity(*count)));
    for (value, home) in data.as_chunks().0.iter().zip(homes) {
        parts[usize::from(*home)].push(*value);
    }
    parts.into_iter().map(Vec::into_flattened).collect()
}

fn scatter_texts(mut data: &[u8], homes: &[u16], counts: &[usize]) -> Vec<Vec<u8>> {
    /// A copy of a fixed size is a few instructions, where any other is a call.
    const SHORT: usize = 32;
    // A tenth more than its share spares a part from growing.
    let room = |count: &usize| (data.len() / homes.len().max(1) + 1) * count * 11 / 10 + SHORT;
    let mut parts = Vec::from_iter(counts.iter().map(|count| Vec::with_capacity(room(count))));
    for home in homes {
        let part = &mut parts[usize::from(*home)];
        let size = match data.first_chunk::<SHORT>() {
            Some(short) if usize::from(short[0]) < SHORT => {
                let size = usize::from(short[0]) + 1;
                part.extend_from_slice(short);
                part.truncate(part.len() - (SHORT - size));
                size
            }
            _ => {
                let mut text = data;
                let size = read_varint(&mut text).expect("a column holds whole values") + data.len() - text.len();
                part.extend_from_slice(&data[..size]);
                size
            }
        };
        data = &data[size..];
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DataType, Scalar, write_string, write_varint};

    #[test]
    fn every_cell_reaches_its_home_in_order() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let scalars = [Scalar::String, Scalar::Bool, Scalar::Date, Scalar::INT64, Scalar::Uuid];
            let data_type =
                DataType { scalar: scalars[random.usize(..5)], nullable: random.bool(), array: random.bool() };
            let mut expected = vec![Column::new(data_type); random.usize(1..4)];
            let (mut whole, mut homes) = (Column::new(data_type), Vec::new());
            for _ in 0..random.usize(..40) {
                let (mut cell, elements) = (Vec::new(), if data_type.array { random.usize(..4) } else { 1 });
                if data_type.array {
                    write_varint(&mut cell, elements);
                }
                for _ in 0..elements {
                    let is_null = data_type.nullable && random.bool();
                    cell.extend(data_type.nullable.then_some(u8::from(is_null)));
                    match data_type.scalar.width() {
                        _ if is_null => {}
                        Some(width) => cell.extend(std::iter::repeat_with(|| random.u8(..)).take(width)),
                        None => write_string(&mut cell, &vec![random.u8(..); random.usize(..200) >> random.u8(..4)]),
                    }
                }
                let home = random.usize(..expected.len());
                homes.push(home as u16);
                whole.push_cell(&mut &cell[..]).and(expected[home].push_cell(&mut &cell[..])).unwrap();
            }
            assert_eq!(whole.scatter(&homes, &Vec::from_iter(expected.iter().map(Column::rows))), expected);
        }
    }
}
