//! Seeded random input for the parsers that are our own. `PUPPI_TEST_CASES` makes the runs longer.

use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use puppi_core::declare::schema::ColumnType;
use puppi_table::Value;

use super::{Quote, case};
use crate::files::dates::{DateFormat, Order, Spelt, parse_time};

fn config(share: u32) -> ProptestConfig {
    let cases = share * std::env::var("PUPPI_TEST_CASES").map_or(500, |cases| cases.parse().unwrap());
    ProptestConfig {
        cases,
        max_shrink_iters: 300,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..Default::default()
    }
}

fn text_of(pieces: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(pieces), 0..most).prop_map(|pieces| pieces.concat())
}

const SYNTAX: &[&str] = &["a", "1", "é", ",", ",", "\"", "\"", "\\", "\n", "\n", "\r", " ", "\t", "\u{1a}"];
const DATE_PARTS: &[&str] = &[
    "2024",
    "0000",
    "9999",
    "02",
    "29",
    "31",
    "1",
    "12",
    "24",
    "60",
    "-",
    "/",
    ".",
    ",",
    " ",
    "T",
    ":",
    ":",
    "Z",
    "+",
    "PM",
    "Jan",
    "é",
    "日",
    "999999999999",
    "2024-01-31",
    "10:00",
    "P",
    "D",
    "H",
    "S",
    " days ",
];

const CELLS: &[&[&str]] = &[
    &["1", "-20", "300", "0"],
    &["1.5", "-0.25", "7", "0.1234567890123456789", "1.234"],
    &["true", "FALSE"],
    &["2024-01-31", "1999-12-01"],
    &["2024-01-31T10:00:00Z", "2024-01-31T10:00:00.5+02:00"],
    &["word", "é日", "\"quoted\"", "5\" nail", "\"a,b;c\""],
    &["01/02/2024", "13/02/2024"],
    &[
        "",
        " ",
        "\"\"",
        "NA",
        "007",
        "+1",
        "1e3",
        "-0",
        "1.",
        "9007199254740993",
        "\"1,5\"",
        " 4 ",
        " \"x\" ",
        "\"\"\"\"",
        "in\"side",
        "a\"b\"",
        "\"a, long cell; it runs past the end of one 64-byte window, and so on into the next\"",
        "\"two\nlines\"",
        "\"cr\r\n\"\"q\"\"\"",
        "\u{feff}x",
    ],
];

