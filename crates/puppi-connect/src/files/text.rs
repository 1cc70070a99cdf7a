//! Bytes into text: UTF-8, or what a byte-order mark or `encoding` says. Nothing is guessed, and no byte is replaced.

use std::io::Read;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use puppi_core::{Context, Error, Result};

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
    decoder: Decoder,
}

impl<'a> Text<'a> {
    pub fn open(bytes: Box<dyn Read>, name: &'a str, encoding: Option<&str>) -> Result<Self> {
        let decoder = encoding.map_or(Ok(UTF_8), encoding_named)?.new_decoder();
        let mut text = Self { pending: String::new(), line: 1, ended: false, name, bytes, raw: Vec::new(), decoder };
        text.read_more(HEAD_BYTES)?;
        // UTF-16 is often valid UTF-8 too, with a zero beside every letter.
        if text.pending.split('\n').next().is_some_and(|first| first.contains('\0')) {
            return Err(Error::failed(format!("{name}:1: this is not text in {}", text.encoding().name()))
                .hint("set `format`, or `encoding`, such as \"utf-16le\""));
        }
        Ok(text)
    }

    pub fn encoding(&self) -> &'static Encoding {
        self.decoder.encoding()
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
        self.pending
            .reserve(self.decoder.max_utf8_buffer_length_without_replacement(self.raw.len()).unwrap_or_default());
        let (result, _) = self.decoder.decode_to_string_without_replacement(&self.raw, &mut self.pending, self.ended);
        self.raw.clear();
        if result == DecoderResult::InputEmpty {
            return Ok(());
        }
        let line = self.line + line_ends(&self.pending);
        let column = self.pending.chars().rev().take_while(|c| !matches!(c, '\n' | '\r')).count() + 1;
        Err(Error::failed(format!("{}:{line}:{column}: this is not valid {}", self.name, self.encoding().name())).hint(
            "save it as UTF-8, or say what it is with `encoding` (for `init`, `--encoding`), such as \"windows-1252\"",
        ))
    }
}
