//! The engine as a library, where a test needs many steps or its own clock.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod model;
mod schedules;

fn open(folder: &std::path::Path) -> puppi_engine::Project {
    let (environment, reporter) = (Default::default(), std::sync::Arc::new(|_: puppi_engine::Report<'_>| {}));
    puppi_engine::Project::find(folder, puppi_engine::OperationContext { environment, user: "tester".into(), reporter })
        .unwrap()
}
