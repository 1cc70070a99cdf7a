//! Choosing the assets of a run: `key`, `+key`, `key+`, `core/*`, `tag:NAME`, `state:stale`, and dbt's other forms.

use std::collections::HashSet;

use crate::declare::graph::Graph;
use crate::{AssetKey, Error, Result};

const STALE: &str = "state:stale";

#[derive(Debug, Clone, Copy, Default)]
pub struct Selection<'a> {
    /// With none, it is every asset.
    pub selectors: &'a [String],
    pub exclude: &'a [String],
    /// The assets that are stale or missing.
    pub stale: &'a [AssetKey],
}

impl Selection<'_> {
    pub fn asks_for_state(&self) -> bool {
        self.selectors.iter().chain(self.exclude).any(|selector| selector.contains(STALE))
    }

    /// In dependency order.
    pub fn keys(&self, graph: &Graph) -> Result<Vec<AssetKey>> {
        let [chosen, left_out] = [self.any_of(graph, self.selectors)?, self.any_of(graph, self.exclude)?];
        let is_chosen =
            |key: &&AssetKey| (self.selectors.is_empty() || chosen.contains(key)) && !left_out.contains(key);
        Ok(graph.keys().filter(is_chosen).cloned().collect())
    }

    /// Spaces join selectors as "or", and commas as "and".
    fn any_of<'g>(&self, graph: &'g Graph, selectors: &[String]) -> Result<HashSet<&'g AssetKey>> {
        let mut chosen = HashSet::new();
        for selector in selectors.iter().flat_map(|own| words(own)) {
            let each: Vec<_> = selector.split(',').map(|own| self.one(graph, own)).collect::<Result<_>>()?;
            chosen.extend(each.into_iter().reduce(|all, own| &all & &own).unwrap_or_default());
        }
        Ok(chosen)
    }

    fn one<'g>(&self, graph: &'g Graph, selector: &str) -> Result<HashSet<&'g AssetKey>> {
        let (above, pattern, below) = split(selector);
        let named = match pattern {
            STALE => self.stale.iter().filter_map(|key| Some(&graph.get(key.as_str())?.key)).collect(),
            pattern => matching(graph, pattern)?,
        };
        if selector.starts_with('@') {
            return Ok(graph.with_upstream(graph.with_downstream(named)));
        }
        let edges = || graph.iter().flat_map(|asset| asset.inputs.iter().map(|input| (input, &asset.key)));
        let upstream = match above {
            usize::MAX => graph.with_upstream(named.clone()),
            steps => within(named.clone(), steps, &edges().map(|(input, reader)| (reader, input)).collect::<Vec<_>>()),
        };
        let downstream = match below {
            usize::MAX => graph.with_downstream(named),
            steps => within(named, steps, &edges().collect::<Vec<_>>()),
        };
        Ok(&upstream | &downstream)
    }
}

/// A blank selector stays one, and so is refused.
fn words(selector: &str) -> Vec<&str> {
    if selector.trim().is_empty() { vec![selector] } else { selector.split_whitespace().collect() }
}

/// How many steps upstream it reaches, what it names, and how many downstream: `2+sale+` is two, `sale` and all.
fn split(selector: &str) -> (usize, &str, usize) {
    let steps = |text: &str| if text.is_empty() { Some(usize::MAX) } else { text.parse().ok() };
    let rest = selector.trim_start_matches('@');
    let above = rest.split_once('+').filter(|(_, rest)| !rest.is_empty());
    let (above, rest) = above.and_then(|(own, rest)| Some((steps(own)?, rest))).unwrap_or((0, rest));
    let (pattern, below) = rest.rsplit_once('+').and_then(|(rest, own)| Some((rest, steps(own)?))).unwrap_or((rest, 0));
    (above, pattern, below)
}

fn within<'g>(
    mut keys: HashSet<&'g AssetKey>,
    steps: usize,
    edges: &[(&'g AssetKey, &'g AssetKey)],
) -> HashSet<&'g AssetKey> {
    for _ in 0..steps.min(edges.len()) {
        let next: Vec<_> = edges.iter().filter(|(from, _)| keys.contains(from)).map(|(_, to)| *to).collect();
        keys.extend(next);
    }
    keys
}

/// The assets that the selectors name themselves, and not as another's upstream or downstream, or by their state.
pub fn named(graph: &Graph, selectors: &[String]) -> HashSet<AssetKey> {
    let bare = |selector: &str| selector.split(',').map(|own| split(own).1).collect::<Vec<_>>().join(",");
    let each = selectors.iter().flat_map(|own| words(own)).map(|own| Selection::default().any_of(graph, &[bare(own)]));
    each.flatten().flatten().cloned().collect()
}

