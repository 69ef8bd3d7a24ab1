//! Reaching a NATS server, and what can go wrong there.

use std::{
    fmt,
    fs::File,
    io::{self, Read},
    str::FromStr,
    time::Duration,
};

use async_nats::{
    ConnectErrorKind, ConnectOptions, ServerAddr,
    jetstream::{self, Context},
};
use fanfold_core::decode_text;

/// The variables that name files which hold a login.
pub const FILE_VARIABLES: [&str; 3] = ["NATS_CREDS", "NATS_NKEY", "NATS_KEY"];

const MAX_LOGIN_BYTES: u64 = 1 << 20;
/// Finds a dead server in seconds, where the default takes minutes.
const PING_INTERVAL: Duration = Duration::from_secs(5);
const LONGEST_RECONNECT_DELAY: Duration = Duration::from_secs(1);
const RETRY_DELAY: Duration = Duration::from_millis(250);
/// How long a server that has just started gets to elect its leaders.
const SETUP_PATIENCE: Duration = Duration::from_secs(30);
/// A cluster that has not found three servers in this time gets one copy of a stream.
const REPLICA_PATIENCE: Duration = Duration::from_secs(10);

/// One or more servers. Not `Debug`, since it may hold a password.
#[derive(Clone)]
pub struct Address {
    /// Their URLs, with commas between and no login.
    pub servers: String,
    /// The login that a URL held, as the environment variables that would give the same.
    pub login: Vec<(&'static str, String)>,
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = || "give a URL such as nats://HOST:4222 or tls://HOST:4222, or several with commas".to_owned();
        let (mut servers, mut login) = (Vec::new(), Vec::new());
        for server in text.split(',') {
            let server: ServerAddr = server.trim().parse().map_err(|_| wrong())?;
            let decoded = |text: &str| {
                let escaped = text.replace('+', "%2B").replace('&', "%26").replace('=', "%3D");
                url::form_urlencoded::parse(escaped.as_bytes()).map(|(text, _)| text).collect::<String>()
            };
            match (server.username().map(decoded), server.password().map(decoded)) {
                (Some(user), Some(password)) => login = vec![("NATS_USER", user), ("NATS_PASSWORD", password)],
                (Some(token), None) => login = vec![("NATS_TOKEN", token)],
                _ => {}
            }
            let url = server.into_inner();
            // With a stray `/`, `?` or `#` in a password, the start of the login would pass for the host.
            let is_plain = url.path().len() <= 1 && url.query().is_none() && url.fragment().is_none();
            let host = url.host_str().filter(|_| is_plain && !url.scheme().starts_with("ws")).ok_or_else(wrong)?;
            servers.push(format!("{}://{host}:{}", url.scheme(), url.port().unwrap_or(4222)));
        }
        Ok(Self { servers: servers.join(","), login })
    }
}

impl Address {
    fn variable(&self, name: &str) -> Option<String> {
        let given = self.login.iter().find(|(variable, _)| *variable == name).map(|(_, value)| value.clone());
        given.or_else(|| std::env::var(name).ok()).filter(|value| !value.is_empty())
    }

    async fn options(&self) -> Result<ConnectOptions, String> {
        let read = |name| {
            let text = |path: String| read_login(&path).map_err(|error| format!("{name} names {path}: {error}"));
            self.variable(name).map(text).transpose()
        };
        let delay = |tries: usize| {
            (Duration::from_millis(50) * tries.saturating_sub(1).min(100) as u32).min(LONGEST_RECONNECT_DELAY)
        };
        let mut options =
            ConnectOptions::new().name("fanfold").ping_interval(PING_INTERVAL).reconnect_delay_callback(delay);
        if let Some((user, password)) = self.variable("NATS_USER").zip(self.variable("NATS_PASSWORD")) {
            options = options.user_and_password(user, password);
        }
        if let Some(token) = self.variable("NATS_TOKEN") {
            options = options.token(token);
        }
        if let Some(seed) = read("NATS_NKEY")? {
            options = options.nkey(seed.trim().into());
        }
        if let Some(text) = read("NATS_CREDS")? {
            options = options.credentials(&text).map_err(|error| format!("NATS_CREDS names no login: {error}"))?;
        }
        // The client reads these itself, with no limit.
        ["NATS_CA", "NATS_CERT", "NATS_KEY"].into_iter().try_for_each(|name| read(name).map(drop))?;
        if let Some(path) = self.variable("NATS_CA") {
            options = options.add_root_certificates(path.into()).require_tls(true);
        }
        if let Some((certificate, key)) = self.variable("NATS_CERT").zip(self.variable("NATS_KEY")) {
            options = options.add_client_certificate(certificate.into(), key.into()).require_tls(true);
        }
        Ok(options)
    }

