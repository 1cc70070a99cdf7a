//! The steps of a query as lines of text, for `explain`.

use std::sync::atomic::Ordering;

use datafusion::logical_expr::Expr;
use itertools::Itertools;
use puppi_core::Digest;

use super::{Id, Node, Optimized, Step};

impl Optimized {
    /// Once the query `has_run`, each step shows the rows that it gave too.
    pub fn lines(&self, has_run: bool) -> Vec<String> {
        let mut lines = Vec::new();
        self.add_lines(&self.main.node, 0, has_run, &mut lines);
        for (place, tree) in self.kept.iter().enumerate() {
            lines.push(format!("${place} is"));
            self.add_lines(&tree.node, 1, has_run, &mut lines);
        }
        lines
    }

    /// Equal for two plans that have the same steps, and the same numbers for their columns.
    pub fn digest(&self) -> Digest {
        let (mut left, mut steps) =
            (self.kept.iter().chain([&self.main]).map(|tree| &tree.node).collect_vec(), Vec::new());
        while let Some(node) = left.pop() {
            let values = match &node.step {
                Step::Compute(values) => values.iter().map(|(_, value)| value.to_string()).collect(),
                _ => Vec::new(),
            };
            steps.push((node.columns.iter().sorted().collect_vec(), values));
            left.extend(&node.inputs);
        }
        Digest::of_value(&(self.lines(false), steps, &self.main.output))
    }

    #[recursive::recursive]
    fn add_lines(&self, node: &Node, depth: usize, has_run: bool, lines: &mut Vec<String>) {
        let [given, read] = [&node.given, &node.read].map(|count| count.load(Ordering::Relaxed));
        let counted = match node.step {
            _ if !has_run => String::new(),
            Step::Scan { .. } => format!(", gave {given}, read {read}"),
            _ => format!(", gave {given}"),
        };
        lines.push(format!(
            "{}{} (rows: expected {:.0}{counted})",
            "  ".repeat(depth),
            self.described(&node.step),
            node.rows
        ));
        node.inputs.iter().for_each(|input| self.add_lines(input, depth + 1, has_run, lines));
    }

    fn described(&self, step: &Step) -> String {
        let name = |id: &Id| self.columns.field(*id).name().clone();
        let clause = |word: &str, parts: String| if parts.is_empty() { parts } else { format!(" {word} {parts}") };
        let all = |conditions: &[Expr]| conditions.iter().map(Expr::human_display).join(" and ");
        match step {
            Step::Scan { name, conditions, .. } => format!("scan {name}{}", clause("where", all(conditions))),
            Step::Provided(..) => "make rows".into(),
            Step::Kept(place, _) => format!("read ${place}"),
            Step::Earlier(..) => "read the rows that were added last".into(),
            Step::Filter(conditions) => format!("filter {}", all(conditions)),
            Step::Compute(values) => format!("compute {}", values.iter().map(|(id, _)| name(id)).join(", ")),
            Step::Join(join) => {
                let keys = join.keys.iter().map(|key| key.iter().map(name).join(" = ")).join(" and ");
                let kind = format!("{:?}", join.kind).to_lowercase();
                format!("{kind} join{}{}", clause("on", keys), clause("where", all(&join.conditions)))
            }
            Step::Aggregate { keys, .. } => format!("aggregate{}", clause("by", keys.iter().map(name).join(", "))),
            Step::Window { partition, .. } => format!("window{}", clause("by", partition.iter().map(name).join(", "))),
            Step::Sort { order, .. } => format!("sort by {}", order.iter().map(|key| &key.expr).join(", ")),
            Step::Limit { .. } => "limit".into(),
            Step::Union(_) => "union".into(),
            Step::Recursive { .. } => "repeat".into(),
            Step::Unnest(lists) => format!("unnest {}", lists.iter().map(|[list, _]| name(list)).join(", ")),
        }
    }
}
