use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{Int32Type, Int64Type};

use super::case;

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
fn a_footer_whose_total_is_0_hides_no_row() {
    let batch = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from_iter_values(0..3)) as ArrayRef)]).unwrap();
    let mut writer = ::parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    let mut bytes = writer.into_inner().unwrap();
    // In Thrift: the field after the schema, the number 3, and the list of row groups.
    let total = memchr::memmem::find(&bytes, b"\x00\x16\x06\x19\x1c").unwrap();
    bytes[total + 2] = 0;
    case("a.parquet", bytes, "").gives("id:integer", "0|1|2");
}

#[test]
fn an_encrypted_file_is_called_so() {
    use ::parquet::encryption::encrypt::FileEncryptionProperties;
    let batch = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![1])) as ArrayRef)]).unwrap();
    for has_plain_footer in [false, true] {
        let keys =
            FileEncryptionProperties::builder(vec![7; 16]).with_plaintext_footer(has_plain_footer).build().unwrap();
        let properties = ::parquet::file::properties::WriterProperties::builder().with_file_encryption_properties(keys);
        let mut writer =
            ::parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
        writer.write(&batch).unwrap();
        case("a.bin", writer.into_inner().unwrap(), "").fails("a.bin is an encrypted Parquet file");
    }
}
