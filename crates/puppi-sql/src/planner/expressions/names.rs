//! Names in an expression: of columns, of fields and of items.

use datafusion::sql::sqlparser::ast::{self, AccessExpr, Ident, Subscript};
use itertools::Itertools;
use puppi_core::Result;

use super::Binder;
use crate::errors::unsupported;
use crate::planner::Typed;
use crate::planner::scope::{self, Column, Match};
use crate::query::CLOCKS;
use crate::types::{Json, Type};

impl Binder<'_, '_> {
    /// The columns of this query and then of those around it, each with how to read one.
    fn levels(&self) -> impl Iterator<Item = (&[Column], fn(&Column) -> Typed)> {
        let outer = self.outer.iter().rev().map(|columns| (&columns[..], Column::outer_value as fn(&Column) -> Typed));
        [(&self.columns[..], Column::value as fn(&Column) -> Typed)].into_iter().chain(outer)
    }

    /// Those of this query's columns that any part of the path could name.
    fn candidates(&self, path: &[Ident]) -> Vec<Column> {
        let folded = |name: &String| name.chars().flat_map(char::to_lowercase).collect::<String>();
        let places = self.places.get_or_init(|| {
            let names = self
                .columns
                .iter()
                .zip(0..)
                .flat_map(|(own, at)| own.also.iter().chain([&own.name]).map(move |name| (name, at)));
            names.map(|(name, at)| (folded(name), at)).into_group_map()
        });
        let found = path.iter().filter_map(|part| places.get(&folded(&part.value))).flatten();
        found.sorted().dedup().map(|at| self.columns[*at].clone()).collect()
    }

    pub(super) fn name(&mut self, path: &[Ident]) -> Result<Typed> {
        let own = self.candidates(path);
        for how in Match::ALL {
            for (level, (columns, read)) in self.levels().enumerate() {
                let columns = if level == 0 { &own } else { columns };
                for table in (0..path.len()).rev() {
                    if let Some(column) = scope::find(columns, &path[..table], &path[table].value, how)? {
                        return path[table + 1..]
                            .iter()
                            .try_fold(read(column), |value, field| self.field(value, &field.value));
                    }
                }
            }
        }
        if let [name] = path {
            let alias =
                Match::ALL.iter().find_map(|how| self.aliases.iter().position(|(own, _)| how.holds(&name.value, own)));
            if let Some(at) = alias {
                // An alias cannot stand for itself.
                let (name, syntax) = self.aliases.remove(at);
                let value = self.bind(syntax);
                self.aliases.insert(at, (name, syntax));
                return value;
            }
            if name.quote_style.is_none()
                && (CLOCKS
                    .iter()
                    .any(|(own, _)| name.value.eq_ignore_ascii_case(own) && !["now", "today"].contains(own))
                    || self.is_for_client()
                        && ["current_schema", "current_role"].contains(&&*name.value.to_lowercase()))
            {
                return self.call(&name.value.to_lowercase(), Vec::new());
            }
        }
        self.whole_row(path)
    }

    /// A table's row as a struct. Where an outer join gives only nulls for it, it is null.
    pub(super) fn whole_row(&self, table: &[Ident]) -> Result<Typed> {
        let found = self
            .levels()
            .map(|(all, read)| (all.iter().filter(|own| own.is_of(table, Match::AnyCase)).collect_vec(), read))
            .find(|(own, _)| !own.is_empty());
        let (columns, read) = found.ok_or_else(|| scope::missing(&self.columns, table))?;
        let row = self.record(columns.iter().map(|own| (own.name.clone(), read(own))).collect())?;
        let is_there = columns
            .iter()
            .map(|own| read(own).expr.is_not_null())
            .tree_reduce(|a, b| a.or(b))
            .filter(|_| columns[0].is_optional);
        Ok(if let Some(condition) = is_there { self.choice(vec![(condition, row.expr)], None, row.kind) } else { row })
    }

    fn field(&self, value: Typed, name: &str) -> Result<Typed> {
        match &value.kind {
            Type::Json(_) => {
                Ok(self.expand("$1 -> $2", vec![value, Typed::text(name)])?.with_kind(Type::Json(Json::Item)))
            }
            Type::Other(arrow::datatypes::DataType::Struct(fields)) => {
                let names = fields.iter().map(|field| field.name()).collect_vec();
                let own = Match::ALL.iter().find_map(|how| names.iter().find(|own| how.holds(name, own)));
                let missing = || {
                    puppi_core::Error::invalid(format!("there is no field \"{name}\""))
                        .hint(format!("the fields are {}", puppi_core::wording::listed(&names)))
                };
                self.native_named("get_field", vec![value.clone(), Typed::text(own.ok_or_else(missing)?)])
            }
            _ => self.native_named("get_field", vec![value, Typed::text(name)]),
        }
    }

    pub(super) fn access(&mut self, root: &ast::Expr, chain: &[AccessExpr]) -> Result<Typed> {
        let dotted = |step: &AccessExpr| {
            if let AccessExpr::Dot(ast::Expr::Identifier(name)) = step { Some(name.clone()) } else { None }
        };
        let (mut value, rest) = match root {
            ast::Expr::Identifier(first) => {
                let path = [first.clone()].into_iter().chain(chain.iter().map_while(dotted)).collect_vec();
                (self.name(&path)?, &chain[path.len() - 1..])
            }
            other => (self.bind(other)?, chain),
        };
        for (step, at) in rest.iter().zip(1..) {
            let is_index = |own: &AccessExpr| matches!(own, AccessExpr::Subscript(Subscript::Index { .. }));
            let has_dimensions = matches!(value.kind.item(), Type::List(_)) && !self.dialect.own_types;
            if has_dimensions && rest.get(at).map_or(is_index(step), |next| !is_index(step) || !is_index(next)) {
                let hint = "give an index for each dimension, or take an inner array with array_element";
                return Err(unsupported(step, hint));
            }
            value = match step {
                _ if let Some(name) = dotted(step) => self.field(value, &name.value)?,
                AccessExpr::Subscript(Subscript::Index { index }) => match self.bind(index)? {
                    key if !matches!(value.kind, Type::List(_)) && key.as_text().is_some() => {
                        self.field(value, key.as_text().unwrap_or_default())?
                    }
                    key if matches!(value.kind, Type::Other(_)) => {
                        self.expand("map_extract($1, $2)[1]", vec![value, key])?
                    }
                    index => self.call("_item", vec![value, index])?,
                },
                AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride: None }) => {
                    let from = self.bind_all(lower_bound)?.pop().unwrap_or(Typed::integer(1));
                    let to = self.bind_all(upper_bound)?.pop().unwrap_or(Typed::integer(i32::MAX.into()));
                    match value.kind.is_text() {
                        true => self.expand("substr(left($1, $3 + ($3 < 0)::int), case when $2 < 0 then length($1) + $2 + 1 else $2 end)", vec![value, from, to])?,
                        false => self.call("_slice", vec![value, from, to])?,
                    }
                }
                other => return Err(unsupported(other, "use array_slice or get_field")),
            };
        }
        Ok(value)
    }
}
