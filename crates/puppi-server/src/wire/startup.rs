//! From a new connection to a session: TLS, the token and the environment. Or else, a request to cancel.

use std::collections::BTreeMap;
use std::sync::Arc;

use pgwire::messages::response::{GssEncResponse, SslResponse};
use pgwire::messages::startup::{Authentication, NegotiateProtocolVersion, SecretKey, Startup};
use pgwire::messages::{PgWireFrontendMessage as Message, SslNegotiationMetaMessage as Negotiation};
use puppi_core::{Environment, Error};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::link::{Link, gone};
use super::session::Session;
use super::{Fault, Outcome, Port};
use crate::connections::{Busy, STALL};

pub(super) async fn talk(stream: TcpStream, port: Arc<Port>, busy: Busy) {
    let mut link = Link::new(Box::new(stream));
    let outcome = match timeout(STALL, begin(&mut link, &port)).await {
        Ok(Ok(Some(mut session))) => {
            let _busy = busy.upgrade();
            session.serve(&mut link).await
        }
        Ok(other) => other.map(drop),
        Err(_) => Ok(()),
    };
    if let Err(fault) = outcome {
        link.put_fault(&fault.fatal());
        let _ = timeout(STALL, link.flush()).await;
    }
}

/// `None` if the client only came to cancel.
async fn begin(link: &mut Link, port: &Arc<Port>) -> Outcome<Option<Session>> {
    let mut is_encrypted = false;
    let Startup { protocol_number_minor, parameters, .. } = loop {
        match link.receive().await? {
            Message::SslNegotiation(Negotiation::None) => link.stage.awaiting_frontend_ssl = false,
            Message::SslNegotiation(Negotiation::PostgresGss(_)) => link.put(GssEncResponse::Refuse),
            // What came before the handshake could be anybody's.
            Message::SslNegotiation(Negotiation::PostgresSsl(_))
                if let Some(tls) = port.tls.as_ref().filter(|_| link.input.is_empty()) =>
            {
                link.put(SslResponse::Accept);
                link.flush().await?;
                let plain = std::mem::replace(&mut link.stream, Box::new(tokio::io::empty()));
                (link.stream, link.stage.awaiting_frontend_ssl, is_encrypted) =
                    (tls.accept(plain).await.ok_or_else(gone)?, false, true);
            }
            Message::SslNegotiation(Negotiation::PostgresSsl(_)) => link.put(SslResponse::Refuse),
            Message::CancelRequest(request) => {
                let sessions = port.sessions.lock();
                let own = sessions
                    .get(&request.pid)
                    .filter(|(secret, _)| SecretKey::I32(*secret).as_i32() == request.secret_key.as_i32());
                own.iter().for_each(|(_, statement)| statement.cancel());
                return Ok(None);
            }
            Message::Startup(startup) => break startup,
            _ => return Err(Fault::of_protocol("that is no startup message")),
        }
        link.flush().await?;
    };
    if port.tls.is_some() && !is_encrypted {
        return Err(Fault::new(
            "28000",
            Error::usage("this server takes only connections with TLS").hint("set sslmode=require"),
        ));
    }
    let unknown: Vec<_> = parameters.keys().filter(|name| name.starts_with("_pq_.")).cloned().collect();
    if protocol_number_minor > 0 || !unknown.is_empty() {
        link.put(NegotiateProtocolVersion::new(3 << 16, unknown));
    }
    (link.stage.awaiting_frontend_startup, link.stage.authentication_in_progress) = (false, true);
    link.put(Authentication::CleartextPassword);
    link.flush().await?;
    let token = match link.receive().await? {
        Message::PasswordMessageFamily(own) => own.into_password().map_err(Fault::of_protocol)?.password,
        _ => return Err(Fault::of_protocol("a password was expected")),
    };
    link.stage.authentication_in_progress = false;
    let refusal = || {
        Error::usage("password authentication failed")
            .hint("the password is a token, such as `puppi token create` makes")
    };
    let user = port.service.user_of(&token).await?.ok_or_else(|| Fault::new("28P01", refusal()))?;
    let service = async { port.service.for_user(user).in_environment(&environment(&parameters, port)?).await };
    let service = service
        .await
        .map_err(|error| Fault::new("3D000", error.hint("the database is an environment, such as prod")))?;
    Session::begin(port.clone(), &service.project, token, &parameters, link).map(Some)
}

fn environment(parameters: &BTreeMap<String, String>, port: &Port) -> Result<Environment, Error> {
    parameters
        .get("database")
        .filter(|name| !name.is_empty())
        .map_or(Ok(port.service.project.environment().clone()), |name| name.parse())
}
