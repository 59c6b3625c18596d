//! From an address to a session that is ready: dialling, TLS, authentication and pinned settings.

use std::io::{Read, Write};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256};

use chferry_core::{Error, Result};
use chferry_database::socket::{Transport, dial_tcp, dial_unix, start_tls, wait_for};
use chferry_tls::rustls::ClientConfig;

use super::connection::Connection;
use super::settings::{Host, Settings, SslMode};
use super::{Reader, list, literal, name, passfile, tls};
use crate::fault::{Fault, Halt, Outcome, code};

pub(crate) const APPLICATION_NAME: &str = "chferry";
const PROTOCOL_3: [u8; 4] = [0, 3, 0, 0];
const TLS_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];
const OLDEST_VERSION: u32 = 13;

/// Whatever the role or the database says; each with the first version that has it.
const PINNED: [(&str, &str, u32); 18] = [
    ("DateStyle", "ISO, YMD", 0),
    ("IntervalStyle", "postgres", 0),
    ("TimeZone", "UTC", 0),
    ("extra_float_digits", "3", 0),
    ("bytea_output", "hex", 0),
    ("array_nulls", "on", 0),
    ("standard_conforming_strings", "on", 0),
    ("client_min_messages", "error", 0),
    ("statement_timeout", "0", 0),
    ("lock_timeout", "0", 0),
    ("idle_in_transaction_session_timeout", "0", 0),
    ("idle_session_timeout", "0", 14),
    ("transaction_timeout", "0", 17),
    // Rows that a policy would hide are then an error.
    ("row_security", "off", 0),
    ("default_transaction_isolation", "read committed", 0),
    ("synchronous_commit", "local", 0),
    // A scan by pages must start at the first.
    ("synchronize_seqscans", "off", 0),
    ("jit", "off", 0),
];

/// A query that waits for a lock then ends when we are gone. Servers on other systems may refuse the setting.
const WATCH_CLIENT: &str = "CASE WHEN current_setting('client_connection_check_interval', true) IS NOT NULL \
    AND version() LIKE '%linux%' THEN set_config('client_connection_check_interval', '1s', false) END";

/// A transport, and what a password exchange over it can be bound to.
type Dialled = (Box<dyn Transport>, Option<Vec<u8>>);

pub(crate) struct Connector {
    pub settings: Settings,
    tls: OnceLock<Result<Arc<ClientConfig>>>,
    idle: Mutex<Vec<Connection>>,
}

impl Connector {
    pub fn new(settings: Settings) -> Self {
        Self { settings, tls: OnceLock::new(), idle: Mutex::default() }
    }

    pub fn connect(&self, halt: &Halt) -> Outcome<Connection> {
        self.take_idle(halt).map_or_else(|| self.first_that_answers(halt, false), Ok)
    }

    pub fn take_idle(&self, halt: &Halt) -> Option<Connection> {
        loop {
            let mut connection = self.idle.lock().pop()?;
            connection.halt = halt.clone();
            // The server may have closed it meanwhile.
            if connection.execute("").is_ok() {
                return Some(connection);
            }
        }
    }

    /// Keeps a connection that is in no transaction for its next user.
    pub fn put_back(&self, connection: Connection) {
        self.idle.lock().push(connection);
    }

    pub fn with<T>(&self, halt: &Halt, work: impl FnOnce(&mut Connection) -> Outcome<T>) -> Outcome<T> {
        let mut connection = self.connect(halt)?;
        work(&mut connection).inspect(|_| self.put_back(connection))
    }

    /// A session that also takes replication commands.
    pub fn connect_for_replication(&self, halt: &Halt) -> Outcome<Connection> {
        self.first_that_answers(halt, true)
    }

    fn first_that_answers(&self, halt: &Halt, replication: bool) -> Outcome<Connection> {
        let mut connected = Err(Fault::Halted);
        for host in &self.settings.hosts {
            connected = self.open(host, halt, replication).map_err(|fault| self.explain(fault, host));
            if connected.is_ok() || matches!(connected, Err(Fault::Halted | Fault::Fatal(_))) {
                break;
            }
        }
        connected
    }

