use std::io::Write;
use std::sync::Arc;

use crate::files::options::{FileSource, Header};
use arrow::array::*;
use arrow::datatypes::{Int32Type, Int64Type};
use futures::TryStreamExt;
use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use puppi_core::declare::schema::{Column, Schema};
use puppi_table::{Progress, Storage};
use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook};

use super::{Request, open};

/// A read of some files, with a schema given as `name:type name:type`.
struct Case {
    folder: tempfile::TempDir,
    request: Request,
}

#[derive(Debug, PartialEq)]
struct Outcome {
    /// `name:type` for each column.
    types: String,
    /// Rows of JSON values, with `|` between rows.
    rows: String,
    observed: puppi_core::columns::observed::Observed,
    lines: Vec<Option<String>>,
    content: puppi_core::Digest,
}

fn case(name: &str, content: impl AsRef<[u8]>, schema: &str) -> Case {
    let column = |(name, kind): (&str, &str)| Column::parse(name, kind).unwrap();
    let columns = schema.split_whitespace().filter_map(|pair| pair.split_once(':')).map(column).collect_vec();
    let schema = (!columns.is_empty()).then_some(Schema { columns });
    let request = Request::new(&FileSource { path: "*".into(), ..FileSource::default() }, schema.as_ref()).unwrap();
    Case { folder: tempfile::tempdir().unwrap(), request }.and(name, content)
}

impl Case {
    fn and(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        std::fs::write(self.folder.path().join(name), content).unwrap();
        self
    }

    fn with(mut self, options: impl FnOnce(&mut FileSource)) -> Self {
        options(&mut self.request.source);
        self.request = Request::new(&self.request.source, self.request.schema.as_ref()).unwrap();
        self
    }

    fn try_read(&self) -> Result<(Outcome, Vec<String>), String> {
        let read = async {
            let staging =
                Storage::scratch(&self.folder.path().join(".data"))?.stage(&"a".parse()?, "test", self.folder.path());
            let inputs = open::find(self.folder.path(), &self.request.source.path)?;
            let read = self.request.clone().read(inputs, staging, Progress::default()).await?;
            let (written, table) = (&read.written, read.written.table(None));
            let batches: Vec<puppi_table::Batch> = table.read(0..u64::MAX).try_collect().await?;
            let outcome = Outcome {
                types: written
                    .observed
                    .columns
                    .iter()
                    .map(|column| format!("{}:{}", column.name, column.spelling()))
                    .join(" "),
                rows: batches
                    .iter()
                    .flat_map(|batch| batch.to_rows())
                    .map(|row| row.iter().map(|value| value.to_json()).join(","))
                    .join("|"),
                observed: written.observed.clone(),
                lines: (0..table.rows())
                    .map(|row| puppi_core::columns::origin::locate(&written.origins, row))
                    .collect(),
                content: written.content,
            };
            puppi_core::Result::Ok((outcome, read.detected))
        };
        tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap()
            .block_on(read)
            .map_err(|error: puppi_core::Error| error.to_string())
    }

    #[track_caller]
    fn gives(&self, types: &str, rows: &str) -> Vec<String> {
        let (outcome, detected) = self.try_read().unwrap();
        assert_eq!((outcome.types.as_str(), outcome.rows.as_str()), (types, rows));
        detected
    }

    #[track_caller]
    fn fails(&self, words: &str) {
        let error = self.try_read().unwrap_err();
        assert!(error.contains(words), "expected {words:?} in {error:?}");
    }
}

#[test]
fn a_wildcard_leads_into_no_hidden_folder() {
    let read = case("a.csv", "v\n1\n", "");
    for folder in [".hidden", "seen"] {
        std::fs::create_dir(read.folder.path().join(folder)).unwrap();
    }
    let read =
        read.and(".hidden/b.csv", "v\n2\n").and("seen/c.csv", "v\n3\n").with(|file| file.path = "**/*.csv".into());
    read.gives("v:integer", "1|3");
    read.with(|file| file.path = ".hidden/*.csv".into()).gives("v:integer", "2");
    assert!(!open::fits(&glob::Pattern::new("**/*.csv").unwrap(), "x/.hidden/b.csv"));
}

#[test]
fn a_date_that_is_cut_short_stays_as_it_was_written() {
    for (format, whole, short) in [("DD/MM/YYYY", "01/02/2024", "01/02/202"), ("YYYYMMDD", "20240201", "2024111")] {
        let read = |cell| {
            case("a.csv", format!("d\n{cell}\n"), "d:date")
                .with(|file| file.date_format = vec![String::from(format)].into())
        };
        read(whole).gives("d:date", "\"2024-02-01\"");
        assert!(read(short).try_read().unwrap().0.rows.contains(short), "{short}");
    }
}

