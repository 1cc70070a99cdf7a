//! One client's session: its messages, of the simple protocol and of the extended one.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use pgwire::messages::PgWireFrontendMessage as Message;
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{Bind, BindComplete, CloseComplete, Parse, ParseComplete, PortalSuspended};
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse, ReadyForQuery, TransactionStatus};
use pgwire::messages::startup::{Authentication, BackendKeyData, ParameterStatus, SecretKey};
use puppi_core::limits;
use puppi_engine::{OperationContext, Project, Report, Snapshot};
use puppi_sql::Query;
use puppi_sql::system::Client;
use puppi_sql::system::statements::{self, Statement};
use puppi_sql::system::types::ClientType;
use puppi_table::Value;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::cursor::{Cursor, Limits};
use super::link::Link;
use super::{Fault, Outcome, Port, parameters, settings};

/// A session asks the catalog this often at most whether its token has been revoked.
const TOKEN_TRUSTED: Duration = Duration::from_millis(2);

pub(super) struct Session {
    pub port: Arc<Port>,
    /// For its user and its environment.
    pub project: Project,
    token: String,
    token_checked_at: Instant,
    pub client: Arc<Client>,
    /// Its settings at the start, and those to go back to when the transaction ends.
    pub initial: Arc<Client>,
    pub after_transaction: Option<Arc<Client>>,
    pub status: TransactionStatus,
    /// The moment that the transaction reads, from its first query on.
    pub snapshot: Option<Arc<Snapshot>>,
    pub prepared: HashMap<String, Prepared>,
    pub portals: HashMap<String, Portal>,
    pub limits: Limits,
    notices: Mutex<mpsc::Receiver<String>>,
}

#[derive(Clone)]
pub(super) struct Prepared {
    /// `None` for an empty one.
    pub statement: Option<Statement>,
    /// The query in it, with its parameters' types.
    pub query: Option<Arc<Query>>,
    types: Vec<Option<ClientType>>,
    /// The types of its columns, once the client has been told them.
    described: Option<Vec<u32>>,
}

/// A statement with its parameters. The cursors that `declare` names are portals too.
pub(super) struct Portal {
    pub statement: Option<Statement>,
    pub rows: Option<Mutex<Cursor>>,
    pub formats: Vec<i16>,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.port.sessions.lock().remove(&self.client.process);
    }
}

