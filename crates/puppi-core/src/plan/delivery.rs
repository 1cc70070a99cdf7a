//! Which rows a table that is appended to, or merged into, has yet to get.

use crate::declare::producer::WriteMode;
use crate::state::materialization::Materialization;
use crate::{Action, AssetKey, Error, Stop};

#[derive(Debug, PartialEq, Eq)]
pub enum Undelivered {
    /// This many rows at the end of latest.
    Last(u64),
    /// All of latest, unless it turns out to have the delivered rows in another order.
    AllUnlessReordered,
    /// The batch of each write since, since some of their rows are no longer in latest.
    EachBatch,
    /// Rows that it got have been taken out since.
    Corrected,
}

/// Blocks a destination whose table cannot simply be added to.
pub fn needs_refresh(destination: &AssetKey, reason: impl std::fmt::Display) -> Stop {
    Stop::Blocked(
        Error::failed(reason).action(Action::full_refresh(destination), "puts latest in place of what was delivered"),
    )
}

/// `since` are the writes that followed `delivered`, up to `latest`.
pub fn undelivered(
    delivered: &Materialization,
    since: &[Materialization],
    latest: &Materialization,
    write: &WriteMode,
) -> Undelivered {
    let (rows, appends) = (latest.write.observed.rows, *write == WriteMode::Append);
    if latest.write.increment.is_none() {
        return match delivered.write.content == latest.write.content {
            true => Undelivered::Last(0),
            false if appends && !delivered.status.removed => Undelivered::AllUnlessReordered,
            false => Undelivered::Last(rows),
        };
    }
    if since.iter().filter_map(|step| step.write.increment.as_ref()).any(|increment| increment.removed > 0) {
        return Undelivered::Corrected;
    }
    // New rows are at the table's end. Where some replaced others, the end has older rows too, which only a merge can take again.
    let brought: u64 = since.iter().map(|step| step.write.batch()).sum();
    if !appends || delivered.write.observed.rows + brought == rows {
        Undelivered::Last(brought)
    } else {
        Undelivered::EachBatch
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::written;
    use crate::state::increment::Increment;

    #[test]
    fn only_append_needs_the_rows_that_later_ones_replaced() {
        let (delivered, merge) = (written(1, "integer"), WriteMode::Merge(vec!["v".into()]));
        let plan = |rows, write: &WriteMode| {
            let mut latest = written(2, "integer");
            latest.write.observed.rows = rows;
            latest.write.increment = Some(Increment { base: Some(delivered.id), batch: 1, ..Increment::default() });
            undelivered(&delivered, std::slice::from_ref(&latest), &latest, write)
        };
        assert_eq!(plan(3, &WriteMode::Append), Undelivered::Last(1));
        assert_eq!((plan(2, &WriteMode::Append), plan(2, &merge)), (Undelivered::EachBatch, Undelivered::Last(1)));
        assert_eq!(undelivered(&delivered, &[], &delivered, &WriteMode::Append), Undelivered::Last(0));
        assert_eq!(undelivered(&delivered, &[], &written(2, "integer"), &merge), Undelivered::Last(2));
    }
}
