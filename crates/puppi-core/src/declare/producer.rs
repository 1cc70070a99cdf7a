//! Where an asset's rows come from, or for a destination, where they go.

use serde::Serialize;
use serde_json::Value;

#[derive(Debug, Clone, PartialEq)]
pub enum Producer {
    /// The declaration's `run` function, which the runtime of the asset's language calls.
    Code,
    Sql(String),
    Template(Template),
    Source {
        connector: Connector,
        mending: Option<Mending>,
    },
    Sink(Destination),
}

impl Producer {
    pub fn sql(&self) -> Option<&str> {
        if let Self::Sql(text) = self { Some(text) } else { None }
    }

    pub fn destination(&self) -> Option<&Destination> {
        if let Self::Sink(destination) = self { Some(destination) } else { None }
    }

    pub fn connector(&self) -> Option<&Connector> {
        match self {
            Self::Source { connector, .. } | Self::Sink(Destination { connector, .. }) => Some(connector),
            Self::Code | Self::Sql(_) | Self::Template(_) => None,
        }
    }
}

/// SQL that the runtime of the asset's language writes in the attempt, when it can look at the inputs and at latest.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Template {
    /// The query of a first run, where that is known beforehand. It is planned, and never run.
    pub first_run: Option<String>,
    /// Its stored rows stay through a full refresh that does not name it.
    pub resists_refresh: bool,
}

/// A source or a sink, as it was declared. Only the code for its kind knows what its options mean.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Connector {
    /// The option that declares it, such as `file`.
    pub kind: String,
    pub options: Value,
}

impl Connector {
    /// The variables that its options name with `env`.
    pub fn variables(&self) -> Vec<&str> {
        fn within(value: &Value) -> Vec<&str> {
            match value {
                Value::Array(items) => items.iter().flat_map(within).collect(),
                Value::Object(members) => {
                    value["$env"].as_str().into_iter().chain(members.values().flat_map(within)).collect()
                }
                _ => Vec::new(),
            }
        }
        within(&self.options)
    }
}

/// How a user mends a source's column of the wrong type, which the contract's hint tells them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mending {
    FileOptions,
    PostgresCast,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Destination {
    pub connector: Connector,
    pub write: WriteMode,
    /// Whether a column that the target lacks is added to it.
    pub adds_columns: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WriteMode {
    Replace,
    Append,
    /// By these columns.
    Merge(Vec<String>),
}