#[test]
fn a_number_can_mean_null_in_json_and_in_a_workbook() {
    let mut workbook = Workbook::new();
    workbook.add_worksheet().write(0, 0, "v").unwrap().write_column(1, 0, [-999, 1]).unwrap();
    for (name, content) in
        [("a.json", br#"[{"v":-999},{"v":1}]"#.to_vec()), ("a.xlsx", workbook.save_to_buffer().unwrap())]
    {
        case(name, content, "").with(|file| file.nulls = vec!["-999".into()].into()).gives("v:integer|null", "null|1");
    }
}

const CLEAN: &str = "id,name,price,day\n1,Zoë,12.5,2024-01-31\n2,Al,3,2024-02-01\n";
const SCHEMA: &str = "id:integer name:string price:float day:date";
const ROWS: &str = r#"1,"Zoë",12.5,"2024-01-31"|2,"Al",3.0,"2024-02-01""#;

#[test]
fn one_table_however_it_was_saved_and_what_was_detected_is_said() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect_vec();
    let forms: [(Vec<u8>, &str); 14] = [
        (format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into(), "byte-order mark"),
        (CLEAN.replace('\n', "\r").replace(',', "|").into(), "delimiter is \"|\""),
        (utf16(&format!("\u{feff}{}", CLEAN.replace(',', "\t"))), "UTF-16LE"),
        (utf16(CLEAN), "UTF-16LE"),
        (encoding_rs::WINDOWS_1252.encode(CLEAN).0.into(), "Windows-1252"),
        (CLEAN.replace(',', ";").replace("12.5", "12,5").into(), "decimal commas"),
        (format!("sep=;\n{}", CLEAN.replace(',', ";")).into(), "sep= line"),
        (format!("Prices,,,\nExported,today\n\n{CLEAN}").into(), "2 title rows"),
        (format!("{CLEAN},,,\n  \n").into(), "2 blank rows"),
        (CLEAN.replace('\n', ",\n").into(), "no name"),
        (CLEAN.replace("id,name", "ID , Name").replace(",Al,", ", \"Al\" , ").into(), "\"ID\" is read as \"id\""),
        (CLEAN.replace("2024-01-31", "1/31/2024").replace("2024-02-01", "2/1/2024").into(), "month first"),
        (CLEAN.replace("2024-01-31", "31.01.2024").replace("2024-02-01", "01.02.2024").into(), "day first"),
        (CLEAN.replace("2024-01-31", "\"Jan 31, 2024\"").replace("2024-02-01", "1-Feb-2024").into(), "dates like"),
    ];
    for (content, said) in forms {
        let detected = case("a.csv", content, SCHEMA).gives(SCHEMA, ROWS);
        assert!(detected.iter().any(|note| note.contains(said)), "expected {said:?} in {detected:?}");
    }
    assert_eq!(case("a.csv", CLEAN.trim_end(), SCHEMA).gives(SCHEMA, ROWS), [""; 0]);
}

#[test]
fn compressed_text_is_read_and_a_cut_archive_is_not() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(CLEAN.as_bytes()).unwrap();
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    zip.start_file("inner.csv", zip::write::SimpleFileOptions::default()).unwrap();
    zip.write_all(CLEAN.as_bytes()).unwrap();
    for (name, bytes) in [
        ("a.csv.gz", gzip.finish().unwrap()),
        ("a.csv.zst", zstd::encode_all(CLEAN.as_bytes(), 1).unwrap()),
        ("a.zip", zip.finish().unwrap().into_inner()),
    ] {
        case(name, &bytes, SCHEMA).gives(SCHEMA, ROWS);
        case(name, &bytes[..bytes.len() - 9], SCHEMA).fails(name);
    }
}

