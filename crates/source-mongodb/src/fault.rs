//! MongoDB's errors, and which of them another attempt can mend.

use mongodb::error::ErrorKind;

use chferry_core::Error;

pub(crate) type Fault = chferry_database::Fault<Refusal>;
pub(crate) type Outcome<T> = Result<T, Fault>;

#[derive(Debug)]
pub struct Refusal {
    code: i32,
    message: String,
    /// The server says that a change stream can go on after it.
    is_resumable: bool,
}

pub(crate) const UNAUTHORIZED: i32 = 13;
const HISTORY_LOST: i32 = 286;
/// Reading fell behind the end of the oplog, while the stream was open.
const CAPPED_POSITION_LOST: i32 = 136;

pub(crate) fn from_driver(error: mongodb::error::Error) -> Fault {
    let is_resumable = error.contains_label("ResumableChangeStreamError");
    match *error.kind {
        ErrorKind::Command(refusal) if refusal.code == HISTORY_LOST => {
            Fault::Gap("MongoDB's oplog no longer reaches back to the saved position".into())
        }
        ErrorKind::Command(refusal) => {
            Fault::Refused(Box::new(Refusal { code: refusal.code, message: refusal.message, is_resumable })).or_altered()
        }
        ErrorKind::Authentication { message, .. } => Error::new("cannot log in to MongoDB")
            .with_cause(message)
            .with_hint("check the user and the password, which a URL has percent-encoded; a user of another database needs ?authSource=admin")
            .into(),
        ErrorKind::InvalidTlsConfig { message, .. } => Error::usage("cannot set up TLS for MongoDB")
            .with_cause(message)
            .with_hint("tlsCAFile and tlsCertificateKeyFile must name PEM that has no passphrase")
            .into(),
        // What follows it is a dump of all that the driver knows, of which only the first error tells anything.
        ErrorKind::ServerSelection { message, .. } => {
            let cause = message.split_once("Error: Kind: ").map(|(_, rest)| rest.split(", labels").next().unwrap_or(rest));
            Fault::lost(cause.unwrap_or("no server that the URL allows is ready"))
        }
        kind @ (ErrorKind::Io(_) | ErrorKind::ConnectionPoolCleared { .. } | ErrorKind::DnsResolve { .. }) => Fault::lost(kind),
        kind => Error::new("cannot read from MongoDB").with_cause(kind).into(),
    }
}

impl chferry_database::Refusal for Refusal {
    const PRODUCT: &str = "MongoDB";
    type Code = i32;

    fn has_code(&self, code: i32) -> bool {
        self.code == code
    }

    /// The network, a shutdown, an election, and a cursor that was killed or has timed out.
    fn may_pass(&self) -> bool {
        self.is_resumable
            || matches!(self.code, 6 | 7 | 43 | 89 | 91 | 133 | 134 | CAPPED_POSITION_LOST | 189 | 237 | 262 | 9001)
            || matches!(self.code, 10_107 | 11_600 | 11_601 | 11_602 | 13_435 | 13_436)
    }

    /// A collection that is gone, and a snapshot that the server no longer has.
    fn tells_of_change(&self) -> bool {
        matches!(self.code, 26 | 175 | 239 | 246)
    }

    fn into_error(self) -> Error {
        let error = Error::new(format!("MongoDB says: {:.300}", self.message));
        match self.code {
            UNAUTHORIZED => {
                error.with_hint("the user needs the role `read`; `chferry check` prints the command that gives it")
            }
            _ => error,
        }
    }
}
