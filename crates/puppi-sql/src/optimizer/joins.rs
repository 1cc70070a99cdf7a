//! The order of inner joins, and the keys of every join.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::logical_expr::utils::can_hash;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use itertools::Itertools;

use super::conditions::{implied, movable, narrowest};
use super::{Columns, Id, Join, JoinKind, Node, Step, ids};

/// A condition between several tables, their positions, and the share of the rows that it is likely to keep.
struct Link {
    conditions: Vec<Expr>,
    tables: Vec<usize>,
    share: f64,
    has_key: bool,
}

impl Columns {
    /// Joins these two, and all that they are inner joins of. It takes the pair with the smallest result first, and so on.
    pub(super) fn inner_joins(
        &mut self,
        inputs: [&Arc<Node>; 2],
        on: Vec<Expr>,
        above: Vec<Expr>,
    ) -> Result<Arc<Node>> {
        let (on, fixed) = movable(on, |_| true);
        let (mut tables, mut conditions) = (Vec::new(), [on, above].concat());
        inputs.into_iter().for_each(|input| flatten(input, &mut tables, &mut conditions));
        conditions.retain(|own| *own != datafusion::logical_expr::lit(true));
        let places = |condition: &Expr| {
            let used = ids(condition);
            tables.iter().positions(|table| used.iter().any(|id| table.columns.contains(id))).collect_vec()
        };
        let mut by_tables = BTreeMap::<_, Vec<_>>::new();
        for condition in conditions {
            let own = Some(places(&condition)).filter(|own| !own.is_empty()).unwrap_or(vec![0]);
            for place in own.iter().filter(|_| own.len() > 1) {
                by_tables.entry(vec![*place]).or_default().extend(implied(&condition, tables[*place]));
            }
            by_tables.entry(own).or_default().push(condition);
        }
        let own = |(place, table): (usize, &&Arc<Node>)| {
            self.filtered(table, by_tables.remove(&vec![place]).unwrap_or_default())
        };
        let tables: Vec<_> = tables.iter().enumerate().map(own).try_collect()?;
        let link = |(places, conditions): (Vec<usize>, Vec<Expr>)| {
            let pair = [&*tables[places[0]], &*tables[places[1]]];
            let has_key = places.len() > 2 || conditions.iter().any(|own| sides(own, pair).is_some());
            Link { share: self.share_of_pairs(&conditions, pair), conditions, tables: places, has_key }
        };
        let mut links = by_tables.into_iter().map(link).collect_vec();

        // Joined tables are known by the position of the first of them.
        let mut joined: BTreeMap<_, _> = tables.iter().map(|table| (table.clone(), table.rows)).enumerate().collect();
        while let Some(([first, second], rows)) = next_pair(&joined, &links) {
            for link in &mut links {
                let moved = link.tables.iter().map(|place| if *place == second { first } else { *place });
                link.tables = moved.sorted().dedup().collect();
            }
            let on = links.extract_if(.., |link| link.tables.len() == 1).flat_map(|link| link.conditions).collect();
            let inputs = [first, second].map(|place| joined[&place].0.clone());
            let mut node = self.joined(JoinKind::Inner, inputs, on)?;
            Arc::get_mut(&mut node).into_iter().for_each(|node| node.rows = rows);
            joined.remove(&second);
            joined.insert(first, (node, rows));
        }
        let (node, _) = joined.remove(&0).ok_or_else(|| internal_datafusion_err!("a join has no table"))?;
        Ok(self.over(Step::Filter(fixed), node))
    }

