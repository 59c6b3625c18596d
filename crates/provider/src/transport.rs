//! How Terraform reaches a plugin: a line on standard output, then gRPC over TLS.
//!
//! The provider holds an admin token, so it listens on a Unix socket that only this account can reach.

use std::error::Error;
use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use bytes::Bytes;
use h2::RecvStream;
use h2::server::SendResponse;
use http::{HeaderMap, Request, Response};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Notify;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;

use crate::provider::Provider;

pub type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

const SHUTDOWN: &str = "/plugin.GRPCController/Shutdown";
const SERVICE: &str = "/tfplugin6.Provider/";
/// Before each message: whether it is compressed, and its length.
const PREFIX_LENGTH: usize = 5;
const OK: u16 = 0;
const UNIMPLEMENTED: u16 = 12;
const INTERNAL: u16 = 13;

/// Returns when Terraform says so, or hangs up.
pub async fn serve(provider: Provider) -> Outcome<()> {
    // Ctrl-C reaches the whole process group, and Terraform still needs the answers that are under way.
    signal_hook::flag::register(signal_hook::consts::SIGINT, Arc::default())?;
    let folder = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
    let path = folder.path().join("plugin");
    let listener = UnixListener::bind(&path)?;

    let identity = rcgen::generate_simple_self_signed(["localhost".into()])?;
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let mut tls = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key.into())?;
    tls.alpn_protocols = vec![b"h2".into()];
    let certificate = BASE64_STANDARD_NO_PAD.encode(identity.cert.der());
    writeln!(std::io::stdout(), "1|6|unix|{}|grpc|{certificate}", path.display())?;

    let (stream, _) = listener.accept().await?;
    converse(stream, Arc::new(tls).into(), Arc::new(provider)).await
}

async fn converse(stream: UnixStream, tls: TlsAcceptor, provider: Arc<Provider>) -> Outcome<()> {
    let mut connection = h2::server::handshake(tls.accept(stream).await?).await?;
    let shutdown = Arc::new(Notify::new());
    loop {
        tokio::select! {
            () = shutdown.notified() => connection.graceful_shutdown(),
            call = connection.accept() => {
                let Some(Ok((request, reply))) = call else { return Ok(()) };
                tokio::spawn(answer(request, reply, provider.clone(), shutdown.clone()));
            }
        }
    }
}

async fn answer(
    request: Request<RecvStream>,
    mut reply: SendResponse<Bytes>,
    provider: Arc<Provider>,
    shutdown: Arc<Notify>,
) -> Outcome<()> {
    let (head, body) = request.into_parts();
    let (status, message) = match head.uri.path().strip_prefix(SERVICE).map(str::to_owned) {
        Some(method) => {
            let message = read_message(body).await?;
            match tokio::task::spawn_blocking(move || provider.call(&method, message)).await {
                Ok(Ok(Some(message))) => (OK, message),
                Ok(Ok(None)) => (UNIMPLEMENTED, Vec::new()),
                _ => (INTERNAL, Vec::new()),
            }
        }
        None if head.uri.path() == SHUTDOWN => {
            shutdown.notify_one();
            (OK, Vec::new())
        }
        None => (UNIMPLEMENTED, Vec::new()),
    };
    let mut stream =
        reply.send_response(Response::builder().header("content-type", "application/grpc").body(())?, false)?;
    if status == OK {
        stream.send_data([&[0][..], &u32::try_from(message.len())?.to_be_bytes(), &message].concat().into(), false)?;
    }
    Ok(stream.send_trailers(HeaderMap::from_iter([("grpc-status".try_into()?, status.into())]))?)
}

async fn read_message(mut body: RecvStream) -> Outcome<Bytes> {
    let mut bytes = Vec::new();
    while let Some(data) = body.data().await.transpose()? {
        body.flow_control().release_capacity(data.len())?;
        bytes.extend_from_slice(&data);
    }
    Ok(Bytes::copy_from_slice(bytes.get(PREFIX_LENGTH..).ok_or("a call has no message")?))
}