    fn open(&self, host: &Host, halt: &Halt, replication: bool) -> Outcome<Connection> {
        let mode = self.settings.ssl_mode;
        let mut connection = match self.log_in(host, halt, replication, mode >= SslMode::Prefer) {
            // pg_hba.conf may have a line for the other kind of connection.
            Err(fault) if fault.has_code(code::NOT_AUTHORIZED) && matches!(mode, SslMode::Allow | SslMode::Prefer) => {
                self.log_in(host, halt, replication, mode == SslMode::Allow)
                    .map_err(|second| if second.has_code(code::NOT_AUTHORIZED) { fault } else { second })
            }
            connection => connection,
        }?;
        let version = connection.version;
        if version < OLDEST_VERSION {
            return Err(Error::new(format!("the server is PostgreSQL {version}"))
                .with_hint(format!("chferry needs PostgreSQL {OLDEST_VERSION} or later"))
                .into());
        }
        let pinned = PINNED.iter().filter(|(.., since)| version >= *since);
        let pins = list(pinned.map(|(key, value, _)| format!("set_config('{key}', {}, false)", literal(value))));
        let is_standby = connection.is_true(&format!("SELECT pg_is_in_recovery(), {pins}, {WATCH_CLIENT}"))?;
        connection.is_standby = is_standby;
        match self.settings.wants_standby {
            Some(wanted) if wanted != is_standby => Err(Fault::lost("it is not what target_session_attrs asks for")),
            _ => Ok(connection),
        }
    }

    fn log_in(&self, host: &Host, halt: &Halt, replication: bool, asks_for_tls: bool) -> Outcome<Connection> {
        let settings = &self.settings;
        let deadline = Instant::now() + settings.connect_timeout;
        let (transport, binding) = self.dial(host, halt, deadline, asks_for_tls)?;
        let mut connection = Connection::new(transport, halt.clone());
        (connection.deadline, connection.is_tcp) = (Some(deadline), host.socket_path().is_none());
        let parameters = [
            ("user", Some(settings.user.as_str())),
            ("database", Some(&settings.database)),
            ("client_encoding", Some("UTF8")),
            ("application_name", Some(settings.application_name.as_deref().unwrap_or(APPLICATION_NAME))),
            ("options", settings.options.as_deref()),
            ("replication", replication.then_some("database")),
        ];
        let pairs = parameters.iter().filter_map(|(key, value)| Some(format!("{key}\0{}\0", (*value)?)));
        connection.writer().send(None, &[&PROTOCOL_3, String::from_iter(pairs).as_bytes(), &[0]].concat())?;
        self.authenticate(&mut connection, host, binding)?;
        loop {
            match connection.message()? {
                (b'Z', _) => break,
                (b'S', body) if let Some(version) = body.strip_prefix(b"server_version\0") => {
                    let digits = version.iter().take_while(|byte| byte.is_ascii_digit()).take(3);
                    connection.version = digits.fold(0, |major, digit| major * 10 + u32::from(digit - b'0'));
                }
                _ => {}
            }
        }
        connection.deadline = None;
        Ok(connection)
    }

    fn dial(&self, host: &Host, halt: &Halt, deadline: Instant, asks_for_tls: bool) -> Outcome<Dialled> {
        if let Some(path) = host.socket_path() {
            return Ok((Box::new(dial_unix(path).map_err(Fault::lost)?), None));
        }
        let mut socket =
            dial_tcp(host.address.as_ref().unwrap_or(&host.name), host.port, self.settings.connect_timeout)
                .map_err(Fault::lost)?;
        let mut answer = [b'N'];
        if asks_for_tls {
            socket.write_all(&TLS_REQUEST).map_err(Fault::lost)?;
            wait_for(halt, Some(deadline), || socket.read_exact(&mut answer))?;
        }
        match answer {
            [b'N'] if self.settings.ssl_mode < SslMode::Require => return Ok((Box::new(socket), None)),
            [b'N'] => {
                return Err(Error::new(format!("Postgres at {host} does not offer TLS, which sslmode asks for"))
                    .with_hint("turn on `ssl` at the server, or use sslmode=prefer")
                    .into());
            }
            [b'S'] => {}
            [b'E'] => return Err(Fault::lost("the server cannot take another connection")),
            _ => return Err(Fault::malformed()),
        }
        let hint = "name the certificate of the server's authority in sslrootcert=FILE; \
                    verify-full also needs the host among the certificate's alternative names";
        let config = self.tls.get_or_init(|| tls::config(&self.settings)).clone()?;
        let stream = start_tls(socket, config, &host.name, (halt, deadline), hint)?;
        let binding = stream.certificate().and_then(chferry_tls::end_point);
        Ok((Box::new(stream), binding))
    }

