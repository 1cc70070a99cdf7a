//! Handing an attempt to whatever makes its rows: a runtime, SQL, a source, or for a destination, a sink.
//! Nothing here knows which language, database or format that is.

use std::sync::Arc;

use puppi_connect::SourceRequest;
use puppi_core::declare::asset::Role;
use puppi_core::declare::producer::{Connector, Producer};
use puppi_core::plan::staleness;
use puppi_core::state::attempt::LogLevel;
use puppi_core::{Error, Result, Stop};
use puppi_sql::{Output, cursor};
use puppi_table::{Progress, Staging, TableWriter, Written};

use super::ActiveRun;
use super::attempt_context::AttemptContext;
use super::delivery::DeliveryAttempt;
use crate::Report;

/// Whether there is nothing to build or deliver.
pub(super) async fn can_skip(run: &ActiveRun, work: &AttemptContext<'_>) -> Result<bool, Stop> {
    let (AttemptContext { asset, base, inputs, context, .. }, options) = (work, &run.options);
    let is_current = !(options.force || options.full_refresh || options.local)
        && staleness::can_skip(asset, base.latest.as_ref(), inputs, |reads| context.outside.digest(reads));
    Ok(match asset.producer.destination() {
        Some(_) if options.local => true,
        Some(to) if is_current => DeliveryAttempt::new(run, work, to).await?.is_in_place().await?,
        _ => is_current,
    })
}

/// Every producer ends in the same value: the files written, and the columns observed.
#[tracing::instrument(name = "produce", skip_all)]
pub(super) async fn rows(
    run: &ActiveRun,
    work: &mut AttemptContext<'_>,
    staging: Arc<Staging>,
) -> Result<Written, Stop> {
    let asset = work.asset;
    work.base.note.iter().for_each(|note| work.host.log.add(LogLevel::Info, note.clone()));
    work.context.project.report(Report::Building { asset: &asset.key, progress: &work.progress });
    Ok(match &asset.producer {
        Producer::Code => from_code(work, staging).await?,
        Producer::Sql(text) => from_sql(work, text, staging).await.map_err(|error| {
            cursor::hint_at_type(asset, text, error)
                .within(format!("in the SQL of {} ({})", asset.key, asset.declared_at))
        })?,
        Producer::Source { connector, .. } => from_source(work, connector, staging).await?,
        Producer::Sink(to) => {
            let reads = DeliveryAttempt::new(run, work, to).await?.deliver().await?;
            work.reads = Some(reads);
            Written::delivered(work.progress.rows())
        }
    })
}

async fn from_code(work: &mut AttemptContext<'_>, staging: Arc<Staging>) -> Result<Written> {
    let host = work.host.clone();
    *host.writer.lock().await = Some(TableWriter::new(staging, Progress::default()));
    work.session().await?.run(host.cursor.as_ref()).await?;
    let writer = host.writer.lock().await.take();
    writer.ok_or_else(|| Error::failed("the write was closed early"))?.finish(work.asset.schema()).await
}

async fn from_sql(work: &AttemptContext<'_>, text: &str, staging: Arc<Staging>) -> Result<Written> {
    let (AttemptContext { asset, base, host, .. }, sql) = (work, work.sql().await?);
    let query = sql.parse(text)?;
    // A source is the same when its rows are, so its order must not depend on how the query was split.
    // A batch is one file, which knows its own columns.
    let in_one_piece = asset.role == Role::Source || asset.incremental.is_some();
    let output = Output { staging, progress: work.progress.clone(), declared: asset.schema(), in_one_piece };
    let written = sql.write(&query, &host.tables(), &output).await?;
    let only_appends =
        base.opened.is_some() && asset.incremental.as_ref().is_some_and(|own| own.primary_key.is_empty());
    if query.uses_cursor() && host.cursor.is_none() && written.observed.rows == 0 {
        host.log.warn(cursor::stuck_on_null());
    } else if !query.uses_cursor() && only_appends {
        host.log.warn("its query does not use $cursorFrom, so all the rows that it gives are added again".into());
    }
    Ok(written)
}

async fn from_source(work: &AttemptContext<'_>, connector: &Connector, staging: Arc<Staging>) -> Result<Written> {
    let request = SourceRequest {
        asset: work.asset,
        access: &work.context.access().await?,
        stored: work.base.opened.as_ref().map(|base| base.table.observed()),
        cursor: work.host.cursor.as_ref(),
        files_read: work.base.files_read().await?,
        staging,
        progress: work.progress.clone(),
        log: &*work.host.log,
    };
    puppi_connect::source(connector).map_err(Error::from)?.read(request).await
}
