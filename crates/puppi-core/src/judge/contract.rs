//! The contract verdict: observed columns against declared ones.

use itertools::Itertools;

use super::result::{CheckResult, Outcome};
use crate::columns::observed::{Absence, Observed, ObservedColumn, Place};
use crate::declare::asset::Asset;
use crate::declare::check::Severity;
use crate::declare::producer::{Mending, Producer};
use crate::declare::schema::{Column, ColumnType, Schema};
use crate::sql_text::{identifier, is_plain_name};
use crate::wording::{count, nearest};

/// The name under which the contract is reported.
pub const CHECK: &str = "schema_contract";

/// What is wrong with one column. A waiver covers exactly the faults that it was given for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ColumnFault {
    pub column: String,
    pub fault: Fault,
}

impl ColumnFault {
    /// Whether some of these rows have it, whatever is declared now.
    pub fn is_in(&self, observed: &Observed) -> bool {
        let found = match (observed.column(&self.column), self.fault) {
            (None, fault) => !matches!(fault, Fault::Type(_)),
            (Some(_), Fault::Missing) => false,
            (Some(column), Fault::Nulls) => column.nulls.rows > 0,
            (Some(column), Fault::Type(declared)) => !column.satisfies(declared),
        };
        found && observed.rows > 0 || self.fault == Fault::Missing && observed.absent.contains_key(&self.column)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Missing,
    /// Some values do not satisfy this declared type.
    Type(ColumnType),
    Nulls,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    pub column_fault: ColumnFault,
    /// How many rows have it.
    pub rows: u64,
    pub message: String,
    pub hint: Option<String>,
}

/// Every problem, in declared order.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Verdict {
    pub severity: Severity,
    pub problems: Vec<Problem>,
}

impl Verdict {
    pub fn to_check(&self) -> CheckResult {
        let line = |problem: &Problem| match &problem.hint {
            Some(hint) => format!("{}\n  hint: {hint}", problem.message),
            None => problem.message.clone(),
        };
        let failed = !self.problems.is_empty();
        let detail = failed.then(|| self.problems.iter().map(line).join("\n"));
        CheckResult::new(CHECK, self.severity, Outcome::failed_if(failed), detail)
    }
}

/// Judges a write against an asset's contract, if it has one. Runs, activations, dry runs,
/// releases and rollbacks all ask here.
pub fn judge(asset: &Asset, observed: &Observed) -> Option<Verdict> {
    let contract = asset.contract.as_ref()?;
    let (observed, mut problems) = (&*observed.renamed(Some(&contract.schema)), Vec::new());
    for declared in &contract.schema.columns {
        match observed.column(&declared.name) {
            Some(column) => {
                let absence = observed.absent.get(&declared.name).filter(|_| !declared.optional);
                problems.extend(absence.map(|absence| missing(declared, Some(absence), observed, &contract.schema)));
                problems.extend(wrong_type(declared, column, &asset.producer));
                // The nulls that stand for a missing column are no second problem.
                if absence.is_none_or(|absence| absence.rows != column.nulls.rows) {
                    problems.extend(nulls(declared, column));
                }
            }
            None if declared.optional || observed.is_blank() => {}
            None => problems.push(missing(declared, None, observed, &contract.schema)),
        }
    }
    Some(Verdict { severity: contract.severity, problems })
}

fn problem(declared: &Column, fault: Fault, rows: u64, found: String, hint: Option<String>) -> Problem {
    let message = format!("{}: declared {}, {found}", declared.name, declared.spelling());
    Problem { column_fault: ColumnFault { column: declared.name.clone(), fault }, rows, message, hint }
}

/// With an `absence`, only a part of the write lacks the column.
fn missing(declared: &Column, absence: Option<&Absence>, observed: &Observed, schema: &Schema) -> Problem {
    let extras = observed.columns.iter().map(|column| &column.name).filter(|name| schema.column(name).is_none());
    let hint =
        nearest(&declared.name, extras).map(|extra| format!("likely renamed to \"{extra}\", which is not declared"));
    let hint = hint.or_else(|| declared.nullable.then(|| "if it may be left out, declare it `optional`".into()));
    let from = match absence {
        None => String::new(),
        Some(Absence { first_file: None, .. }) => " from the batch".into(),
        Some(Absence { first_file: Some(file), files: 1, .. }) => format!(" from {file}"),
        Some(Absence { first_file: Some(file), files, .. }) => format!(" from {files} files (first {file})"),
    };
    let rows = absence.map_or(observed.rows, |absence| absence.rows);
    problem(declared, Fault::Missing, rows, format!("but the column is missing{from}"), hint)
}

