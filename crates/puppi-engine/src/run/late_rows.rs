//! An incremental model reads what is above its cursor. Its input may also take a row below that, or correct one.
//! What the input has changed since the model last read it tells, and the model is then brought up to date or held.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use puppi_core::declare::asset::{Asset, Role};
use puppi_core::declare::graph::Graph;
use puppi_core::declare::producer::Producer;
use puppi_core::judge::undeclared;
use puppi_core::state::attempt::LogLevel;
use puppi_core::state::increment::Cursor;
use puppi_core::state::materialization::{InputVersion, Materialization};
use puppi_core::state::safe_point::TextOrder;
use puppi_core::wording::listed;
use puppi_core::{AssetKey, Digester, Result};
use puppi_sql::{Output, Query, Sql, Tables};
use puppi_table::compare::{self, Spelling};
use puppi_table::increment::overlap::Overlap;
use puppi_table::increment::{NewRows, cursor};
use puppi_table::{Progress, RowFilter, Staging, Table, Value, Written};

use super::Inputs;
use super::attempt_context::AttemptContext;
use super::base::BaseWrite;
use crate::Project;
use crate::store::continuity::{self, Continuity};
use crate::store::reading::find;

/// What an input has changed since a model last read it.
struct InputChange {
    key: AssetKey,
    added: (Table, RowFilter),
    /// `None` if the write that was read is no longer stored.
    removed: Option<(Table, RowFilter)>,
    /// Whether a row leaves it only by being corrected. One that is built whole may simply no longer have old rows.
    is_corrected: bool,
    /// Whether some went with no row of their key in their place.
    has_lost_keys: bool,
}

impl InputChange {
    async fn find(
        project: &Project,
        input: &Asset,
        model: &Materialization,
        now: (&BTreeMap<AssetKey, InputVersion>, &Tables),
    ) -> Result<Option<Self>> {
        let (key, (versions, tables)) = (&input.key, now);
        let Some((then, now)) =
            model.write.inputs.get(key).zip(versions.get(key)).filter(|(then, now)| then.identity != now.identity)
        else {
            return Ok(None);
        };
        let (mut reading, _) = project.reading().await?;
        let Continuity::Unbroken { writes, is_corrected } =
            continuity::since(&mut reading.catalog, key, then.materialization, now.materialization).await?
        else {
            return Ok(None);
        };
        let (then, table) =
            (find(&mut reading.catalog, key, then.materialization).await?, tables.get(key.as_str())?.clone());
        let before = if then.status.removed { None } else { Some(reading.open(then, input.schema()).await?.table) };
        reading.close().await?;
        let batches = || writes.iter().skip(1).filter_map(|write| write.write.increment.as_ref());
        let (added, removed) = match before {
            // Appends are the table's last rows, so nothing need be compared.
            _ if input.incremental.is_some() && !is_corrected => {
                let first = table.rows().saturating_sub(batches().map(|increment| increment.batch).sum());
                (
                    RowFilter::keeping(&table, std::iter::once(first..table.rows())),
                    Some((table.clone(), RowFilter::keeping_none(&table))),
                )
            }
            Some(before) => {
                let [removed, added] = compare::difference(&before, &table).await?;
                (added, Some((before, removed)))
            }
            None => (RowFilter::keeping_all(&table), None),
        };
        let has_lost_keys = batches().any(|increment| increment.removed > 0);
        let is_corrected = input.incremental.is_some() || is_corrected && !input.always;
        Ok(Some(Self { key: key.clone(), added: (table, added), removed, is_corrected, has_lost_keys }))
    }

    fn has_lost_rows(&self) -> bool {
        self.removed.as_ref().is_none_or(|(_, rows)| rows.kept() > 0)
    }
}

