//! Which columns of its tables each column of a query is computed from.

use std::collections::{BTreeSet, HashMap};

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};
use itertools::Itertools;
use puppi_core::Result;
use puppi_core::sql_text::table_named;

use crate::plan::Inputs;
use crate::tables::source::Source;
use crate::{ANNOTATED, Plan, Query, Sql, Tables};

/// Each is a table and one of its columns.
type Sources = BTreeSet<(String, String)>;

#[derive(Debug, Default)]
pub struct ColumnUses {
    /// For each column of the result, in order.
    pub values: Vec<Sources>,
    /// Those that filter, join, group or sort the rows.
    pub rows: Sources,
}

impl Sql {
    /// The query is planned, and not run.
    pub fn column_uses(&self, query: &Query, tables: &Tables) -> Result<ColumnUses> {
        let plan = Plan::from(query).logical(&Inputs {
            state: &self.state,
            now: chrono::Utc::now(),
            tables,
            parameters: &[],
            inferred: Default::default(),
        })?;
        let mut search = Search { tables, rows: Sources::new(), kept: HashMap::new(), earlier: HashMap::new() };
        Ok(ColumnUses { values: search.columns(&plan), rows: search.rows })
    }
}

struct Search<'a> {
    tables: &'a Tables,
    rows: Sources,
    /// Of each part that is read several times, by its address.
    kept: HashMap<*const LogicalPlan, Vec<Sources>>,
    /// Of each recursive query, as far as they are known.
    earlier: HashMap<String, Vec<Sources>>,
}

type Names<'p> = HashMap<&'p str, Vec<&'p Sources>>;

impl Search<'_> {
    #[recursive::recursive]
    fn columns(&mut self, plan: &LogicalPlan) -> Vec<Sources> {
        if let LogicalPlan::RecursiveQuery(own) = plan {
            let mut known = self.columns(&own.static_term);
            while self.earlier.insert(own.name.clone(), known.clone()).as_ref() != Some(&known) {
                self.kept.clear();
                known = stacked(vec![known, self.columns(&own.recursive_term)]);
            }
            return known;
        }
        let inputs = plan.inputs().into_iter().map(|input| self.columns(input)).collect_vec();
        let fields = plan.inputs().into_iter().flat_map(|input| input.schema().fields());
        let names: Names = fields.map(|field| field.name().as_str()).zip(inputs.iter().flatten()).into_group_map();
        let computed = plan.expressions().iter().map(|value| self.sources(value, &names)).collect_vec();
        let choosing = match plan {
            LogicalPlan::Aggregate(own) => own.group_expr.len(),
            LogicalPlan::Filter(_) | LogicalPlan::Join(_) | LogicalPlan::Sort(_) => computed.len(),
            _ => 0,
        };
        self.rows.extend(computed.iter().take(choosing).flatten().cloned());
        let output = plan.schema().fields();
        match plan {
            LogicalPlan::TableScan(scan) => self.scan(scan),
            LogicalPlan::Union(_) | LogicalPlan::SubqueryAlias(_) => stacked(inputs),
            LogicalPlan::Window(_) => [inputs.concat(), computed].concat(),
            LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) if computed.len() == output.len() => computed,
            _ => {
                let passed = |name: &str| Some(names.get(name)?.iter().copied().flatten().cloned().collect());
                let made = || computed.iter().flatten().cloned().collect();
                output.iter().map(|field| passed(field.name()).unwrap_or_else(made)).collect()
            }
        }
    }

    fn sources(&mut self, value: &Expr, names: &Names) -> Sources {
        let mut all = Sources::new();
        let _ = value.apply(|part| {
            match part {
                Expr::Column(own) => {
                    all.extend(names.get(own.name.as_str()).into_iter().flatten().copied().flatten().cloned())
                }
                Expr::ScalarSubquery(own) => all.extend(self.columns(&own.subquery).into_iter().flatten()),
                _ => {}
            }
            Ok(TreeNodeRecursion::Continue)
        });
        all
    }

    fn scan(&mut self, scan: &TableScan) -> Vec<Sources> {
        if let Some(Source::Kept(plan, _)) = scan.source.downcast_ref::<Source>() {
            let known = self.kept.get(&std::ptr::from_ref(plan)).cloned().unwrap_or_else(|| self.columns(plan));
            self.kept.insert(plan, known.clone());
            return known;
        }
        let provider = source_as_provider(&scan.source).ok();
        if let Some(known) = provider.and_then(|own| self.earlier.get(own.downcast_ref::<CteWorkTable>()?.name())) {
            return known.clone();
        }
        let table = table_named(scan.table_name.table().trim_end_matches(ANNOTATED), self.tables.names());
        let own = |name: &String| table.map(|table| (table.clone(), name.clone())).into_iter().collect();
        scan.projected_schema.fields().iter().map(|field| own(field.name())).collect()
    }
}

/// The columns of several results, one below the other.
fn stacked(all: Vec<Vec<Sources>>) -> Vec<Sources> {
    all.into_iter()
        .reduce(|one, other| one.iter().zip(&other).map(|(one, other)| one | other).collect())
        .unwrap_or_default()
}
