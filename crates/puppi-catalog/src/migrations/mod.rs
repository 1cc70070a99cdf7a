//! The catalog's format version, and the steps from each version to the next.

mod change_sets;
mod records_of_format_1;

use puppi_core::{Error, Result};

use crate::statement::query;
use crate::{Catalog, Transaction};

/// Step `n` takes a catalog from version `n` to `n + 1`. A released step is never edited.
const STEPS: &[&str] = &[include_str!("../../migrations/1.sql"), include_str!("../../migrations/2.sql")];

/// All the steps are one transaction, so a crash leaves the catalog as it was.
pub(crate) async fn bring_up_to_date(catalog: &Catalog) -> Result<()> {
    if version(&mut catalog.read().await?).await.ok() == Some(STEPS.len()) {
        return Ok(());
    }
    let mut transaction = catalog.write().await?;
    if let Some((schema, _)) = &catalog.shared
        && transaction.number(query("select count(to_regnamespace($1))").bind(schema)).await? == 0
    {
        transaction.execute(query(format!("create schema {schema}"))).await?;
    }
    transaction.execute(query("create table if not exists format (version bigint not null)")).await?;
    let found = version(&mut transaction).await?;
    let steps = STEPS.get(found..).ok_or_else(|| {
        Error::failed(format!(
            "the catalog has format {found}, from a newer puppi; this one reads up to format {}",
            STEPS.len()
        ))
        .hint("upgrade puppi; nothing was changed")
    })?;
    if found > 0 && !steps.is_empty() {
        catalog.keep_copy(found).await?;
    }
    for (version, step) in (found as i64 + 1..).zip(steps) {
        transaction.inner.run_script(step).await?;
        if version == 2 && found > 0 {
            records_of_format_1::convert(&mut transaction).await?;
            change_sets::convert(&mut transaction).await?;
        }
        transaction.execute(query("insert into format (version) values ($1)").bind(version)).await?;
    }
    transaction.mark_original().await?;
    transaction.commit("migrate").await
}

async fn version(transaction: &mut Transaction) -> Result<usize> {
    Ok(transaction.number(query("select coalesce(max(version), 0) from format")).await? as usize)
}
