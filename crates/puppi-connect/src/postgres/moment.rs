//! Which transactions are open when a source is read. Their rows may turn up later, below its cursor.

use chrono::TimeDelta;
use puppi_core::state::safe_point::{LOOKBACK, Moment, TextOrder};
use puppi_core::{Result, Timestamp};

use super::session::Session;

/// The time, when the oldest transaction that can be seen began, and whether there may be one that cannot. Every user
/// sees who holds a lock, but only some see the transactions of others. Those of a replica's primary show nowhere.
const OPEN: &str = "
    with open as (
      select xact_start from pg_stat_activity
      where datname = current_database() and pid <> pg_backend_pid() and usesysid is not null
        and (application_name <> 'puppi' or backend_xid is not null)
        and (xact_start is not null or pid in (select pid from pg_locks where locktype = 'virtualxid')))
    select (extract(epoch from now()) * 1e6)::bigint,
           (select (extract(epoch from least(min(xact_start), case when ended_just_now then now() end)) * 1e6)::bigint from open),
           pg_is_in_recovery() or exists (select from open where xact_start is null)
             or exists (select from pg_prepared_xacts where database = current_database())
    from (select exists (select from txid_snapshot_xip(txid_current_snapshot())) ended_just_now) snapshot";

/// This must be the first query of a transaction that keeps one snapshot. `lookback` always applies, if it is given.
pub(super) async fn take(session: &Session, lookback: Option<TimeDelta>) -> Result<Moment> {
    let found = session.row(OPEN, &[]).await?;
    let (now, seen, is_hidden): (i64, Option<i64>, bool) = (found.get(0), found.get(1), found.get(2));
    let time = |micros| Timestamp::from_timestamp_micros(micros).unwrap_or_default();
    let assumed = lookback.or(is_hidden.then_some(LOOKBACK)).map(|length| time(now) - length);
    let oldest_open = seen.map(time).into_iter().chain(assumed).min();
    Ok(Moment { now: time(now), oldest_open, text_order: TextOrder::Bytes })
}

pub(super) fn text_order(type_name: &str) -> TextOrder {
    match type_name {
        "citext" => TextOrder::IgnoringCase,
        "pg_lsn" => TextOrder::Hexadecimal,
        _ => TextOrder::Bytes,
    }
}
