//! From the syntax of a statement to its plan.

mod describe;
mod from;
mod groups;
mod query;
mod select;
mod sets;

use std::collections::{HashMap, HashSet};

use arrow::datatypes::Field;
use datafusion::common::metadata::FieldMetadata;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{self, DescribeAlias, Statement};
use puppi_core::{Error, Result};
use puppi_table::values::arrays;

pub use self::select::client_name;
use super::expressions::Binder;
use super::scope::Relation;
use super::{Planner, Typed, nodes};
use crate::errors::explain;
use crate::query::Query;
use crate::types::{Json, Type};

/// What a result's column is beyond its Arrow type. It travels in the field's metadata.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mark {
    Plain,
    Json,
    /// JSON, unless the column is declared as a string.
    ChosenJson,
    /// JSON values that are stored as the strings, numbers or booleans that they are.
    JsonItems,
    /// A decimal whose scale is only an upper bound.
    FreeScale,
    Real,
}

impl Mark {
    const KEY: &str = "puppi.mark";
    const REPEATS: &str = "puppi.repeats";

    pub fn of(field: &Field) -> Self {
        let written = field.metadata().get(Self::KEY);
        let all = [Self::Plain, Self::Json, Self::ChosenJson, Self::JsonItems, Self::FreeScale, Self::Real];
        all.into_iter().find(|own| written == Some(&format!("{own:?}"))).unwrap_or(if arrays::is_json(field) {
            Self::Json
        } else {
            Self::Plain
        })
    }

    /// The name that the query gave to this column and to an earlier one.
    pub fn repeated_name(field: &Field) -> Option<&String> {
        field.metadata().get(Self::REPEATS)
    }
}

/// The column of [`Planner::rules`] that says whether a row breaks the rule at this position.
pub fn rule_column(position: usize) -> String {
    format!("@breaks {position}")
}

impl Planner<'_> {
    pub fn statement(&self, statement: &Statement) -> Result<LogicalPlan> {
        match statement {
            Statement::Query(query) => self.result(self.query(query)?),
            Statement::Explain { describe_alias: DescribeAlias::Explain, statement, analyze, verbose, .. } => {
                let explained = LogicalPlanBuilder::from(self.statement(statement)?).explain(*verbose, *analyze);
                explained.and_then(LogicalPlanBuilder::build).map_err(explain)
            }
            other => self.result(self.description(other)?),
        }
    }

    /// The rows of a table, with a column for each rule.
    pub fn rules(&self, table: &str, rules: &[Query]) -> Result<LogicalPlan> {
        let rows = self.stored_table(table)?.named(Some(crate::CHECKED_ROWS), None)?;
        let (mut binder, mut values) = (Binder::new(self, &rows.columns, Some("a rule")), Vec::new());
        for condition in rules.iter().filter_map(Query::rule) {
            let breaks = Expr::Not(binder.bind_condition(condition, "a rule")?.into());
            values.push((rule_column(values.len()), Typed::new(breaks, Type::Boolean)));
        }
        let own = rows.columns.iter().map(|column| (column.name.clone(), column.value()));
        self.result(self.computed(self.take(binder.steps, rows.plan)?, own.chain(values))?)
    }

    /// The columns under their own names, in the types that they are stored in.
    fn result(&self, rows: Relation) -> Result<LogicalPlan> {
        let (mut names, mut values) = (HashSet::new(), Vec::new());
        for column in &rows.columns {
            let value = self.stored(column.value())?;
            let mark = match value.kind {
                Type::Json(Json::Item) => Mark::JsonItems,
                Type::Json(Json::Chosen) => Mark::ChosenJson,
                Type::Json(_) => Mark::Json,
                Type::Decimal(own) if own.free => Mark::FreeScale,
                Type::Real if self.dialect.own_types => Mark::Real,
                _ => Mark::Plain,
            };
            let (mut name, mut notes) =
                (column.name.clone(), HashMap::from([(Mark::KEY.to_owned(), format!("{mark:?}"))]));
            for copy in 1.. {
                if names.insert(name.clone()) {
                    break;
                }
                name = format!("{}:{copy}", column.name);
                notes.insert(Mark::REPEATS.into(), column.name.clone());
            }
            values.push(value.expr.alias_with_metadata(name, Some(FieldMetadata::from(notes))));
        }
        nodes::project(rows.plan, values)
    }

    /// The value of `limit` or `offset`, which a null leaves out.
    fn row_count(&self, syntax: Option<&ast::Expr>) -> Result<Option<usize>> {
        let Some(syntax) = syntax else { return Ok(None) };
        let value = self.cast(Binder::new(self, &[], Some("`limit`")).bind(syntax)?, &Type::Integer)?;
        match value.as_integer().map(usize::try_from) {
            Some(Ok(count)) => Ok(Some(count.min(1 << 48))),
            None if value.is_constant() => Ok(None),
            _ => Err(Error::invalid(format!(
                "`limit` and `offset` take a constant that is not negative, unlike {syntax}"
            ))
            .hint("filter by row_number() with `qualify`")),
        }
    }
}
