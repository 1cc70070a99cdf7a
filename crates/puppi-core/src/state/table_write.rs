//! The write of a whole table that goes with each move of one partition's latest.

use super::increment::Increment;
use super::materialization::{Materialization, SetAside, Write};
use super::partition::PartChange;
use super::reads::Reads;
use crate::Digest;
use crate::columns::encoding::Encoding;
use crate::columns::observed::{Observed, Tally};
use crate::declare::partition::{Calendar, Partition};

/// The table's next write, less its time, its run and its columns. `parts` are the partition's latest before and after.
pub fn table_write(
    table: Option<&Materialization>,
    (calendar, partition): (&Calendar, &Partition),
    parts: [Option<&Materialization>; 2],
    has_same_files: bool,
) -> Write {
    let nothing = Write::default();
    let (base, [before, after]) =
        (table.map_or(&nothing, |own| &own.write), parts.map(|own| own.map(|own| &own.write)));
    // These do not depend on the order in which the partitions were written.
    let fingerprint = |of: fn(&Write) -> Digest| {
        let of_parts = [before, after].into_iter().flatten().map(|own| Digest::of_value(&(&partition.name, of(own))));
        Digest(of_parts.fold(of(base).0, |all, own| all ^ own.0))
    };
    let [removed, batch] =
        [before, after].map(|own| own.filter(|_| !has_same_files).map_or(0, |own| own.observed.rows));
    let [was_set_aside, is_set_aside] = [before, after].map(|own| own.map_or(0, |own| own.set_aside.rows));
    let Write { code, inputs, .. } = after.unwrap_or(base);
    Write {
        content: fingerprint(|own| own.content),
        code: *code,
        inputs: inputs.clone(),
        reads: Some(Reads::default()),
        increment: Some(Increment { base: table.map(|own| own.id), batch, removed, ..Increment::default() }),
        set_aside: SetAside {
            rows: base.set_aside.rows + is_set_aside - was_set_aside,
            decisions: fingerprint(|own| own.set_aside.decisions),
            ..SetAside::default()
        },
        part_change: Some(PartChange {
            calendar: calendar.clone(),
            partition: partition.from.second,
            part: parts[1].map(|own| own.id),
            number: base.part_change.as_ref().map_or(0, |own| own.number + 1),
        }),
        ..Write::default()
    }
}

/// What is observed in a table once one partition's rows take the place of another's. `None` unless all three are laid
/// out alike, in which case it has to be added up from the files.
pub fn observed_after(table: &Observed, parts: [Option<&Observed>; 2]) -> Option<Observed> {
    let mut after = Observed::new(table.rows, table.columns.to_vec());
    for (part, sign) in
        parts.into_iter().zip([-1, 1]).filter_map(|(own, sign)| Some((own.filter(|own| own.rows > 0)?, sign)))
    {
        let add = |tally: &mut Tally, rows: u64| {
            *tally = Tally { rows: tally.rows.checked_add_signed(sign * rows as i64)?, first: None };
            Some(())
        };
        let mut columns = after.columns.to_vec();
        (columns.len() == part.columns.len() && after.rows > 0).then_some(())?;
        for column in &mut columns {
            let own =
                part.column(&column.name).filter(|own| [column.encoding, Encoding::Null].contains(&own.encoding))?;
            add(&mut column.nulls, own.nulls.rows)?;
            for (kind, tally) in own.types.iter().filter(|(_, tally)| tally.rows > 0) {
                let all = column.types.get_mut(kind)?;
                add(all, tally.rows).filter(|()| all.rows > 0)?;
            }
        }
        after = Observed::new(after.rows.checked_add_signed(sign * part.rows as i64)?, columns);
    }
    Some(after).filter(|after| after.rows > 0)
}