    /// Fails with the cause and the remedy. Once connected, it reconnects for as long as it takes.
    pub(crate) async fn connect(&self) -> Result<Context, String> {
        let servers: Vec<_> = self.servers.split(',').collect();
        let client = self.options().await?.connect(servers).await.map_err(|error| {
            let remedy = match error.kind() {
                ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
                    "set NATS_CREDS, NATS_NKEY, NATS_TOKEN, or NATS_USER and NATS_PASSWORD"
                }
                _ if error.to_string().contains("certificate") => "check NATS_CA, NATS_CERT and NATS_KEY",
                _ => "check the address, and that nats-server is running there",
            };
            format!("cannot connect to {}: {error}; {remedy}", self.servers)
        })?;
        if !client.server_info().jetstream {
            return Err(format!("{} has no JetStream; start it with `nats-server --jetstream`", self.servers));
        }
        Ok(jetstream::new(client))
    }
}

fn read_login(path: &str) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_LOGIN_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_LOGIN_BYTES {
        return Err(io::Error::other(format!("it is over {} MiB; name the right file", MAX_LOGIN_BYTES >> 20)));
    }
    decode_text(&bytes).ok_or_else(|| io::Error::other("it is not text"))
}

#[derive(Debug)]
pub(crate) enum Fault {
    /// The run's stream no longer exists.
    Gone,
    /// Trying again may work.
    Passing(String),
    Lasting(String),
}

impl Fault {
    pub fn passing(error: impl fmt::Display) -> Self {
        Self::Passing(error.to_string())
    }

    pub fn lasting(error: impl fmt::Display) -> Self {
        Self::Lasting(error.to_string())
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gone => f.write_str("the NATS server no longer has this run's stream"),
            Self::Passing(cause) => write!(f, "the NATS server is not answering as it should ({cause})"),
            Self::Lasting(cause) => f.write_str(cause),
        }
    }
}

/// Sits out passing faults.
pub(crate) async fn persist<T, F: Future<Output = Result<T, Fault>>>(
    mut attempt: impl FnMut() -> F,
) -> Result<T, Fault> {
    loop {
        match attempt().await {
            Err(Fault::Passing(_)) => tokio::time::sleep(RETRY_DELAY).await,
            settled => return settled,
        }
    }
}

/// Creates something, given how many copies of it to keep: three on a cluster.
pub(crate) async fn establish<T, E: fmt::Display, F: Future<Output = Result<T, E>>>(
    context: &Context,
    mut create: impl FnMut(usize) -> F,
) -> Result<T, Fault> {
    let (began, is_cluster) = (tokio::time::Instant::now(), context.client().server_info().cluster.is_some());
    let mut copies = if is_cluster { 3 } else { 1 };
    loop {
        match create(copies).await.map_err(|error| error.to_string()) {
            Ok(created) => return Ok(created),
            Err(error) if began.elapsed() > SETUP_PATIENCE => return Err(Fault::Passing(error)),
            Err(error) if began.elapsed() > REPLICA_PATIENCE && !error.contains("timed out") => copies = 1,
            Err(_) => {}
        }
        tokio::time::sleep(RETRY_DELAY).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_kept_apart_from_the_servers() {
        let address: Address = "nats://ann:p%40ss+w=rd&@a.example, tls://[::1]:7,b.example".parse().unwrap();
        assert_eq!(address.servers, "nats://a.example:4222,tls://[::1]:7,nats://b.example:4222");
        assert_eq!(address.login, [("NATS_USER", "ann".into()), ("NATS_PASSWORD", "p@ss+w=rd&".into())]);
        assert_eq!("secret@host".parse::<Address>().unwrap().login, [("NATS_TOKEN", "secret".into())]);
        for wrong in ["", "http://host", "nats://ann:12/34@host", "nats://ann:12#34@host", "a,,b"] {
            assert!(wrong.parse::<Address>().is_err(), "{wrong}");
        }
    }
}