/// By a label, or by the start of one up to a dot or a slash. With no method, it is a path or a dotted name.
fn labelled<'a>(graph: &'a Graph, pattern: &str) -> HashSet<&'a AssetKey> {
    let methods = if pattern.contains(':') { &[""][..] } else { &["fqn:", "path:", "file:"] };
    let starts = methods.iter().map(|method| format!("{method}{}", pattern.trim_end_matches('/')));
    let patterns: Vec<_> = starts.flat_map(|start| ["", ".*", "/*"].map(|end| format!("{start}{end}"))).collect();
    let is_meant =
        |label: &String| patterns.iter().any(|own| if own.contains('*') { fits(own, label) } else { own == label });
    graph.iter().filter(|asset| asset.labels.iter().any(is_meant)).map(|asset| &asset.key).collect()
}

fn matching<'a>(graph: &'a Graph, pattern: &str) -> Result<HashSet<&'a AssetKey>> {
    if let Some(tag) = pattern.strip_prefix("tag:") {
        let tagged = graph.iter().filter(|asset| asset.tags.iter().any(|own| own == tag));
        let known = graph.iter().flat_map(|asset| &asset.tags).map(|own| format!("tag:{own}"));
        let found = Some(tagged.map(|asset| &asset.key).collect::<HashSet<_>>()).filter(|own| !own.is_empty());
        return found.ok_or_else(|| Error::usage(format!("no asset has the tag \"{tag}\"")).suggest(pattern, known));
    }
    if pattern.starts_with("state:") {
        return Err(Error::usage(format!("\"{pattern}\" is no selector")).hint(format!("the one state is {STALE}")));
    }
    let mut found = labelled(graph, pattern);
    if !pattern.contains('*') {
        let group = format!("{}/*", pattern.trim_end_matches('/'));
        return match graph.find(pattern) {
            Ok(asset) => Ok(found.into_iter().chain([&asset.key]).collect()),
            Err(_) if !found.is_empty() => Ok(found),
            Err(error) if matching(graph, &group).is_ok() => Err(error.hint(format!("did you mean \"{group}\"?"))),
            Err(error) => Err(error),
        };
    }
    found.extend(graph.keys().filter(|key| fits(pattern, key.as_str())));
    if found.is_empty() {
        let groups = graph.keys().filter_map(|key| Some(format!("{}/*", key.as_str().rsplit_once('/')?.0)));
        return Err(Error::usage(format!("no asset matches \"{pattern}\""))
            .action(crate::Action::ListAssets, "lists them")
            .suggest(pattern, groups));
    }
    Ok(found)
}

/// `*` stands for any text, slashes included.
fn fits(pattern: &str, key: &str) -> bool {
    let mut pieces = pattern.split('*');
    let (first, last) = (pieces.next().unwrap_or_default(), pieces.next_back().unwrap_or_default());
    let middle = key.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    middle.and_then(|rest| pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::samples::model;

    fn selected(selectors: &str) -> Result<String> {
        let assets = [
            model("raw/a", &[]),
            model("raw/b", &[]),
            model("core/x/a", &["raw/a"]),
            model("top", &["core/x/a", "raw/b"]),
        ];
        let selectors = selectors.split_whitespace().map(String::from).collect_vec();
        Ok(Selection { selectors: &selectors, ..Selection::default() }
            .keys(&Graph::new(&assets).unwrap())?
            .iter()
            .join(" "))
    }

    #[test]
    fn selectors_add_up_in_dependency_order() {
        for (selectors, keys) in [
            ("", "raw/a raw/b core/x/a top"),
            ("top raw/b", "raw/b top"),
            ("+core/x/a", "raw/a core/x/a"),
            ("raw/b+", "raw/b top"),
            ("+core/*+", "raw/a core/x/a top"),
            ("*/a", "raw/a core/x/a"),
            ("c*x*a", "core/x/a"),
            ("1+top", "raw/b core/x/a top"),
            ("raw/a+1", "raw/a core/x/a"),
            ("@core/x/a", "raw/a raw/b core/x/a top"),
            ("+top,*/a", "raw/a core/x/a"),
        ] {
            assert_eq!(selected(selectors).unwrap(), keys, "{selectors}");
        }
    }

    #[test]
    fn a_slip_gets_a_suggestion() {
        for (selector, suggested) in [("tpo+", "top"), ("rwa/*", "raw/*"), ("raw", "raw/*")] {
            assert_eq!(selected(selector).unwrap_err().hint.text().unwrap(), format!("did you mean \"{suggested}\"?"));
        }
    }
}
