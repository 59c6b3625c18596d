//! From an address to a session that is ready: dialling, TLS, authentication and pinned settings.

use std::io::{Read, Write};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use aws_lc_rs::digest::{Algorithm, SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use aws_lc_rs::rsa::{OAEP_SHA1_MGF1SHA1, OaepPublicEncryptingKey, PublicEncryptingKey};
use parking_lot::Mutex;

use chferry_core::{Error, Result};
use chferry_database::Halt;
use chferry_database::socket::{dial_tcp, dial_unix, start_tls, wait_for};
use chferry_tls::rustls::ClientConfig;
use chferry_tls::rustls::pki_types::SubjectPublicKeyInfoDer;
use chferry_tls::rustls::pki_types::pem::PemObject;
use chferry_tls::{Checks, Tls};

use super::settings::SslMode;
use super::{Connection, Reader, Settings, name};
use crate::fault::{Fault, Outcome, code, refused};

/// Protocol 4.1, with transactions and plugins for authentication.
const CAPABILITIES: u32 = 0x1 | 0x4 | 0x200 | 0x2000 | 0x8000 | 0x8_0000;
const WITH_DATABASE: u32 = 0x8;
const WITH_TLS: u32 = 0x800;
const UTF8MB4: u8 = 45;
const CACHING_SHA2: &[u8] = b"caching_sha2_password";
const NATIVE: &[u8] = b"mysql_native_password";

/// Whatever the server's defaults are. Results keep each column's own character set, as the log has it. A destination
/// that is behind can keep us from reading for any time.
const PINNED: &str = "SET NAMES utf8mb4, character_set_results = NULL, sql_mode = '', time_zone = '+00:00', \
    autocommit = 1, sql_select_limit = 18446744073709551615, sql_big_selects = 1, \
    net_write_timeout = 2147483, wait_timeout = 2147483 \
    /*!50708 , max_execution_time = 0 */ /*!80003 , information_schema_stats_expiry = 0 */ \
    /*M!100101 , max_statement_time = 0 */";

pub(crate) struct Connector {
    pub settings: Settings,
    tls: OnceLock<Result<Arc<ClientConfig>>>,
    idle: Mutex<Option<Connection>>,
}

/// What a server says first.
struct Greeting {
    version: String,
    offers_tls: bool,
    nonce: Vec<u8>,
    plugin: Vec<u8>,
}

impl Connector {
    pub fn new(settings: Settings) -> Self {
        Self { settings, tls: OnceLock::new(), idle: Mutex::new(None) }
    }

    pub fn connect(&self, halt: &Halt) -> Outcome<Connection> {
        if let Some(mut connection) = { self.idle.lock().take() } {
            connection.halt = halt.clone();
            // The server may have closed it meanwhile.
            if connection.execute("DO 0").is_ok() {
                return Ok(connection);
            }
        }
        self.open(halt).map_err(|fault| self.explain(fault))
    }

    /// Keeps a connection that is in no transaction for its next user.
    pub fn put_back(&self, connection: Connection) {
        *self.idle.lock() = Some(connection);
    }

    /// Does `work` on a connection, and keeps that for the next.
    pub fn with<T>(&self, halt: &Halt, work: impl FnOnce(&mut Connection) -> Outcome<T>) -> Outcome<T> {
        let mut connection = self.connect(halt)?;
        work(&mut connection).inspect(|_| self.put_back(connection))
    }

    fn open(&self, halt: &Halt) -> Outcome<Connection> {
        let settings = &self.settings;
        let deadline = Instant::now() + settings.connect_timeout;
        let (mut connection, greeting, is_private) = self.dial(halt, deadline)?;
        let plugin = if greeting.plugin == NATIVE { NATIVE } else { CACHING_SHA2 };
        let proof = self.proof(plugin, &greeting.nonce, is_private)?;
        let database = settings.database.as_ref().map(|database| format!("{database}\0")).unwrap_or_default();
        let head = self.response_head(connection.sequence > 1);
        let user = settings.user.as_bytes();
        connection.send(&[&head, user, &[0, proof.len() as u8], &proof, database.as_bytes(), plugin, &[0]].concat())?;
        self.authenticate(&mut connection, greeting.nonce, is_private)?;
        connection.is_mariadb = greeting.version.contains("MariaDB");
        let mut numbers = greeting.version.trim_start_matches("5.5.5-").split(['.', '-']);
        connection.version = [(); 3].map(|()| numbers.next().and_then(|number| number.parse().ok()).unwrap_or(0));
        connection.execute(PINNED)?;
        connection.execute("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")?;
        connection.deadline = None;
        Ok(connection)
    }

    /// Also says whether others cannot listen in.
    fn dial(&self, halt: &Halt, deadline: Instant) -> Outcome<(Connection, Greeting, bool)> {
        let settings = &self.settings;
        let begin = |transport, sequence| {
            let mut connection = Connection::new(transport, halt, deadline);
            connection.sequence = sequence;
            connection
        };
        if let Some(path) = &settings.socket {
            let mut socket = dial_unix(path).map_err(Fault::lost)?;
            let greeting = Greeting::read(&mut socket, halt, deadline)?;
            return Ok((begin(Box::new(socket), 1), greeting, true));
        }
        let mut socket = dial_tcp(&settings.host, settings.port, settings.connect_timeout).map_err(Fault::lost)?;
        let greeting = Greeting::read(&mut socket, halt, deadline)?;
        if !greeting.offers_tls && settings.ssl_mode >= SslMode::Required {
            return Err(Error::new(format!(
                "MySQL at {} does not offer TLS, which ssl-mode asks for",
                settings.place()
            ))
            .with_hint("turn on TLS at the server, or use ssl-mode=PREFERRED")
            .into());
        }
        if !greeting.offers_tls || settings.ssl_mode == SslMode::Disabled {
            return Ok((begin(Box::new(socket), 1), greeting, false));
        }
        let config = self.tls.get_or_init(|| self.tls_config()).clone()?;
        socket.write_all(&[&[32, 0, 0, 1], &self.response_head(true)[..]].concat()).map_err(Fault::lost)?;
        let hint = "name the certificate of the server's authority in ssl-ca=FILE; \
                    VERIFY_IDENTITY also needs the host among the certificate's alternative names";
        let stream: Outcome<_> = start_tls(socket, config, &settings.host, (halt, deadline), hint);
        Ok((begin(Box::new(stream?), 2), greeting, true))
    }

    fn tls_config(&self) -> Result<Arc<ClientConfig>> {
        let Settings { authorities, identity, ssl_mode, .. } = &self.settings;
        let identity = identity.as_ref().map(|(chain, key)| (chain.as_path(), key.as_path()));
        let checks = match ssl_mode {
            SslMode::VerifyIdentity => Checks::AuthorityAndName,
            SslMode::VerifyCa => Checks::Authority,
            _ => Checks::Nothing,
        };
        let config = Tls::load(authorities.as_deref(), identity, "ssl-ca, ssl-cert and ssl-key")?.for_socket(checks);
        config.map_err(|error| Error::new("cannot set up TLS for MySQL").with_cause(error))
    }

    fn response_head(&self, has_tls: bool) -> Vec<u8> {
        let database = if self.settings.database.is_some() { WITH_DATABASE } else { 0 };
        let capabilities = CAPABILITIES | database | if has_tls { WITH_TLS } else { 0 };
        [&capabilities.to_le_bytes()[..], &(1u32 << 30).to_le_bytes(), &[UTF8MB4], &[0; 23]].concat()
    }

    fn authenticate(&self, connection: &mut Connection, mut nonce: Vec<u8>, is_private: bool) -> Outcome<()> {
        let password = [self.settings.password.as_bytes(), &[0]].concat();
        loop {
            let answer = match connection.packet()? {
                [0, ..] => return Ok(()),
                [254, switch @ ..] => {
                    let mut switch = Reader(switch);
                    let plugin = switch.terminated();
                    nonce = switch.0.iter().copied().take(20).collect();
                    self.proof(plugin, &nonce, is_private)?
                }
                // The server's cache has the password, or lacks it. Without TLS, we then ask for a key to seal it with.
                [1, 3] => continue,
                [1, 4] if is_private => password.clone(),
                [1, 4] => vec![2],
                [1, key @ ..] => seal(&password, &nonce, key).ok_or_else(Fault::malformed)?,
                _ => return Err(Fault::malformed()),
            };
            connection.send(&answer)?;
        }
    }

    /// The first thing that a plugin is sent.
    fn proof(&self, plugin: &[u8], nonce: &[u8], is_private: bool) -> Result<Vec<u8>> {
        let password = self.settings.password.as_bytes();
        let scramble = |algorithm: &'static Algorithm, salt: fn(&[u8], &[u8]) -> Vec<u8>| {
            let once = digest(algorithm, password);
            let mask = digest(algorithm, &salt(nonce, digest(algorithm, once.as_ref()).as_ref()));
            masked(once.as_ref(), mask.as_ref())
        };
        let is_known_server = self.settings.socket.is_some() || self.settings.ssl_mode >= SslMode::VerifyCa;
        Ok(match plugin {
            CACHING_SHA2 | NATIVE if password.is_empty() => Vec::new(),
            CACHING_SHA2 => scramble(&SHA256, |nonce, twice| [twice, nonce].concat()),
            NATIVE => scramble(&SHA1_FOR_LEGACY_USE_ONLY, |nonce, twice| [nonce, twice].concat()),
            b"sha256_password" if !(is_private || password.is_empty()) => vec![1],
            b"sha256_password" => [password, &[0]].concat(),
            b"mysql_clear_password" if is_known_server => [password, &[0]].concat(),
            _ => {
                let plugin = String::from_utf8_lossy(plugin);
                return Err(Error::new(format!("MySQL asks for a way of logging in that chferry lacks: {plugin}"))
                    .with_hint("give the user caching_sha2_password; a clear password needs ssl-mode=VERIFY_CA"));
            }
        })
    }

    fn explain(&self, fault: Fault) -> Fault {
        let Settings { user, database, .. } = &self.settings;
        let database = name(database.as_deref().unwrap_or_default());
        (fault.on_connecting(self.settings.place()))
            .cure(code::LOGIN_DENIED, || {
                "check the user and the password, which a URL has percent-encoded; MYSQL_PWD can hold it instead".into()
            })
            .cure(code::NO_DATABASE, || "name the database at the end of the URL; SHOW DATABASES lists them".into())
            .cure(code::DATABASE_DENIED, || format!("run in MySQL: GRANT SELECT ON {database}.* TO {};", name(user)))
            .cure(code::INSECURE_TRANSPORT, || "leave out ssl-mode=DISABLED".into())
    }
}