/// Code cannot be asked what some rows alone would give. It is told to read from further back, or to start again.
/// The incremental inputs that count are those with a column of the cursor's name, or the only one.
pub(super) async fn prepare_code(
    project: &Project,
    graph: &Graph,
    asset: &Asset,
    inputs: &Inputs,
    base: &mut BaseWrite,
) -> Result<()> {
    let declared = asset.incremental.as_ref().filter(|_| asset.role == Role::Model && asset.producer == Producer::Code);
    let (Some(declared), Some(opened)) = (declared, &base.opened) else { return Ok(()) };
    let (Some(name), Some(cursor)) = (&declared.cursor, base.cursor(asset).await?) else { return Ok(()) };
    let mut earliest: Option<Value<'static>> = None;
    for input in
        asset.inputs.iter().filter_map(|key| graph.get(key.as_str())).filter(|input| input.incremental.is_some())
    {
        let has_cursor = inputs.tables.get(input.key.as_str())?.observed().column(name).is_some();
        let now = (&inputs.versions, &inputs.tables);
        if !has_cursor && asset.inputs.len() > 1 {
            continue;
        }
        let Some(change) = InputChange::find(project, input, &opened.materialization, now).await? else { continue };
        let (table, added) = &change.added;
        let first = added.kept_rows().first().copied().unwrap_or(table.rows());
        let note = |row, value: Value| {
            let limit = earliest.clone().or(cursor::value_of(&cursor).map(Value::into_owned));
            if added.keeps(row)
                && limit
                    .and_then(|limit| cursor::order(&value, &limit, TextOrder::Bytes))
                    .is_some_and(|order| order.is_le())
            {
                earliest = Some(value.into_owned());
            }
        };
        cursor::each_value(table, name, first..table.rows(), note).await?;
        if change.has_lost_keys || declared.primary_key.is_empty() && (change.has_lost_rows() || earliest.is_some()) {
            base.note = Some(format!("{} has late or corrected rows, so it is rebuilt in full", input.key));
            base.opened = None;
            return Ok(());
        }
    }
    if let Some(earliest) = earliest {
        base.lowered_cursor = Some(cursor::just_below(&opened.table, name, &earliest).await?);
        base.note = Some(format!("an input has taken late rows, so it is read again from {earliest}"));
    }
    Ok(())
}

/// The model's query with no cursor, which can be asked what some rows of an input would give.
struct Unfiltered<'a> {
    sql: Sql,
    query: Query,
    tables: Tables,
    cursor: (&'a str, &'a Cursor),
    asset: &'a Asset,
    staging: &'a Staging,
}

impl Unfiltered<'_> {
    fn output(&self) -> Output<'_> {
        Output {
            staging: self.staging.another(),
            progress: Progress::default(),
            declared: self.asset.schema(),
            in_one_piece: true,
        }
    }

    /// What these rows of an input give at or below the cursor.
    async fn of_rows(&self, input: &AssetKey, (table, rows): &(Table, RowFilter)) -> Result<Table> {
        if rows.kept() == 0 {
            return Ok(Table::empty(Vec::new()));
        }
        let mut tables = self.tables.clone();
        tables.insert(input.as_str(), &rows.select(table, self.staging).await?);
        Ok(self
            .sql
            .write_not_above(&self.query, self.cursor, &tables, &self.output())
            .await?
            .table(self.asset.schema()))
    }
}

/// How many of these rows have each identity.
async fn count_by(rows: compare::Rows<'_>, identity: &[String]) -> Result<HashMap<u128, usize>> {
    let mut counts = HashMap::new();
    compare::each_hash(rows, identity, Spelling::Typed, |_, hash| *counts.entry(hash).or_default() += 1).await?;
    Ok(counts)
}

