//! The options that only Airbyte sources take.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(clap::Args, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AirbyteOptions {
    /// The connector's settings, as JSON; "${NAME}" in a value reads the environment
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// Move to the connector's newest version
    #[arg(long)]
    pub upgrade: bool,

    /// A shell command to run when the connector changes its config; it gets the new config on standard input
    #[arg(long, value_name = "COMMAND")]
    pub on_config_change: Option<String>,

    /// End a connector that gives neither a record nor a state for this long [default: 3h]
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    #[serde(with = "as_text")]
    pub connector_timeout: Option<Duration>,

    /// With --follow, the pause between two runs of the connector [default: 1m]
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    #[serde(with = "as_text")]
    pub poll_every: Option<Duration>,
}

impl AirbyteOptions {
    /// A connector may rightly sleep through an hourly rate limit or two.
    pub(crate) fn silence_limit(&self) -> Duration {
        self.connector_timeout.unwrap_or(Duration::from_hours(3))
    }

    pub(crate) fn pause(&self) -> Duration {
        self.poll_every.unwrap_or(Duration::from_mins(1))
    }
}

fn positive_duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).ok().filter(|duration| !duration.is_zero());
    duration.ok_or_else(|| "expected a duration above zero, such as 30s, 5m or 2h".to_owned())
}

/// Durations are stored as they are typed.
mod as_text {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    pub fn serialize<S: Serializer>(duration: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
        duration.map(|duration| humantime::format_duration(duration).to_string()).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
        let text = Option::<String>::deserialize(deserializer)?;
        text.map(|text| super::positive_duration(&text).map_err(de::Error::custom)).transpose()
    }
}
