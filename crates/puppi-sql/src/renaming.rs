//! Giving the tables in a query's text other names, and leaving the rest of it as it is.

use std::ops::{ControlFlow, Range};

use datafusion::sql::sqlparser::ast::{self, Expr, Ident, SelectItem, SelectItemQualifiedWildcardKind, SetExpr};
use datafusion::sql::sqlparser::ast::{TableFactor, Visit, Visitor};
use datafusion::sql::sqlparser::tokenizer::Location;
use itertools::Itertools;
use puppi_core::Result;
use puppi_core::sql_text::identifier;

use crate::dialect;
use crate::errors::does_not_parse;
use crate::query::tables_within;

/// `rename` gets each part of a name such as `shop.core.sale`. Columns can still be qualified by any end of that name.
pub fn rename_tables(text: &str, mut rename: impl FnMut(&[&str]) -> Result<Option<String>>) -> Result<String> {
    let statements = dialect::parser(text)?.parse_statements().map_err(does_not_parse)?;
    let (tables, mut found) = (tables_within(&statements), Names::default());
    let _ = statements.visit(&mut found);
    let starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect_vec();
    let offset = |Location { line, column }| {
        let start = starts.get((line as usize).wrapping_sub(1)).copied().unwrap_or(text.len());
        text[start..].char_indices().nth(column as usize - 1).map_or(text.len(), |(at, _)| start + at)
    };
    let mut edits: Vec<(Range<usize>, String)> = Vec::new();
    for (name, role) in &found.names {
        let (parts, Some((first, last))) =
            (name.iter().map(|own| &*own.value).collect_vec(), name.first().zip(name.last()))
        else {
            continue;
        };
        let (place, own) = (offset(first.span.start)..offset(last.span.end), identifier(&last.value));
        let is_read = tables
            .iter()
            .any(|table| *table == parts.join("/") || *role == Role::Qualifier && table.ends_with(&parts.join("/")));
        let Some(renamed) = (if is_read { rename(&parts)? } else { None }) else { continue };
        // A `with` query of that name would hide it.
        let is_hidden = found.ctes.contains(&renamed.to_lowercase());
        let table = identifier(&if is_hidden { format!("public/{renamed}") } else { renamed });
        edits.push(match role {
            Role::Qualifier => (place, own),
            Role::Table if table != own => (place, format!("{table} as {own}")),
            _ => (place, table),
        });
    }
    let mut renamed = text.to_owned();
    for (place, new) in
        edits.into_iter().sorted_by_key(|(place, _)| place.start).dedup().collect_vec().into_iter().rev()
    {
        renamed.replace_range(place, &new);
    }
    Ok(renamed)
}

#[derive(PartialEq)]
enum Role {
    Table,
    AliasedTable,
    /// What stands before a column's name.
    Qualifier,
}

#[derive(Default)]
struct Names {
    names: Vec<(Vec<Ident>, Role)>,
    ctes: Vec<String>,
}

fn parts(name: &ast::ObjectName) -> Vec<Ident> {
    name.0.iter().filter_map(|part| part.as_ident()).cloned().collect()
}

impl Names {
    fn note_wildcards(&mut self, body: &SetExpr) {
        match body {
            SetExpr::SetOperation { left, right, .. } => {
                [left, right].into_iter().for_each(|own| self.note_wildcards(own))
            }
            SetExpr::Select(select) => {
                for item in &select.projection {
                    if let SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) = item
                        && name.0.len() > 1
                    {
                        self.names.push((parts(name), Role::Qualifier));
                    }
                }
            }
            _ => {}
        }
    }
}

impl Visitor for Names {
    type Break = ();

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        let ctes = query.with.iter().flat_map(|with| &with.cte_tables);
        self.ctes.extend(ctes.map(|cte| cte.alias.name.value.to_lowercase()));
        self.note_wildcards(&query.body);
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { name, args: None, alias, .. } = table
            && !matches!(&parts(name)[..], [only] if self.ctes.contains(&only.value.to_lowercase()))
        {
            self.names.push((parts(name), if alias.is_some() { Role::AliasedTable } else { Role::Table }));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expression: &Expr) -> ControlFlow<()> {
        if let Expr::CompoundIdentifier(path) = expression
            && path.len() > 2
        {
            self.names.push((path[..path.len() - 1].to_vec(), Role::Qualifier));
        }
        ControlFlow::Continue(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_names_of_tables_change() {
        let sale = |parts: &[&str]| Ok(parts.ends_with(&["main", "sold"]).then(|| "sale".into()));
        for (given, expected) in [
            ("select 'é main.sold' from db.main.sold", r#"select 'é main.sold' from "sale" as "sold""#),
            ("select main.sold\nfrom \"main\".sold main", "select main.sold\nfrom \"sale\" main"),
            (
                "select db.main.sold.*, main.sold.a from db.main.sold",
                r#"select "sold".*, "sold".a from "sale" as "sold""#,
            ),
            ("with sale as (select 1) from main.sold s", r#"with sale as (select 1) from "public/sale" s"#),
        ] {
            assert_eq!(rename_tables(given, sale).unwrap(), expected);
        }
    }
}
