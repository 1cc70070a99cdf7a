//! The real binary, driven as a user drives it.

#![allow(clippy::unwrap_used, clippy::panic)]

mod adoption;
mod alerts;
mod backups;
mod catalog;
mod checks;
#[cfg(feature = "ballista")]
mod cluster;
mod crashes;
mod cursors;
mod deploys;
mod destinations;
mod drift;
mod editor;
mod faults;
mod feeds;
mod harness;
mod history;
mod incremental;
mod late_rows;
mod loading;
mod migrate;
mod output;
mod ownership;
mod postgres;
mod races;
mod recovery;
mod releases;
mod runs;
mod secrets;
mod serve;
mod servers;
mod shared;
mod sql;
mod staleness;
mod storage;
mod types;
mod unfinished;
mod values;
mod waivers;
mod workers;
