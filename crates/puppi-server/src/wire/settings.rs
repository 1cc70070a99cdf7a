//! A session's settings. One that would change a value is refused, unless puppi honours it.

use std::time::Duration;

use puppi_core::{Error, limits};
use puppi_sql::system::Client;

use super::{Fault, Outcome};

/// The release whose SQL puppi's tests compare it with.
const VERSION: [&str; 2] = ["15.0", "150000"];

/// The name and the default of each. A client is told of the first ones whenever they change.
const DEFAULTS: &[(&str, &str)] = &[
    ("server_version", VERSION[0]),
    ("server_encoding", "UTF8"),
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO, MDY"),
    ("IntervalStyle", "postgres"),
    ("TimeZone", "UTC"),
    ("integer_datetimes", "on"),
    ("standard_conforming_strings", "on"),
    ("is_superuser", "off"),
    ("application_name", ""),
    ("server_version_num", VERSION[1]),
    ("search_path", "public"),
    ("statement_timeout", "0"),
    ("transaction_isolation", "repeatable read"),
    ("default_transaction_isolation", "repeatable read"),
    ("transaction_read_only", "on"),
    ("default_transaction_read_only", "on"),
    ("max_identifier_length", "200"),
    ("max_index_keys", "32"),
    ("bytea_output", "hex"),
    ("lc_collate", "C"),
    ("default_table_access_method", "heap"),
];
pub const REPORTED: usize = 10;
/// Those of a client's own.
const MOST_OTHERS: usize = 100;

pub fn defaults() -> Vec<(String, String)> {
    DEFAULTS.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

/// With no value, it gets its default.
pub fn set(client: &mut Client, name: &str, value: Option<&str>) -> Outcome {
    let (name, default) = (name.to_lowercase(), DEFAULTS.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)));
    let value = value.or(default.map(|own| own.1)).unwrap_or_default();
    let plain = value.to_lowercase().replace(['\'', ' ', '-'], "");
    let allowed: &[&str] = match name.as_str() {
        "timezone" => &["utc", "etc/utc", "gmt", "z", "0", "+00:00", "local"],
        // A client that says ASCII takes the bytes as they are.
        "client_encoding" => &["utf8", "unicode", "sql_ascii", "auto"],
        "datestyle" => &["iso", "iso,mdy", "iso,ymd"],
        "intervalstyle" => &["postgres"],
        "standard_conforming_strings" => &["on", "true"],
        "bytea_output" => &["hex"],
        "role" | "session_authorization" | "authorization" => &["", "none"],
        "statement_timeout" if duration(value).is_none() => &[],
        "application_name" | "search_path" | "statement_timeout" => return put(client, &name, value),
        _ if default.is_some() => return Ok(()),
        _ => return put(client, &name, value),
    };
    let refusal = Error::invalid(format!("{name} cannot be {value} here"));
    let refusal =
        if name == "timezone" { refusal.hint("every session is in UTC; convert with `at time zone`") } else { refusal };
    allowed.contains(&plain.as_str()).then_some(()).ok_or_else(|| Fault::new("0A000", refusal))
}

fn put(client: &mut Client, name: &str, value: &str) -> Outcome {
    match client.settings.iter().position(|(own, _)| own == name) {
        _ if value.len() > limits::MESSAGE_BYTES => {
            return Err(Fault::said("54000", format!("the value of {name} is too long")));
        }
        Some(at) => client.settings[at].1 = value.into(),
        None if client.settings.len() < DEFAULTS.len() + MOST_OTHERS => {
            client.settings.push((name.into(), value.into()))
        }
        None => return Err(Fault::said("54000", "the session has too many settings")),
    }
    Ok(())
}

fn duration(text: &str) -> Option<Duration> {
    let (count, unit) = text.split_at(text.find(|own: char| !own.is_ascii_digit()).unwrap_or(text.len()));
    let units = [("", 1), ("ms", 1), ("s", 1000), ("min", 60_000), ("h", 3_600_000)];
    Some(Duration::from_millis(
        count.parse::<u64>().ok()?.saturating_mul(units.iter().find(|own| own.0 == unit.trim())?.1),
    ))
}

/// A client can only lower it.
pub fn time_limit(client: &Client) -> Duration {
    let own = client.setting("statement_timeout").and_then(|(_, text)| duration(text)).filter(|own| !own.is_zero());
    own.unwrap_or(Duration::MAX).min(Duration::from_secs(limits::STATEMENT_SECONDS))
}
