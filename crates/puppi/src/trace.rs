//! With `PUPPI_TRACE=1`, each part of an operation prints how long it took.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::fmt::time::uptime;
use tracing_subscriber::prelude::*;

pub fn start_if_asked() {
    if std::env::var_os("PUPPI_TRACE").is_some_and(|value| !value.is_empty() && value != "0") {
        let lines = tracing_subscriber::fmt::layer().with_ansi(false).with_writer(std::io::stderr).with_timer(uptime());
        let lines = lines.with_span_events(FmtSpan::CLOSE).with_level(false).with_target(false);
        // The libraries' own events may hold URLs and values.
        tracing_subscriber::registry().with(lines).with(Targets::new().with_target("puppi", Level::INFO)).init();
    }
}
