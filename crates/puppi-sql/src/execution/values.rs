//! Computing values, and testing conditions.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::{filter_record_batch, prep_null_mask_filter};
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, ident, lit};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use futures::TryStreamExt;
use itertools::Itertools;

use super::flow::{batch, places, typed};
use super::{Execution, Flow, KeyFilter, and};
use crate::corrections::{can_fail, guarded};
use crate::errors::{external, too_many_rows};
use crate::optimizer::{Id, Node, ids};
use crate::planner::replaced;

/// An expression over just the columns that it uses.
pub struct Value {
    pub expression: Arc<dyn PhysicalExpr>,
    pub schema: SchemaRef,
    pub uses: Vec<Id>,
}

impl Value {
    pub fn of(&self, rows: usize, column: impl Fn(Id) -> ArrayRef) -> Result<ArrayRef> {
        self.expression
            .evaluate(&batch(&self.schema, self.uses.iter().copied().map(column).collect(), rows)?)?
            .into_array(rows)
    }

    /// For a condition, the rows for which it is true.
    pub fn holds(&self, rows: usize, column: impl Fn(Id) -> ArrayRef) -> Result<BooleanArray> {
        let result = self.of(rows, column)?;
        Ok(if result.null_count() > 0 {
            prep_null_mask_filter(result.as_boolean())
        } else {
            result.as_boolean().clone()
        })
    }
}

impl Execution {
    /// With the value of each subquery in its place.
    pub(super) async fn bound(&self, value: &Expr) -> Result<Expr> {
        let place =
            |part: &Expr| if let Expr::Placeholder(own) = part { own.id[1..].parse::<usize>().ok() } else { None };
        let mut found = HashMap::new();
        value.apply(|part| {
            found.extend(place(part).map(|own| (own, ScalarValue::Null)));
            Ok(TreeNodeRecursion::Continue)
        })?;
        for (place, only) in &mut found {
            let rows = self.kept(*place).await?;
            let column = self.columns().field(self.query.kept[*place].output[0]);
            *only = match rows.read().try_next().await? {
                _ if rows.rows > 1 => return Err(external(too_many_rows())),
                Some(first) => ScalarValue::try_from_array(first.column(0), 0)?,
                None => ScalarValue::try_new_null(column.data_type())?,
            };
        }
        Ok(replaced(value.clone(), |part| Some(lit(found[&place(part)?].clone()))))
    }

    /// It must be [`Execution::bound`].
    pub(super) fn compiled(&self, value: &Expr) -> Result<Value> {
        let uses = ids(value);
        self.compiled_over(value, self.columns().schema(&uses), uses)
    }

    fn compiled_over(&self, value: &Expr, schema: SchemaRef, uses: Vec<Id>) -> Result<Value> {
        let (named, properties) = (schema.clone().try_into()?, self.state.execution_props());
        Ok(Value {
            expression: create_physical_expr(&guarded(value.clone())?, &named, properties, &Default::default())?,
            schema,
            uses,
        })
    }

    /// Those that can fail come last, so that they get only the rows that the others keep.
    pub(super) async fn conditions(&self, conditions: &[Expr]) -> Result<Vec<Expr>> {
        let mut bound = Vec::new();
        for condition in conditions {
            bound.push(self.bound(condition).await?);
        }
        bound.sort_by_cached_key(can_fail);
        Ok(bound)
    }

    pub(super) async fn filter(
        &self,
        node: &Node,
        conditions: &[Expr],
        wanted: &[Id],
        filters: &[KeyFilter],
    ) -> Result<Flow> {
        let tests: Vec<_> = self.conditions(conditions).await?.iter().map(|own| self.compiled(own)).try_collect()?;
        let given = node.needs(0, wanted);
        let places = places(&given);
        let keep = move |rows: &RecordBatch, _: &SchemaRef| {
            tests.iter().try_fold(rows.clone(), |rows, test| {
                Ok(filter_record_batch(&rows, &test.holds(rows.num_rows(), |id| rows.column(places[&id]).clone())?)?)
            })
        };
        Ok(self.start(&node.inputs[0], &given, filters).await?.map((&given, self.columns()), keep))
    }

    pub(super) async fn compute(
        &self,
        node: &Node,
        values: &[(Id, Expr)],
        wanted: &[Id],
        filters: &[KeyFilter],
    ) -> Result<Flow> {
        let (asked, mut bound): (HashSet<_>, _) = (wanted.iter().collect(), Vec::new());
        for (id, value) in values.iter().filter(|(id, _)| asked.contains(id)) {
            bound.push((*id, self.bound(value).await?));
        }
        let given = node.needs(0, wanted);
        let rows = self.start(&node.inputs[0], &given, filters).await?;
        if bound.is_empty() {
            return Ok(rows);
        }

        // A part that several values have is computed first, as a column that has a number past all others.
        let mut fields: HashMap<_, _> = given.iter().map(|id| (*id, self.columns().field(*id).clone())).collect();
        let (mut shared, mut steps) = (HashMap::new(), Vec::new());
        let parts = repeated(bound.iter().map(|(_, value)| value)).into_iter().zip((0..Id::MAX).rev());
        for (value, id) in parts.chain(bound.iter().map(|(id, value)| (value, *id))) {
            let short = replaced(value.clone(), |part| shared.get(part).cloned());
            let uses = ids(&short);
            let schema = Arc::new(Schema::new(uses.iter().map(|id| fields[id].clone()).collect_vec()));
            let field = match asked.contains(&id) {
                true => self.columns().field(id).clone(),
                false => {
                    shared.insert(value, ident(format!("shared#{id}")));
                    let named: datafusion::common::DFSchema = schema.clone().try_into()?;
                    Arc::new(Field::new(format!("shared#{id}"), short.get_type(&named)?, true))
                }
            };
            fields.insert(id, field.clone());
            steps.push((id, field, self.compiled_over(&short, schema, uses)?));
        }
        let (places, output) = (places(&and(&given, steps.iter().map(|(id, ..)| *id))), wanted.to_vec());
        Ok(rows.map((wanted, self.columns()), move |rows, schema| {
            let mut arrays = rows.columns().to_vec();
            for (_, field, value) in &steps {
                arrays.push(typed(value.of(rows.num_rows(), |id| arrays[places[&id]].clone())?, field)?);
            }
            batch(schema, output.iter().map(|id| arrays[places[id]].clone()).collect(), rows.num_rows())
        }))
    }
}

/// The calls that are computed for every row and stand in several places, with inner ones first.
fn repeated<'e>(values: impl Iterator<Item = &'e Expr>) -> Vec<&'e Expr> {
    let (mut counts, mut always) = (HashMap::new(), Vec::new());
    for value in values {
        let _ = value.apply(|part| {
            let is_call = matches!(part, Expr::ScalarFunction(_) | Expr::Case(_));
            let count = is_call.then(|| *counts.entry(part).and_modify(|own| *own += 1).or_insert(1));
            Ok(if count > Some(1) { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue })
        });
        add_unconditional(value, &mut always);
    }
    let is_repeated = |part: &&Expr| counts.get(part) > Some(&1) && !part.is_volatile() && part.any_column_refs();
    always.into_iter().filter(is_repeated).unique().collect()
}

#[recursive::recursive]
fn add_unconditional<'e>(value: &'e Expr, found: &mut Vec<&'e Expr>) {
    let _ = value.apply_children(|part| {
        add_unconditional(part, found);
        Ok(if value.short_circuits() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    found.push(value);
}
