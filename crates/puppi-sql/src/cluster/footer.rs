//! Observing a file that the cluster wrote, from its footer alone.

use std::sync::Arc;

use object_store::ObjectStoreExt;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::statistics::Statistics;
use puppi_core::columns::encoding::{Encoding, ReadColumn};
use puppi_core::columns::observed::{Observed, ObservedColumn, Tally};
use puppi_core::state::materialization::DataFile;
use puppi_core::{Context, Digest, Error, Result};
use puppi_table::read::CheckedFile;
use puppi_table::values::Extent;
use puppi_table::{Staging, Written, bucket};

/// `rows` is what the cluster said that it wrote.
pub async fn observe(staging: &Arc<Staging>, path: String, layout: &[ReadColumn], rows: u64) -> Result<Written> {
    let storage = staging.storage();
    let object = storage.store().head(&bucket::key(&path)?).await.map_err(|error| {
        storage.failed("read", &path, &error).hint("the cluster's AWS_* variables must name the same store as puppi's")
    })?;
    let etag = object.e_tag.ok_or_else(|| Error::failed("the store gives no checksum of the cluster's file"))?;
    let content = Digest::of_value(&(layout, &etag));
    let mut file = staging.holding(DataFile {
        path,
        rows,
        bytes: object.size,
        checksums: String::new(),
        etag: Some(etag),
        columns: None,
        statistics: Vec::new(),
    });
    let footer = CheckedFile::new(file.clone()).get_metadata(None).await.context("cannot read the cluster's file")?;
    if (footer.file_metadata().num_rows() as u64, footer.file_metadata().schema_descr().num_columns())
        != (rows, layout.len())
    {
        return Err(Error::failed("the cluster's file does not hold what the cluster said that it wrote"));
    }
    let column = |(index, column)| {
        observe_column(&footer, index, column, rows)
            .ok_or_else(|| Error::failed("the cluster's file has no count of its nulls"))
    };
    let columns = layout.iter().enumerate().map(column).collect::<Result<Vec<_>>>()?;
    let observed = Observed::new(rows, columns.iter().map(|(column, _)| column.clone()).collect());
    file.data.columns = Some(columns);
    Ok(Written { observed, content, files: vec![file], ..Written::default() })
}

fn observe_column(
    footer: &ParquetMetaData,
    index: usize,
    column: &ReadColumn,
    rows: u64,
) -> Option<(ObservedColumn, Extent)> {
    let (encoding, mut nulls) = (column.encoding, 0);
    let mut extent = Extent::of(encoding);
    for group in footer.row_groups().iter().filter(|group| group.num_rows() > 0) {
        let statistics = group.column(index).statistics();
        nulls += if encoding == Encoding::Null { group.num_rows() as u64 } else { statistics?.null_count_opt()? };
        let Some(Statistics::Int64(range)) = statistics else { continue };
        for end in range.min_opt().into_iter().chain(range.max_opt()) {
            match encoding.general() {
                Encoding::Integer => extent.include_integer(*end),
                Encoding::TimestampMicros => extent.include_timestamp(i128::from(*end) * 1000),
                _ => {}
            }
        }
    }
    match encoding {
        Encoding::Decimal(scale) => extent.include_digits(38 - usize::from(scale), scale.into()),
        Encoding::Numeric { precision, scale } => extent.include_digits((precision - scale).into(), scale.into()),
        Encoding::WideDecimal(scale) => extent.include_digits(76 - usize::from(scale), scale.into()),
        _ => {}
    }
    let types = encoding.kind().map(|kind| (kind, Tally { rows: rows - nulls, first: None })).into_iter().collect();
    Some((
        ObservedColumn { name: column.name.clone(), encoding, types, nulls: Tally { rows: nulls, first: None } },
        extent,
    ))
}