fn nulls(declared: &Column, column: &ObservedColumn) -> Option<Problem> {
    let rows = column.nulls.rows;
    (rows > 0 && !declared.nullable).then(|| {
        let found = format!("observed {}: null in {}", column.spelling(), rows_at(rows, column.nulls.first.as_ref()));
        problem(declared, Fault::Nulls, rows, found, None)
    })
}

fn wrong_type(declared: &Column, column: &ObservedColumn, producer: &Producer) -> Option<Problem> {
    if column.satisfies(declared.kind) {
        return None;
    }
    let wrong = column.types.iter().filter(|(kind, _)| !declared.kind.accepts(**kind)).map(|(_, tally)| tally);
    let rows = wrong.clone().map(|tally| tally.rows).sum();
    let first = wrong.map(|tally| tally.first.as_ref()).min().flatten();
    let mut found = format!("observed {}", column.describe());
    if rows > 0 {
        found += &format!(": not {} in {}", declared.kind, rows_at(rows, first));
    }
    Some(problem(declared, Fault::Type(declared.kind), rows, found, cast_hint(declared, column, producer)))
}

fn rows_at(rows: u64, first: Option<&Place>) -> String {
    match first {
        Some(place) if rows == 1 => format!("1 row ({place})"),
        Some(place) => format!("{} (first at {place})", count(rows, "row")),
        None => count(rows, "row"),
    }
}

