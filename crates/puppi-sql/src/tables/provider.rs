//! A stored table as DataFusion sees it.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, IntervalMonthDayNanoArray};
use arrow::datatypes::{DataType, Field, FieldRef, Int64Type, IntervalMonthDayNano, IntervalUnit, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DataFusionError, ScalarValue};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileScanConfigBuilder, FileSource, ParquetFileReaderFactory, ParquetSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TableProviderFilterPushDown,
    TableType, Volatility,
};
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::union::UnionExec;
use itertools::Itertools;
use parquet::arrow::async_reader::AsyncFileReader;
use puppi_core::columns::encoding::{Encoding, ReadColumn};
use puppi_table::Table;
use puppi_table::values::arrays;
use puppi_table::write::has_range;

use crate::errors::external;

/// A column as SQL has it: DataFusion is fastest on views of text, and has its own interval.
pub fn sql_field(name: &str, encoding: Encoding) -> Field {
    let field = scanned_field(name, encoding);
    if encoding == Encoding::Interval {
        field.with_data_type(DataType::Interval(IntervalUnit::MonthDayNano))
    } else {
        field
    }
}

fn scanned_field(name: &str, encoding: Encoding) -> Field {
    let field = arrays::field(name, encoding);
    if *field.data_type() == DataType::Utf8 { field.with_data_type(DataType::Utf8View) } else { field }
}

/// An array in `encoding`, with the type that [`sql_field`] gives.
pub fn sql_array(array: &ArrayRef, encoding: Encoding) -> puppi_core::Result<ArrayRef> {
    if encoding != Encoding::Interval {
        return arrays::cast(array, sql_field("", encoding).data_type());
    }
    let part = |part, row| array.as_struct().column(part).as_primitive::<Int64Type>().value(row);
    let interval = |row| IntervalMonthDayNano::new(part(0, row) as i32, part(1, row) as i32, part(2, row));
    Ok(Arc::new(
        (0..array.len()).map(|row| array.is_valid(row).then(|| interval(row))).collect::<IntervalMonthDayNanoArray>(),
    ))
}

#[derive(Debug)]
pub struct Provider {
    table: Table,
    schema: SchemaRef,
}

impl Provider {
    pub fn new(table: &Table) -> Self {
        let fields: Vec<_> =
            table.sql_columns().iter().map(|column| sql_field(&column.name, column.encoding)).collect();
        Self { table: table.clone(), schema: Arc::new(Schema::new(fields)) }
    }

    /// A scan of files that have one layout, which gives the table's columns `wanted`.
    fn scan_alike(
        &self,
        files: &[usize],
        layout: &[ReadColumn],
        wanted: &[usize],
        filters: &[Expr],
        limit: Option<usize>,
        state: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let places: HashMap<_, _> =
            layout.iter().zip(0_usize..).map(|(own, place)| (own.name.as_str(), place)).collect();
        let stored =
            wanted.iter().map(|index| self.table.places(&self.table.sql_columns()[*index].name, &places)).collect_vec();
        let scan = match files.is_empty() {
            true => rows_without_columns(self.table.rows())?,
            false => {
                let source = self.source(layout, filters, state)?;
                self.scan_files(files, source, stored.iter().flatten().copied().collect(), limit)?
            }
        };
        let mut positions = 0..;
        let columns = wanted.iter().zip(stored).map(|(index, stored)| {
            let scanned = stored.iter().map(|place| &layout[*place]).zip(&mut positions).collect_vec();
            Ok((self.present(*index, &scanned, state)?, self.schema.field(*index).name().clone()))
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        if columns.iter().all(|(expression, _)| expression.is::<Column>()) {
            return Ok(scan);
        }
        Ok(Arc::new(ProjectionExec::try_new(columns, scan)?))
    }

    /// Reads files of this layout, less the row groups whose ranges show that no row passes the filters.
    fn source(&self, layout: &[ReadColumn], filters: &[Expr], state: &dyn Session) -> Result<ParquetSource> {
        let fields: Vec<_> = layout.iter().map(|column| scanned_field(&column.name, column.encoding)).collect();
        let schema = Arc::new(Schema::new(fields));
        let source = ParquetSource::new(schema.clone())
            .with_enable_page_index(false)
            .with_parquet_file_reader_factory(Arc::new(Files(self.table.clone())));
        let can_skip_by = |name: &str| {
            let read = self.table.sql_columns().iter().find(|column| column.name == name);
            read.is_some_and(|read| has_range(read.encoding) && layout.contains(read))
                && self.table.renamed_columns().all(|renamed| renamed != name)
        };
        let usable =
            filters.iter().filter(|filter| filter.column_refs().iter().all(|column| can_skip_by(&column.name)));
        Ok(match conjunction(usable.cloned()) {
            Some(all) => source.with_predicate(state.create_physical_expr(all, &schema.try_into()?)?),
            None => source,
        })
    }

    fn scan_files(
        &self,
        files: &[usize],
        source: ParquetSource,
        columns: Vec<usize>,
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let data = files.iter().map(|index| &self.table.checked_files()[*index].stored().data).collect_vec();
        let statistics = super::statistics::of_files(&data, source.table_schema().file_schema());
        // Each file is named by its position, and opened by the factory below.
        let files = files
            .iter()
            .map(|index| PartitionedFile::new(index.to_string(), self.table.checked_files()[*index].bytes()));
        let scan = FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), Arc::new(source))
            .with_file_group(files.collect())
            .with_statistics(statistics)
            .with_projection_indices(Some(columns))?
            .with_limit(limit);
        Ok(DataSourceExec::from_data_source(scan.build()))
    }

