//! The connector's configuration: that of Airbyte's ClickHouse destination, version 2, and a few settings of ours.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use chferry_clickhouse::Address;
use chferry_core::{Context, Error, Objects, Report, Result};
use chferry_pipeline::{Choices, Destination, Layout};

use crate::tunnel::{Bastion, Login, Tunnel};

/// Long enough that a slow source still makes few parts.
const FLUSH_SECONDS: f64 = 10.0;

pub struct Config {
    address: Address,
    bastion: Option<Bastion>,
    pub choices: Choices,
    pub namespaces_are_databases: bool,
    pub wants_replicas: bool,
    pub ignore_views: bool,
    pub flush_every: Duration,
}

/// An object of settings. No error repeats a value.
#[derive(Clone, Copy)]
struct Settings<'a>(&'a Value);

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let json = crate::read_json(path)?;
        let settings = Settings(&json);
        let layout = match settings.text("layout")? {
            None => Layout::Airbyte,
            Some(name) => {
                serde_json::from_value(name.into()).map_err(|_| wrong("layout", "airbyte, propel or plain"))?
            }
        };
        let cluster = settings.text("cluster")?.or(settings.text("cluster_name")?);
        let bastion = bastion(Settings(&json["tunnel_method"]))?;
        if cluster.is_some() && bastion.is_some() {
            return Err(Error::usage(
                "a cluster cannot be reached through an SSH tunnel, since rows go to each of its shards",
            )
            .with_hint("leave out the cluster's name, or the tunnel"));
        }
        let flush_seconds = match &json["flush_seconds"] {
            Value::Null => Some(FLUSH_SECONDS),
            given => given.as_f64().filter(|seconds| (0.01..=3600.0).contains(seconds)),
        };
        let objects = settings.flag("enable_json")?.then_some(Objects::Json);
        Ok(Self {
            address: address(settings, layout)?,
            bastion,
            choices: Choices { layout: Some(layout), objects, cluster: cluster.map(Into::into), ..Choices::default() },
            namespaces_are_databases: layout.has_namespace_databases(),
            // On a cluster, the pipeline sees for itself whether there are replicas.
            wants_replicas: settings.flag("use_replicated_engines")? && cluster.is_none(),
            ignore_views: settings.flag("ignore_views")?,
            flush_every: Duration::from_secs_f64(
                flush_seconds.ok_or_else(|| wrong("flush_seconds", "from 0.01 to 3600"))?,
            ),
        })
    }

    /// A tunnel lives for as long as the result does.
    pub fn open(&self, data_dir: &Path, context: &Context) -> Result<Destination> {
        let (address, label) = (self.address.clone(), self.address.to_string());
        let mut destination = Destination { address, label, data_dir: data_dir.to_owned(), revive: None };
        if let Some(bastion) = &self.bastion {
            let tunnel = Tunnel::open(bastion.clone(), &self.address, data_dir, &context.stop)?;
            (destination.address.through, destination.address.compress) = (Some(tunnel.entrance), true);
            let context = context.clone();
            destination.revive = Some(Arc::new(move || {
                if let Err(error) = tunnel.revive(&context.stop) {
                    context.report(Report::Warning(&error.to_string()));
                }
            }));
        }
        Ok(destination)
    }
}

fn address(settings: Settings<'_>, layout: Layout) -> Result<Address> {
    let protocol = settings.text("protocol")?.unwrap_or("https").to_ascii_lowercase();
    if !["https", "http", "clickhouses", "clickhouse"].contains(&protocol.as_str()) {
        return Err(wrong("protocol", "https, http, clickhouses or clickhouse"));
    }
    let host = Some(settings.required("host")?.trim()).filter(|host| !host.contains(['/', '@']));
    let host =
        host.map(|host| if host.parse::<std::net::Ipv6Addr>().is_ok() { format!("[{host}]") } else { host.into() });
    let parsed = host.and_then(|host| Address::parse(&format!("{protocol}://{host}")).ok());
    let parsed = parsed.ok_or_else(|| wrong("host", "a host's name or address, with no scheme"))?;
    Ok(Address {
        port: settings.port("port")?.unwrap_or(parsed.port),
        user: settings.text("username")?.unwrap_or("default").into(),
        password: settings.text("password")?.unwrap_or_default().into(),
        database: Some(layout.clean_name(settings.text("database")?.unwrap_or("default"))),
        ..parsed
    })
}

fn bastion(settings: Settings<'_>) -> Result<Option<Bastion>> {
    if !(settings.0.is_null() || settings.0.is_object()) {
        return Err(wrong("tunnel_method", "an object"));
    }
    let login = match settings.text("tunnel_method")? {
        None | Some("NO_TUNNEL") => return Ok(None),
        Some("SSH_KEY_AUTH") => Login::Key(settings.required("ssh_key")?.into()),
        Some("SSH_PASSWORD_AUTH") => Login::Password(settings.required("tunnel_user_password")?.into()),
        Some(_) => return Err(wrong("tunnel_method", "NO_TUNNEL, SSH_KEY_AUTH or SSH_PASSWORD_AUTH")),
    };
    Ok(Some(Bastion {
        host: settings.required("tunnel_host")?.trim().into(),
        port: settings.port("tunnel_port")?.unwrap_or(22),
        user: settings.required("tunnel_user")?.trim().into(),
        host_key: settings.text("tunnel_host_key")?.map(Into::into),
        login,
    }))
}

impl<'a> Settings<'a> {
    /// A form that was left empty gives an empty text.
    fn text(self, name: &str) -> Result<Option<&'a str>> {
        match &self.0[name] {
            Value::Null => Ok(None),
            Value::String(text) => Ok(Some(text.as_str()).filter(|text| !text.is_empty())),
            _ => Err(wrong(name, "a string")),
        }
    }

    fn required(self, name: &str) -> Result<&'a str> {
        self.text(name)?.ok_or_else(|| wrong(name, "given"))
    }

    fn flag(self, name: &str) -> Result<bool> {
        let value = &self.0[name];
        value.as_bool().or(value.is_null().then_some(false)).ok_or_else(|| wrong(name, "true or false"))
    }

    /// The server's is a string, and the tunnel's a number.
    fn port(self, name: &str) -> Result<Option<u16>> {
        let text =
            if self.0[name].is_number() { Some(self.0[name].to_string()) } else { self.text(name)?.map(Into::into) };
        text.map(|text| text.trim().parse().map_err(|_| wrong(name, "a port's number"))).transpose()
    }
}

fn wrong(setting: &str, wanted: &str) -> Error {
    Error::usage(format!("the setting `{setting}` must be {wanted}"))
}
