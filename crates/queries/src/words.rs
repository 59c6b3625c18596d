//! Inputs that have more than one spelling.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

/// An enum whose words are read in either case.
macro_rules! words {
    ($(#[$about:meta])* $name:ident { $($variant:ident = $word:literal),* $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, utoipa::ToSchema)]
        $(#[$about])*
        pub enum $name {
            $(#[schema(rename = $word)] $variant),*
        }

        impl $name {
            #[allow(dead_code, reason = "only some are ever written")]
            pub fn word(self) -> &'static str {
                match self {
                    $(Self::$variant => $word),*
                }
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> std::result::Result<Self, D::Error> {
                let word = String::deserialize(input)?;
                $(if word.eq_ignore_ascii_case($word) {
                    return Ok(Self::$variant);
                })*
                Err(serde::de::Error::unknown_variant(&word, &[$($word),*]))
            }
        }
    };
}
pub(crate) use words;

words!(Sort { Ascending = "ASC", Descending = "DESC" });

/// A string, or a number or boolean that stands for its own text.
pub(crate) struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match Value::deserialize(input)? {
            Value::String(text) => Ok(Self(text)),
            value @ (Value::Number(_) | Value::Bool(_)) => Ok(Self(value.to_string())),
            _ => Err(D::Error::custom("expected a string")),
        }
    }
}

impl PartialSchema for Text {
    fn schema() -> RefOr<Schema> {
        String::schema()
    }
}

impl ToSchema for Text {}

/// Reads a list in which a column's name may stand for `{"column_name": NAME}`.
pub(crate) fn columns_or_names<'de, D, T>(input: D) -> Result<Vec<T>, D::Error>
where
    D: Deserializer<'de>,
    T: serde::de::DeserializeOwned,
{
    let read = |item: Value| match item {
        Value::String(_) => T::deserialize(serde_json::json!({ "column_name": item })),
        item => T::deserialize(item),
    };
    Vec::deserialize(input)?.into_iter().map(read).collect::<Result<_, _>>().map_err(D::Error::custom)
}
