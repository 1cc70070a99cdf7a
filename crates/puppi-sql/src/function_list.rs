//! The list of functions in `docs/sql.md`, which is made from their definitions.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::Sql;
use crate::functions::{SHARED, TOPICS};
use crate::planner::{AGGREGATES, SET_FUNCTIONS, SPECIAL_FUNCTIONS, WINDOW_FUNCTIONS};
use crate::query::CLOCKS;

fn is_public(name: &str) -> bool {
    name.starts_with(char::is_alphabetic) && name != "cast"
}

fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().filter(|name| is_public(name)).sorted().dedup().map(|name| format!("`{name}`")).join(", ")
}

fn markdown() -> String {
    let mut out = String::new();
    for (topic, tables) in TOPICS {
        let forms = tables
            .iter()
            .copied()
            .flatten()
            .flat_map(|own| own.names().map(move |name| (name, format!("({})", own.shown()))));
        let by_name = forms.filter(|(name, _)| is_public(name)).into_group_map();
        let by_forms = by_name
            .into_iter()
            .map(|(name, forms)| {
                ((tables.iter().copied().flatten().position(|own| own.names().contains(name)), forms), name)
            })
            .into_group_map();
        let rows = by_forms
            .into_iter()
            .map(|((_, forms), names)| format!("| {} | {} |\n", listed(names), forms.iter().unique().join(", ")));
        out += &format!("### {topic}\n\n| Function | Arguments |\n|---|---|\n{}\n", rows.sorted().join(""));
    }
    let state = Sql::new().unwrap().state;
    let sets = SET_FUNCTIONS.iter().flat_map(|(names, _)| names.split(' ')).collect_vec();
    let general = SPECIAL_FUNCTIONS.into_iter().chain(CLOCKS.map(|(name, _)| name)).collect_vec();
    let aggregates = AGGREGATES.iter().copied().chain(state.aggregate_functions().keys().map(String::as_str));
    let ours: BTreeSet<_> = SHARED.keys().chain(&sets).chain(&general).copied().collect();
    let others = state.scalar_functions().values().map(|own| own.name()).filter(|name| !ours.contains(name));
    for (topic, names) in [
        ("Conditions and the clock", listed(general)),
        ("Aggregates", listed(aggregates)),
        ("Window functions", listed(WINDOW_FUNCTIONS)),
        ("Functions that give rows", listed(sets)),
        ("From DataFusion", listed(others)),
    ] {
        out += &format!("### {topic}\n\n{names}\n\n");
    }
    out.trim_end().to_owned() + "\n"
}

#[test]
fn the_manual_lists_every_function() {
    const START: &str = "<!-- The rest is generated from the code. -->\n\n";
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/sql.md");
    let page = std::fs::read_to_string(path).unwrap();
    let expected = format!("{}{START}{}", page.split_once(START).unwrap().0, markdown());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, expected).unwrap();
    } else {
        assert!(page == expected, "run `UPDATE_DOCS=1 scripts/test the_manual_lists`");
    }
}
