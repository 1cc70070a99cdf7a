//! Finding a source's files, and telling what each one is.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use crate::files::options::FileFormat;
use itertools::Itertools;
use object_store::ObjectMeta;
use puppi_core::wording::listed;
use puppi_core::{Context, Error, Result};
use zip::ZipArchive;

#[derive(Clone)]
pub struct Input {
    pub path: PathBuf,
    /// From the project's folder.
    pub name: String,
    /// What is to be downloaded to `path`.
    pub object: Option<ObjectMeta>,
}

pub enum Opened {
    Parquet(File),
    Workbook(File),
    /// Unpacked, with the format if the option or the name gives it.
    Text(Box<dyn Read>, Option<FileFormat>),
}

/// A pattern that matches just this path.
pub fn escape_pattern(path: &str) -> String {
    glob::Pattern::escape(path)
}

/// Only `**` crosses a slash, and no wildcard leads into a hidden folder.
const MATCHING: glob::MatchOptions =
    glob::MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

pub fn fits(pattern: &glob::Pattern, path: &str) -> bool {
    pattern.matches_with(path, MATCHING)
}

/// Whether a user who typed `given` meant this file, by its name or by a pattern.
pub fn is_named_by(given: &str, name: &str) -> bool {
    given == name || glob::Pattern::new(given).is_ok_and(|pattern| fits(&pattern, name))
}

/// Editors, Spark and Hadoop leave these beside the real files.
pub fn is_stray(name: &str) -> bool {
    ["~$", ".", "_started_", "_committed_"].iter().any(|start| name.starts_with(start))
        || ["_SUCCESS", "_metadata", "_common_metadata"].contains(&name)
        || name.ends_with("_$folder$")
}

pub fn encrypted(name: &str) -> Error {
    Error::failed(format!("{name} is an encrypted Parquet file")).hint("decrypt it first")
}

fn input(root: &Path, path: PathBuf) -> Input {
    Input { name: path.strip_prefix(root).unwrap_or(&path).display().to_string(), path, object: None }
}

/// In path order. A file of that very name wins over the name as a pattern.
pub fn matching(root: &Path, pattern: &str) -> Result<Vec<Input>> {
    let literal = root.join(pattern);
    if literal.is_file() {
        return Ok(vec![input(root, literal)]);
    }
    if literal.is_dir() {
        return Err(Error::failed(format!("{pattern} is a folder"))
            .hint(format!("name its files, as in \"{}/*.csv\"", pattern.trim_end_matches('/'))));
    }
    let anchored = Path::new(&escape_pattern(&root.to_string_lossy())).join(pattern);
    let (anchored, invalid) = (anchored.to_string_lossy(), || format!("\"{pattern}\" is not a valid pattern"));
    let matches = glob::glob_with(&anchored, MATCHING).with_context(invalid)?;
    let paths: Vec<_> = matches.collect::<Result<_, _>>().with_context(|| format!("cannot list {pattern}"))?;
    let wanted =
        |path: &PathBuf| !path.is_dir() && !path.file_name().is_some_and(|name| is_stray(&name.to_string_lossy()));
    Ok(paths.into_iter().filter(wanted).sorted().map(|path| input(root, path)).collect())
}

/// Like [`matching`], where there must be at least one.
pub fn find(root: &Path, pattern: &str) -> Result<Vec<Input>> {
    let found = matching(root, pattern)?;
    if found.is_empty() {
        let near = root
            .join(pattern)
            .parent()
            .and_then(|folder| folder.read_dir().ok())
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| input(root, entry.path()).name);
        return Err(Error::failed(format!("no file matches \"{pattern}\""))
            .hint("paths start from the project's folder")
            .suggest(pattern, near.sorted()));
    }
    Ok(found)
}

