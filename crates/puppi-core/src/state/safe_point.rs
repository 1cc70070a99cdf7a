//! How far back a database must be read again. A row can turn up below the cursor: its transaction was still open at
//! the last read, it ties with the newest row, or a row dated in the future has pushed the cursor ahead.

use chrono::TimeDelta;

use super::cursor::Cursor;
use crate::{Digest, Timestamp};

/// Applications stamp a row a moment before its transaction begins, by a clock of their own.
const MARGIN: TimeDelta = TimeDelta::minutes(1);
/// A time with no zone may be a wall time, which is at most this far behind UTC.
const FURTHEST_ZONE: TimeDelta = TimeDelta::hours(12);

/// How a database orders the values of a text cursor.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum TextOrder {
    #[default]
    Bytes,
    IgnoringCase,
    /// Hexadecimal numbers with slashes between them.
    Hexadecimal,
}

/// A database at the moment when it was read, by its own clock.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Moment {
    pub now: Timestamp,
    /// When the oldest of the transactions that were then open began.
    pub oldest_open: Option<Timestamp>,
    pub text_order: TextOrder,
}

impl Moment {
    /// The earliest time that a row which was not yet to be seen can have. `newest` is the greatest that was seen,
    /// but for those in the future.
    pub fn earliest_unseen(&self, newest: Timestamp) -> Timestamp {
        let opened = self.oldest_open.unwrap_or(self.now) - MARGIN;
        let by_age = newest.checked_sub_signed(self.now - opened).unwrap_or(newest);
        newest.min(by_age.max(opened - FURTHEST_ZONE))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SafePoint {
    pub moment: Moment,
    /// For a cursor that is no time: no row that was not yet to be seen has a value below this.
    pub settled: Option<Cursor>,
    /// The cursor of an earlier read, which is settled once every transaction that was open at that time has ended.
    pub next: Option<(Cursor, Timestamp)>,
    /// Fingerprints of the rows that a release left out, and that the query still gives. They are left out again.
    pub dropped: Vec<Digest>,
}

impl SafePoint {
    /// After a read at `moment`, which brought the table's cursor to `cursor`.
    pub fn after(before: Option<&Self>, moment: Moment, cursor: Option<&Cursor>) -> Self {
        let own = cursor.map(|cursor| (cursor.clone(), moment.now));
        let (settled, next) = match (moment.oldest_open, before.map(|before| (&before.settled, &before.next))) {
            (None, _) => (cursor.cloned(), None),
            (Some(oldest), Some((_, Some((next, at))))) if *at < oldest => (Some(next.clone()), own),
            (Some(_), Some((settled, next))) => (settled.clone(), next.clone().or(own)),
            (Some(_), None) => (None, own),
        };
        Self { moment, settled, next, dropped: Vec::new() }
    }

    /// For a write that recorded no moment: transactions are taken to have been open for the usual look-back.
    pub fn assumed(written_at: Timestamp, cursor: Option<&Cursor>) -> Self {
        let moment = Moment { now: written_at, oldest_open: Some(written_at - LOOKBACK), text_order: TextOrder::Bytes };
        Self { moment, settled: cursor.cloned(), next: None, dropped: Vec::new() }
    }
}

/// How long a transaction that cannot be seen is taken to have been open, unless the source says otherwise.
pub const LOOKBACK: TimeDelta = TimeDelta::hours(1);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::declare::schema::ColumnType;

    fn at(minutes: i64) -> Timestamp {
        Timestamp::UNIX_EPOCH + TimeDelta::minutes(minutes)
    }

    fn moment(now: i64, oldest_open: Option<i64>) -> Moment {
        Moment { now: at(now), oldest_open: oldest_open.map(at), text_order: TextOrder::Bytes }
    }

    #[test]
    fn a_time_goes_back_by_the_age_of_the_oldest_transaction_unless_it_is_long_past() {
        for (oldest, newest, earliest) in
            [(None, 2000, 1999), (Some(1990), 2000, 1989), (Some(1990), 1700, 1689), (Some(1990), 5, 5)]
        {
            assert_eq!(moment(2000, oldest).earliest_unseen(at(newest)), at(earliest));
        }
    }

    #[test]
    fn a_number_is_settled_once_the_transactions_of_its_read_have_ended() {
        let mut point = None;
        for (now, oldest, settled) in
            [(10, Some(9), None), (20, Some(9), None), (30, Some(25), Some(10)), (40, None, Some(40))]
        {
            let cursor = Cursor { kind: ColumnType::Integer, text: now.to_string() };
            let next = SafePoint::after(point.as_ref(), moment(now, oldest), Some(&cursor));
            assert_eq!(next.settled.as_ref().map(|cursor| cursor.text.parse().unwrap()), settled);
            point = Some(next);
        }
    }
}