    /// The expression that gives column `index`, from the stored columns that have it and their positions in a scan.
    fn present(
        &self,
        index: usize,
        scanned: &[(&ReadColumn, usize)],
        state: &dyn Session,
    ) -> Result<Arc<dyn PhysicalExpr>> {
        let (field, to) = (self.schema.fields()[index].clone(), self.table.sql_columns()[index].encoding);
        if scanned.is_empty() {
            let null = ScalarValue::try_new_null(field.data_type())?;
            return Ok(Arc::new(Literal::new_with_metadata(null, Some(field.metadata().into()))));
        }
        let column = |(own, position): &(&ReadColumn, usize)| {
            Arc::new(Column::new(&own.name, *position)) as Arc<dyn PhysicalExpr>
        };
        if let [only @ (own, _)] = scanned
            && (&own.name, own.encoding) == (field.name(), to)
            && to != Encoding::Interval
        {
            return Ok(column(only));
        }
        let from = scanned.iter().map(|(own, _)| own.encoding).collect();
        let read_as =
            ReadAs { from, to, field: field.clone(), signature: Signature::variadic_any(Volatility::Immutable) };
        let options = Arc::new(state.config_options().clone());
        Ok(Arc::new(ScalarFunctionExpr::new(
            "read_as",
            Arc::new(ScalarUDF::from(read_as)),
            scanned.iter().map(column).collect(),
            field,
            options,
        )))
    }
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let wanted = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let scans = self
            .table
            .stretches()
            .map(|(layout, files)| self.scan_alike(&files.collect_vec(), layout, &wanted, filters, limit, state));
        match scans.collect::<Result<Vec<_>>>()? {
            none if none.is_empty() => self.scan_alike(&[], &[], &wanted, &[], limit, state),
            scans => UnionExec::try_new(scans),
        }
    }
}

fn rows_without_columns(rows: u64) -> Result<Arc<dyn ExecutionPlan>> {
    let schema = Arc::new(Schema::empty());
    let options = arrow::array::RecordBatchOptions::new().with_row_count(Some(rows as usize));
    let batch = arrow::array::RecordBatch::try_new_with_options(schema.clone(), Vec::new(), &options)?;
    Ok(datafusion::datasource::memory::MemorySourceConfig::try_new_exec(&[vec![batch]], schema, None)?)
}

/// Opens a table's files by their positions.
#[derive(Debug)]
struct Files(Table);

impl ParquetFileReaderFactory for Files {
    fn create_reader(
        &self,
        _: usize,
        file: PartitionedFile,
        _: Option<usize>,
        _: &ExecutionPlanMetricsSet,
    ) -> Result<Box<dyn AsyncFileReader + Send>> {
        let found = file.path().as_ref().parse().ok().and_then(|index: usize| self.0.checked_files().get(index));
        Ok(Box::new(
            found
                .ok_or_else(|| DataFusionError::Internal(format!("no data file at position {}", file.path())))?
                .clone(),
        ))
    }
}

/// Converts a stored column, under each name that it has, to what it reads as.
#[derive(Debug, PartialEq, Eq, Hash)]
struct ReadAs {
    from: Vec<Encoding>,
    to: Encoding,
    field: FieldRef,
    signature: Signature,
}

impl ScalarUDFImpl for ReadAs {
    fn name(&self) -> &str {
        "read_as"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.field.data_type().clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let scanned =
            call.args.iter().map(|argument| argument.to_array(call.number_rows)).collect::<Result<Vec<_>>>()?;
        let convert = |(array, from): (&ArrayRef, &Encoding)| {
            arrays::convert(&arrays::cast(array, &arrays::data_type(*from))?, *from, self.to)
        };
        let joined = arrays::first_given(scanned.iter().zip(&self.from).map(convert)).map_err(external)?;
        let joined = joined.ok_or_else(|| DataFusionError::Internal("a column is read from nothing".into()))?;
        sql_array(&joined, self.to).map(ColumnarValue::Array).map_err(external)
    }
}
