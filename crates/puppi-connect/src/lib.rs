//! The outside world: the files and databases that a project reads, and delivers to.
//!
//! This crate knows nothing of the catalog. Each kind has a folder, in which it implements [`Source`] or [`Sink`]
//! and reads its own options, and a line in [`SOURCES`] or [`SINKS`].

mod access;
mod delta;
pub mod files;
mod micros;
mod postgres;
mod sink;
mod source;

pub use self::micros::check_micros;
pub use access::{Access, Variables};
pub use postgres::{binary_value, write_binary};
use puppi_core::Error;
use puppi_core::declare::options::{OptionError, Parsed};
use puppi_core::declare::producer::{Connector, Destination};
use serde_json::Value;
pub use sink::{Delivery, DeliveryRecords, Since, Sink, Stretch};
pub use source::{Source, SourceLog, SourceRequest};

type OpenSource = fn(&Value) -> Parsed<Box<dyn Source>>;
type OpenSink = fn(&Destination) -> Parsed<Box<dyn Sink>>;

/// Each kind, by the option that declares it.
pub const SOURCES: &[(&str, OpenSource)] = &[("file", files::source), ("postgres", postgres::source)];
pub const SINKS: &[(&str, OpenSink)] = &[("file", files::sink), ("postgres", postgres::sink), ("delta", delta::sink)];

/// Reads the source's options, and connects to nothing.
pub fn source(connector: &Connector) -> Parsed<Box<dyn Source>> {
    find(SOURCES, connector)?(&connector.options)
}

/// Reads the sink's options, and connects to nothing.
pub fn sink(destination: &Destination) -> Parsed<Box<dyn Sink>> {
    find(SINKS, &destination.connector)?(destination)
}

fn find<Open: Copy>(kinds: &[(&str, Open)], Connector { kind, .. }: &Connector) -> Parsed<Open> {
    let unknown = || OptionError::at(kind, Error::invalid("this puppi has no such kind").hint("upgrade puppi"));
    kinds.iter().find(|(name, _)| name == kind).map(|(_, open)| *open).ok_or_else(unknown)
}