/// Adds to a query's batch the rows that its cursor passed over. A row's identity is its key, or else its cursor value.
/// The rows of each identity that a late or a corrected row touches are built again, and the others stay as they are.
pub(super) async fn catch_up(
    work: &mut AttemptContext<'_>,
    text: &str,
    batch: NewRows,
    staging: &Arc<Staging>,
) -> Result<NewRows> {
    let AttemptContext { context, asset, host, base, .. } = &*work;
    let (Some(declared), Some(base), Some(cursor)) = (&asset.incremental, &base.opened, &host.cursor) else {
        return Ok(batch);
    };
    let Some(name) = declared.cursor.as_ref().filter(|_| !asset.inputs.is_empty()) else { return Ok(batch) };
    let (sql, tables) = (host.sql().await?.with_cursor(None, Some(cursor.kind)), host.tables());
    let (filter, query) = (sql.cursor_filter(text, name, &tables)?, sql.parse(text)?);
    let unfiltered = Unfiltered { sql, query, tables, cursor: (name, cursor), asset, staging };
    let has_key = !declared.primary_key.is_empty();
    let identity = if has_key { &declared.primary_key[..] } else { std::slice::from_ref(name) };
    let own = batch.written.table(asset.schema());
    let everything = RowFilter::keeping_all;

    // Identities: those that got rows late, those whose stored rows came of corrected ones, and both where rows may go.
    let (mut late, mut corrected, mut replaceable) = (HashSet::new(), HashSet::new(), HashSet::<u128>::new());
    let (mut late_rows, mut causes, mut doubt) = (Vec::new(), Vec::new(), None);
    for input in filter.inputs.iter().filter_map(|key| context.manifest.assets.get(key)) {
        if !unfiltered.query.uses_cursor() && input.incremental.is_none() {
            continue;
        }
        let now = (&work.inputs, &unfiltered.tables);
        let Some(change) = InputChange::find(&context.project, input, &base.materialization, now).await? else {
            continue;
        };
        let added = match unfiltered.query.uses_cursor() {
            true => unfiltered.of_rows(&change.key, &change.added).await?,
            false => Table::empty(Vec::new()),
        };
        let removed = match &change.removed {
            Some(rows) if change.is_corrected || !has_key && added.rows() > 0 => {
                unfiltered.of_rows(&change.key, rows).await?
            }
            // With no record of what the input had, the model's own rows stand for it.
            None if !has_key => base.table.clone(),
            _ => Table::empty(Vec::new()),
        };
        let mut came = count_by((&added, &everything(&added)), identity).await?;
        let mut went = count_by((&removed, &everything(&removed)), identity).await?;
        if has_key && !(came.is_empty() && went.is_empty()) {
            // The batch has them already, unless its row would lose to the stored one.
            let low = cursor::below(&own, name, cursor).await?;
            count_by((&own, &everything(&own)), identity).await?.keys().for_each(|key| _ = came.remove(key));
            count_by((&own, &low.inverse()), identity).await?.keys().for_each(|key| _ = went.remove(key));
        }
        if !change.is_corrected || change.removed.is_none() {
            // A row that has only changed is no late row, and a table with no key does not follow it.
            came.retain(|value, rows| went.get(value).is_none_or(|gone| *rows > *gone));
            let is_mixed = came.keys().any(|value| went.contains_key(value));
            if is_mixed || filter.groups && change.has_lost_rows() && !came.is_empty() {
                doubt = Some(format!(
                    "{} has rows below the cursor that are new, and no longer has all that it had",
                    change.key
                ));
            }
            went.clear();
        }
        if came.is_empty() && went.is_empty() {
            continue;
        }
        replaceable.extend(came.keys().chain(went.keys()).filter(|_| change.is_corrected || !has_key));
        late.extend(came.into_keys());
        corrected.extend(went.into_keys());
        late_rows.push(added);
        causes.push(change.key);
    }
    if causes.is_empty() {
        return Ok(batch);
    }
    host.log.add(
        LogLevel::Info,
        format!("{} has late or corrected rows, so the rows that they touch are built again", listed(&causes)),
    );

    // Where each row comes of one row of the input, the late ones need only be added.
    let is_touched = |hash| late.contains(&hash) || corrected.contains(&hash);
    let only_adds = !filter.groups && corrected.is_empty() && late_rows.len() == 1 && doubt.is_none();
    let again = match late_rows.pop().filter(|_| only_adds) {
        Some(late_rows) => late_rows,
        None => unfiltered
            .sql
            .write(&unfiltered.query, &unfiltered.tables, &unfiltered.output())
            .await?
            .table(asset.schema()),
    };
    let of_again = compare::rows_with(&again, identity, is_touched).await?;
    let mut of_own = compare::rows_with(&own, identity, |hash| !is_touched(hash)).await?;
    let (mut superseded, mut overlap) = (None, batch.overlap);
    if !only_adds {
        superseded = Some(compare::rows_with(&base.table, identity, |hash| replaceable.contains(&hash)).await?);
        let built = count_by((&again, &of_again), identity).await?;
        if !has_key && late.iter().any(|value| !built.contains_key(value) && !corrected.contains(value)) {
            doubt =
                Some(format!("the late rows of {} change rows that have other values of \"{name}\"", listed(&causes)));
        }
    } else if !has_key {
        let low = cursor::not_above(&own, name, 0..own.rows(), Some(cursor), TextOrder::Bytes).await?;
        (of_own, overlap) = (low.inverse(), Overlap::None);
    }
    let (mut files, mut content) = (Vec::new(), Digester::default());
    for (table, rows) in [(&again, of_again), (&own, of_own)] {
        let mut part = rows.write(table, staging.another(), None).await?;
        part.locate(|_| None);
        content.add_digest(part.content);
        files.extend(part.files.into_iter().filter(|file| file.data.rows > 0));
    }
    let written = match files.is_empty() {
        true => RowFilter::keeping_none(&own).write(&own, staging.another(), asset.schema()).await?,
        false => Written {
            observed: Table::joining(files.clone(), None)?.observed().clone(),
            content: content.finish(),
            files,
            ..Written::default()
        },
    };
    work.faults.extend(
        doubt.map(|doubt| undeclared::late_rows(format!("{doubt}, so the rows that were built again may be wrong"))),
    );
    Ok(NewRows { superseded, overlap, ..written.into() })
}