/// The first bytes decide where they can, since a file's name often lies.
pub fn open(Input { path, name, .. }: &Input, format: Option<FileFormat>) -> Result<Opened> {
    let failed = || format!("cannot read {name}");
    let mut file = File::open(path).with_context(failed)?;
    let mut magic = Vec::new();
    (&mut file).take(8).read_to_end(&mut magic).and_then(|_| file.rewind()).with_context(failed)?;
    let format = format.or_else(|| FileFormat::of_name(name));
    let text = |bytes: Box<dyn Read>| {
        let mut bytes = BufReader::new(bytes);
        match bytes.fill_buf().with_context(failed)? {
            [b'P', b'A', b'R', b'1', 0..32, ..] | [b'P', b'K', 3, 4, ..] => {
                Err(Error::failed(format!("{name} holds a Parquet file or a workbook")).hint("unpack it first"))
            }
            _ => Ok(bytes),
        }
    };
    Ok(match magic[..] {
        [] => return Err(Error::failed(format!("{name}:1: the file is empty"))),
        [b'P', b'A', b'R', b'1', 0..32, ..] | [b'P', b'A', b'R', b'1', _, _, _, 0] => Opened::Parquet(file),
        [b'P', b'A', b'R', b'E', _, _, _, 0] => return Err(encrypted(name)),
        [0x1f, 0x8b, ..] => Opened::Text(Box::new(text(Box::new(flate2::read::MultiGzDecoder::new(file)))?), format),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Opened::Text(Box::new(text(Box::new(zstd::Decoder::new(file).with_context(failed)?))?), format)
        }
        [b'P', b'K', 3 | 5, 4 | 6, ..] => {
            let archive = ZipArchive::new(file).with_context(|| format!("{name} is a damaged zip file or workbook"))?;
            if archive.index_for_name("[Content_Types].xml").is_some() {
                return Ok(Opened::Workbook(archive.into_inner()));
            }
            let (member, bytes) = unzip(archive, name)?;
            Opened::Text(Box::new(text(bytes)?), format.or_else(|| FileFormat::of_name(&member)))
        }
        [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            return Err(Error::failed(format!("{name} is an old .xls workbook, or one with a password"))
                .hint("save it as .xlsx with no password"));
        }
        _ if format == Some(FileFormat::Parquet) => return Err(Error::failed(format!("{name} is not a Parquet file"))),
        _ if format == Some(FileFormat::Xlsx) => {
            return Err(Error::failed(format!("{name} is not an xlsx workbook")).hint("if it is text, set `format`"));
        }
        _ => Opened::Text(Box::new(file), format),
    })
}

/// The one file in an archive, and its name.
fn unzip(mut archive: ZipArchive<File>, name: &str) -> Result<(String, Box<dyn Read>)> {
    let is_content =
        |member: &str| !member.ends_with('/') && !member.starts_with("__MACOSX/") && !member.ends_with(".DS_Store");
    let count = archive.len();
    let named = |index| Some((index, archive.by_index_raw(index).ok()?.name().ok()?.into_owned()));
    let members = (0..count).filter_map(named).filter(|(_, member)| is_content(member)).collect_vec();
    let [(index, member)] = &members[..] else {
        let names = listed(members.iter().map(|(_, member)| member));
        return Err(Error::failed(format!("{name} must hold one file, and holds {} ({names})", members.len()))
            .hint("unpack it, and read the files with a pattern"));
    };
    // A member borrows its archive, so a thread that owns both feeds a pipe.
    let (pipe, mut into_pipe) = io::pipe().context("cannot unpack")?;
    let index = *index;
    let unpacking = std::thread::spawn(move || io::copy(&mut archive.by_index(index)?, &mut into_pipe).map(drop));
    Ok((member.clone(), Box::new(Unzipped { pipe, unpacking: Some(unpacking) })))
}

struct Unzipped {
    pipe: io::PipeReader,
    unpacking: Option<std::thread::JoinHandle<io::Result<()>>>,
}

impl Read for Unzipped {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.pipe.read(buffer)?;
        if let Some(unpacking) = self.unpacking.take_if(|_| read == 0 && !buffer.is_empty()) {
            unpacking.join().map_err(|_| io::Error::other("unpacking stopped"))??;
        }
        Ok(read)
    }
}

/// One spelling for all the ways to name a file: with links followed, and from the project's folder if it is in there.
pub fn resolve(root: &Path, path: &str) -> String {
    if puppi_core::declare::setting::split_s3(path).is_some() {
        return path.to_owned();
    }
    let mut resolved = PathBuf::new();
    for part in root.join(path).components() {
        match part {
            std::path::Component::ParentDir => _ = resolved.pop(),
            other => resolved.push(other),
        }
        resolved = resolved.canonicalize().unwrap_or(resolved);
    }
    resolved.strip_prefix(root).unwrap_or(&resolved).display().to_string()
}