    /// With the conditions that equate the two sides as its keys. Those that match nulls are keys only if no others are.
    pub(super) fn joined(&mut self, kind: JoinKind, inputs: [Arc<Node>; 2], on: Vec<Expr>) -> Result<Arc<Node>> {
        let pair = [&*inputs[0], &*inputs[1]];
        let key = |own: &Expr, wanted| {
            let (values, operator) = sides(own, pair)?;
            (operator == wanted && can_hash(&self.type_of(values[0]).ok()?)).then(|| values.map(Expr::clone))
        };
        let nulls_match = on.iter().all(|own| key(own, Operator::Eq).is_none());
        let operator = if nulls_match { Operator::IsNotDistinctFrom } else { Operator::Eq };
        let (values, conditions): (Vec<_>, Vec<_>) =
            on.into_iter().map(|own| key(&own, operator).ok_or(own)).partition_result();
        let (mut keys, mut computed) = (Vec::new(), [Vec::new(), Vec::new()]);
        for [left, right] in values {
            keys.push([
                self.column_for("key", left, &mut computed[0])?,
                self.column_for("key", right, &mut computed[1])?,
            ]);
        }
        let mut inputs =
            inputs.into_iter().zip(computed).map(|(input, own)| self.over(Step::Compute(own), input)).collect_vec();
        // A join goes through every pair of rows that match, even where the first one decides.
        let is_unique = |(column, input): (&Id, &Arc<Node>)| {
            // What is computed from a column has no range, and may have far fewer values than that column.
            let known = self.known(*column).filter(|known| known.range.is_some());
            known.is_some_and(|known| known.is_unique() && input.rows <= known.rows)
        };
        if matches!(kind, JoinKind::Semi | JoinKind::Anti)
            && conditions.is_empty()
            && !keys.is_empty()
            && !keys.iter().any(|key| key.iter().zip(&inputs).any(is_unique))
        {
            let keys = keys.iter().map(|[_, right]| *right).unique().collect();
            inputs[1] = self.over(Step::Aggregate { keys, calls: Vec::new() }, inputs[1].clone());
        }
        Ok(Node::new(Step::Join(Join { kind, keys, nulls_match, conditions }), inputs, self))
    }
}

/// Adds the tables below a tree of inner joins, and puts its conditions before the others.
#[recursive::recursive]
fn flatten<'n>(node: &'n Arc<Node>, tables: &mut Vec<&'n Arc<Node>>, conditions: &mut Vec<Expr>) {
    let own = match &node.step {
        Step::Join(join) if narrowest(node, join.kind, conditions).0 == JoinKind::Inner => &join.conditions,
        Step::Filter(own) => own,
        _ => return tables.push(node),
    };
    if own.iter().any(Expr::is_volatile) {
        return tables.push(node);
    }
    conditions.splice(..0, own.iter().cloned());
    node.inputs.iter().for_each(|input| flatten(input, tables, conditions));
}

/// The two that have a key between them and give the fewest rows, or else the two smallest.
fn next_pair(joined: &BTreeMap<usize, (Arc<Node>, f64)>, links: &[Link]) -> Option<([usize; 2], f64)> {
    let mut pairs = BTreeMap::new();
    for link in links {
        if let [first, second] = link.tables[..] {
            let (share, has_key) = pairs.entry([first, second]).or_insert((1.0, false));
            (*share, *has_key) = (*share * link.share, *has_key || link.has_key);
        }
    }
    let smallest = joined.iter().k_smallest_by(2, |(_, (_, a)), (_, (_, b))| a.total_cmp(b)).map(|(place, _)| *place);
    pairs.entry(smallest.sorted().collect_array()?).or_insert((1.0, false));
    let rows = |(pair, (share, has_key)): ([usize; 2], (f64, bool))| {
        (!has_key, (joined[&pair[0]].1 * joined[&pair[1]].1 * share).max(1.0), pair)
    };
    let (_, rows, pair) = pairs.into_iter().map(rows).min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)))?;
    Some((pair, rows))
}

/// If a condition equates a value of the left with one of the right, those two.
pub(super) fn sides<'e>(condition: &'e Expr, [left, right]: [&Node; 2]) -> Option<([&'e Expr; 2], Operator)> {
    let Expr::BinaryExpr(BinaryExpr { left: a, op: op @ (Operator::Eq | Operator::IsNotDistinctFrom), right: b }) =
        condition
    else {
        return None;
    };
    let is_of = |side: &Node, value: &Expr| side.has(value) && !ids(value).is_empty() && !value.is_volatile();
    [[&**a, &**b], [&**b, &**a]]
        .into_iter()
        .find(|[a, b]| is_of(left, a) && is_of(right, b))
        .map(|values| (values, *op))
}
