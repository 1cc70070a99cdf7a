//! Python's values, as its `pickle` module writes them with no memo: the quickest way for Python to hand over dicts.
//!
//! Only plain data is read, so nothing is ever called. The opcodes are those of protocol 5 in Python's `pickletools`.

use puppi_core::declare::schema::ColumnType;
use puppi_core::limits;
use puppi_table::Value;

pub enum Item<'a> {
    Value(Value<'a>),
    List(Vec<Item<'a>>),
    /// Keys and values take turns.
    Dict(Vec<Item<'a>>),
}

pub struct Reader<'a> {
    bytes: &'a [u8],
    /// Whether a tuple is a type's name and a value's text, in place of a list.
    is_tagged: bool,
    stack: Vec<Item<'a>>,
    marks: Vec<usize>,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], is_tagged: bool) -> Self {
        Self { bytes, is_tagged, stack: Vec::new(), marks: Vec::new() }
    }

    pub fn is_done(&self) -> bool {
        self.bytes.is_empty()
    }

    fn fixed<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes.split_off(..N)?.try_into().ok()
    }

    /// Bytes whose count comes first, in `N` bytes.
    fn counted<const N: usize>(&mut self) -> Option<&'a [u8]> {
        let mut count = [0; 8];
        count[..N].copy_from_slice(&self.fixed::<N>()?);
        self.bytes.split_off(..u64::from_le_bytes(count) as usize)
    }

    /// The next pickle. `None` if it makes no sense.
    pub fn next(&mut self) -> Option<Item<'a>> {
        loop {
            let [code] = self.fixed()?;
            let from_top = |count: usize| self.stack.len().checked_sub(count);
            let value = match code {
                0x8c => text(self.counted::<1>()?),
                b'X' => text(self.counted::<4>()?),
                b'K' => Value::Integer(self.fixed::<1>()?[0].into()),
                b'M' => Value::Integer(u16::from_le_bytes(self.fixed()?).into()),
                b'J' => Value::Integer(i32::from_le_bytes(self.fixed()?).into()),
                0x8a => whole(self.counted::<1>()?),
                0x8b => whole(self.counted::<4>()?),
                b'G' => Value::Float(f64::from_be_bytes(self.fixed()?)),
                b'N' => Value::Null,
                0x88 | 0x89 => Value::Boolean(code == 0x88),
                b'C' => Value::Binary(self.counted::<1>()?.into()),
                b'B' => Value::Binary(self.counted::<4>()?.into()),
                0x96 => Value::Binary(self.counted::<8>()?.into()),
                b'.' => return self.stack.pop().filter(|_| self.stack.is_empty()),
                _ => {
                    match code {
                        b'(' => self.marks.push(self.stack.len()),
                        b'}' => self.stack.push(Item::Dict(Vec::new())),
                        b']' | b')' | 0x8f => self.stack.push(Item::List(Vec::new())),
                        b'a' => self.extend(from_top(1)?)?,
                        b's' => self.extend(from_top(2)?)?,
                        b'e' | b'u' | 0x90 => self.marks.pop().and_then(|start| self.extend(start))?,
                        0x85..=0x87 => self.tuple(from_top(usize::from(code) - 0x84)?)?,
                        b't' | 0x91 => self.marks.pop().and_then(|start| self.tuple(start))?,
                        0x80 => _ = self.fixed::<1>()?,
                        0x95 => _ = self.fixed::<8>()?,
                        _ => return None,
                    }
                    continue;
                }
            };
            self.stack.push(Item::Value(value));
        }
    }

    /// Adds the items from `start` on to the list or the dict below them.
    fn extend(&mut self, start: usize) -> Option<()> {
        self.stack.get(start..)?;
        let added = self.stack.split_off(start);
        let (Item::List(items) | Item::Dict(items)) = self.stack.last_mut()? else { return None };
        if items.is_empty() {
            *items = added
        } else {
            items.extend(added)
        }
        Some(())
    }

    fn tuple(&mut self, start: usize) -> Option<()> {
        let item = match self.stack.get(start..)? {
            [Item::Value(Value::Text(kind)), Item::Value(Value::Text(text))] if self.is_tagged => {
                let value = Item::Value(Value::string(text.clone(), kind.parse::<ColumnType>().ok()));
                self.stack.truncate(start);
                value
            }
            _ => Item::List(self.stack.split_off(start)),
        };
        self.stack.push(item);
        Some(())
    }
}

/// A string with a lone surrogate is no text, and is kept as its bytes.
fn text(bytes: &[u8]) -> Value<'_> {
    str::from_utf8(bytes).map_or(Value::Binary(bytes.into()), |text| Value::Text(text.into()))
}

/// From two's complement, lowest byte first.
fn whole(bytes: &[u8]) -> Value<'static> {
    Value::whole(bigdecimal::num_bigint::BigInt::from_signed_bytes_le(bytes).to_string().into())
}

impl<'a> Item<'a> {
    /// A list or a dict is JSON. `None` if it is nested past the limit.
    pub fn into_value(self) -> Option<Value<'a>> {
        let Self::Value(value) = self else {
            let mut json = String::new();
            return self.write_json(&mut json, 0).map(|()| Value::Json(json.into()));
        };
        Some(value)
    }

    fn write_json(&self, out: &mut String, depth: usize) -> Option<()> {
        let (items, is_dict) = match self {
            Self::Value(value) => {
                match value {
                    Value::Decimal(digits) if !digits.contains('.') => out.push_str(digits),
                    _ => value.write_json(out),
                }
                return Some(());
            }
            _ if depth >= limits::JSON_DEPTH => return None,
            Self::List(items) => (items, false),
            Self::Dict(items) => (items, true),
        };
        out.push(if is_dict { '{' } else { '[' });
        for (index, item) in items.iter().enumerate() {
            out.extend((index > 0).then_some(if is_dict && index % 2 == 1 { ':' } else { ',' }));
            match is_dict && index % 2 == 0 {
                true => Value::Text(item.as_name()?).write_json(out),
                false => item.write_json(out, depth + 1)?,
            }
        }
        out.push(if is_dict { '}' } else { ']' });
        (!is_dict || items.len() % 2 == 0).then_some(())
    }

    /// A dict's key, as text.
    pub fn as_name(&self) -> Option<std::borrow::Cow<'a, str>> {
        Some(match self {
            Self::Value(Value::Text(text)) => text.clone(),
            Self::Value(value) => value.to_string().into(),
            nested => {
                let mut json = String::new();
                nested.write_json(&mut json, 0)?;
                json.into()
            }
        })
    }
}
