//! The flags of `chferry sync`, as fields of the API. A flag's own definition gives the field's name, type, description
//! and parser, so a new flag needs no code here.

use std::any::TypeId;
use std::error::Error as _;
use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};

use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use serde_json::{Map, Value, json};

use chferry_core::Error;
use chferry_pipeline::SyncSpec;

use crate::{Problem, Reply, SourceKinds};

/// The name is the resource's, the config is the source's, and a resync is an action.
const NOT_FIELDS: [&str; 4] = ["name", "config", "on_config_change", "resync"];

pub struct Options(Command);

pub struct Parsed {
    pub spec: SyncSpec,
    /// For the source's own flags.
    pub matches: ArgMatches,
    /// The fields in one spelling each, without those that say nothing.
    pub fields: Map<String, Value>,
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Switch,
    List,
    Integer,
    Text,
}

impl Options {
    pub fn new(sources: &dyn SourceKinds) -> Self {
        let command = Command::new("sync").no_binary_name(true).disable_help_flag(true);
        let mut command = sources.add_options(SyncSpec::augment_args(command));
        command.build();
        Self(command)
    }

    fn fields(&self) -> impl Iterator<Item = &Arg> {
        self.0.get_arguments().filter(|flag| !flag.is_hide_set() && !NOT_FIELDS.contains(&flag.get_id().as_str()))
    }

    /// Each field's JSON Schema.
    pub fn properties(&self) -> Map<String, Value> {
        self.fields().map(|flag| (flag.get_id().to_string(), self.schema(flag))).collect()
    }

    fn schema(&self, flag: &Arg) -> Value {
        let mut schema = match Shape::of(flag) {
            Shape::Switch => json!({"type": ["boolean", "null"], "default": false}),
            Shape::List => json!({"type": ["array", "null"], "items": {"type": "string"}}),
            Shape::Integer => json!({"type": ["integer", "null"], "minimum": 0}),
            Shape::Text => json!({"type": ["string", "null"]}),
        };
        let choices = flag.get_possible_values();
        if Shape::of(flag) == Shape::Text && !choices.is_empty() {
            schema["enum"] = choices.iter().map(|choice| json!(choice.get_name())).chain([Value::Null]).collect();
        }
        schema["description"] = self.in_api_words(&flag.get_help().map(ToString::to_string).unwrap_or_default()).into();
        schema
    }

    pub fn parse(&self, given: &Map<String, Value>) -> Reply<Parsed> {
        let (mut fields, mut arguments) = (Map::new(), Vec::new());
        for (field, value) in given.iter().filter(|(_, value)| !value.is_null()) {
            let flag = self.fields().find(|flag| flag.get_id() == field).ok_or_else(|| self.unknown(field))?;
            let long = flag.get_long().unwrap_or_default();
            let value = Shape::of(flag).fit(value).map_err(|why| Problem::invalid(field, why))?;
            let before = arguments.len();
            let argument = |value: &Value| format!("--{long}={}", value.as_str().map_or(value.to_string(), Into::into));
            match &value {
                Value::Bool(is_set) => arguments.extend(is_set.then(|| format!("--{long}"))),
                Value::Array(items) => arguments.extend(items.iter().map(argument)),
                single => arguments.push(argument(single)),
            }
            if arguments.len() > before {
                fields.insert(field.clone(), value);
            }
        }
        let matches = self.0.clone().try_get_matches_from(arguments).map_err(|error| self.blame(&error))?;
        let spec = SyncSpec::from_arg_matches(&matches).map_err(|error| self.blame(&error))?;
        Ok(Parsed { spec, matches, fields })
    }

    fn unknown(&self, field: &str) -> Problem {
        let meant = self.fields().find(|flag| flag.get_long() == Some(&field.replace('_', "-")));
        Problem::invalid(field, "unknown field").with_hint(match meant {
            Some(flag) => format!("write `{}`", flag.get_id()),
            None => "/openapi.json lists the fields".into(),
        })
    }

    fn blame(&self, error: &clap::Error) -> Problem {
        let said = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
        let flag = self.fields().find(|flag| flag.to_string() == said(ContextKind::InvalidArg));
        let why = match (error.kind(), error.source()) {
            (_, Some(cause)) => cause.to_string(),
            (ErrorKind::InvalidValue, _) if !said(ContextKind::ValidValue).is_empty() => {
                format!("expected one of {}", said(ContextKind::ValidValue))
            }
            (ErrorKind::ArgumentConflict, _) => format!("it cannot go with {}", said(ContextKind::PriorArg)),
            (kind, _) => kind.to_string(),
        };
        Problem::invalid(flag.map_or("options", |flag| flag.get_id().as_str()), self.in_api_words(&why))
    }

    /// Calls each flag that `text` mentions by its field's name.
    pub fn in_api_words(&self, text: &str) -> String {
        let mut pieces = text.split("--");
        let mut words = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let length = piece.find(|it: char| !it.is_ascii_lowercase() && it != '-').unwrap_or(piece.len());
            let (long, rest) = piece.split_at(length);
            match self.0.get_arguments().find(|flag| flag.get_long() == Some(long)) {
                Some(flag) if words.ends_with([' ', '(', '\n']) || words.is_empty() => {
                    words.extend(["`", flag.get_id().as_str(), "`", rest]);
                }
                _ => words.extend(["--", piece]),
            }
        }
        words
    }

    pub fn reword(&self, error: Error) -> Error {
        let message = self.in_api_words(&error.to_string());
        let is_usage = error.kind() == chferry_core::ErrorKind::Usage;
        let reworded = if is_usage { Error::usage(message) } else { Error::new(message) };
        error.hint().map(|hint| self.in_api_words(hint)).into_iter().fold(reworded, Error::with_hint)
    }
}

impl Shape {
    fn of(flag: &Arg) -> Self {
        let integers = [
            TypeId::of::<u16>(),
            TypeId::of::<u32>(),
            TypeId::of::<u64>(),
            TypeId::of::<usize>(),
            TypeId::of::<NonZeroU32>(),
            TypeId::of::<NonZeroU64>(),
            TypeId::of::<NonZeroUsize>(),
        ];
        let has_unit = flag.get_value_names().is_some_and(|names| names == ["SIZE"]);
        match flag.get_action() {
            ArgAction::SetTrue => Self::Switch,
            ArgAction::Append => Self::List,
            _ if !has_unit && integers.iter().any(|integer| flag.get_value_parser().type_id() == *integer) => {
                Self::Integer
            }
            _ => Self::Text,
        }
    }

    /// One text stands for a list of one, and a number for its digits.
    fn fit(self, value: &Value) -> Result<Value, &'static str> {
        match (self, value) {
            (Self::Switch, Value::Bool(_)) | (Self::Integer, Value::Number(_)) | (Self::Text, Value::String(_)) => {
                Ok(value.clone())
            }
            (Self::List, Value::Array(items)) if items.iter().all(Value::is_string) => Ok(value.clone()),
            (Self::List, Value::String(_)) => Ok(json!([value])),
            (Self::Text, Value::Number(number)) => Ok(number.to_string().into()),
            (Self::Switch, _) => Err("expected true or false"),
            (Self::List, _) => Err("expected a list of strings"),
            (Self::Integer, _) => Err("expected a whole number"),
            (Self::Text, _) => Err("expected a string"),
        }
    }
}
