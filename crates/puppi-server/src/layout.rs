//! Where each asset goes in the lineage graph.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use dugong::graphlib::{Graph as Drawing, GraphOptions};
use dugong::{EdgeLabel, GraphLabel, NodeLabel, RankDir};
use puppi_core::asset::Asset;
use puppi_core::graph::Graph;
use puppi_core::{AssetKey, Context, DeploymentId, Result};
use puppi_engine::Project;
use serde::Serialize;
use tokio::sync::Mutex;

const WIDTH: f64 = 240.0;
const HEIGHT: f64 = 64.0;
const ROW_GAP: f64 = 20.0;
const COLUMN_GAP: f64 = 72.0;

#[derive(Default, Serialize)]
pub struct Layout {
    width: f64,
    height: f64,
    nodes: Vec<Node>,
    edges: Vec<Edge>,
}

/// Placed by its top left corner.
#[derive(Serialize)]
struct Node {
    key: AssetKey,
    x: f64,
    y: f64,
    width: f64,
    height: f64,
}

#[derive(Serialize)]
struct Edge {
    from: AssetKey,
    to: AssetKey,
    points: Vec<Point>,
}

#[derive(Serialize)]
struct Point {
    x: f64,
    y: f64,
}

/// Keeps the active deployment's whole graph, which is the slow one to lay out.
#[derive(Default)]
pub struct Layouts(Mutex<Option<(DeploymentId, Arc<Layout>)>>);

impl Layouts {
    /// With `around`, only that asset and what is upstream and downstream of it.
    pub async fn of(&self, project: &Project, around: Option<String>) -> Result<Arc<Layout>> {
        let Some(active) = project.active().await? else { return Ok(Arc::default()) };
        let (id, is_whole) = (active.id, around.is_none());
        let work = async {
            let work = move || lay_out(&active.manifest.assets, around.as_deref()).map(Arc::new);
            tokio::task::spawn_blocking(work).await.context("cannot lay out the graph")?
        };
        if !is_whole {
            return work.await;
        }
        match &mut *self.0.lock().await {
            Some((known, layout)) if *known == id => Ok(layout.clone()),
            kept => Ok(kept.insert((id, work.await?)).1.clone()),
        }
    }
}

fn lay_out(graph: &Graph, around: Option<&str>) -> Result<Layout> {
    let shown = match around {
        Some(key) => {
            let centre = HashSet::from([&graph.find(key)?.key]);
            &graph.with_upstream(centre.clone()) | &graph.with_downstream(centre)
        }
        None => graph.keys().collect(),
    };
    let mut layout = Layout::default();
    for island in islands(graph.iter().filter(|asset| shown.contains(&asset.key)).collect()) {
        layout.add(&island, &shown)?;
    }
    Ok(layout)
}

/// The groups that have no edge between them. Apart, they are laid out far more quickly.
fn islands(assets: Vec<&Asset>) -> Vec<Vec<&Asset>> {
    let places: HashMap<_, _> = assets.iter().map(|asset| &asset.key).zip(0_usize..).collect();
    let mut leaders: Vec<_> = (0..assets.len()).collect();
    let leader = |leaders: &[usize], of: usize| {
        std::iter::successors(Some(of), |at| Some(leaders[*at]).filter(|next| next != at)).last().unwrap_or(of)
    };
    for (place, asset) in assets.iter().enumerate() {
        for input in asset.inputs.iter().filter_map(|input| places.get(input)) {
            let (one, other) = (leader(&leaders, place), leader(&leaders, *input));
            leaders[one.max(other)] = one.min(other);
        }
    }
    let mut islands = vec![Vec::new(); assets.len()];
    assets.iter().enumerate().for_each(|(place, asset)| islands[leader(&leaders, place)].push(*asset));
    islands.retain(|island| !island.is_empty());
    islands
}

impl Layout {
    /// Lays an island out below what is there.
    fn add(&mut self, island: &[&Asset], shown: &HashSet<&AssetKey>) -> Result<()> {
        let mut drawing = Drawing::new(GraphOptions { multigraph: true, compound: true, ..GraphOptions::default() });
        drawing.set_graph(GraphLabel {
            rankdir: RankDir::LR,
            nodesep: ROW_GAP,
            ranksep: COLUMN_GAP,
            ..GraphLabel::default()
        });
        let edges = || {
            island
                .iter()
                .flat_map(|to| to.inputs.iter().filter(|from| shown.contains(from)).map(|from| (from, &to.key)))
        };
        for asset in island {
            drawing.set_node(asset.key.as_str(), NodeLabel { width: WIDTH, height: HEIGHT, ..NodeLabel::default() });
        }
        for (from, to) in edges() {
            drawing.set_edge_with_label(
                from.as_str(),
                to.as_str(),
                EdgeLabel { minlen: 1, weight: 1.0, ..EdgeLabel::default() },
            );
        }
        dugong::layout(&mut drawing).context("cannot lay out the graph")?;

        let top = if self.nodes.is_empty() { 0.0 } else { self.height + ROW_GAP };
        for Asset { key, .. } in island {
            let (x, y) = drawing.node(key.as_str()).and_then(|node| node.x.zip(node.y)).unwrap_or_default();
            let (x, y) = (x - WIDTH / 2.0, top + y - HEIGHT / 2.0);
            (self.width, self.height) = (self.width.max(x + WIDTH), self.height.max(y + HEIGHT));
            self.nodes.push(Node { key: key.clone(), x, y, width: WIDTH, height: HEIGHT });
        }
        for (from, to) in edges() {
            let points = drawing.edge(from.as_str(), to.as_str(), None).into_iter().flat_map(|edge| &edge.points);
            let points: Vec<_> = points.map(|point| Point { x: point.x, y: top + point.y }).collect();
            self.height = points.iter().fold(self.height, |height, point| height.max(point.y));
            self.edges.push(Edge { from: from.clone(), to: to.clone(), points });
        }
        Ok(())
    }
}
