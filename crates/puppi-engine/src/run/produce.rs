//! Handing an attempt to whatever makes its rows: a runtime, SQL, a source, or for a destination, a sink.
//! Nothing here knows which language, database or format that is.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::TryStreamExt;
use puppi_connect::SourceRequest;
use puppi_core::declare::asset::{Asset, Role};
use puppi_core::declare::check::Severity;
use puppi_core::declare::producer::{Connector, Producer};
use puppi_core::declare::schema::{Column, Contract, Schema};
use puppi_core::plan::staleness;
use puppi_core::state::attempt::LogLevel;
use puppi_core::state::reads::Reads;
use puppi_core::state::safe_point::SafePoint;
use puppi_core::{Error, Result, Stop};
use puppi_runtime::{Given, Rendered};
use puppi_sql::{Output, Tables, cursor};
use puppi_table::increment::{NewRows, cursor::reread_from};
use puppi_table::{Progress, RowFilter, Staging, Table, Value, Written};

use super::attempt_context::AttemptContext;
use super::base::overlap;
use super::delivery::DeliveryAttempt;
use super::{ActiveRun, idle, late_rows};
use crate::Report;

/// Whether there is nothing to build or deliver.
pub(super) async fn can_skip(run: &ActiveRun, work: &AttemptContext<'_>) -> Result<bool, Stop> {
    let (AttemptContext { asset, base, inputs, context, .. }, options) = (work, &run.options);
    let is_current = !(options.force || options.full_refresh || options.local)
        && (idle::is_unchanged(run, work)
            || staleness::can_skip(asset, base.latest.as_ref(), inputs, |reads| context.outside.digest(reads)));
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
) -> Result<NewRows, Stop> {
    let asset = work.asset;
    work.progress.reset();
    work.base.note.iter().for_each(|note| work.host.log.add(LogLevel::Info, note.clone()));
    work.context.project.report(Report::Building { asset: &asset.key, progress: &work.progress });
    let mut rows = match &asset.producer {
        Producer::Code => {
            let written = work.run_code(staging.clone()).await?;
            late_rows::after_code(work, written).await?
        }
        Producer::Sql(text) => from_sql(work, text, staging.clone()).await.map_err(|error| {
            let place = asset.place_in_sql(puppi_sql::position_of_fault(&error));
            cursor::hint_at_type(asset, text, error).within(format!("in the SQL of {} ({place})", asset.key))
        })?,
        Producer::Template(_) => from_template(run, work, staging.clone()).await?,
        Producer::Source { connector, .. } if let Some(text) = asset.cast_query() => {
            with_casts(work, connector, &text, staging.clone()).await?
        }
        Producer::Source { connector, .. } => from_source(work, (asset, connector), staging.clone()).await?,
        Producer::Sink(to) => {
            let reads = DeliveryAttempt::new(run, work, to).await?.deliver().await?;
            work.reads = Some(reads);
            Written::delivered(work.progress.rows()).into()
        }
    };
    if let Some(partition) = &mut work.partition {
        partition.note_reads(&work.host.scans.lock());
    }
    if rows.existing.is_none() {
        rows.existing = existing_keys(work, &rows.written, &staging).await.map_err(|own| own.within("existingKeys"))?;
    }
    Ok(NewRows { at: Some(run.started_at), ..rows })
}

/// Those of a history table are the keys of the rows that it was given.
async fn existing_keys(work: &AttemptContext<'_>, given: &Written, staging: &Staging) -> Result<Option<Table>> {
    let Some(text) = &work.asset.existing_keys else {
        return Ok(work.asset.is_history().then(|| given.table(work.asset.schema())));
    };
    let output =
        Output { staging: staging.another(), progress: Progress::default(), declared: None, in_one_piece: false };
    let sql = work.host.sql().await?;
    let query = sql.parse(text)?;
    Ok(Some(sql.write(&query, &work.host.tables_for(&query, &[]).await?, &output).await?.table(None)))
}

async fn from_sql(work: &mut AttemptContext<'_>, text: &str, staging: Arc<Staging>) -> Result<NewRows> {
    let (asset, sql) = (work.asset, work.sql().await?);
    let (query, nothing) = (sql.parse(text)?, Reads::default());
    work.reads = Some(Reads { digest: work.context.outside.digest(&nothing), ..nothing });
    if work.host.given.cursor.is_none() {
        query.check_takes_null()?;
    }
    // A source is the same when its rows are, so its order must not depend on how the query was split.
    // A batch is one file, which knows its own columns.
    let in_one_piece = asset.role == Role::Source || asset.keeps_rows();
    let output =
        Output { staging: staging.clone(), progress: work.progress.clone(), declared: asset.schema(), in_one_piece };
    let written = sql.write(&query, &work.host.tables_for(&query, &[]).await?, &output).await?;
    let names = written.observed.columns.iter().map(|column| column.name.clone());
    let inferred =
        names.filter(|name| asset.schema().is_none_or(|schema| schema.column_named(name).is_none())).collect();
    let batch =
        late_rows::catch_up(work, text, NewRows { overlap: overlap(asset)?, ..written.into() }, &staging).await?;
    Ok(NewRows { inferred, ..batch })
}

