//! Cutting a query into stages, which the executors of a cluster run one after another.
//!
//! A stage is split where its rows are those that it gives for each slice of one table, put together. Each executor reads
//! one slice of that table, and all of the others. What might come out differently on two executors is an earlier stage.

use std::sync::Arc;

use datafusion::logical_expr::Expr;

use super::{Id, JoinKind, Node, Optimized, Step, and};

/// Sending rows to another executor pays only if they are at most this share of those that were read.
const LARGEST_SHARE: f64 = 0.25;

#[derive(Clone)]
pub struct Stage {
    pub node: Arc<Node>,
    pub wanted: Vec<Id>,
    /// The scan that is cut into slices.
    pub sliced: Option<Arc<Node>>,
    /// It gives what an aggregate has of each group so far, which a later stage finishes.
    pub is_partial: bool,
}

fn table_rows(scan: &Node) -> u64 {
    if let Step::Scan { table, .. } = &scan.step { table.rows() } else { 0 }
}

impl Stage {
    /// The most executors that it is worth splitting between.
    pub fn most_slices(&self, rows_for_each: u64) -> u64 {
        self.sliced.as_ref().map_or(1, |scan| table_rows(scan).checked_div(rows_for_each).unwrap_or(u64::MAX))
    }
}

/// Whether a step gives the same rows each time, in whatever order it gets its own.
fn is_repeatable(step: &Step) -> bool {
    let conditions = match step {
        Step::Scan { conditions, .. } | Step::Filter(conditions) => conditions,
        Step::Join(join) => &join.conditions,
        Step::Compute(values) => return !values.iter().any(|(_, value)| value.is_volatile()),
        other => return matches!(other, Step::Provided(..) | Step::Kept(..) | Step::Union(_) | Step::Unnest(_)),
    };
    !conditions.iter().any(Expr::is_volatile)
}

#[recursive::recursive]
fn recurses(node: &Node) -> bool {
    matches!(node.step, Step::Recursive { .. }) || node.inputs.iter().any(|input| recurses(input))
}

struct Cutting {
    stages: Vec<Stage>,
    /// The fewest rows that an executor is given. At zero, all that can be split is.
    rows_for_each: u64,
}

impl Cutting {
    /// The largest scan by whose slices the node's rows can be split.
    #[recursive::recursive]
    fn sliceable(&self, node: &Arc<Node>) -> Option<Arc<Node>> {
        let inputs = match &node.step {
            step if !is_repeatable(step) => 0,
            Step::Scan { table, .. } => return (table.rows() >= 2 * self.rows_for_each).then(|| node.clone()),
            Step::Join(join) if join.kind == JoinKind::Inner => 2,
            Step::Join(join) => usize::from(join.kind != JoinKind::Full),
            Step::Union(_) => 0,
            _ => 1,
        };
        node.inputs.iter().take(inputs).filter_map(|input| self.sliceable(input)).max_by_key(|scan| table_rows(scan))
    }

    /// Adds the stages that one executor needs before it runs the node by itself.
    #[recursive::recursive]
    fn before_one(&mut self, node: &Arc<Node>, wanted: &[Id]) {
        let is_partial = matches!(&node.step, Step::Aggregate { calls, .. } if calls.iter().all(|(_, call)| call.params.order_by.is_empty()));
        let (rows, of_rows) =
            if is_partial { (&node.inputs[0], node.needs(0, wanted)) } else { (node, wanted.to_vec()) };
        let pays = |scan: &Arc<Node>| self.rows_for_each == 0 || node.rows <= table_rows(scan) as f64 * LARGEST_SHARE;
        match self.sliceable(rows).filter(pays) {
            None => (0..node.inputs.len()).for_each(|at| self.before_one(&node.inputs[at], &node.needs(at, wanted))),
            sliced => {
                self.before_each(rows, &of_rows);
                self.stages.push(Stage { node: node.clone(), wanted: wanted.to_vec(), sliced, is_partial });
            }
        }
    }

    /// Adds the stages that several executors need before each runs the node.
    #[recursive::recursive]
    fn before_each(&mut self, node: &Arc<Node>, wanted: &[Id]) {
        match is_repeatable(&node.step) {
            true => (0..node.inputs.len()).for_each(|at| self.before_each(&node.inputs[at], &node.needs(at, wanted))),
            false => self.add(node, wanted),
        }
    }

    /// Adds stages, of which the last gives the node's rows.
    fn add(&mut self, node: &Arc<Node>, wanted: &[Id]) {
        self.before_one(node, wanted);
        if !self.stages.last().is_some_and(|last| Arc::ptr_eq(&last.node, node) && !last.is_partial) {
            self.stages.push(Stage { node: node.clone(), wanted: wanted.to_vec(), sliced: None, is_partial: false });
        }
    }
}

impl Optimized {
    /// The last stage gives the result, and is not split if that is wanted `in_one_piece`. There are none if none is split.
    pub fn stages(&self, rows_for_each: u64, in_one_piece: bool) -> Vec<Stage> {
        // A recursive query may end only because a step above it stops reading.
        if self.kept.iter().chain([&self.main]).any(|tree| recurses(&tree.node)) {
            return Vec::new();
        }
        let mut cutting = Cutting { stages: Vec::new(), rows_for_each };
        self.kept.iter().for_each(|tree| cutting.add(&tree.node, &and(&tree.output, [])));
        let (node, wanted) = (self.main.node.clone(), and(&self.main.output, []));
        let sliced = cutting.sliceable(&node).filter(|_| !in_one_piece);
        if sliced.is_some() {
            cutting.before_each(&node, &wanted)
        } else {
            cutting.before_one(&node, &wanted)
        }
        cutting.stages.push(Stage { node, wanted, sliced, is_partial: false });
        if cutting.stages.iter().any(|stage| stage.sliced.is_some()) { cutting.stages } else { Vec::new() }
    }
}