proptest! {
    #![proptest_config(config(2))]

    #[test]
    fn the_quick_way_in_small_blocks_equals_the_careful_way_in_one(
        columns in prop::collection::vec((0..CELLS.len(), prop::sample::select(&["", "", "", "string", "integer", "float", "boolean", "date", "timestamp", "decimal"][..])), 2..4),
        picks in prop::collection::vec((0..12_usize, 0..CELLS.len(), 0..80_usize), 0..60),
        (delimiter, line_end) in (prop::sample::select(&[",", ";"][..]), prop::sample::select(&["\n", "\n", "\r\n", "\r"][..])),
        block_bytes in 1..200_usize,
    ) {
        let cell = |((odd, other, pick), (usual, _)): (&(usize, usize, usize), &(usize, &str))| {
            let choices = CELLS[if *odd == 0 { *other } else { *usual }];
            choices[pick % choices.len()]
        };
        let rows = picks.chunks(columns.len()).map(|row| row.iter().zip(&columns).map(cell).join(delimiter));
        let header = (0..columns.len()).map(|index| format!("c{index}")).join(delimiter);
        let text = [header].into_iter().chain(rows).map(|row| row + line_end).join("");
        let schema = columns.iter().enumerate().filter(|(_, (_, kind))| !kind.is_empty()).map(|(index, (_, kind))| format!("c{index}:{kind}")).join(" ");

        let mut read = case("a.csv", &text, &schema).with(|file| file.nulls = vec!["NA".into()].into());
        read.request.careful = true;
        let careful = read.try_read().map(|(outcome, _)| outcome);
        (read.request.careful, read.request.block_bytes) = (false, block_bytes);
        prop_assert_eq!(read.try_read().map(|(outcome, _)| outcome), careful, "{:?} under {}", text, schema);
    }

    #[test]
    fn any_bytes_give_the_same_rows_or_error_wherever_blocks_end(
        body in text_of(SYNTAX, 40),
        (header, schema) in prop::sample::select(&[("a,b", ""), ("a", ""), ("a", "a:string")][..]),
        (quotes, escapes, block_bytes) in (prop::bool::weighted(0.8), any::<bool>(), 1..20_usize),
    ) {
        let mut read = case("a.csv", format!("{header}\n{body}"), schema).with(|file| {
            (file.delimiter, file.skip, file.escape) = (Some(b','), Some(0), escapes.then_some(b'\\'));
            file.quote = Quote(quotes.then_some(b'"'));
        });
        read.request.careful = true;
        let careful = read.try_read().map(|(outcome, _)| outcome);
        (read.request.careful, read.request.block_bytes) = (false, block_bytes);
        prop_assert_eq!(read.try_read().map(|(outcome, _)| outcome), careful, "{:?}", body);
    }

    #[test]
    fn what_puppi_writes_as_csv_it_reads_back(
        rows in prop::collection::vec(prop::collection::vec(prop::option::of(text_of(SYNTAX, 5)), 2), 1..6),
        width in 1..3_usize,
    ) {
        let names = &["a", "b"][..width];
        let value = |cell: &Option<String>| cell.clone().map_or(Value::Null, |text| Value::Text(text.into()));
        let column = |(index, name): (usize, &&str)| {
            puppi_table::values::Column::from_values(name, &rows.iter().map(|row| value(&row[index])).collect_vec())
        };
        let batch = puppi_table::Batch::from(puppi_table::Chunk { rows: rows.len(), columns: names.iter().enumerate().map(column).collect() });
        let encoding = puppi_core::columns::encoding::Encoding::Text;
        let columns = names.iter().map(|name| puppi_core::columns::encoding::ReadColumn { name: name.to_string(), encoding }).collect();
        let mut out = puppi_table::Exporter::new(Vec::new(), puppi_table::ExportFormat::Csv { guard_formulas: false }, columns).unwrap();
        out.write(&batch).unwrap();
        let read = case("a.csv", out.finish().unwrap(), &names.iter().map(|name| format!("{name}:string|null")).join(" ")).try_read();
        let written = rows.iter().map(|row| row[..width].iter().map(|cell| value(cell).to_json()).join(",")).join("|");
        prop_assert_eq!(read.map(|(outcome, _)| outcome.rows), Ok(written));
    }
}

proptest! {
    #![proptest_config(config(40))]

    #[test]
    fn any_text_is_no_date_or_one_that_prints_back(text in text_of(DATE_PARTS, 12), format in text_of(&["YYYY", "MM", "D", "-", "HH", "%", "é", "z", "a", "s"], 6)) {
        let format = DateFormat::parse(&[format]).ok().flatten();
        let spelt = Spelt::read(&text, format.as_ref()).and_then(|spelt| spelt.value(Some(Order::DayFirst), None));
        let declared = [ColumnType::Timestamp, ColumnType::Date, ColumnType::Time, ColumnType::Interval];
        for value in declared.map(|kind| Value::string(text.as_str().into(), Some(kind))).into_iter().chain(spelt) {
            prop_assert_eq!(Value::string(value.to_string().into(), value.kind()), value, "{:?}", text);
        }
        prop_assert!(parse_time(&text).is_none_or(|nanos| nanos.abs() < 2 * 86_400_000_000_000));
    }

    #[test]
    fn a_moment_is_read_as_chrono_wrote_it(
        seconds in -30_000_000_000..250_000_000_000_i64,
        minutes in -720..840_i32,
        pattern in prop::sample::select(&["%FT%T%:z", "%d/%m/%Y %T %z", "%-d.%-m.%Y %-I:%M:%S %p %z", "%b %-d, %Y, %T%z", "%-d %B %Y %T%:z"][..]),
    ) {
        let zone = chrono::FixedOffset::east_opt(minutes * 60).unwrap();
        let text = chrono::DateTime::from_timestamp(seconds, 0).unwrap().with_timezone(&zone).format(pattern).to_string();
        let read = Spelt::parse(&text).and_then(|spelt| spelt.value(Some(Order::DayFirst), None));
        prop_assert_eq!(read, Some(Value::Timestamp(i128::from(seconds) * 1_000_000_000)), "{}", text);
    }
}
