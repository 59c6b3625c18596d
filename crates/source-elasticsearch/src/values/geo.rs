//! The six spellings of a geo point, as one.

use chferry_core::json::Scanner;
use chferry_core::{Converter, Converts};

use super::{elements, for_each_value, unquoted, write, write_number};

/// Gives `{"lat":…,"lon":…}`, with `"z"` if there is a height. A geohash is an area, so it stays: `{"geohash":"…"}`.
pub(crate) fn geo_points() -> Converter {
    for_each_value(Converts::Always, |value, out| match (value.first(), unquoted(value)) {
        (Some(b'['), _) => write_lon_lat(elements(value), out),
        (Some(b'{'), _) => write_object(value, out),
        (_, Some(text)) if text.contains(&b',') => write_point(&Vec::from_iter(text.split(|byte| *byte == b',')), out),
        (_, Some(text)) if let Some(inside) = inside_well_known_text(text) => {
            write_lon_lat(inside.split(|byte| *byte == b' ').filter(|word| !word.is_empty()), out)
        }
        (_, Some(text)) if !text.is_empty() && text.iter().all(u8::is_ascii_alphanumeric) => {
            write(out, &[br#"{"geohash":"#, value, b"}"].concat())
        }
        _ => false,
    })
}

fn inside_well_known_text(text: &[u8]) -> Option<&[u8]> {
    let (word, rest) = text.trim_ascii().split_at_checked(5)?;
    rest.trim_ascii().strip_prefix(b"(")?.strip_suffix(b")").filter(|_| word.eq_ignore_ascii_case(b"point"))
}

fn write_object(object: &[u8], out: &mut Vec<u8>) -> bool {
    let (mut lat, mut lon, mut coordinates, mut count) = (None, None, None, 0);
    let walked = Scanner::new(object).members(|name, scanner| {
        let value = scanner.value()?;
        match name {
            b"lat" => lat = Some(unquoted(value).unwrap_or(value)),
            b"lon" => lon = Some(unquoted(value).unwrap_or(value)),
            b"coordinates" => coordinates = Some(value),
            b"type" => {}
            _ => count += 1,
        }
        count += 1;
        Ok(())
    });
    match (walked, count, lat, lon, coordinates) {
        (Ok(()), 2, Some(lat), Some(lon), _) => write_point(&[lat, lon], out),
        (Ok(()), 2, None, None, Some(coordinates)) => write_lon_lat(elements(coordinates), out),
        _ => false,
    }
}

fn write_lon_lat<'a>(numbers: impl Iterator<Item = &'a [u8]>, out: &mut Vec<u8>) -> bool {
    let mut numbers: Vec<_> = numbers.take(4).collect();
    if numbers.len() >= 2 {
        numbers.swap(0, 1);
    }
    write_point(&numbers, out)
}

fn write_point(numbers: &[&[u8]], out: &mut Vec<u8>) -> bool {
    let start = out.len();
    let mut members = [r#"{"lat":"#, r#","lon":"#, r#","z":"#].into_iter().zip(numbers);
    let is_point = (2..=3).contains(&numbers.len())
        && members.all(|(name, number)| write(out, name.as_bytes()) && write_number(number.trim_ascii(), out));
    if is_point {
        out.push(b'}')
    } else {
        out.truncate(start)
    }
    is_point
}

#[cfg(test)]
mod tests {
    use super::super::converted;
    use super::*;

    #[test]
    fn every_spelling_gives_latitude_then_longitude() {
        const POINT: &str = r#"{"lat":41.12,"lon":-71.34}"#;
        let spellings = [
            r#"{"lon":"-71.34", "lat":41.12}"#,
            r#"{"type":"Point","coordinates":[-71.34,41.12]}"#,
            r#""41.12, -71.34""#,
            r#""POINT (-71.34 41.12)""#,
            "[-71.34, 41.12]",
        ];
        for spelling in spellings {
            assert_eq!(converted(&geo_points(), spelling), POINT);
        }
        assert_eq!(
            converted(&geo_points(), &format!("[{}]", spellings.join(","))),
            format!("[{}]", [POINT; 5].join(","))
        );
    }

    #[test]
    fn what_says_more_than_a_point_is_kept() {
        assert_eq!(converted(&geo_points(), "[1,2,3]"), r#"{"lat":2,"lon":1,"z":3}"#);
        assert_eq!(converted(&geo_points(), r#""drm3b""#), r#"{"geohash":"drm3b"}"#);
        for odd in [r#"{"lat":1,"lon":2,"name":"x"}"#, r#""1,north""#, "[1,2,3,4]"] {
            assert_eq!(converted(&geo_points(), odd), odd);
        }
    }
}
