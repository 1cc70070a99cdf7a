//! Where a database is, and trying each way to it.

use std::time::Duration;

use itertools::Itertools;
use puppi_core::declare::postgres_url::PostgresUrl;
use puppi_core::declare::setting::CONNECT_TIMEOUT;
use puppi_core::{Error, Result, root_cause};
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;

use crate::tls::Tls;
use crate::{Connection, password_file, said};

/// The driver reads these as they are. Each has the variable that stands in for it, if there is one.
const FOR_THE_DRIVER: [(&str, &str); 11] = [
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("dbname", "PGDATABASE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("keepalives", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
];
const READ_HERE: [(&str, &str); 15] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("passfile", "PGPASSFILE"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslpassword", ""),
    ("sslsni", "PGSSLSNI"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("ssl", ""),
    ("gssencmode", "PGGSSENCMODE"),
];
/// Guards that puppi lacks. To connect without them would be weaker than asked.
const REFUSED: [(&str, &str); 4] = [
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("service", "PGSERVICE"),
];
/// These guard nothing. Hosted databases put the last ones in their URLs, for other clients.
const PASSED_OVER: [&str; 12] = [
    "client_encoding",
    "fallback_application_name",
    "keepalives_count",
    "load_balance_hosts",
    "sslcompression",
    "ssl_max_protocol_version",
    "tcp_user_timeout",
    "connection_limit",
    "pgbouncer",
    "pool_timeout",
    "schema",
    "supa",
];
/// Where a server on this machine keeps its socket, by Debian's build, Red Hat's and the source's own.
const SOCKET_FOLDERS: [&str; 3] = ["/var/run/postgresql", "/run/postgresql", "/tmp"];

pub struct Server {
    /// What messages call it, with its address.
    pub name: String,
    hosts: Vec<Host>,
    tls: Tls,
    timeout: Duration,
}

struct Host {
    name: String,
    config: Config,
}

impl Server {
    /// Connects to nothing. `what` is its name in messages.
    pub fn new(what: &str, mut url: PostgresUrl) -> Result<Self> {
        let settings = || FOR_THE_DRIVER.iter().chain(&READ_HERE).chain(&REFUSED);
        let known = || settings().map(|(name, _)| *name).chain(PASSED_OVER);
        if let Some(name) = url.0.keys().find(|name| !known().contains(&name.as_str())) {
            return Err(Error::invalid(format!("a URL has no setting \"{name}\"")).suggest(name, known()));
        }
        if url.get("ssl") == Some("true") {
            url.0.entry("sslmode".into()).or_insert("require".into());
        }
        for (name, variable) in settings().filter(|(_, variable)| !variable.is_empty()) {
            if let Ok(value) = std::env::var(variable) {
                url.0.entry(name.to_string()).or_insert(value);
            }
        }
        let kerberos = (url.get("gssencmode") == Some("require")).then_some("gssencmode=require");
        if let Some(name) = REFUSED.iter().map(|(name, _)| *name).find(|name| url.get(name).is_some()).or(kerberos) {
            return Err(Error::invalid(format!("puppi cannot connect with {name}")));
        }
        let seconds =
            url.get("connect_timeout").and_then(|seconds| seconds.parse().ok()).filter(|seconds| *seconds > 0);
        Ok(Self {
            name: format!("{what} at {}", url.address()),
            hosts: in_order(&url)?,
            tls: Tls::new(&url)?,
            timeout: seconds.map_or(CONNECT_TIMEOUT, Duration::from_secs),
        })
    }

    /// To the first host that will have us.
    pub async fn connect(&self) -> Result<Connection> {
        let (mut causes, mut last) = (Vec::new(), None);
        for host in &self.hosts {
            match tokio::time::timeout(self.timeout, self.connect_to(host, &mut causes, &mut last)).await {
                Ok(Ok(Some(connection))) => return Ok(connection),
                Ok(Ok(None)) => {}
                Ok(Err(error)) => causes.push(error.message),
                Err(_) => causes.push(format!("no answer in {}s", self.timeout.as_secs())),
            }
        }
        let error =
            Error::unavailable(format!("cannot connect to {}: {}", self.name, causes.iter().unique().join("; ")));
        Err(last.into_iter().fold(error, Error::caused_by))
    }

    async fn connect_to(
        &self,
        Host { name, config }: &Host,
        causes: &mut Vec<String>,
        last: &mut Option<tokio_postgres::Error>,
    ) -> Result<Option<Connection>> {
        let is_socket = name.starts_with('/') && config.get_hostaddrs().is_empty();
        for mode in if is_socket { &[SslMode::Disable] } else { self.tls.modes } {
            let connector = self.tls.connector(*mode)?;
            match config.clone().ssl_mode(*mode).connect(connector.clone()).await {
                Ok((client, socket)) => return Ok(Some(Connection::start(client, socket, config.clone(), connector))),
                Err(error) => causes.push(said(last.insert(error))),
            }
        }
        Ok(None)
    }
}

/// The driver cannot prefer a standby, so each host is tried first as one, and then as whatever it is.
fn in_order(url: &PostgresUrl) -> Result<Vec<Host>> {
    let wanted = match url.get("target_session_attrs").unwrap_or("any") {
        "primary" => vec!["read-write"],
        "standby" => vec!["read-only"],
        "prefer-standby" => vec!["read-only", "any"],
        other => vec![other],
    };
    let asking = |wanted: &str| {
        let mut url = url.clone();
        url.0.insert("target_session_attrs".into(), wanted.into());
        hosts(&url)
    };
    wanted.into_iter().map(asking).flatten_ok().collect()
}

fn hosts(url: &PostgresUrl) -> Result<Vec<Host>> {
    let list = |name| url.get(name).into_iter().flat_map(|list| list.split(',')).collect_vec();
    let (names, numbers, ports) = (list("host"), list("hostaddr"), url.ports().unwrap_or_default());
    let count = names.len().max(numbers.len()).max(1);
    if ![1, count].contains(&ports.len()) {
        return Err(Error::invalid("it must have one valid port, or one for each host"));
    }
    let host = |(index, port): (usize, &u16)| {
        let has_socket = |folder: &&str| std::path::Path::new(folder).join(format!(".s.PGSQL.{port}")).exists();
        let name = names.get(index).or(numbers.get(index)).copied().filter(|name| !name.is_empty());
        let name = name.or_else(|| SOCKET_FOLDERS.into_iter().find(has_socket)).unwrap_or("localhost");
        let given = FOR_THE_DRIVER.iter().filter_map(|(setting, _)| Some((*setting, url.get(setting)?)));
        let own = [("host", name)].into_iter().chain(numbers.get(index).map(|number| ("hostaddr", *number)));
        let quoted =
            |(setting, value): (&str, &str)| format!("{setting}='{}'", value.replace('\\', r"\\").replace('\'', r"\'"));
        let text = [("application_name", "puppi")].into_iter().chain(own).chain(given).map(quoted).join(" ");
        let mut config: Config = text.parse().map_err(|error| Error::invalid(root_cause(&error)))?;
        config.port(*port);
        if let Some(password) = url.get("password").is_none().then(|| password_file::find(url, name, *port)).flatten() {
            config.password(password);
        }
        Ok(Host { name: name.to_owned(), config })
    };
    ports.iter().cycle().take(count).enumerate().map(host).collect()
}
