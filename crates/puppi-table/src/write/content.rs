//! Hashing a column's values, so that the result does not depend on how they were split.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::filter;
use arrow::datatypes::{DataType, ToByteSlice};
use puppi_core::columns::encoding::Encoding;
use puppi_core::{Context, Digest, Digester, Result};
use twox_hash::XxHash3_128;

use crate::values::arrays;

/// Values, lengths and the rows of nulls are three streams, each unbroken from one array to the next.
#[derive(Default)]
pub struct ColumnHasher {
    rows: u64,
    values: XxHash3_128,
    lengths: XxHash3_128,
    nulls: XxHash3_128,
    members: Vec<ColumnHasher>,
}

impl ColumnHasher {
    /// Values hash alike in every form of an encoding.
    pub fn add(&mut self, array: &ArrayRef, encoding: Encoding) -> Result<()> {
        self.update(&arrays::convert(array, encoding, encoding.general())?)
    }

    fn update(&mut self, array: &ArrayRef) -> Result<()> {
        let first = self.rows;
        self.rows += array.len() as u64;
        let Some(nulls) = array.logical_nulls().filter(|nulls| nulls.null_count() > 0) else {
            return self.update_values(array);
        };
        let rows: Vec<u64> = (!nulls.inner()).set_indices().map(|row| first + row as u64).collect();
        self.nulls.write(rows.to_byte_slice());
        // What lies under a null is arbitrary.
        self.update_values(
            &filter(array, &BooleanArray::new(nulls.into_inner(), None)).context("cannot hash a column")?,
        )
    }

    fn update_values(&mut self, array: &ArrayRef) -> Result<()> {
        match array.data_type() {
            DataType::Null => {}
            DataType::Boolean => {
                self.values.write(&array.as_boolean().values().iter().map(u8::from).collect::<Vec<_>>())
            }
            DataType::Utf8 => {
                self.update_bytes(array.as_string::<i32>().value_offsets(), array.as_string::<i32>().value_data())
            }
            DataType::Binary => {
                self.update_bytes(array.as_binary::<i32>().value_offsets(), array.as_binary::<i32>().value_data())
            }
            DataType::Struct(fields) => {
                self.members.resize_with(fields.len(), Self::default);
                self.members
                    .iter_mut()
                    .zip(array.as_struct().columns())
                    .try_for_each(|(member, array)| member.update(array))?;
            }
            primitive => {
                let (data, width) = (array.to_data(), primitive.primitive_width().unwrap_or_default());
                self.values.write(&data.buffers()[0][data.offset() * width..][..data.len() * width]);
            }
        }
        Ok(())
    }

    fn update_bytes(&mut self, offsets: &[i32], data: &[u8]) {
        self.lengths.write(offsets.windows(2).map(|pair| pair[1] - pair[0]).collect::<Vec<_>>().to_byte_slice());
        self.values.write(&data[offsets[0] as usize..offsets[offsets.len() - 1] as usize]);
    }

    pub fn finish(&self) -> Digest {
        let mut all = Digester::default();
        let streams = [&self.values, &self.lengths, &self.nulls].map(|stream| Digest(stream.finish_128()));
        streams.into_iter().chain(self.members.iter().map(Self::finish)).for_each(|digest| _ = all.add_digest(digest));
        all.finish()
    }
}