#[test]
fn a_cell_is_its_declared_type_or_else_what_it_is() {
    for (declared, cells, observed, rows) in [
        ("string", "0870\n\"\"\n\" x \"", "string", r#""0870"|""|" x ""#),
        ("integer", "12.0\n1e3\n007\n\"\"", "integer|null", "12|1000|7|null"),
        ("integer", "1\n1.5", "float", "1.0|1.5"),
        ("integer", "9007199254740993\n1.5", "float", "9007199254740993|1.5"),
        ("integer", "1\nn/a", "mixed", r#"1|"n/a""#),
        ("integer", "1.00000000000000000001", "decimal", r#""1.00000000000000000001""#),
        ("float", "NaN\n1e999", "mixed", r#""NaN"|"1e999""#),
        ("decimal", "1.50\n2e-3", "decimal", r#""1.500"|"0.002""#),
        ("boolean", "TRUE\nf\n1", "boolean", "true|false|true"),
        (
            "timestamp",
            "2024-01-31 10:00\n31/01/2024 1:00 PM +0100",
            "timestamp",
            r#""2024-01-31T10:00:00Z"|"2024-01-31T12:00:00Z""#,
        ),
        ("date", "2023-02-29\n31/01/24", "string", r#""2023-02-29"|"31/01/24""#),
        ("", "1\n0870", "string", r#""1"|"0870""#),
        ("", "1.50\n2\nlate", "string", r#""1.50"|"2"|"late""#),
        ("", "1\n12345678901234567890", "decimal", r#""1"|"12345678901234567890""#),
        ("", "\"\"", "string", r#""""#),
        ("", "2024-01-31\n2024-01-31T10:00:00Z", "timestamp", r#""2024-01-31T00:00:00Z"|"2024-01-31T10:00:00Z""#),
        ("", "01/02/2024", "string", r#""01/02/2024""#),
    ] {
        let schema = if declared.is_empty() { String::new() } else { format!("c:{declared}") };
        case("a.csv", format!("c\n{cells}\n"), &schema).gives(&format!("c:{observed}"), rows);
    }
}

#[test]
fn a_mark_that_could_set_thousands_apart_is_not_guessed() {
    case("a.csv", "i;n\n1;1.000\n2;500\n", "n:integer").gives("i:integer n:mixed", r#"1,"1.000"|2,500"#);
    case("a.csv", "i;n\n1;1,000\n", "n:integer").gives("i:integer n:string", r#"1,"1,000""#);
    case("a.csv", "n;p\n1,234;1.5\n", "").gives("n:string p:float", r#""1,234",1.5"#);
    case("a.csv", "n;p\n1.234;1.5\n", "").gives("n:float p:float", "1.234,1.5");
    case("a.csv", "n;p\n1.234;1,5\n", "")
        .with(|file| file.decimal_mark = Some(b','))
        .gives("n:integer p:float", "1234,1.5");
    case("a.csv", "n\n1,000\n", "n:integer").fails("a.csv:2: the row has 2 cells");
}

#[test]
fn rows_of_data_are_never_taken_for_titles() {
    case("a.csv", "id,nme\n1,a\nid,name\n", "id:string name:string")
        .gives("id:string nme:string", r#""1","a"|"id","name""#);
    case("a.csv", "tag\nfoo\nname\n", "name:string").gives("tag:string", r#""foo"|"name""#);
    let mut indexed = case("a.csv", ",name\n0,Al\n", "");
    indexed.request.guess_header = true;
    indexed.gives("column_1:integer name:string", r#"0,"Al""#);
}

#[test]
fn what_cannot_be_read_is_refused_with_its_place() {
    let deep = format!("{{\"a\":{}", "[".repeat(200));
    let wide = (0..10_001).join(",");
    for (name, content, words) in [
        ("a.csv", "d\n1/1/2024\n01/02/2024\n", "a.csv:3: column \"d\": \"01/02/2024\" could have"),
        ("a.csv", "a,b\n\"1\n1\",2\n3,\"4\n5,6\n", "a.csv:4: column 2: a quote is opened and never closed"),
        ("a.csv", "a,b\n1,2\n3,4,\n5,6\n", "a.csv:3: the row has 3 cells"),
        ("a.csv", "a,a\n", "a.csv:1: columns 1 and 2 are both named \"a\""),
        ("a.csv", "D,\" d \"\n", "would both be \"d\""),
        ("a.csv", "", "a.csv:1: the file is empty"),
        ("a.csv", "\n \n", "a.csv:1: the file is empty"),
        ("a.csv", &wide, "more than 10000 columns"),
        ("a.jsonl", "{\"a\":1}\n{\"a\":}\n", "a.jsonl:2:6: broken JSON"),
        ("a.jsonl", "{\"a\":1}\n{\"a\":2\n{\"a\":3}\n", "starts on line 2"),
        ("a.jsonl", "{\"a\":1,\"a\":2}", "\"a\" is repeated"),
        ("a.jsonl", &deep, "nested more than 128"),
        ("a.json", "[{\"a\":1},\n2]", "a.json:2:1"),
        ("a.json", "[{\"a\":1}", "ends before its array does"),
        ("a.parquet", "words", "not a Parquet file"),
        (".hidden", "a\n", "no file matches"),
    ] {
        case(name, content, "d:date").fails(words);
    }
    case("a.csv", [&b"a\n\xc3\xa9\n"[..], b"\xe9\n"].concat(), "").fails("a.csv:3:1: the file mixes");
    case("a.csv", b"a\n\x84Spa\xdf\x93\n", "").gives("a:string", "\"„Spaß“\"");
    case("a.csv", format!("a\n{}", "x".repeat(65 << 20)), "").fails("a.csv:2: this row is larger than 64 MiB");
}

#[test]
fn files_join_by_name_in_path_order_and_options_apply() {
    case("2.csv", "b,a\n3,x\n", "")
        .and("1.csv", "a,c\n01/02/2024,NA\n")
        .with(|file| {
            (file.nulls, file.file_column) = (vec!["NA".into()].into(), Some("from".into()));
        })
        .gives("a:string c:null from:string b:integer|null", r#""01/02/2024",null,"1.csv",null|"x",null,"2.csv",3"#);
    case("1.csv", "d\n01/02/2024\n", "d:date")
        .and("2.csv", "d\n13/02/2024\n")
        .gives("d:date", r#""2024-02-01"|"2024-02-13""#);
    case("a.txt", "junk\n1/2/24 9:05\n", "")
        .with(|file| {
            (file.skip, file.header, file.date_format) =
                (Some(1), Some(Header::Names(vec!["at".into()])), vec!["M/D/YY H:mm".into()].into());
        })
        .gives("at:timestamp", r#""2024-01-02T09:05:00Z""#);
    case("a.csv", "id,extra\n", "id:integer").gives("id:integer extra:null", "");
}

#[test]
fn json_keeps_its_own_types_and_every_key() {
    let rows = [
        r#"{"n": 9007199254740993, "d": "2024-01-31", "j": { "a b": [1, 2] }}"#,
        r#"{"n": "42", "late": 12345678901234567890}"#,
    ];
    for (name, content) in [("a.jsonl", rows.join("\r\n")), ("a.json", format!("[\n{}\n]", rows.join(",\n")))] {
        let read = case(name, content, "n:integer d:date");
        read.gives(
            "n:mixed d:date|null j:json|null late:decimal|null",
            r#"9007199254740993,"2024-01-31",{"a b":[1,2]},null|"42",null,null,"12345678901234567890""#,
        );
    }
}

#[test]
fn parquet_of_other_tools_loses_nothing() {
    let batch = RecordBatch::try_from_iter([
        ("list", Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>([Some([Some(1), None])])) as ArrayRef),
        ("dictionary", Arc::new(DictionaryArray::<Int32Type>::from_iter(["x"]))),
        ("unsigned", Arc::new(UInt64Array::from(vec![u64::MAX]))),
        ("zoned", Arc::new(TimestampNanosecondArray::from(vec![1]).with_timezone("Asia/Tokyo"))),
        ("money", Arc::new(Decimal128Array::from(vec![-5]).with_precision_and_scale(9, 2).unwrap())),
    ]);
    let batch = batch.unwrap();
    let mut writer = ::parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    let bytes = writer.into_inner().unwrap();
    let beside_text = case("a.parquet", &bytes, "").and("b.csv", "money\nnone\n").try_read().unwrap().0;
    assert!(beside_text.types.ends_with("money:mixed"));
    case("a.parquet", bytes, "").gives(
        "list:json dictionary:string unsigned:decimal zoned:timestamp money:decimal",
        r#"[1,null],"x","18446744073709551615","1970-01-01T00:00:00.000000001Z","-0.05""#,
    );
}

#[test]
fn a_workbook_is_read_from_the_sheet_that_the_schema_names() {
    let mut workbook = Workbook::new();
    workbook.add_worksheet().write(0, 0, "Notes").unwrap();
    let sheet = workbook.add_worksheet();
    sheet.write(0, 1, "Title").unwrap().write_row(2, 1, ["ID", "at", "v"]).unwrap();
    for (row, at) in [(3, "2024-01-31"), (4, "2024-01-31T10:30:00")] {
        sheet.write(row, 1, row).unwrap();
        sheet
            .write_with_format(
                row,
                2,
                ExcelDateTime::parse_from_str(at).unwrap(),
                &Format::new().set_num_format("yyyy-mm-dd hh:mm"),
            )
            .unwrap();
    }
    sheet.write(3, 3, Formula::new("=1/2").set_result("0.5")).unwrap().write(4, 3, "0870").unwrap();
    let read = case("a.xlsx", workbook.save_to_buffer().unwrap(), "id:integer");
    read.gives("id:integer at:timestamp v:mixed", r#"3,"2024-01-31T00:00:00Z",0.5|4,"2024-01-31T10:30:00Z","0870""#);
    assert_eq!(read.try_read().unwrap().0.lines[1].as_deref(), Some("a.xlsx row 5"));
}

#[test]
fn a_workbook_that_says_it_unpacks_too_large_is_refused() {
    let mut workbook = Workbook::new();
    workbook.add_worksheet();
    let mut bytes = workbook.save_to_buffer().unwrap();
    let entry = memchr::memmem::find(&bytes, b"PK\x01\x02").unwrap();
    bytes[entry + 24..entry + 28].copy_from_slice(&0xf000_0000_u32.to_le_bytes());
    case("a.xlsx", bytes, "").fails("unpacks to more than 2 GiB");
}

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
    #![proptest_config(ProptestConfig { cases: 1500, max_shrink_iters: 100, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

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
}
