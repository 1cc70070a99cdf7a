//! One delivery to a table at a time, and none by a process that has lost its lease.

use std::time::Duration;

use puppi_core::Result;

use super::session::Session;
use crate::Delivery;

pub const LOCK: &str = "select pg_advisory_xact_lock(hashtext('puppi'), hashtext($1))";
const TRY_LOCK: &str = "pg_try_advisory_xact_lock(hashtext('puppi'), hashtext($1))";
/// The session that has that lock, if this user may end it, and the process that it is of.
const HOLDER: &str = "
    select pid::text, substr(application_name, 7) from pg_locks held join pg_stat_activity using (pid)
    where locktype = 'advisory' and granted and (classid, objid, objsubid) = (hashtext('puppi')::oid, hashtext($1)::oid, 2)
      and datname = current_database() and usename = current_user and application_name like 'puppi %'";
const END: &str =
    "select pg_terminate_backend(pid) from pg_stat_activity where pid::text = $1 and application_name = 'puppi ' || $2";
const POLL: Duration = Duration::from_millis(100);
/// A wait is told of once it has lasted this many polls.
const QUIET_POLLS: u64 = 20;

/// Waits for other deliveries to the table. It ends one that would keep it waiting for ever.
pub async fn take(session: &Session, table: &str, delivery: &Delivery<'_>) -> Result<()> {
    let mut polls = 0;
    while !session.value::<bool>(TRY_LOCK, &[table]).await? {
        session.execute("select pg_stat_clear_snapshot()").await?;
        for holder in session.fetch(HOLDER, &[table]).await? {
            if delivery.records.is_given_up(holder.get(1)).await? {
                session.fetch(END, &[holder.get(0), holder.get(1)]).await?;
                delivery.log.warn(format!("ended a delivery to {table} by a process that has lost its lease"));
            }
        }
        polls += 1;
        if polls == QUIET_POLLS {
            delivery.log.warn(format!("waiting for another delivery to {table}"));
        }
        tokio::time::sleep(POLL).await;
    }
    session.fetch("select set_config('application_name', 'puppi ' || $1, true)", &[delivery.process.0]).await.map(drop)
}

/// After this, the server takes a commit only for as long as the lease lasts.
pub async fn confirm(session: &Session, delivery: &Delivery<'_>) -> Result<()> {
    let Some(lease) = delivery.process.1 else { return Ok(()) };
    session.execute(&format!("set local idle_in_transaction_session_timeout to {}", lease.as_millis())).await?;
    delivery.records.confirm().await
}