impl Greeting {
    /// Takes no byte past it, since TLS may follow.
    fn read(socket: &mut impl Read, halt: &Halt, deadline: Instant) -> Outcome<Self> {
        let mut take = |length: usize| {
            let (mut bytes, mut filled) = (vec![0; length], 0);
            while filled < length {
                let count: Outcome<_> = wait_for(halt, Some(deadline), || socket.read(&mut bytes[filled..]));
                filled += Some(count?).filter(|count| *count > 0).ok_or_else(|| Fault::lost("the server closed it"))?;
            }
            Outcome::Ok(bytes)
        };
        let [low, high, 0, 0] = take(4)?[..] else { return Err(Fault::malformed()) };
        let packet = take(u16::from_le_bytes([low, high]).into())?;
        let mut reader = match &packet[..] {
            [10, rest @ ..] => Reader(rest),
            [255, error @ ..] => return Err(refused(error)),
            _ => return Err(Fault::malformed()),
        };
        let (version, _id) = (String::from_utf8_lossy(reader.terminated()).into_owned(), reader.int(4)?);
        let (first, _, capabilities, _) = (reader.bytes(8)?, reader.u8()?, reader.int(2)?, reader.bytes(16)?);
        let nonce = [first, &reader.bytes(13)?[..12]].concat();
        Ok(Self { version, offers_tls: capabilities as u32 & WITH_TLS != 0, nonce, plugin: reader.terminated().into() })
    }
}

/// Encrypts a password with the server's public key, which is PEM.
fn seal(password: &[u8], nonce: &[u8], key: &[u8]) -> Option<Vec<u8>> {
    let key = PublicEncryptingKey::from_der(&SubjectPublicKeyInfoDer::from_pem_slice(key).ok()?).ok()?;
    let key = OaepPublicEncryptingKey::new(key).ok()?;
    let mut sealed = vec![0; key.ciphertext_size()];
    Some(key.encrypt(&OAEP_SHA1_MGF1SHA1, &masked(password, nonce), &mut sealed, None).ok()?.to_vec())
}

fn masked(bytes: &[u8], mask: &[u8]) -> Vec<u8> {
    bytes.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask).collect()
}
