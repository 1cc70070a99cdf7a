//! Bytes into text, whatever they were saved as. No byte is ever replaced in silence.

use std::io::Read;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use puppi_core::{Context, Error, Result};

use super::Feed;

/// Enough to find the header and tell the delimiter in.
const HEAD_BYTES: usize = 256 << 10;

pub fn encoding_named(label: &str) -> Result<&'static Encoding> {
    let plain = label.to_lowercase().replace("latin-1", "latin1").replace("utf16", "utf-16").replace("-sig", "");
    Encoding::for_label_no_replacement(plain.as_bytes()).ok_or_else(|| {
        Error::project(format!("unknown encoding \"{label}\""))
            .hint("use a name such as \"utf-8\", \"utf-16le\", \"windows-1252\" or \"shift_jis\"")
    })
}

/// `\n`, `\r\n` and a lone `\r` each end one line.
pub fn line_ends(text: &str) -> u64 {
    let bytes = text.as_bytes();
    let lone = memchr::memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n'));
    (memchr::memchr_iter(b'\n', bytes).count() + lone.count()) as u64
}

pub struct Text<'a> {
    /// Decoded, and not yet taken.
    pub pending: String,
    /// The line on which `pending` starts.
    pub line: u64,
    /// Whether `pending` runs to the end of the file.
    pub ended: bool,
    name: &'a str,
    bytes: Box<dyn Read>,
    raw: Vec<u8>,
    decoder: Option<Decoder>,
    /// Nothing said what the encoding is, so it is UTF-8 until a byte shows otherwise.
    guessing: bool,
    has_utf8: bool,
    said: Option<&'static str>,
}

impl<'a> Text<'a> {
    pub fn open(mut bytes: Box<dyn Read>, feed: &Feed<'a>) -> Result<Self> {
        let mut raw = Vec::new();
        (&mut bytes).take(1024).read_to_end(&mut raw).with_context(|| format!("cannot read {}", feed.name))?;
        let given = feed.request.source.encoding.as_deref().map(encoding_named).transpose()?;
        let marked = Encoding::for_bom(&raw).map(|(encoding, length)| (encoding, raw.drain(..length).len()));
        let encoding = marked.map(|(encoding, _)| encoding).or(given).or_else(|| unmarked_utf16(&raw));
        let said = match encoding.filter(|encoding| Some(*encoding) != given) {
            Some(encoding) if encoding == UTF_8 => Some("UTF-8 with a byte-order mark"),
            other => other.map(Encoding::name),
        };
        let decoder = encoding.filter(|encoding| *encoding != UTF_8).map(Encoding::new_decoder_without_bom_handling);
        let mut text = Self {
            pending: String::new(),
            line: 1,
            ended: false,
            name: feed.name,
            bytes,
            raw,
            decoder,
            guessing: encoding.is_none(),
            has_utf8: false,
            said,
        };
        text.read_more(HEAD_BYTES)?;
        Ok(text)
    }

    /// The encoding, if it was detected and is not plain UTF-8.
    pub fn detected(&self) -> Option<&'static str> {
        self.said
    }

    /// Takes the first `bytes` of what is pending.
    pub fn take(&mut self, bytes: usize) -> String {
        let rest = self.pending.split_off(bytes);
        let taken = std::mem::replace(&mut self.pending, rest);
        self.line += line_ends(&taken);
        taken
    }

    pub fn read_more(&mut self, bytes: usize) -> Result<()> {
        self.raw.reserve(bytes);
        let read = (&mut self.bytes).take(bytes as u64).read_to_end(&mut self.raw);
        self.ended = read.with_context(|| format!("cannot read {} beyond line {}", self.name, self.line))? < bytes;
        if self.decoder.is_none() {
            self.decode_utf8()?;
        }
        let Some(decoder) = &mut self.decoder else { return Ok(()) };
        // Only stray bytes among real UTF-8 look like this, and no one encoding reads such a file.
        // In Windows-1252, a pair such as `ß“` is valid UTF-8 by chance, for a character of some rare script.
        let mixed = self.guessing && {
            let valid = || self.raw.utf8_chunks().flat_map(|chunk| chunk.valid().chars()).filter(|c| !c.is_ascii());
            let invalid = self.raw.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty()).count();
            self.has_utf8
                || valid().any(|c| matches!(c, '\u{a0}'..='\u{ff}' | '\u{2010}'..='\u{20ac}'))
                || valid().count() > 4 * invalid.max(1)
        };
        if mixed {
            let before = self.raw.utf8_chunks().next().map(|chunk| chunk.valid().to_owned());
            self.pending.extend(before);
            return Err(self.undecodable("the file mixes UTF-8 with another encoding"));
        }
        self.pending.reserve(decoder.max_utf8_buffer_length_without_replacement(self.raw.len()).unwrap_or_default());
        let (result, _) = decoder.decode_to_string_without_replacement(&self.raw, &mut self.pending, self.ended);
        let encoding = decoder.encoding().name();
        self.raw.clear();
        if result == DecoderResult::InputEmpty {
            Ok(())
        } else {
            Err(self.undecodable(&format!("this is not valid {encoding}")))
        }
    }

    fn decode_utf8(&mut self) -> Result<()> {
        let (valid, broken) = match simdutf8::compat::from_utf8(&self.raw) {
            Ok(valid) => (valid, false),
            // A character cut by the end of a read is finished by the next.
            Err(error) => (
                str::from_utf8(&self.raw[..error.valid_up_to()]).unwrap_or_default(),
                self.ended || error.error_len().is_some(),
            ),
        };
        if broken && self.guessing {
            (self.decoder, self.said) =
                (Some(WINDOWS_1252.new_decoder_without_bom_handling()), Some("Windows-1252, since it is not UTF-8"));
            return Ok(());
        }
        self.has_utf8 = self.has_utf8 || !valid.is_ascii();
        self.pending.push_str(valid);
        let used = valid.len();
        self.raw.drain(..used);
        if broken { Err(self.undecodable("this is not valid UTF-8")) } else { Ok(()) }
    }

    fn undecodable(&self, why: &str) -> Error {
        let column = self.pending.chars().rev().take_while(|c| !matches!(c, '\n' | '\r')).count() + 1;
        Error::failed(format!("{}:{}:{column}: {why}", self.name, self.line + line_ends(&self.pending)))
            .hint("save it as UTF-8, or set `encoding`")
    }
}

/// UTF-16 with no mark shows by the zero that goes with every ASCII character.
fn unmarked_utf16(head: &[u8]) -> Option<&'static Encoding> {
    let zeros = |parity| head.iter().skip(parity).step_by(2).filter(|byte| **byte == 0).count();
    match (zeros(0), zeros(1)) {
        (even, odd) if odd * 4 > head.len() && even * 4 < odd => Some(UTF_16LE),
        (even, odd) if even * 4 > head.len() && odd * 4 < even => Some(UTF_16BE),
        _ => None,
    }
}
