//! The SQL that users are shown, with which they can select a check's offending rows themselves. No verdict rests on it.

use itertools::Itertools;
use puppi_core::columns::observed::Observed;
use puppi_core::declare::check::CheckKind;
use puppi_core::declare::incremental::VALID_TO;
use puppi_core::judge::contract::ColumnFault;
use puppi_core::sql_text::{identifier, literal};

use super::Subject;
use super::offenders::FaultyRows;
use crate::cursor::without_ending;
use crate::tables::annotated::{ANNOTATED, type_column};

/// Selects the offending rows of `table`, if the check is one that finds rows. A rule's own SQL calls
/// the write `output`, and `input` gives the name under which to read an asset.
pub fn offending_query(
    Subject { sql, is_history, .. }: &Subject,
    kind: &CheckKind,
    with_nans: &[String],
    table: &str,
    output: &str,
    input: impl Fn(&str) -> String,
) -> Option<String> {
    let own = identifier(table);
    let pairs = |left: &[String], right: &[String]| {
        left.iter().zip(right).map(|(l, r)| format!("t.{} = k.{}", identifier(l), identifier(r))).join(" and ")
    };
    Some(match kind {
        CheckKind::Expect { predicate, .. } => {
            let clause =
                if sql.parse_predicate(predicate).is_ok_and(|rule| rule.has_window()) { "qualify" } else { "where" };
            // To a query NaN is above every number, and to a rule it is not.
            let nans = with_nans
                .iter()
                .filter(|_| predicate.contains(['<', '>']))
                .map(|name| format!(" or isnan({})", identifier(name)));
            format!("select * from {own} {clause} not ({}){}", without_ending(predicate), nans.format(""))
        }
        CheckKind::Offenders { sql, .. } => without_ending(sql).replace(&identifier(output), &own),
        CheckKind::Test(test) => without_ending(test.sql.as_ref()?).replace(&identifier(output), &own),
        CheckKind::Unique { columns } => {
            let own = if *is_history { format!("(select * from {own} where {VALID_TO} is null)") } else { own };
            let list = columns.iter().map(|column| identifier(column)).join(", ");
            format!(
                "select t.* from {own} t join (select {list} from {own} group by {list} having count(*) > 1) k on {}",
                pairs(columns, columns)
            )
        }
        CheckKind::References(to) => {
            let given = to.columns.iter().map(|column| format!("t.{} is not null", identifier(column))).join(" and ");
            let other = identifier(&input(to.asset.as_str()));
            format!(
                "select t.* from {own} t where {given} and not exists (select 1 from {other} k where {})",
                pairs(&to.columns, &to.targets)
            )
        }
        CheckKind::Custom { .. } | CheckKind::Volume(_) | CheckKind::Freshness(_) | CheckKind::Drift(_) => return None,
    })
}

/// Selects the rows of `table` that have this fault of the contract.
pub fn contract_query(fault: &ColumnFault, observed: &Observed, table: &str) -> String {
    let (own, name) = (identifier(table), identifier(&fault.column));
    match FaultyRows::of(fault, observed) {
        FaultyRows::All => format!("select * from {own}"),
        FaultyRows::Nulls => format!("select * from {own} where {name} is null"),
        FaultyRows::Values => format!("select * from {own} where {name} is not null"),
        FaultyRows::OfTypes(types) => {
            let (annotated, column) =
                (identifier(&format!("{table}{ANNOTATED}")), identifier(&type_column(observed, &fault.column)));
            format!("select * from {annotated} where {column} in ({})", types.into_iter().map(literal).join(", "))
        }
    }
}