fn cast_hint(declared: &Column, column: &ObservedColumn, producer: &Producer) -> Option<String> {
    use ColumnType::*;
    let (name, to) = (&declared.name, declared.kind);
    let from = column.kind();
    let mending = if let Producer::Source { mending, .. } = producer { *mending } else { None };
    let in_postgres = mending == Some(Mending::PostgresCast);
    if mending == Some(Mending::FileOptions) {
        if (from, to) == (Some(Float), Decimal) {
            return Some("the file has floats in this column; declare it float, and cast it in a model".into());
        }
        let options = match to {
            Integer | Float | Decimal => {
                "`nulls` lists words that mean no value, and in a CSV file `decimalMark` allows thousands separators"
            }
            Date | Timestamp => "`nulls` lists words that mean no value, and `dateFormat` gives another spelling",
            _ => "`nulls` lists words that mean no value",
        };
        return column.types.contains_key(&String).then(|| format!("in the source's `file`, {options}"));
    }
    let castable = matches!(
        (from, to),
        (_, String)
            | (Some(String), _)
            | (Some(Integer | Float | Decimal | Boolean), Integer | Float | Decimal)
            | (Some(Integer), Boolean | Timestamp)
            | (Some(Date | Timestamp), Date | Timestamp)
    );
    let caveat = if matches!((from?, to), (Float | Decimal, Integer)) { ", if fractions may be dropped" } else { "" };
    match producer {
        _ if castable && (in_postgres || matches!(producer, Producer::Sql(_) | Producer::Template(_))) => {
            let target = match to {
                String => "varchar",
                Integer => "bigint",
                Float if in_postgres => "double precision",
                Float => "double",
                Decimal => "decimal(38, 9)",
                Binary => "bytea",
                other => other.name(),
            };
            let name = if is_plain_name(name) { name.clone() } else { identifier(name) };
            Some(format!("cast it in the query{caveat}: cast({name} as {target})"))
        }
        Producer::Code if castable => {
            let value = if is_plain_name(name) { format!("row.{name}") } else { format!("row[{name:?}]") };
            let cast = match (from?, to) {
                (Float, Integer) => format!("Math.trunc({value})"),
                (_, Integer | Float) => format!("Number({value})"),
                (Integer | Float | Boolean, String | Decimal) => format!("String({value})"),
                (Integer, Boolean) => format!("Boolean({value})"),
                (String, Boolean) => format!("{value} === \"true\""),
                (Integer, Timestamp) => format!("new Date({value})"),
                (Timestamp, Date) => format!("{value}.toISOString().slice(0, 10)"),
                (Timestamp, String) => format!("{value}.toISOString()"),
                (Json, String) => format!("JSON.stringify({value})"),
                _ => return None,
            };
            Some(format!("cast it before you emit it{caveat}: {cast}"))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::declare::schema::Contract;
    use crate::samples::{asset, observed};

    fn faults(declared: &str, values: &str) -> Vec<Fault> {
        let verdict = judge(&asset("a", &[("c", declared)]), &observed(&[("c", values), ("extra", "string")]));
        verdict.unwrap().problems.into_iter().map(|problem| problem.column_fault.fault).collect()
    }

    #[test]
    fn the_only_widenings_are_integer_to_float_or_decimal_and_anything_to_json() {
        for declared in ColumnType::ALL {
            for seen in ColumnType::ALL {
                let passes = declared == seen
                    || declared.name() == "json"
                    || [("float", "integer"), ("decimal", "integer")].contains(&(declared.name(), seen.name()));
                assert_eq!(faults(declared.name(), seen.name()).is_empty(), passes, "{seen} under {declared}");
            }
        }
    }

    #[test]
    fn nulls_and_mixes() {
        for (declared, values, expected) in [
            ("string", "string null", vec![Fault::Nulls]),
            ("string|null", "string null", vec![]),
            ("date|null", "null", vec![]),
            ("json", "null", vec![Fault::Nulls]),
            ("json", "integer string", vec![]),
            ("float", "integer float", vec![]),
            ("decimal", "integer decimal", vec![]),
            ("float", "float decimal", vec![Fault::Type(ColumnType::Float)]),
            ("integer", "integer string null", vec![Fault::Type(ColumnType::Integer), Fault::Nulls]),
        ] {
            assert_eq!(faults(declared, values), expected, "{values} under {declared}");
        }
    }

    #[test]
    fn an_absent_column_is_missing_unless_optional_or_the_write_is_blank() {
        let mut declared = asset("a", &[("c", "string|null")]);
        let other = observed(&[("d", "string")]);
        assert_eq!(judge(&declared, &other).unwrap().problems[0].column_fault.fault, Fault::Missing);
        assert_eq!(judge(&declared, &Observed::default()).unwrap().problems, []);
        declared.contract.as_mut().unwrap().schema.columns[0].optional = true;
        assert_eq!(judge(&declared, &other).unwrap().problems, []);
    }

    #[test]
    fn a_column_that_one_file_lacks_is_missing_once_unless_optional() {
        let mut seen = observed(&[("c", "string null")]);
        seen.note_part(Some("b.csv"), 1, |_| false);
        for kind in ["string", "string|null"] {
            let problems = judge(&asset("a", &[("c", kind)]), &seen).unwrap().problems;
            let messages = problems.iter().map(|problem| problem.message.as_str()).collect_vec();
            assert_eq!(messages, [format!("c: declared {kind}, but the column is missing from b.csv")]);
        }
        let mut declared = asset("a", &[]);
        declared.contract = Some(Contract { schema: seen.to_schema(), severity: Severity::Block });
        assert_eq!(judge(&declared, &seen).unwrap().problems, []);
    }

    #[test]
    fn the_detail_lists_problems_in_declared_order_with_hints() {
        let mut declared =
            asset("a", &[("total", "integer"), ("userId", "string"), ("n", "integer"), ("email", "string")]);
        declared.producer = Producer::Sql("select 1".into());
        let seen =
            observed(&[("email", "string null"), ("n", "integer string"), ("user_id", "string"), ("total", "float")]);
        assert_eq!(
            judge(&declared, &seen).unwrap().to_check().detail.unwrap(),
            "total: declared integer, observed float: not integer in 1 row (row 1)\n  \
             hint: cast it in the query, if fractions may be dropped: cast(total as bigint)\n\
             userId: declared string, but the column is missing\n  \
             hint: likely renamed to \"user_id\", which is not declared\n\
             n: declared integer, observed mixed (1 string, 1 integer): not integer in 1 row (row 2)\n\
             email: declared string, observed string|null: null in 1 row (row 2)"
        );
    }
}
