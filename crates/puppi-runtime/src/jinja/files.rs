//! DuckDB's SQL can read a file by itself. Here each such file is a source, so that it is checked and its readers follow it.

use std::borrow::Cow;
use std::sync::LazyLock;

use puppi_core::sql_text::identifier;
use puppi_core::{AssetKey, Digest};
use regex::{Captures, Regex};

static READ: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let call = r"read_(?:csv|parquet|json|ndjson)(?:_auto)?\s*\((?:'[^']*'|[^()'])*\)";
    Regex::new(&format!(r"(?i-u)\b(from|join)(\s+)(?u:({call})|('[^']+\.(?:csv|tsv|parquet|json|jsonl)(?:\.gz)?'))"))
        .ok()
});

/// With a key in the place of each file. `found` gets those keys, and what stood there.
pub fn as_assets<'a>(sql: &'a str, found: &mut Vec<(AssetKey, String)>) -> Cow<'a, str> {
    let lower = sql.to_ascii_lowercase();
    let may_read = ["read_", ".csv", ".tsv", ".parquet", ".json"].iter().any(|own| lower.contains(own));
    let Some(pattern) = may_read.then(|| READ.as_ref()).flatten() else { return sql.into() };
    pattern.replace_all(sql, |own: &Captures| {
        let location = own.get(3).or(own.get(4)).map_or("", |own| own.as_str());
        let name =
            location.split('\'').nth(1).and_then(|path| path.rsplit('/').next()?.split('.').next()).unwrap_or_default();
        let name: String = name.chars().filter(|own| own.is_alphanumeric() || *own == '_').take(60).collect();
        let key = format!("files/{name}-{:.6}", Digest::of(location).to_string());
        found.extend(key.parse().ok().map(|key| (key, location.to_owned())));
        // The lines stay where they were.
        format!("{}{}{}{}", &own[1], &own[2], identifier(&key), "\n".repeat(location.matches('\n').count()))
    })
}
