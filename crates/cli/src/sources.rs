//! The sources that this build can read. A new one is a field of [`SourceOptions`] and an entry of [`KINDS`].

use std::path::Path;

use clap::Args;
use serde::Serialize;
use serde_json::{Value, json};

use chferry_core::source::Source;
use chferry_core::{Context, Error, Result};
use chferry_embedded::cache_dir;
use chferry_source_airbyte::{AirbyteOptions, AirbyteSource};
use chferry_source_elasticsearch::{ElasticsearchOptions, ElasticsearchSource, Secrets};
use chferry_source_files::{FileOptions, FileSource};
use chferry_source_mongodb::MongoDb;
use chferry_source_mysql::MySql;
use chferry_source_postgres::{PostgresOptions, PostgresSource};

use crate::secret;

pub const SOURCE_HELP: &str = "A file, a folder, a quoted pattern, - for standard input, \
    postgres://USER@HOST:PORT/DATABASE (or mysql://, or mongodb://), elasticsearch+https://USER@HOST:PORT (or opensearch+, or +http), \
    or an Airbyte connector: \
    airbyte:source-NAME, airbyte:./manifest.yaml, airbyte+pypi:PACKAGE, airbyte+exec:PATH, airbyte+docker:IMAGE";

#[derive(Args, Clone, Serialize)]
pub struct SourceOptions {
    #[command(flatten)]
    files: FileOptions,
    #[command(flatten, next_help_heading = "Airbyte connectors")]
    airbyte: AirbyteOptions,
    #[command(flatten)]
    postgres: PostgresOptions,
    #[command(flatten, next_help_heading = "Elasticsearch and OpenSearch")]
    elasticsearch: ElasticsearchOptions,
}

struct Kind {
    /// Its field in [`SourceOptions`].
    id: &'static str,
    plural: &'static str,
    accepts: fn(&str) -> bool,
    open: Open,
    names_missing_file: fn(&str, &SourceOptions) -> bool,
}

type Open = fn(&str, SourceOptions, &Path) -> Result<Box<dyn Source>>;

/// The first that accepts a name gets it.
const KINDS: [Kind; 6] = [
    Kind {
        id: "airbyte",
        plural: "Airbyte connectors",
        accepts: AirbyteSource::accepts,
        open: |name, options, _| Ok(Box::new(AirbyteSource::new(name, options.airbyte, cache_dir())?)),
        names_missing_file: |name, options| {
            let local =
                name.strip_prefix("airbyte+exec:").or(name.strip_prefix("airbyte:").filter(|rest| rest.contains('/')));
            local.map(Path::new).into_iter().chain(options.airbyte.config.as_deref()).any(|path| !path.exists())
        },
    },
    Kind {
        id: "postgres",
        plural: "Postgres databases",
        accepts: PostgresSource::accepts,
        open: |name, options, _| Ok(Box::new(PostgresSource::new(name, options.postgres)?)),
        names_missing_file: |_, _| false,
    },
    Kind {
        id: "mysql",
        plural: "MySQL databases",
        accepts: MySql::accepts,
        open: |name, _, _| Ok(Box::new(MySql::source(name, secret::from_environment("CHFERRY_MYSQL_PASSWORD")?)?)),
        names_missing_file: |_, _| false,
    },
    Kind {
        id: "mongodb",
        plural: "MongoDB databases",
        accepts: MongoDb::accepts,
        open: |name, _, _| Ok(Box::new(MongoDb::source(name, secret::from_environment("CHFERRY_MONGODB_PASSWORD")?)?)),
        names_missing_file: |_, _| false,
    },
    Kind {
        id: "elasticsearch",
        plural: "Elasticsearch and OpenSearch",
        accepts: ElasticsearchSource::accepts,
        open: |name, options, _| {
            let secret = |what| secret::from_environment(&format!("CHFERRY_ELASTICSEARCH_{what}"));
            let secrets =
                Secrets { password: secret("PASSWORD")?, api_key: secret("API_KEY")?, token: secret("TOKEN")? };
            Ok(Box::new(ElasticsearchSource::new(name, options.elasticsearch, secrets)?))
        },
        names_missing_file: |_, _| false,
    },
    Kind {
        id: "files",
        plural: "files",
        accepts: |name| !name.contains("://"),
        open: |name, options, data_dir| Ok(Box::new(FileSource::new(name, options.files, data_dir.to_owned())?)),
        names_missing_file: |name, _| name != "-" && !name.contains(['*', '?', '[']) && !Path::new(name).exists(),
    },
];

impl SourceOptions {
    /// Does no slow work, and reads nothing.
    pub fn open(&self, name: &str, data_dir: &Path) -> Result<Box<dyn Source>> {
        let kind = kind_of(name)?;
        if let Some((flag, owner)) = self.given().find(|(_, owner)| owner.id != kind.id) {
            return Err(Error::usage(format!("{flag} is for {}, not for {}", owner.plural, kind.plural))
                .with_hint(format!("leave out {flag}")));
        }
        (kind.open)(name, self.clone(), data_dir)
    }

    /// As `open`, but a mistyped path fails now, in the source's own words, and not after the engine's download.
    pub fn open_existing(&self, name: &str, data_dir: &Path, context: &Context) -> Result<Box<dyn Source>> {
        let mut source = self.open(name, data_dir)?;
        if (kind_of(name)?.names_missing_file)(name, self) {
            source.check(context)?;
        }
        Ok(source)
    }

    pub fn refuse_without_source(&self) -> Result<()> {
        self.given().next().map_or(Ok(()), |(flag, _)| {
            Err(Error::usage(format!("{flag} needs a source")).with_hint(format!("name one, or leave out {flag}")))
        })
    }

    /// The flags that were given, each with the kind that it belongs to.
    fn given(&self) -> impl Iterator<Item = (String, &'static Kind)> {
        let options = json!(self);
        KINDS.iter().flat_map(move |kind| {
            let fields = options[kind.id].as_object().cloned().unwrap_or_default();
            let given = fields.into_iter().filter(|(_, value)| !matches!(value, Value::Null | Value::Bool(false)));
            given.map(move |(field, _)| (format!("--{}", field.replace('_', "-")), kind))
        })
    }
}

/// The error repeats only a URL's scheme: the rest may hold a password.
fn kind_of(name: &str) -> Result<&'static Kind> {
    KINDS.iter().find(|kind| (kind.accepts)(name)).ok_or_else(|| {
        let scheme = name.split(':').next().unwrap_or_default();
        let hint = match scheme {
            "http" | "https" => "download it through a pipe: curl URL | chferry sync - --into DB.TABLE",
            _ => "it reads files, postgres://, mysql://, mongodb://, elasticsearch+https:// and airbyte:source-NAME; a destination goes in --to",
        };
        Error::usage(format!("{scheme}:// sources are not in this version of chferry")).with_hint(hint)
    })
}
