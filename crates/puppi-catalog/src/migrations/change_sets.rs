//! Format 1 listed all of each write's files, and all that its source had read. This makes change sets of those lists.

use puppi_core::state::materialization::{Contents, Write};
use puppi_core::{Context, MaterializationId, Result};
use serde_json::Value;
use sqlx::query;

use crate::Transaction;
use crate::records::{DAMAGED, decode};

/// The lists must already have the records of format 2. A parent is older than its write, and so is converted first.
pub(super) async fn convert(catalog: &mut Transaction) -> Result<()> {
    for (id,) in catalog.all::<(i64,)>(query("select id from materializations order by id")).await? {
        let select = query("select asset, json, origins from materializations where id = $1").bind(id);
        let Some((key, write, listed)) = catalog.first::<(String, String, String)>(select).await? else { continue };
        let contents = contents(&serde_json::from_str(&listed).context(DAMAGED)?)?;
        catalog.put_contents(&key.parse()?, MaterializationId(id), decode::<Write>(&write)?.base(), &contents).await?;
    }
    Ok(())
}

fn contents(listed: &Value) -> Result<Contents> {
    Ok(Contents {
        files: decode(&listed["files"].to_string())?,
        origins: decode(&listed["origins"].to_string())?,
        origins_file: None,
        read: decode(&listed["read"].to_string())?,
        arrived: listed["arrived"].is_object().then(|| contents(&listed["arrived"])).transpose()?.map(Box::new),
    })
}
