//! The real binary, driven as a user drives it.

#![allow(clippy::unwrap_used, clippy::panic)]

mod alerts;
mod checks;
mod crashes;
mod deploys;
mod destinations;
mod documents;
mod editor;
mod harness;
mod incremental;
mod loading;
mod output;
mod postgres;
mod races;
mod recovery;
mod runs;
mod serve;
mod servers;
mod staleness;
mod storage;
mod values;
mod workers;
