//! The engine as a library, where a test needs many steps or its own clock.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod environments_model;
mod incremental_model;
mod model;
mod over_time_model;
mod schedules;

fn open(folder: &std::path::Path) -> puppi_engine::Project {
    let (environment, reporter) = (Default::default(), std::sync::Arc::new(|_: puppi_engine::Report<'_>| {}));
    puppi_engine::Project::find(
        folder,
        puppi_engine::OperationContext {
            environment,
            user: puppi_core::user::User::admin("tester"),
            reporter,
            arguments: Default::default(),
        },
    )
    .unwrap()
}

/// Numbers below a bound, the same for each seed.
fn seeded(seed: u64) -> impl FnMut(usize) -> usize {
    let mut state = seed * 7919 + 1;
    move |bound| {
        state = state * 48271 % 2_147_483_647;
        (state >> 4) as usize % bound
    }
}

fn histories(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("PUPPI_HISTORIES").map_or(usual, |count| count.parse().unwrap())
}
