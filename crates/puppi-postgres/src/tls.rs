//! Whether a connection is encrypted, and which certificates pass.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::OnceLock;

use openssl::error::ErrorStack;
use openssl::nid::Nid;
use openssl::pkey::PKey;
use openssl::ssl::{SslConnector, SslConnectorBuilder, SslFiletype, SslMethod, SslVerifyMode, SslVersion};
use openssl::x509::store::{X509Lookup, X509Store, X509StoreBuilder};
use openssl::x509::verify::X509VerifyFlags;
use openssl::x509::{X509, X509Ref};
use postgres_openssl::MakeTlsConnector;
use puppi_core::declare::postgres_url::PostgresUrl;
use puppi_core::{Context, Error, Result};
use tokio_postgres::config::SslMode::{self, Disable, Prefer, Require};

pub struct Tls {
    /// The ways to try, in turn.
    pub modes: &'static [SslMode],
    url: PostgresUrl,
    roots: Option<Roots>,
    checks_name: bool,
    connector: OnceLock<Result<MakeTlsConnector>>,
}

enum Roots {
    System,
    /// These alone are trusted.
    File(PathBuf),
}

/// The file that a setting names, or else the one in `~/.postgresql` if that is there.
fn file(url: &PostgresUrl, setting: &str, usual: &str) -> Option<PathBuf> {
    let usual = || Some(std::env::home_dir()?.join(".postgresql").join(usual)).filter(|file| file.exists());
    url.get(setting).map(PathBuf::from).or_else(usual)
}

impl Tls {
    pub fn new(url: &PostgresUrl) -> Result<Self> {
        let is_system = url.get("sslrootcert") == Some("system");
        let mode = url.get("sslmode").unwrap_or(if is_system { "verify-full" } else { "prefer" });
        let modes: &[_] = match mode {
            "disable" => &[Disable],
            "allow" => &[Disable, Require],
            "prefer" => &[Prefer, Disable],
            "require" | "verify-ca" | "verify-full" => &[Require],
            _ => {
                return Err(Error::invalid(
                    "sslmode must be disable, allow, prefer, require, verify-ca or verify-full",
                ));
            }
        };
        // Anyone can get a certificate from a public authority, so it proves nothing without its name.
        let roots = match file(url, "sslrootcert", "root.crt").filter(|_| !is_system) {
            Some(file) => Some(Roots::File(file)),
            None if mode == "verify-full" => Some(Roots::System),
            None if mode == "verify-ca" || is_system => {
                return Err(Error::invalid(format!("sslmode={mode} has no file of certificates to trust"))
                    .hint("name one with sslrootcert, or use verify-full"));
            }
            None => None,
        };
        Ok(Self { modes, url: url.clone(), roots, checks_name: mode == "verify-full", connector: OnceLock::new() })
    }

    pub fn connector(&self, mode: SslMode) -> Result<MakeTlsConnector> {
        if mode == Disable {
            return start().map(|unused| MakeTlsConnector::new(unused.build()));
        }
        self.connector.get_or_init(|| self.build()).clone()
    }

    fn build(&self) -> Result<MakeTlsConnector> {
        let mut builder = start()?;
        let oldest = match self.url.get("ssl_min_protocol_version") {
            Some(version) if version.eq_ignore_ascii_case("TLSv1.3") => SslVersion::TLS1_3,
            _ => SslVersion::TLS1_2,
        };
        builder.set_min_proto_version(Some(oldest)).context("cannot start TLS")?;
        postgres_openssl::set_postgresql_alpn(&mut builder).context("cannot start TLS")?;
        match &self.roots {
            Some(roots) => builder.set_cert_store(self.trusted(roots)?),
            None => builder.set_verify(SslVerifyMode::NONE),
        }
        self.identify(&mut builder)?;
        let (checks_name, sends_name) = (self.checks_name, self.url.get("sslsni") != Some("0"));
        let mut connector = MakeTlsConnector::new(builder.build());
        connector.set_callback(move |session, host| {
            session.set_use_server_name_indication(sends_name && !host.is_empty());
            session.set_verify_hostname(checks_name);
            if checks_name {
                let host = host.to_owned();
                session.set_verify_callback(SslVerifyMode::PEER, move |passes, found| {
                    let is_mismatch = MISMATCHES.contains(&found.error().as_raw());
                    passes || is_mismatch && found.current_cert().is_some_and(|own| names_in_the_old_way(own, &host))
                });
            }
            Ok(())
        });
        Ok(connector)
    }