    fn authenticate(&self, connection: &mut Connection, host: &Host, binding: Option<Vec<u8>>) -> Outcome<()> {
        let Settings { user, binds_channel, .. } = &self.settings;
        let password = || {
            self.settings.password.clone().or_else(|| passfile::password(&self.settings, host)).ok_or_else(|| {
                Error::new(format!("Postgres asks for the password of `{user}`"))
                    .with_hint("give it in PGPASSWORD, in the URL, or in a ~/.pgpass that only you can read")
            })
        };
        let (mut method, mut details) = request(connection)?;
        let offers = |mechanism: &str| details.split(|byte| *byte == 0).any(|name| name == mechanism.as_bytes());
        let binding = binding.filter(|_| *binds_channel != Some(false));
        let binds = method == 10 && binding.is_some() && offers(SCRAM_SHA_256_PLUS);
        if *binds_channel == Some(true) && !binds {
            return Err(Error::new("the server does not offer channel binding, which the URL requires")
                .with_hint("it takes TLS and scram-sha-256; or use channel_binding=prefer")
                .into());
        }
        match method {
            0 => return Ok(()),
            3 => connection.writer().send(Some(b'p'), format!("{}\0", password()?).as_bytes())?,
            5 => {
                let hash = md5_hash(user.as_bytes(), password()?.as_bytes(), Reader(&details).array()?);
                connection.writer().send(Some(b'p'), format!("{hash}\0").as_bytes())?;
            }
            10 if binds || offers(SCRAM_SHA_256) => {
                let (mechanism, binding) = match binding {
                    Some(hash) if binds => (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash)),
                    Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
                    None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
                };
                let unproved =
                    |cause| Error::new("the server did not prove that it knows the password").with_cause(cause);
                let mut scram = ScramSha256::new(password()?.as_bytes(), binding);
                let length = (scram.message().len() as u32).to_be_bytes();
                connection
                    .writer()
                    .send(Some(b'p'), &[mechanism.as_bytes(), &[0], &length, scram.message()].concat())?;
                (_, details) = request(connection)?;
                scram.update(&details).map_err(unproved)?;
                connection.writer().send(Some(b'p'), scram.message())?;
                (_, details) = request(connection)?;
                scram.finish(&details).map_err(unproved)?;
            }
            _ => {
                return Err(Error::new("Postgres asks for a way of logging in that chferry lacks")
                    .with_hint("allow scram-sha-256, md5, password, cert or peer for this user in pg_hba.conf")
                    .into());
            }
        }
        (method, _) = request(connection)?;
        if method == 0 { Ok(()) } else { Err(Fault::malformed()) }
    }

    fn explain(&self, fault: Fault, host: &Host) -> Fault {
        let Settings { user, database, .. } = &self.settings;
        fault
            .on_connecting(host)
            .cure(code::WRONG_PASSWORD, || "check the user and the password; in a URL they are percent-encoded".into())
            .cure(code::NO_DATABASE, || "name the database at the end of the URL; `psql -l` lists them".into())
            .cure(code::NOT_AUTHORIZED, || {
                format!("the role must exist, and pg_hba.conf must let {} reach {}", name(user), name(database))
            })
    }
}

/// The server's next step of authentication.
fn request(connection: &mut Connection) -> Outcome<(u32, Vec<u8>)> {
    let (b'R', body) = connection.message()? else { return Err(Fault::malformed()) };
    let mut reader = Reader(body);
    Ok((reader.u32()?, reader.0.to_vec()))
}
