//! The verdicts of checks that compare a measure with a limit.

use itertools::Itertools;

use super::result::Outcome;
use crate::Timestamp;
use crate::declare::check::{CheckKind, Freshness, Volume};
use crate::wording::count;

impl CheckKind {
    /// For a check that counts offending rows.
    pub fn judge_offenders(&self, offending: u64, rows: u64) -> (Outcome, Option<String>) {
        let fault = match self {
            Self::Unique { columns } => format!("{} is repeated", columns.join(", ")),
            Self::Expect { predicate, .. } => format!("{} is false", predicate.split_whitespace().join(" ")),
            Self::References(to) => {
                format!("{} is not in {} ({})", to.columns.join(", "), to.asset, to.targets.join(", "))
            }
            _ => "the rule is broken".into(),
        };
        judge_share(offending, rows, self.tolerance().unwrap_or(0.0), &fault)
    }
}

/// `fault` says what is wrong with the offending rows.
fn judge_share(offending: u64, rows: u64, tolerance: f64, fault: &str) -> (Outcome, Option<String>) {
    if offending == 0 {
        return (Outcome::Pass, None);
    }
    let share = offending as f64 / rows as f64;
    let failed = share > tolerance;
    let mut detail = format!("{fault} in {offending} of {}", count(rows, "row"));
    if tolerance > 0.0 {
        let side = if failed { "over" } else { "within" };
        detail += &format!(" ({}, {side} the tolerance of {})", percent(share), percent(tolerance));
    }
    (Outcome::failed_if(failed), Some(detail))
}

fn percent(fraction: f64) -> String {
    format!("{}%", format!("{:.4}", fraction * 100.0).trim_end_matches('0').trim_end_matches('.'))
}

/// The rows that one file or batch brought, and those of the one that it is compared with.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Delivered {
    pub file: Option<String>,
    pub rows: u64,
    pub before: Option<u64>,
}

impl Volume {
    /// `baseline` is latest's row count. With none, or with no rows, there is no fraction to take.
    pub fn judge(&self, rows: u64, baseline: Option<u64>) -> (Outcome, Option<String>) {
        self.compare(rows, baseline, "latest's")
    }

    /// The verdict on the first that fails.
    pub fn judge_each(&self, deliveries: &[Delivered]) -> (Outcome, Option<String>) {
        let fault = |Delivered { file, rows, before }: &Delivered| {
            let fault = self.compare(*rows, *before, "the last delivery's").1?;
            Some(file.as_ref().map_or(fault.clone(), |file| format!("{file} has {fault}")))
        };
        let detail = deliveries.iter().find_map(fault);
        (Outcome::failed_if(detail.is_some()), detail)
    }

    fn compare(&self, rows: u64, baseline: Option<u64>, whose: &str) -> (Outcome, Option<String>) {
        let mut faults = Vec::new();
        faults.extend(self.min.filter(|min| rows < *min).map(|min| format!("fewer than the min of {min}")));
        faults.extend(self.max.filter(|max| rows > *max).map(|max| format!("more than the max of {max}")));
        if let Some(before) = baseline.filter(|before| *before > 0) {
            let change = rows.abs_diff(before) as f64 / before as f64;
            let (limit, way, option) =
                if rows < before { (self.max_drop, "down", "maxDrop") } else { (self.max_growth, "up", "maxGrowth") };
            faults.extend(limit.filter(|limit| change > *limit).map(|limit| {
                format!("{way} {} from {whose} {before}, and {option} is {}", percent(change), percent(limit))
            }));
        }
        let detail = (!faults.is_empty()).then(|| format!("{}: {}", count(rows, "row"), faults.join("; ")));
        (Outcome::failed_if(detail.is_some()), detail)
    }
}

impl Freshness {
    pub fn judge(&self, newest: Option<Timestamp>, now: Timestamp) -> (Outcome, Option<String>) {
        let Self { column, max_age } = self;
        let Some(newest) = newest else {
            return (Outcome::Fail, Some(format!("{column} has no values, so nothing is fresh")));
        };
        let age = (now - newest).to_std().unwrap_or_default();
        let detail = (age > *max_age).then(|| {
            let (age, max_age) = (crate::wording::span(age), humantime::format_duration(*max_age));
            format!("the newest {column} is {age} old, and maxAge is {max_age}")
        });
        (Outcome::failed_if(detail.is_some()), detail)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_share_fails_only_above_its_tolerance() {
        assert_eq!(judge_share(0, 0, 0.0, "bad"), (Outcome::Pass, None));
        assert_eq!(judge_share(1, 1_000_000, 0.0, "bad").0, Outcome::Fail);
        assert_eq!(judge_share(29, 100, 0.29, "bad").0, Outcome::Pass);
        assert_eq!(judge_share(2, 4, 0.25, "bad").1.unwrap(), "bad in 2 of 4 rows (50%, over the tolerance of 25%)");
    }

    #[test]
    fn volume_bounds_are_inclusive_and_need_a_baseline_to_be_relative() {
        let volume = Volume { min: Some(2), max: Some(100), max_drop: Some(0.5), max_growth: Some(1.0) };
        for (rows, baseline, fails) in [
            (2, None, false),
            (1, None, true),
            (101, None, true),
            (5, Some(10), false),
            (4, Some(10), true),
            (20, Some(10), false),
            (21, Some(10), true),
            (50, Some(0), false),
        ] {
            assert_eq!(volume.judge(rows, baseline).0, Outcome::failed_if(fails), "{rows} after {baseline:?}");
        }
    }

    #[test]
    fn freshness_needs_a_recent_value() {
        let check = Freshness { column: "at".into(), max_age: Duration::from_secs(3600) };
        let at = |seconds| Timestamp::from_timestamp(seconds, 0).unwrap();
        assert_eq!(check.judge(Some(at(0)), at(3600)).0, Outcome::Pass);
        assert_eq!(check.judge(Some(at(9000)), at(0)).0, Outcome::Pass);
        assert_eq!(check.judge(Some(at(0)), at(9000)).1.unwrap(), "the newest at is 2h 30m old, and maxAge is 1h");
        assert_eq!(check.judge(None, at(0)).0, Outcome::Fail);
    }
}