    fn trusted(&self, roots: &Roots) -> Result<X509Store> {
        let certificates = match roots {
            Roots::System => rustls_native_certs::load_native_certs()
                .certs
                .iter()
                .filter_map(|one| X509::from_der(one).ok())
                .collect(),
            Roots::File(file) => {
                let failed = || format!("cannot read the certificates in {}", file.display());
                X509::stack_from_pem(&std::fs::read(file).with_context(failed)?).with_context(failed)?
            }
        };
        let mut store = X509StoreBuilder::new().context("cannot start TLS")?;
        certificates.into_iter().try_for_each(|one| store.add_cert(one)).context("cannot trust a certificate")?;
        if let Some(file) = file(&self.url, "sslcrl", "root.crl") {
            let mut revoke = || -> Result<_, ErrorStack> {
                store.add_lookup(X509Lookup::file())?.load_crl_file(&file, SslFiletype::PEM)?;
                store.set_flags(X509VerifyFlags::CRL_CHECK | X509VerifyFlags::CRL_CHECK_ALL)
            };
            revoke().with_context(|| format!("cannot read the revoked certificates in {}", file.display()))?;
        }
        Ok(store.build())
    }

    /// Gives the server our own certificate, if there is one.
    fn identify(&self, builder: &mut SslConnectorBuilder) -> Result<()> {
        let Some(certificate) = file(&self.url, "sslcert", "postgresql.crt") else { return Ok(()) };
        let key =
            file(&self.url, "sslkey", "postgresql.key").ok_or_else(|| Error::failed("sslcert needs an sslkey"))?;
        let failed = |file: &PathBuf| format!("cannot read the certificate or key in {}", file.display());
        builder.set_certificate_chain_file(&certificate).with_context(|| failed(&certificate))?;
        let (bytes, password) = (std::fs::read(&key).with_context(|| failed(&key))?, self.url.get("sslpassword"));
        PKey::private_key_from_pem_passphrase(&bytes, password.unwrap_or_default().replace('\0', "").as_bytes())
            .or_else(|_| PKey::private_key_from_der(&bytes))
            .and_then(|key| builder.set_private_key(&key))
            .with_context(|| failed(&key))
    }
}

fn start() -> Result<SslConnectorBuilder> {
    SslConnector::builder(SslMethod::tls_client()).context("cannot start TLS")
}

/// OpenSSL's `X509_V_ERR_HOSTNAME_MISMATCH` and `X509_V_ERR_IP_ADDRESS_MISMATCH`.
const MISMATCHES: [i32; 2] = [62, 64];

/// `psql` also takes the subject's common name, in a certificate that lists no names or addresses of the host's own
/// sort, and an address that is listed as a name.
fn names_in_the_old_way(certificate: &X509Ref, host: &str) -> bool {
    let (listed, is_address) = (certificate.subject_alt_names(), host.parse::<IpAddr>().is_ok());
    let listed = || listed.iter().flatten();
    let lists_its_sort =
        listed().any(|own| if is_address { own.ipaddress().is_some() } else { own.dnsname().is_some() });
    let fits = |name: &[u8]| match (name.strip_prefix(b"*."), host.split_once('.')) {
        (Some(domain), Some((_, own))) if !is_address => domain.eq_ignore_ascii_case(own.as_bytes()),
        _ => name.eq_ignore_ascii_case(host.as_bytes()),
    };
    let common = certificate.subject_name().entries_by_nid(Nid::COMMONNAME).next();
    is_address && listed().any(|own| own.dnsname() == Some(host))
        || !lists_its_sort && common.is_some_and(|name| fits(name.data().as_slice()))
}
