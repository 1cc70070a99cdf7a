//! From a plan to steps, in the order written.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, FieldRef};
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue, field_not_found, internal_datafusion_err, internal_err};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::expr::Placeholder;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    self as logical, Distinct, Expr, FetchType, JoinType, LogicalPlan, SkipType, SortExpr, TableScan, cast,
};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use itertools::Itertools;

use super::{Columns, Id, Join, JoinKind, Node, Stacked, Step, Tree, statistics};
use crate::tables::source::Source;

#[derive(Default)]
pub struct Converter {
    pub columns: Columns,
    pub kept: Vec<Tree>,
    /// Each of those with its steps in the order written.
    pub kept_as_written: Vec<Arc<Node>>,
    pub kept_for_a_step: HashSet<usize>,
    /// Whether what is being converted has read the rows of a recursive query's last step.
    reads_earlier: bool,
    /// The position in `kept` of each plan that is there, by its address.
    places: HashMap<*const LogicalPlan, usize>,
}

/// The columns that a node's expressions can name.
pub struct Names<'p>(HashMap<&'p str, Vec<(Option<&'p datafusion::common::TableReference>, Id)>>);

impl<'p> Names<'p> {
    fn of(inputs: impl IntoIterator<Item = (&'p LogicalPlan, &'p Tree)>) -> Self {
        let all = inputs.into_iter().flat_map(|(plan, tree)| plan.schema().iter().zip(&tree.output));
        Self(all.map(|((table, field), id)| (field.name().as_str(), (table, *id))).into_group_map())
    }

    fn find(&self, column: &datafusion::common::Column) -> Result<Id> {
        let mut alike = self.0.get(column.name.as_str()).into_iter().flatten();
        let found = alike.find(|(table, _)| column.relation.is_none() || *table == column.relation.as_ref());
        found.map(|(_, id)| *id).ok_or_else(|| field_not_found(None::<String>, &column.name, &DFSchema::empty()))
    }
}

impl Converter {
    /// Also gives its steps in the order written.
    pub fn optimized(&mut self, plan: &LogicalPlan) -> Result<(Tree, Arc<Node>)> {
        let Tree { node, output } = self.convert(plan)?;
        Ok((Tree { node: self.columns.filtered(&node, Vec::new())?, output }, node))
    }

    fn keep(&mut self, plan: &LogicalPlan) -> Result<usize> {
        if let Some(place) = self.places.get(&std::ptr::from_ref(plan)) {
            self.reads_earlier |= self.kept_for_a_step.contains(place);
            return Ok(*place);
        }
        let before = std::mem::take(&mut self.reads_earlier);
        let (tree, as_written) = self.optimized(plan)?;
        self.kept_for_a_step.extend(self.reads_earlier.then_some(self.kept.len()));
        self.reads_earlier |= before;
        self.columns.kept_rows.push(tree.node.rows);
        self.places.insert(plan, self.kept.len());
        self.kept.push(tree);
        self.kept_as_written.push(as_written);
        Ok(self.kept.len() - 1)
    }

    /// With numbered columns, a placeholder for each subquery, and the casts that DataFusion's functions need.
    pub(super) fn value(&mut self, value: &Expr, names: &Names) -> Result<Expr> {
        let each = |part: Expr| {
            Ok(Transformed::yes(match part {
                Expr::Alias(own) => *own.expr,
                Expr::Column(column) => self.columns.value(names.find(&column)?),
                Expr::ScalarSubquery(own) => {
                    let place = self.keep(&own.subquery)?;
                    let field = self.columns.field(self.kept[place].output[0]).clone();
                    Expr::Placeholder(Placeholder::new_with_field(format!("${place}"), Some(field)))
                }
                other => other,
            }))
        };
        let value = value.clone().transform_up(each)?.data;
        let schema = self.columns.schema_of(&value)?;
        Ok(value.rewrite(&mut TypeCoercionRewriter::new(&schema))?.data)
    }

    fn conditions(&mut self, all: &Expr, names: &Names) -> Result<Vec<Expr>> {
        let each = |part| {
            let own = self.value(part, names)?;
            Ok(if self.columns.type_of(&own)? == DataType::Boolean { own } else { cast(own, DataType::Boolean) })
        };
        split_conjunction(all).into_iter().map(each).collect()
    }

    fn add_all(&mut self, fields: &[FieldRef]) -> Vec<Id> {
        fields.iter().map(|field| self.columns.add(field.name(), field.data_type(), None)).collect()
    }

    fn tree(&self, step: Step, inputs: Vec<Arc<Node>>, output: Vec<Id>) -> Tree {
        Tree { node: Node::new(step, inputs, &self.columns), output }
    }

    #[recursive::recursive]
    fn convert(&mut self, plan: &LogicalPlan) -> Result<Tree> {
        let trees: Vec<_> = plan.inputs().into_iter().map(|input| self.convert(input)).try_collect()?;
        let names = Names::of(plan.inputs().into_iter().zip(&trees));
        match (plan, &trees[..]) {
            (LogicalPlan::TableScan(scan), _) => self.scan(scan),
            (LogicalPlan::EmptyRelation(own), _) => self.constants(plan, &vec![Vec::new(); own.produce_one_row.into()]),
            (LogicalPlan::Values(own), _) => self.constants(plan, &own.values),
            (LogicalPlan::Join(own), [left, right]) => self.join(own, [left, right], &names),
            (LogicalPlan::Union(_) | LogicalPlan::RecursiveQuery(_), _) => Ok(self.stack(plan, &trees)),
            (_, [input]) => self.convert_over(plan, input, &names),
            _ => internal_err!("no step does {}", plan.display()),
        }
    }

    fn convert_over(&mut self, plan: &LogicalPlan, input: &Tree, names: &Names) -> Result<Tree> {
        let (node, mut output) = (input.node.clone(), input.output.clone());
        let step = match plan {
            LogicalPlan::SubqueryAlias(_) => Step::Filter(Vec::new()),
            LogicalPlan::Filter(own) => Step::Filter(self.conditions(&own.predicate, names)?),
            LogicalPlan::Projection(own) => {
                let mut computed = Vec::new();
                let each = |(value, field): (_, &FieldRef)| {
                    let value = self.value(value, names)?;
                    self.columns.column_for(field.name(), value, &mut computed)
                };
                output = own.expr.iter().zip(own.schema.fields()).map(each).try_collect()?;
                Step::Compute(computed)
            }
            LogicalPlan::Aggregate(own) => return self.aggregate(own, node, names),
            LogicalPlan::Window(own) => return self.window(own, input, names),
            LogicalPlan::Distinct(Distinct::All(_)) => {
                Step::Aggregate { keys: output.iter().copied().unique().collect(), calls: Vec::new() }
            }
            LogicalPlan::Sort(own) => {
                let mut computed = Vec::new();
                let each = |key: &SortExpr| {
                    let value = self.value(&key.expr, names)?;
                    let column = self.columns.column_for("order", value, &mut computed)?;
                    Ok(key.with_expr(self.columns.value(column)))
                };
                let order = own.expr.iter().map(each).collect::<Result<_>>()?;
                let keyed = self.columns.over(Step::Compute(computed), node);
                return Ok(self.tree(Step::Sort { order, fetch: own.fetch }, vec![keyed], output));
            }
            LogicalPlan::Limit(own) => match (own.get_skip_type()?, own.get_fetch_type()?) {
                (SkipType::Literal(skip), FetchType::Literal(fetch)) => {
                    let node = fetch.map_or(node.clone(), |count| self.only_first(&node, skip.saturating_add(count)));
                    return Ok(self.tree(Step::Limit { skip, fetch }, vec![node], output));
                }
                _ => return internal_err!("a limit is no constant"),
            },
            LogicalPlan::Unnest(own) => {
                let each = |(at, _): &(usize, _)| {
                    let item = self.add_all(&own.schema.fields()[*at..=*at])[0];
                    [std::mem::replace(&mut output[*at], item), item]
                };
                Step::Unnest(own.list_type_columns.iter().map(each).collect())
            }
            _ => return internal_err!("no step does {}", plan.display()),
        };
        Ok(Tree { node: self.columns.over(step, node), output })
    }

    /// Tells a sort that only its first rows are read.
    fn only_first(&self, node: &Arc<Node>, count: usize) -> Arc<Node> {
        match &node.step {
            Step::Compute(_) => self.columns.over(node.step.clone(), self.only_first(&node.inputs[0], count)),
            Step::Sort { order, fetch: None } => {
                self.columns.over(Step::Sort { order: order.clone(), fetch: Some(count) }, node.inputs[0].clone())
            }
            _ => node.clone(),
        }
    }

    fn scan(&mut self, scan: &TableScan) -> Result<Tree> {
        let (schema, first) = (scan.source.schema(), self.columns.next_id());
        let source = scan.source.downcast_ref::<Source>();
        let known = match source {
            Some(Source::Stored(table, _)) => statistics::of_table(table),
            Some(Source::Kept(plan, _)) => {
                let place = self.keep(plan)?;
                self.kept[place].output.iter().map(|id| self.columns.known(*id)).collect()
            }
            None => vec![None; schema.fields().len()],
        };
        let add = |(field, known): (&FieldRef, _)| self.columns.add(field.name(), field.data_type(), known);
        let output = schema.fields().iter().zip(known).map(add).collect_vec();
        let step = match source {
            Some(Source::Stored(table, _)) => {
                Step::Scan { name: scan.table_name.table().into(), table: table.clone(), first, conditions: Vec::new() }
            }
            Some(Source::Kept(plan, _)) => Step::Kept(self.keep(plan)?, output.clone()),
            None => {
                let provider = source_as_provider(&scan.source)?;
                match provider.downcast_ref::<CteWorkTable>() {
                    Some(earlier) => Step::Earlier(earlier.name().into(), output.clone()),
                    None => Step::Provided(provider, output.clone()),
                }
            }
        };
        self.reads_earlier |= matches!(step, Step::Earlier(..));
        Ok(self.tree(step, Vec::new(), output))
    }

    fn constants(&mut self, plan: &LogicalPlan, rows: &[Vec<Expr>]) -> Result<Tree> {
        let output = self.add_all(plan.schema().fields());
        let schema = self.columns.schema(&output);
        let column = |(at, field): (usize, &FieldRef)| {
            let cell = |row: &Vec<Expr>| {
                let own = if let Expr::Cast(own) = &row[at] { &own.expr } else { &row[at] };
                own.as_literal()
                    .ok_or_else(|| internal_datafusion_err!("{own} is no constant"))?
                    .cast_to(field.data_type())
            };
            ScalarValue::iter_to_array(rows.iter().map(cell).collect::<Result<Vec<_>>>()?)
        };
        let (arrays, count) = (schema.fields().iter().enumerate().map(column).try_collect()?, Some(rows.len()));
        let batch = RecordBatch::try_new_with_options(
            schema.clone(),
            arrays,
            &RecordBatchOptions::new().with_row_count(count),
        )?;
        let table: Arc<dyn TableProvider> = Arc::new(MemTable::try_new(schema, vec![vec![batch]])?);
        Ok(self.tree(Step::Provided(table, output.clone()), Vec::new(), output))
    }

    fn join(&mut self, join: &logical::Join, [left, right]: [&Tree; 2], names: &Names) -> Result<Tree> {
        let equal = join.on.iter().map(|(own, other)| own.clone().eq(other.clone()));
        let conditions =
            equal.chain(join.filter.clone()).map(|own| self.conditions(&own, names)).flatten_ok().try_collect()?;
        let (kind, inputs) = match join.join_type {
            JoinType::Inner => (JoinKind::Inner, [left, right]),
            JoinType::Left => (JoinKind::Left, [left, right]),
            JoinType::Right => (JoinKind::Left, [right, left]),
            JoinType::Full => (JoinKind::Full, [left, right]),
            JoinType::LeftSemi => (JoinKind::Semi, [left, right]),
            JoinType::LeftAnti => (JoinKind::Anti, [left, right]),
            other => return internal_err!("no step does a {other} join"),
        };
        let output = left.output.iter().chain(&right.output).copied().take(join.schema.fields().len()).collect();
        Ok(self.tree(Step::Join(Join::on(kind, conditions)), inputs.map(|own| own.node.clone()).into(), output))
    }

    fn stack(&mut self, plan: &LogicalPlan, trees: &[Tree]) -> Tree {
        let each = |(at, field): (usize, &FieldRef)| {
            let known = self.columns.known_of_all(trees.iter().map(|tree| tree.output[at]));
            self.columns.add(field.name(), field.data_type(), known)
        };
        let columns = plan.schema().fields().iter().enumerate().map(each).collect_vec();
        let stacked =
            Stacked { columns: columns.clone(), from: trees.iter().map(|tree| tree.output.clone()).collect() };
        let step = match plan {
            LogicalPlan::RecursiveQuery(own) => {
                Step::Recursive { name: own.name.clone(), is_distinct: own.is_distinct, stacked }
            }
            _ => Step::Union(stacked),
        };
        self.tree(step, trees.iter().map(|tree| tree.node.clone()).collect(), columns)
    }
}
