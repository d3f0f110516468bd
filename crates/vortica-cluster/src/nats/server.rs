//! Where the server is, and how to be let in.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use async_nats::{ConnectError, ConnectErrorKind, ConnectOptions, Event, ServerAddr, ServerError};
use backon::{ConstantBuilder, Retryable};
use percent_encoding::percent_decode_str;
use tokio::{sync::watch, time::timeout};

use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const RECONNECT_DELAY: Duration = Duration::from_millis(250);
/// Further tries of the first connection, since the server may be starting.
const FIRST_RETRIES: usize = 8;
/// How soon a connection that has silently died is noticed: after three of these.
const PING_INTERVAL: Duration = Duration::from_secs(3);

const UNENCODED: &str = "one has no host, or a password that is not percent-encoded";

/// The client library's options. It is not `Debug`, since it holds secrets.
#[derive(Clone, Default)]
pub struct Server {
    /// The URLs of one or more servers, with commas between. One may hold `USER:PASSWORD@` or `TOKEN@`.
    pub urls: String,
    /// A user's name.
    pub user: Option<String>,
    /// The user's password.
    pub password: Option<String>,
    /// A token.
    pub token: Option<String>,
    /// A `.creds` file.
    pub credentials: Option<PathBuf>,
    /// A file with an NKey's seed.
    pub nkey: Option<PathBuf>,
    /// Certificates to trust, in place of the system's.
    pub ca: Option<PathBuf>,
    /// A certificate to show, and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

/// The first subject that the server has denied a connection. It tells that as an event, and leaves the
/// request without an answer.
#[derive(Clone, Default)]
pub(super) struct Denials(watch::Sender<Option<String>>);

impl Denials {
    /// Ends `work` with the first denial.
    pub async fn end<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut denials = self.0.subscribe();
        let denied = async { denials.wait_for(Option::is_some).await.ok()?.clone() };
        tokio::select! {
            biased;
            Some(denial) = denied => Err(Error::Denied(denial)),
            result = work => result,
        }
    }

    fn note(&self, event: Event) {
        match event {
            Event::Disconnected => {
                tracing::warn!("the connection to the NATS server is lost; reconnecting")
            }
            Event::ServerError(ServerError::Other(text))
                if text.to_lowercase().contains("permissions violation") =>
            {
                self.0.send_modify(|first| _ = first.get_or_insert(text));
            }
            _ => {}
        }
    }
}

impl Server {
    /// Returns the connection, the server's name for messages, and what it will deny.
    pub(super) async fn connect(
        &self,
        name: &str,
    ) -> Result<(async_nats::Client, String, Denials)> {
        let (addresses, options) = self.login()?;
        let names: Vec<_> = addresses.iter().map(ServerAddr::as_url_str).collect();
        let server = names.join(",");
        let denials = Denials::default();
        let noted = denials.clone();
        let options = self
            .with_files(options)?
            .name(name)
            .ignore_discovered_servers()
            .connection_timeout(CONNECT_TIMEOUT / 2)
            .ping_interval(PING_INTERVAL)
            .reconnect_delay_callback(|tries| RECONNECT_DELAY * u32::from(tries > 1))
            .event_callback(move |event| {
                noted.note(event);
                async {}
            });
        let error = match timeout(CONNECT_TIMEOUT, reach(options, &addresses)).await {
            Ok(Ok(client)) => return Ok((client, server, denials)),
            Ok(Err(error)) => error,
            Err(_) => ConnectErrorKind::TimedOut.into(),
        };
        let cause = error.to_string();
        Err(match error.kind() {
            ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
                Error::Refused { server }
            }
            ConnectErrorKind::Tls => Error::Tls { server, cause },
            _ if cause.to_lowercase().contains("certificate") => Error::Tls { server, cause },
            _ => Error::Unreachable { server, cause },
        })
    }

    /// Moves credentials out of the URLs, where the library would ignore them and log them.
    fn login(&self) -> Result<(Vec<ServerAddr>, ConnectOptions)> {
        let bad = |cause: io::Error| Error::BadUrl(cause.to_string());
        let plain = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let mut user = self.user.clone();
        let mut password = self.password.clone();
        let mut token = self.token.clone();
        let mut addresses = Vec::new();
        let urls: Vec<_> = self.urls.split(',').collect();
        // A comma in a password would make a host of the user's name, and leave the rest in the next URL.
        if urls
            .iter()
            .skip(1)
            .any(|url| url.contains('@') && !url.contains("://"))
        {
            return Err(Error::BadUrl(UNENCODED.into()));
        }
        for text in urls {
            let address: ServerAddr = text.trim().parse().map_err(bad)?;
            match (address.username(), address.password()) {
                (Some(name), Some(word)) => {
                    (user, password) = (Some(plain(name)), Some(plain(word)))
                }
                (Some(name), None) if self.password.is_some() => user = Some(plain(name)),
                (Some(word), None) => token = Some(plain(word)),
                (None, _) => {}
            }
            // A password with a slash in it would be read as a port and a path.
            if address.host().is_empty() || text.contains('@') && address.username().is_none() {
                return Err(Error::BadUrl(UNENCODED.into()));
            }
            let mut url = address.into_inner();
            let _ = (url.set_username(""), url.set_password(None));
            url.set_path("");
            url.set_query(None);
            url.set_fragment(None);
            addresses.push(ServerAddr::from_url(url).map_err(bad)?);
        }
        let mut options = ConnectOptions::new();
        if let Some(user) = user {
            options = options.user_and_password(user, password.unwrap_or_default());
        }
        if let Some(token) = token {
            options = options.token(token);
        }
        Ok((addresses, options))
    }

    fn with_files(&self, mut options: ConnectOptions) -> Result<ConnectOptions> {
        if let Some(path) = &self.credentials {
            options = options
                .credentials(&read(path)?)
                .map_err(|cause| bad_file(path, cause))?;
        }
        if let Some(path) = &self.nkey {
            options = options.nkey(read(path)?.trim().to_owned());
        }
        // The library reads these for each connection, and does not say which one it misses.
        if let Some(path) = &self.ca {
            read(path)?;
            options = options
                .add_root_certificates(path.clone())
                .require_tls(true);
        }
        if let Some((certificate, key)) = &self.identity {
            read(certificate).and(read(key))?;
            options = options.add_client_certificate(certificate.clone(), key.clone());
            options = options.require_tls(true);
        }
        Ok(options)
    }
}

/// The library's own retries would hide why the first connection fails.
async fn reach(
    options: ConnectOptions,
    addresses: &[ServerAddr],
) -> Result<async_nats::Client, ConnectError> {
    let pauses = ConstantBuilder::new()
        .with_delay(RECONNECT_DELAY)
        .with_max_times(FIRST_RETRIES);
    let connect = || options.clone().connect(addresses);
    connect
        .retry(pauses)
        .when(|error| error.kind() == ConnectErrorKind::Io)
        .await
}

/// A file's text, without a byte order mark, or the spaces that a copy from a terminal leaves.
fn read(path: &Path) -> Result<String> {
    let bytes = fs::read(path).map_err(|cause| bad_file(path, cause))?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let lines: Vec<_> = text.lines().map(str::trim).collect();
    if lines.iter().all(|line| line.is_empty()) {
        return Err(bad_file(path, io::Error::other("it is empty")));
    }
    Ok(lines.join("\n") + "\n")
}

fn bad_file(path: &Path, cause: io::Error) -> Error {
    let path = path.to_owned();
    Error::File { path, cause }
}
