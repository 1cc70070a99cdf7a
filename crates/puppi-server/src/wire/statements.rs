//! What each statement does in a session.

use std::sync::Arc;

use parking_lot::Mutex;
use pgwire::messages::response::TransactionStatus::{Error as Failed, Idle, Transaction};
use puppi_core::Error;
use puppi_sql::system::statements::Statement;
use puppi_sql::{Query, Tables};
use puppi_table::Value;

use super::cursor::Cursor;
use super::link::Link;
use super::session::{Portal, Prepared, Session, no_portal};
use super::{Fault, Outcome, settings};

impl Session {
    /// The first query of a transaction fixes the moment that all of it reads.
    pub(super) async fn tables(&mut self, query: &Query) -> Outcome<Tables> {
        let needs_none = query.tables().is_empty() && !query.lists_tables();
        if self.snapshot.is_none() && (!needs_none || self.status == Transaction) {
            self.snapshot = match self.port.snapshots.current(&self.project).await {
                Err(_) if needs_none => None,
                taken => Some(taken?),
            };
        }
        match &self.snapshot {
            Some(snapshot) => Ok(snapshot.tables(&self.project, query, self.client.clone()).await?),
            None => Ok(Tables::for_client(self.client.clone())),
        }
    }

    /// The result of a statement that has one. It is planned, and nothing is read yet.
    pub(super) async fn rows(
        &mut self,
        Prepared { statement, query, .. }: &Prepared,
        values: &[Value<'_>],
    ) -> Outcome<Option<Cursor>> {
        if self.status == Failed && !matches!(statement, Some(Statement::End(..) | Statement::Savepoint("ROLLBACK"))) {
            return Err(Fault::said(
                "25P02",
                "current transaction is aborted, commands ignored until end of transaction block",
            ));
        }
        let all = &self.client.settings;
        Ok(match (statement, query) {
            (_, Some(query)) => {
                let tables = self.tables(query).await?;
                Some(Cursor::of(self.project.sql().await?.run(query, &tables, values).await?, self.snapshot.clone())?)
            }
            (Some(Statement::Show(name)), _) if name == "all" => {
                let (names, values) = all.iter().map(|(name, value)| (name.as_str(), value.as_str())).unzip();
                Some(Cursor::of_texts(&[("name", names), ("setting", values)]))
            }
            (Some(Statement::Show(name)), _) => {
                let (name, value) = self
                    .client
                    .setting(name)
                    .ok_or_else(|| Fault::said("42704", format!("there is no setting {name}")))?;
                Some(Cursor::of_texts(&[(name, vec![value])]))
            }
            _ => None,
        })
    }

    pub(super) fn end_transaction(&mut self) {
        (self.status, self.snapshot) = (Idle, None);
        self.portals.retain(|_, own| own.rows.as_mut().is_some_and(|rows| rows.get_mut().is_held));
        self.client = self.after_transaction.take().unwrap_or(self.client.clone());
    }

    /// Does a statement that is no query, and gives its tag.
    pub(super) async fn perform(
        &mut self,
        statement: Statement,
        rows: Option<Mutex<Cursor>>,
        formats: &[i16],
        link: &mut Link,
    ) -> Outcome<String> {
        let tag = match statement {
            Statement::Begin => {
                self.status = Transaction;
                "BEGIN"
            }
            Statement::End(tag, goes_on) => {
                let tag = if self.status == Failed { "ROLLBACK" } else { tag };
                self.end_transaction();
                self.status = if goes_on { Transaction } else { Idle };
                tag
            }
            Statement::Savepoint(_) if self.status == Idle => {
                return Err(Fault::said("25P01", "a savepoint needs a transaction"));
            }
            Statement::Savepoint(tag) => {
                self.status = Transaction;
                tag
            }
            Statement::Set { name: Some(name), value, is_local } => {
                match &mut self.after_transaction {
                    None if is_local => self.after_transaction = Some(self.client.clone()),
                    Some(later) if !is_local => settings::set(Arc::make_mut(later), &name, value.as_deref())?,
                    _ => {}
                }
                settings::set(Arc::make_mut(&mut self.client), &name, value.as_deref()).map(|()| "SET")?
            }
            Statement::Set { name: None, .. } => {
                (self.client, self.after_transaction) = (self.initial.clone(), None);
                "RESET"
            }
            Statement::Declare { name, .. } if self.portals.contains_key(&name) => {
                return Err(Fault::said("42P03", format!("there is a cursor \"{name}\" already")));
            }
            Statement::Declare { name, query, is_held, is_binary } => {
                rows.iter().for_each(|own| own.lock().is_held = is_held);
                self.portals.insert(
                    name,
                    Portal { statement: Some(Statement::Query(query)), rows, formats: vec![is_binary.into()] },
                );
                "DECLARE CURSOR"
            }
            Statement::Fetch { name, count, is_move } => {
                let formats = self.formats_of_fetch(&name, formats);
                let sent = self.send(&name, count, (!is_move).then_some(&formats), link).await?;
                return Ok(format!("{} {sent}", if is_move { "MOVE" } else { "FETCH" }));
            }
            Statement::Close(Some(name)) => {
                self.portals.remove(&name).map(|_| "CLOSE CURSOR").ok_or_else(|| no_portal(&name))?
            }
            Statement::Close(None) => {
                self.portals.clear();
                "CLOSE CURSOR ALL"
            }
            Statement::Deallocate(name) => {
                self.prepared.retain(|own, _| name.as_ref().is_some_and(|name| own != name));
                "DEALLOCATE"
            }
            Statement::Discard => {
                (self.prepared, self.portals) = Default::default();
                self.client = self.initial.clone();
                "DISCARD ALL"
            }
            Statement::Nothing(tag) => tag,
            Statement::Change(verb) => {
                let error = Error::invalid(format!("cannot execute {verb} in a read-only transaction"));
                return Err(Fault::new("25006", error.hint("tables change only when puppi runs their assets")));
            }
            Statement::Query(_) | Statement::Show(_) => "SELECT 0",
        };
        Ok(tag.into())
    }
}