async fn from_template(run: &ActiveRun, work: &mut AttemptContext<'_>, staging: Arc<Staging>) -> Result<NewRows> {
    let (host, asset) = (work.host.clone(), work.asset);
    let given = Given { started_at: Some(run.started_at), is_refresh: run.options.full_refresh, ..host.given.clone() };
    let rendered = work.session().await?.run(&given).await?;
    let Rendered { rows, replaced } = rendered.ok_or_else(|| Error::invalid("its template gave no SQL"))?;
    let in_its_sql = |error: Error| error.within(format!("in the SQL of {} ({})", asset.key, asset.declared_at));
    let (sql, mut new) = (host.sql().await?, from_sql(work, &rows, staging).await.map_err(in_its_sql)?);
    host.volatile.fetch_or(sql.parse(&rows)?.is_volatile(), Ordering::Relaxed);
    if let Some((text, base)) = replaced.zip(work.base.opened.as_ref()) {
        host.offer(&asset.output_table(), &new.written.table(asset.schema()));
        let (query, superseded) = (sql.parse(&text)?, new.superseded.insert(RowFilter::keeping_none(&base.table)));
        let mut batches = sql.run(&query, &host.tables_for(&query, &[]).await?, &[]).await?.batches();
        while let Some(batch) = batches.try_next().await? {
            for value in (0..batch.rows()).flat_map(|row| batch.row(row)) {
                if let Value::Integer(number) = value {
                    superseded.keep_row(number as u64 - 1);
                }
            }
        }
    }
    Ok(new)
}

/// Reads the source's columns as text, and gives them their types in SQL.
async fn with_casts(
    work: &mut AttemptContext<'_>,
    connector: &Connector,
    text: &str,
    staging: Arc<Staging>,
) -> Result<NewRows> {
    let asset = work.asset;
    let columns: Vec<_> =
        asset.casts.iter().map(|own| Column::parse(&own.column, "string|null")).collect::<Result<_>>()?;
    let contract = Some(Contract { schema: Schema { columns: columns.into() }, severity: Severity::Block });
    let as_text = Asset { contract, ..asset.clone() };
    let read = from_source(work, (&as_text, connector), staging.another()).await?.written;
    let (sql, mut tables) = (work.host.sql().await?, Tables::default());
    tables.insert(asset.output_table(), &read.table(as_text.schema()));
    let output = Output { staging, progress: Progress::default(), declared: asset.schema(), in_one_piece: true };
    let typed = sql.on_cores(1).write(&sql.parse(text)?, &tables, &output).await;
    Ok(Written { origins: read.origins, ..typed.map_err(|error| error.within(&asset.declared_at))? }.into())
}

async fn from_source(
    work: &mut AttemptContext<'_>,
    (asset, connector): (&Asset, &Connector),
    staging: Arc<Staging>,
) -> Result<NewRows> {
    if let Some(mut files) = work.files.take() {
        let rows = files.read(work, staging).await;
        work.files = Some(files);
        return rows;
    }
    let (source, cursor) = (puppi_connect::source(connector)?, work.host.given.cursor.as_ref());
    let name = asset.incremental.as_ref().and_then(|declared| declared.cursor.as_ref());
    let mut earlier = None;
    if let (Some(base), Some(name), Some(cursor), true) = (&work.base.opened, name, cursor, source.rereads()) {
        let write = &base.materialization.write;
        let known = write.increment.as_ref().filter(|known| known.declared.cursor.as_ref() == Some(name));
        let point = known.and_then(|known| known.safe_point.clone());
        earlier = reread_from(
            &base.table,
            name,
            cursor,
            &point.unwrap_or_else(|| SafePoint::assumed(write.at, Some(cursor))),
        )
        .await?;
    }
    let (access, progress) = (&work.context.access().await?, work.progress.clone());
    let request = SourceRequest {
        asset,
        access,
        cursor,
        reread_from: earlier.as_ref(),
        partition: work.base.partition.as_ref(),
        staging,
        progress,
        log: &*work.host.log,
    };
    Ok(NewRows { overlap: overlap(asset)?, ..source.read(request).await? })
}
