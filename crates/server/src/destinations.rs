//! ClickHouse servers, by name.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};

use chferry_api::DEFAULT_DESTINATION;
use chferry_api::destination::{Destination, DestinationStatus, Protocol};
use chferry_clickhouse::{Address, Client};
use chferry_core::Explain;

use crate::resource::{Resource, keep_blank};
use crate::{App, Problem, Reply, syncs};

/// A client for each destination that has been used since it last changed.
#[derive(Default)]
pub struct Clients(Mutex<HashMap<String, Client>>);

impl App {
    /// What the pipeline needs to reach the destination `name`. An unknown name is the fault of the field `destination`.
    pub fn destination(&self, name: &str) -> Reply<chferry_pipeline::Destination> {
        if name == DEFAULT_DESTINATION {
            return Ok(self.settings.destination.clone());
        }
        let stored = self.store.get(Destination::KIND, name)?;
        self.reach(&stored.ok_or_else(|| Problem::invalid("destination", format!("there is no destination `{name}`")))?)
    }

    /// A client of the destination `name`, whose connections are kept between requests.
    pub fn client(&self, name: &str) -> Reply<Client> {
        if let Some(client) = self.clients.0.lock().get(name) {
            return Ok(client.clone());
        }
        let destination = self.destination(name)?;
        let client = Client::connect(&destination.address).explain(|| format!("cannot use {}", destination.label))?;
        let mut clients = self.clients.0.lock();
        // An edit may have overtaken the login.
        let login = |address: &Address| {
            (address.to_string(), address.user.clone(), address.password.clone(), address.database.clone())
        };
        if login(&self.destination(name)?.address) == login(&destination.address) {
            clients.insert(name.into(), client.clone());
        }
        Ok(client)
    }

    pub(crate) fn reach(&self, destination: &Destination) -> Reply<chferry_pipeline::Destination> {
        if destination.name == DEFAULT_DESTINATION {
            return Ok(self.settings.destination.clone());
        }
        let address = address_of(destination)?;
        let data_dir = self.settings.destination.data_dir.clone();
        Ok(chferry_pipeline::Destination { label: address.to_string(), address, data_dir, revive: None })
    }
}

/// Starts the embedded ClickHouse again when it has died, since a query does not.
pub fn start_worker(app: &Arc<App>) -> chferry_core::Result<()> {
    let Some(revive) = app.settings.destination.revive.clone() else { return Ok(()) };
    app.spawn_worker("engine", move |app| {
        while !app.stop.wait(Duration::from_secs(1)) {
            revive();
        }
    })
}

/// Whether the two surely reach the same tables, whoever logs in.
pub fn is_same_place(one: &Destination, other: &Destination) -> bool {
    let place = |it: &Destination| address_of(it).ok().map(|address| (address.host, address.port, address.database));
    place(one) == place(other) && one.cluster == other.cluster
}

fn address_of(destination: &Destination) -> Reply<Address> {
    let Destination { host, port, protocol, secure, .. } = destination;
    let scheme = if *protocol == Protocol::Http { "http" } else { "clickhouse" };
    let host = if host.parse::<std::net::Ipv6Addr>().is_ok() { format!("[{host}]") } else { host.clone() };
    let address = Address::parse(&format!("{scheme}{}://{host}", if *secure { "s" } else { "" })).ok();
    let address = address.filter(|address| address.host.eq_ignore_ascii_case(&host)).ok_or_else(|| {
        Problem::invalid("host", "give a host name or an IP address alone, with no scheme, user, port or path")
    })?;
    Ok(Address {
        port: port.unwrap_or(address.port),
        user: destination.username.clone(),
        password: destination.password.clone(),
        database: Some(destination.database.clone()),
        ..address
    })
}

impl Resource for Destination {
    const KIND: &str = "destinations";
    const SECRETS: &[&str] = &["/password"];
    type Status = DestinationStatus;

    fn validate(&mut self, _: Option<&Self>, _: &App) -> Reply<()> {
        if self.port == Some(0) {
            return Err(Problem::invalid("port", "give a number from 1 to 65535"));
        }
        // A form sends an empty text for what was left out.
        self.cluster.take_if(|cluster| cluster.is_empty());
        for text in [&mut self.username, &mut self.database].into_iter().filter(|text| text.is_empty()) {
            *text = "default".into();
        }
        address_of(self).map(drop)
    }

    fn saved(&self, old: Option<&Self>, app: &Arc<App>) -> Reply<()> {
        app.clients.0.lock().remove(&self.name);
        if let Some(old) = old.filter(|old| !is_same_place(old, self)) {
            syncs::leave_destination(app, &self.name, &app.reach(old)?)?;
        }
        app.scheduler.refresh(|sync| sync.destination == self.name);
        app.pools.redirect(&self.name, app)
    }

    fn deleting(&self, _: bool, app: &Arc<App>) -> Reply<()> {
        app.clients.0.lock().remove(&self.name);
        Ok(())
    }

    fn status(&self, app: &App, _: &str) -> Reply<DestinationStatus> {
        let built_in = self.name == DEFAULT_DESTINATION;
        let embedded = built_in && app.settings.destination.revive.is_some();
        Ok(DestinationStatus { built_in, embedded, has_password: !self.password.is_empty() })
    }

    fn built_in(app: &App) -> Option<Self> {
        let address = app.settings.destination.address.clone();
        Some(Self {
            name: DEFAULT_DESTINATION.into(),
            host: address.host,
            port: Some(address.port),
            protocol: match address.protocol {
                chferry_clickhouse::Protocol::Http => Protocol::Http,
                chferry_clickhouse::Protocol::Native => Protocol::Native,
            },
            username: address.user,
            password: address.password,
            database: address.database.unwrap_or_else(|| "default".into()),
            secure: address.secure,
            cluster: app.settings.cluster.clone(),
        })
    }

    /// A password is never sent to a host that it was not given for.
    fn keep_secrets(new: &mut Value, old: &Value) {
        if new["host"] == old["host"] {
            keep_blank(Self::SECRETS, new, old);
        }
    }

    fn present(document: &mut Value) {
        let address = serde_json::from_value(document.clone()).ok().and_then(|whole| address_of(&whole).ok());
        document["port"] = json!(address.map(|address| address.port));
        document.as_object_mut().map(|fields| fields.shift_remove("password"));
    }
}
