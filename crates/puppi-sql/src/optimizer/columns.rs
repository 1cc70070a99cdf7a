//! Every column of a query, by its number. In an expression a column is named `name#number`.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, ident};
use itertools::Itertools;

pub type Id = usize;

#[derive(Default)]
pub struct Columns {
    all: Vec<(FieldRef, Option<Known>)>,
    /// The estimated rows of each part that is kept.
    pub(super) kept_rows: Vec<f64>,
}

/// What is known of a column in the table that it comes from.
#[derive(Clone, Copy)]
pub struct Known {
    pub rows: f64,
    pub nulls: f64,
    pub distinct: f64,
    pub range: Option<(i64, i64)>,
}

impl Known {
    /// Or nearly so.
    pub fn is_unique(&self) -> bool {
        self.distinct > 0.9 * self.rows
    }
}

pub(super) fn id(value: &Expr) -> Option<Id> {
    value.try_as_col()?.name.rsplit('#').next()?.parse().ok()
}

/// The columns that a value uses, each once.
pub fn ids(value: &Expr) -> Vec<Id> {
    let mut found = Vec::new();
    let _ = value.apply(|part| {
        found.extend(id(part));
        Ok(TreeNodeRecursion::Continue)
    });
    found.into_iter().sorted_unstable().dedup().collect()
}

impl Columns {
    pub(super) fn add(&mut self, name: &str, kind: &DataType, known: Option<Known>) -> Id {
        let name = format!("{}#{}", name.split('#').next().unwrap_or(name), self.all.len());
        self.all.push((Arc::new(Field::new(name, kind.clone(), true)), known));
        self.all.len() - 1
    }

    pub(super) fn next_id(&self) -> Id {
        self.all.len()
    }

    pub fn field(&self, id: Id) -> &FieldRef {
        &self.all[id].0
    }

    pub fn known(&self, id: Id) -> Option<Known> {
        self.all[id].1
    }

    pub fn value(&self, id: Id) -> Expr {
        ident(self.field(id).name())
    }

    pub fn schema(&self, ids: &[Id]) -> SchemaRef {
        Arc::new(Schema::new(ids.iter().map(|id| self.field(*id).clone()).collect_vec()))
    }

    /// Only the columns that `value` uses, since DataFusion looks for each by going through them all.
    pub(super) fn schema_of(&self, value: &Expr) -> Result<DFSchema> {
        self.schema(&ids(value)).try_into()
    }

    pub(super) fn type_of(&self, value: &Expr) -> Result<DataType> {
        value.get_type(&self.schema_of(value)?)
    }

    /// The column that has this value. If it is no column yet, a new one is added to `computed`.
    pub(super) fn column_for(&mut self, name: &str, value: Expr, computed: &mut Vec<(Id, Expr)>) -> Result<Id> {
        if let Some(own) = id(&value) {
            return Ok(own);
        }
        let known = self.known_of(&value);
        let own = self.add(name, &self.type_of(&value)?, known);
        computed.push((own, value));
        Ok(own)
    }
}
