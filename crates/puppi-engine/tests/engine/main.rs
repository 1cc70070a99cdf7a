//! The engine as a library, where a test needs many steps or its own clock.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod model;
mod schedules;

fn open(folder: &std::path::Path) -> puppi_engine::Project {
    puppi_engine::Project::find(folder, std::sync::Arc::new(|_| {})).unwrap()
}
