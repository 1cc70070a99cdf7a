//! The columns that a name can mean. A name in another letter case matches only where none matches exactly.

use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr, ident};
use datafusion::sql::sqlparser::ast::{Ident, TableAlias};
use itertools::Itertools;
use puppi_core::wording::listed;
use puppi_core::{Error, Result};

use super::{Planner, Typed, nodes};
use crate::types::Type;

#[derive(Debug, Clone)]
pub struct Column {
    pub table: Option<String>,
    pub name: String,
    /// What PostgreSQL would call it, such as `count` for `count(*)`.
    pub also: Vec<String>,
    /// Its name in the plan.
    pub id: String,
    pub kind: Type,
    /// After `using`, each side's own key is reached only through its table's name.
    pub is_hidden: bool,
    /// An outer join can leave its table's row out.
    pub is_optional: bool,
}

#[derive(Debug, Clone)]
pub struct Relation {
    pub plan: LogicalPlan,
    pub columns: Vec<Column>,
    /// The order that its rows are in, by columns of the plan.
    pub order: Vec<SortExpr>,
}

/// How well a name must match, from the best to the worst.
#[derive(Clone, Copy, PartialEq)]
pub enum Match {
    Exact,
    AnyCase,
    OtherName,
}

impl Match {
    pub const ALL: [Self; 3] = [Self::Exact, Self::AnyCase, Self::OtherName];

    pub fn holds(self, written: &str, name: &str) -> bool {
        written == name
            || self != Self::Exact
                && written.chars().flat_map(char::to_lowercase).eq(name.chars().flat_map(char::to_lowercase))
    }
}

impl Column {
    pub fn value(&self) -> Typed {
        Typed::new(ident(&self.id), self.kind.clone())
    }

    pub fn outer_value(&self) -> Typed {
        let field = arrow::datatypes::Field::new(&self.id, self.kind.arrow(), true);
        Typed::new(
            Expr::OuterReferenceColumn(field.into(), datafusion::common::Column::new_unqualified(&self.id)),
            self.kind.clone(),
        )
    }

    /// `sale`, `core.sale` and `"core/sale"` all name the table `core/sale`.
    pub fn is_of(&self, table: &[Ident], how: Match) -> bool {
        let written = table.iter().map(|part| &part.value).join("/");
        let is_named = |own: &String| {
            how.holds(&written, own)
                || how != Match::Exact && own.rsplit('/').next().is_some_and(|last| how.holds(&written, last))
        };
        if table.is_empty() { !self.is_hidden } else { self.table.as_ref().is_some_and(is_named) }
    }

    fn spelt(&self) -> String {
        self.table
            .iter()
            .chain([&self.name])
            .map(|part| if part.contains(['/', ' ', '-', '@']) { format!("\"{part}\"") } else { part.clone() })
            .join(".")
    }
}

/// The one column that a name means at this level of matching.
pub fn find<'c>(columns: &'c [Column], table: &[Ident], name: &str, how: Match) -> Result<Option<&'c Column>> {
    let is_named = |column: &Column| match how {
        Match::OtherName => column.also.iter().any(|own| how.holds(name, own)),
        _ => how.holds(name, &column.name),
    };
    let mut found = columns.iter().filter(|column| is_named(column) && column.is_of(table, how)).collect_vec();
    let exact: [&dyn Fn(&&Column) -> bool; 2] =
        [&|column| column.is_of(table, Match::Exact), &|column| column.name == name];
    for is_exact in exact {
        if found.iter().any(is_exact) {
            found.retain(is_exact);
        }
    }
    match found.iter().map(|column| &column.id).all_equal() {
        true => Ok(found.first().copied()),
        false => Err(Error::invalid(format!("the name \"{name}\" is ambiguous"))
            .hint(format!("it could be {}", found.iter().map(|column| column.spelt()).join(" or ")))),
    }
}

pub fn find_any<'c>(columns: &'c [Column], name: &str) -> Result<Option<&'c Column>> {
    Match::ALL.into_iter().find_map(|how| find(columns, &[], name, how).transpose()).transpose()
}

pub fn require<'c>(columns: &'c [Column], name: &Ident) -> Result<&'c Column> {
    find_any(columns, &name.value)?.ok_or_else(|| missing(columns, std::slice::from_ref(name)))
}

pub fn missing(columns: &[Column], path: &[Ident]) -> Error {
    let name = path.last().map_or("", |own| &own.value);
    let error = Error::invalid(format!("there is no column \"{}\"", path.iter().map(|part| &part.value).join(".")));
    let names = columns.iter().map(|column| column.name.as_str()).unique().collect_vec();
    match names[..] {
        [] => error.hint("text goes in 'single quotes'; \"double quotes\" make a name"),
        _ if names.contains(&name) => error.hint(format!(
            "did you mean {}?",
            listed(columns.iter().filter(|own| own.name == name).map(Column::spelt))
        )),
        _ => error.hint(format!("the columns are {}", listed(&names))).suggest(name, &names),
    }
}

impl Relation {
    pub fn new(plan: LogicalPlan, columns: Vec<Column>) -> Self {
        Self { plan, columns, order: Vec::new() }
    }

    /// As a table in `from`, under an alias if it has one.
    pub fn named(mut self, own: Option<&str>, alias: Option<&TableAlias>) -> Result<Self> {
        self.columns.retain(|column| !column.is_hidden);
        let (table, names) = alias.map_or((own, &[][..]), |alias| (Some(&alias.name.value[..]), &alias.columns));
        if names.len() > self.columns.len() {
            return Err(Error::invalid(format!(
                "{} has {} columns, and {} are named",
                table.unwrap_or("the table"),
                self.columns.len(),
                names.len()
            )));
        }
        for (index, column) in self.columns.iter_mut().enumerate() {
            (column.table, column.kind) = (table.map(str::to_owned), column.kind.clone().settled());
            column.is_optional = false;
            if let Some(given) = names.get(index) {
                (column.name, column.also) = (given.name.value.clone(), Vec::new());
            }
        }
        Ok(self)
    }
}

impl Planner<'_> {
    pub(super) fn column(&self, name: &str, kind: Type) -> Column {
        Column {
            table: None,
            name: name.to_owned(),
            also: Vec::new(),
            id: self.fresh(name),
            kind,
            is_hidden: false,
            is_optional: false,
        }
    }

    /// These values of each row, as new columns.
    pub(super) fn computed(
        &self,
        input: LogicalPlan,
        values: impl IntoIterator<Item = (String, Typed)>,
    ) -> Result<Relation> {
        let each = |(name, value): (String, Typed)| {
            let column = self.column(&name, value.kind);
            (value.expr.alias(&column.id), column)
        };
        let (values, columns): (Vec<_>, _) = values.into_iter().map(each).unzip();
        Ok(Relation::new(nodes::project(input, values)?, columns))
    }
}

/// A query that `with` names.
pub struct Cte {
    pub name: String,
    pub rows: Relation,
}