impl Session {
    pub fn begin(
        port: Arc<Port>,
        project: &Project,
        token: String,
        given: &BTreeMap<String, String>,
        link: &mut Link,
    ) -> Outcome<Self> {
        let (database, user) = (project.environment().to_string(), project.user().name.clone());
        let mut client = Client { database, user, process: 0, settings: settings::defaults() };
        let options = given.get("options").map(|own| own.replace("-c ", "-c").replace("--", "-c")).unwrap_or_default();
        let options = options.split_whitespace().filter_map(|own| own.strip_prefix("-c")?.split_once('='));
        let named = given.iter().filter(|(name, _)| !["user", "database", "options"].contains(&name.as_str()));
        // Drivers send their own machine's time zone unasked, so that is no reason to turn one away.
        let all = named.map(|(name, value)| (name.as_str(), value.as_str())).chain(options);
        let refused: Vec<_> =
            all.filter_map(|(name, value)| settings::set(&mut client, name, Some(value)).err()).collect();

        let [first, secret] = <[u64; 2]>::from(uuid::Uuid::new_v4().as_u64_pair()).map(|own| own as i32);
        let mut sessions = port.sessions.lock();
        if sessions.len() >= limits::SESSIONS {
            return Err(Fault::said(
                "53300",
                format!("the server has {} sessions, which is the limit", limits::SESSIONS),
            ));
        }
        client.process = ((first & 0xfff_ffff) + 1..).find(|own| !sessions.contains_key(own)).unwrap_or_default();
        sessions.insert(client.process, (secret, CancellationToken::new()));
        drop(sessions);
        link.put(Authentication::Ok);
        for (name, value) in &client.settings[..settings::REPORTED] {
            link.put(ParameterStatus::new(name.clone(), value.clone()));
        }
        link.put(BackendKeyData::new(client.process, SecretKey::I32(secret)));
        refused.iter().for_each(|fault| link.put_notice(&fault.error.to_string()));

        let (note, notices) = mpsc::channel();
        let reporter = Arc::new(move |report: Report<'_>| {
            if let Report::Warning(warning) = report {
                let _ = note.send(warning.to_owned());
            }
        });
        let (project, client) =
            (project.for_operation(OperationContext { reporter, ..project.context().clone() }), Arc::new(client));
        Ok(Self {
            port,
            project,
            token,
            token_checked_at: Instant::now(),
            initial: client.clone(),
            client,
            after_transaction: None,
            status: TransactionStatus::Idle,
            snapshot: None,
            prepared: HashMap::new(),
            portals: HashMap::new(),
            limits: Limits { cancel: CancellationToken::new(), deadline: Instant::now() },
            notices: notices.into(),
        })
    }

    pub async fn serve(&mut self, link: &mut Link) -> Outcome {
        self.ready(link).await?;
        let (mut is_skipping, mut is_first) = (false, true);
        loop {
            let message = match self.snapshot.is_some() || !self.portals.is_empty() {
                false => link.receive().await?,
                true => timeout(Duration::from_secs(limits::IDLE_SECONDS), link.receive()).await.map_err(|_| {
                    Fault::said(
                        "25P03",
                        format!(
                            "a transaction or a cursor was idle for {} seconds, which is the limit",
                            limits::IDLE_SECONDS
                        ),
                    )
                })??,
            };
            let is_last = matches!(message, Message::Query(_) | Message::Sync(_));
            match message {
                Message::Terminate(_) => return Ok(()),
                Message::Sync(_) => {}
                Message::Flush(_) => link.flush().await?,
                _ if is_skipping => continue,
                message => match self.answer(message, std::mem::take(&mut is_first), link).await {
                    Err(fault) if fault.is_fatal => return Err(fault),
                    Err(fault) => {
                        link.put_fault(&fault);
                        is_skipping = true;
                        if self.status == TransactionStatus::Transaction {
                            self.status = TransactionStatus::Error;
                        }
                    }
                    // A client can send any number of messages before it asks for their answers.
                    Ok(()) if link.output.len() > limits::STATEMENT_BYTES => link.flush().await?,
                    Ok(()) => {}
                },
            }
            if is_last {
                (is_skipping, is_first) = (false, true);
                self.ready(link).await?;
            }
        }
    }

    async fn ready(&mut self, link: &mut Link) -> Outcome {
        if self.status == TransactionStatus::Idle {
            self.end_transaction();
        }
        link.put(ReadyForQuery::new(self.status));
        link.flush().await
    }

    async fn answer(&mut self, message: Message, is_first: bool, link: &mut Link) -> Outcome {
        if is_first {
            if self.token_checked_at.elapsed() > TOKEN_TRUSTED {
                self.token_checked_at = Instant::now();
                let user = self.port.service.user_of(&self.token).await.map_err(|error| Fault::from(error).fatal())?;
                user.ok_or_else(|| Fault::said("28000", "the token has been revoked").fatal())?;
            }
            self.limits.cancel = CancellationToken::new();
            self.port.sessions.lock().entry(self.client.process).and_modify(|own| own.1 = self.limits.cancel.clone());
        }
        self.limits.deadline = Instant::now() + settings::time_limit(&self.client);
        match message {
            Message::Query(own) => self.simple_query(&own.query, link).await,
            Message::Parse(own) => self.parse(own).await.map(|()| link.put(ParseComplete::new())),
            Message::Bind(own) => self.bind(own, link).await.map(|()| link.put(BindComplete::new())),
            Message::Describe(own) if own.target_type == b'S' => {
                self.describe_statement(&own.name.unwrap_or_default(), link).await
            }
            Message::Describe(own) => self.describe_portal(&own.name.unwrap_or_default(), link, true),
            Message::Execute(own) => {
                self.execute(
                    &own.name.unwrap_or_default(),
                    u64::try_from(own.max_rows).ok().filter(|own| *own > 0),
                    link,
                )
                .await
            }
            Message::Close(own) => {
                let name = own.name.unwrap_or_default();
                if own.target_type == b'S' {
                    drop(self.prepared.remove(&name))
                } else {
                    drop(self.portals.remove(&name))
                }
                link.put(CloseComplete::new());
                Ok(())
            }
            _ => Err(Fault::of_protocol("that message has no place here").fatal()),
        }
    }

    async fn simple_query(&mut self, text: &str, link: &mut Link) -> Outcome {
        let all = statements::split(text)?;
        if all.is_empty() {
            link.put(EmptyQueryResponse::new());
        }
        for statement in all {
            self.limits.deadline = Instant::now() + settings::time_limit(&self.client);
            let prepared = self.prepare(Some(statement), Vec::new()).await?;
            self.open(String::new(), &prepared, &[], Vec::new(), link).await?;
            self.describe_portal("", link, false)?;
            self.execute("", None, link).await?;
        }
        self.portals.remove("");
        Ok(())
    }

    async fn prepare(&self, statement: Option<Statement>, mut types: Vec<Option<ClientType>>) -> Outcome<Prepared> {
        let query = match &statement {
            Some(Statement::Query(text) | Statement::Declare { query: text, .. }) => {
                let query = self.project.sql().await?.parse(text).map_err(|error| Fault::new("42601", error))?;
                query.check_only_reads().map_err(|error| Fault::new("25006", error))?;
                types.resize(types.len().max(query.parameter_count()), None);
                Some(Arc::new(query.with_parameter_types(&types)))
            }
            _ => None,
        };
        Ok(Prepared { statement, query, types, described: None })
    }

    async fn parse(&mut self, Parse { name, query, type_oids, .. }: Parse) -> Outcome {
        let mut all = statements::split(&query)?;
        if all.len() > 1 {
            return Err(Fault::said("42601", "a prepared statement is one statement"));
        } else if name.is_some() && self.prepared.len() >= limits::PREPARED_STATEMENTS {
            return Err(Fault::said(
                "54000",
                format!("the session has {} prepared statements, which is the limit", limits::PREPARED_STATEMENTS),
            ));
        }
        let prepared = self.prepare(all.pop(), type_oids.into_iter().map(ClientType::numbered).collect()).await?;
        self.prepared.insert(name.unwrap_or_default(), prepared);
        Ok(())
    }

    fn find_prepared(&self, name: &str) -> Outcome<Prepared> {
        self.prepared
            .get(name)
            .cloned()
            .ok_or_else(|| Fault::said("26000", format!("there is no prepared statement \"{name}\"")))
    }

    async fn bind(&mut self, bind: Bind, link: &mut Link) -> Outcome {
        let prepared = self.find_prepared(&bind.statement_name.unwrap_or_default())?;
        if bind.parameters.len() != prepared.types.len() {
            return Err(Fault::of_protocol(format!(
                "the statement has {} parameters, and {} were given",
                prepared.types.len(),
                bind.parameters.len()
            )));
        }
        let values = parameters::values(&bind.parameters, &bind.parameter_format_codes, &prepared.types)?;
        self.open(bind.portal_name.unwrap_or_default(), &prepared, &values, bind.result_column_format_codes, link).await
    }

    async fn open(
        &mut self,
        name: String,
        prepared: &Prepared,
        values: &[Value<'_>],
        formats: Vec<i16>,
        link: &mut Link,
    ) -> Outcome {
        self.portals.remove("");
        if self.portals.len() >= limits::CURSORS {
            return Err(Fault::said(
                "54000",
                format!("the session has {} open cursors, which is the limit", limits::CURSORS),
            ));
        }
        let rows = self.rows(prepared, values).await?;
        self.notices.get_mut().try_iter().for_each(|notice| link.put_notice(&notice));
        // A client reads the rows by the types that it was told. It knows these words, and prepares the statement again.
        if prepared.described.as_ref().zip(rows.as_ref()).is_some_and(|(told, rows)| *told != rows.oids()) {
            return Err(Fault::said("0A000", "cached plan must not change result type"));
        }
        self.portals
            .insert(name, Portal { statement: prepared.statement.clone(), rows: rows.map(Mutex::new), formats });
        Ok(())
    }

    async fn describe_statement(&mut self, name: &str, link: &mut Link) -> Outcome {
        let mut prepared = self.find_prepared(name)?;
        if let Some(query) = prepared.query.clone().filter(|_| prepared.types.contains(&None)) {
            let tables = self.tables(&query).await?;
            let inferred = self.project.sql().await?.parameter_types(&query, &tables);
            prepared.types.iter_mut().zip(inferred).for_each(|(own, inferred)| _ = own.get_or_insert(inferred));
            prepared.query = Some(Arc::new((*query).clone().with_parameter_types(&prepared.types)));
        }
        let kinds: Vec<_> = prepared.types.iter().map(|own| own.unwrap_or(ClientType::named("text"))).collect();
        let stand_in = |own: &ClientType| {
            if own.item.category == "S" && !own.is_list { Value::Text("".into()) } else { Value::Null }
        };
        let rows = match self.rows(&prepared, &kinds.iter().map(stand_in).collect::<Vec<_>>()).await {
            Err(_) if !kinds.is_empty() => self.rows(&prepared, &vec![Value::Null; kinds.len()]).await,
            rows => rows,
        }?;
        self.notices.get_mut().try_iter().for_each(drop);
        link.put(ParameterDescription::new(kinds.into_iter().map(ClientType::oid).collect()));
        match (&prepared.statement, &rows) {
            (Some(Statement::Fetch { name, is_move: false, .. }), _) => link.put(self.cursor(name)?.description(&[])),
            (Some(Statement::Declare { .. }), _) | (_, None) => link.put(NoData::new()),
            (_, Some(rows)) => link.put(rows.description(&[])),
        }
        self.prepared.insert(name.into(), Prepared { described: rows.as_ref().map(Cursor::oids), ..prepared });
        Ok(())
    }

    pub fn cursor(&mut self, name: &str) -> Outcome<&mut Cursor> {
        self.portals.get_mut(name).and_then(|own| own.rows.as_mut()).map(Mutex::get_mut).ok_or_else(|| no_portal(name))
    }

    /// The binary form is for all of a cursor's rows if it was declared so, and otherwise for those of one `fetch`.
    pub fn formats_of_fetch(&self, cursor: &str, own: &[i16]) -> Vec<i16> {
        if own.is_empty() {
            self.portals.get(cursor).map(|own| own.formats.clone()).unwrap_or_default()
        } else {
            own.to_vec()
        }
    }

    fn describe_portal(&mut self, name: &str, link: &mut Link, tells_of_none: bool) -> Outcome {
        let portal = self.portals.get(name).ok_or_else(|| no_portal(name))?;
        let formats = portal.formats.clone();
        match portal.statement.clone() {
            Some(Statement::Fetch { name, is_move: false, .. }) => {
                let formats = self.formats_of_fetch(&name, &formats);
                link.put(self.cursor(&name)?.description(&formats))
            }
            Some(Statement::Query(_) | Statement::Show(_)) => link.put(self.cursor(name)?.description(&formats)),
            _ if tells_of_none => link.put(NoData::new()),
            _ => {}
        }
        Ok(())
    }

    async fn execute(&mut self, name: &str, most: Option<u64>, link: &mut Link) -> Outcome {
        let portal = self.portals.get(name).ok_or_else(|| no_portal(name))?;
        let formats = portal.formats.clone();
        let tag = match portal.statement.clone() {
            None => {
                link.put(EmptyQueryResponse::new());
                return Ok(());
            }
            Some(statement @ (Statement::Query(_) | Statement::Show(_))) => {
                match self.send(name, most, Some(&formats), link).await? {
                    sent if Some(sent) == most => {
                        link.put(PortalSuspended::new());
                        return Ok(());
                    }
                    _ if matches!(statement, Statement::Show(_)) => "SHOW".into(),
                    sent => format!("SELECT {sent}"),
                }
            }
            Some(statement) => {
                let rows = self.portals.remove(name).and_then(|own| own.rows);
                self.perform(statement, rows, &formats, link).await?
            }
        };
        link.put(CommandComplete::new(tag));
        Ok(())
    }

    /// A cursor that fails is closed, so that no later fetch takes the rest of its rows for all of them.
    pub async fn send(
        &mut self,
        name: &str,
        most: Option<u64>,
        formats: Option<&[i16]>,
        link: &mut Link,
    ) -> Outcome<u64> {
        let rows = self.portals.get_mut(name).and_then(|own| own.rows.as_mut()).ok_or_else(|| no_portal(name))?;
        let sent = rows.get_mut().send(link, most.unwrap_or(u64::MAX), formats, &self.limits).await;
        sent.inspect_err(|_| _ = self.portals.remove(name))
    }
}

pub(super) fn no_portal(name: &str) -> Fault {
    Fault::said("34000", format!("there is no cursor \"{name}\""))
}
