//! Choosing the assets of a run: `key`, `+key`, `key+`, `core/*`.

use std::collections::HashSet;

use crate::declare::graph::Graph;
use crate::{AssetKey, Error, Result};

/// The assets that any selector names, in dependency order; all of them with no selector.
pub fn select(graph: &Graph, selectors: &[String]) -> Result<Vec<AssetKey>> {
    let mut chosen = HashSet::new();
    for selector in selectors {
        let pattern = selector.trim_matches('+');
        let named = matching(graph, pattern)?;
        if selector.starts_with('+') {
            chosen.extend(graph.with_upstream(named.clone()));
        }
        chosen.extend(if selector.ends_with('+') { graph.with_downstream(named) } else { named });
    }
    Ok(graph.keys().filter(|key| selectors.is_empty() || chosen.contains(key)).cloned().collect())
}

/// The assets that the selectors name themselves, and not as another's upstream or downstream.
pub fn named(graph: &Graph, selectors: &[String]) -> HashSet<AssetKey> {
    selectors
        .iter()
        .flat_map(|selector| matching(graph, selector.trim_matches('+')).unwrap_or_default())
        .cloned()
        .collect()
}

fn matching<'a>(graph: &'a Graph, pattern: &str) -> Result<HashSet<&'a AssetKey>> {
    if !pattern.contains('*') {
        let group = format!("{}/*", pattern.trim_end_matches('/'));
        return match graph.find(pattern) {
            Ok(asset) => Ok(HashSet::from([&asset.key])),
            Err(error) if matching(graph, &group).is_ok() => Err(error.hint(format!("did you mean \"{group}\"?"))),
            Err(error) => Err(error),
        };
    }
    let found: HashSet<_> = graph.keys().filter(|key| fits(pattern, key.as_str())).collect();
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
        Ok(select(&Graph::new(&assets).unwrap(), &selectors)?.iter().join(" "))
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
