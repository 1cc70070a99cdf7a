//! A disk that remembers what was synced, driven by the system calls that `strace` saw.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

pub const CALLS: &str = "?open,openat,write,pwrite64,ftruncate,fsync,fdatasync,?rename,?renameat,renameat2,?unlink,unlinkat,?mkdir,mkdirat,?rmdir";

/// Each path with its bytes, or with none for a folder.
pub type Files = BTreeMap<PathBuf, Option<Vec<u8>>>;

#[derive(Clone)]
enum Content {
    File(Vec<u8>),
    Folder(BTreeMap<String, usize>),
}

struct Node {
    now: Content,
    synced: Content,
}

/// What reached the disk though it was not synced. A disk may write anything early, and in any order.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Early {
    Nothing,
    FolderEntries,
    Catalog,
    Everything,
}

pub struct Disk {
    root: PathBuf,
    nodes: Vec<Node>,
    /// By thread, the start of a call that has yet to return, and for a sync what its file had then.
    unfinished: HashMap<String, (String, Option<Content>)>,
    /// Whether the command has said that its work is done.
    pub has_reported: bool,
}

impl Disk {
    /// All that is in the folder is durable.
    pub fn of(root: &Path) -> Self {
        let mut disk = Self { root: root.into(), nodes: Vec::new(), unfinished: HashMap::new(), has_reported: false };
        disk.load(root);
        disk
    }

    fn load(&mut self, path: &Path) -> usize {
        let entry = |entry: std::io::Result<fs::DirEntry>| {
            let entry = entry.unwrap();
            (entry.file_name().into_string().unwrap(), entry.path())
        };
        let id = self.add(Content::File(Vec::new()));
        let content = match fs::read_dir(path) {
            Ok(entries) => Content::Folder(entries.map(entry).map(|(name, path)| (name, self.load(&path))).collect()),
            Err(_) => Content::File(fs::read(path).unwrap()),
        };
        self.nodes[id] = Node { now: content.clone(), synced: content };
        id
    }

    fn add(&mut self, content: Content) -> usize {
        self.nodes.push(Node { now: content.clone(), synced: content });
        self.nodes.len() - 1
    }

    fn find(&self, path: &Path) -> Option<usize> {
        path.strip_prefix(&self.root).ok()?.iter().try_fold(0, |id, name| match &self.nodes[id].now {
            Content::Folder(entries) => entries.get(name.to_str()?).copied(),
            Content::File(_) => None,
        })
    }

    /// Makes the path lead to a node, or to none. Gives the one that it led to.
    fn link(&mut self, path: &Path, to: Option<usize>) -> Option<usize> {
        let (folder, name) = (self.find(path.parent()?)?, path.file_name()?.to_str()?);
        let Content::Folder(entries) = &mut self.nodes[folder].now else { return None };
        match to {
            Some(id) => entries.insert(name.into(), id),
            None => entries.remove(name),
        }
    }

    /// Takes one line of the trace.
    pub fn apply(&mut self, line: &str) -> Option<()> {
        let (thread, call) = line.split_once(' ').map(|(thread, call)| (thread, call.trim_start()))?;
        if let Some(start) = call.strip_suffix(" <unfinished ...>") {
            let then =
                strings(start).first().and_then(|path| self.find(&as_path(path))).filter(|_| start.contains("sync("));
            self.unfinished.insert(thread.into(), (start.into(), then.map(|id| self.nodes[id].now.clone())));
            return None;
        }
        let (call, then) = match call.split_once(" resumed>") {
            Some((_, rest)) => self.unfinished.remove(thread).map(|(start, then)| (start + rest, then))?,
            None => (call.to_owned(), None),
        };
        let (arguments, result) = call.rsplit_once(" = ").filter(|(_, result)| !result.starts_with(['-', '?']))?;
        let (name, texts) = (arguments.split('(').next()?, strings(arguments));
        let path = |at: usize| as_path(&texts[at]);
        let last_number = || arguments.trim_end().trim_end_matches(')').rsplit(' ').next()?.parse::<usize>().ok();
        self.has_reported |=
            call.starts_with("write(1<") || call.starts_with("write(2<") && texts[1].starts_with("✓".as_bytes());
        match name {
            "open" | "openat" => {
                let opened = as_path(strings(result).first()?);
                if self.find(&opened).is_none() && arguments.contains("O_CREAT") {
                    let id = self.add(Content::File(Vec::new()));
                    self.link(&opened, Some(id));
                }
                let id = self.find(&opened).filter(|_| arguments.contains("O_TRUNC"))?;
                self.nodes[id].now = Content::File(Vec::new());
            }
            "write" | "pwrite64" | "ftruncate" => {
                let id = self.find(&path(0))?;
                let Content::File(bytes) = &mut self.nodes[id].now else { return None };
                if name == "ftruncate" {
                    bytes.resize(last_number()?, 0);
                    return Some(());
                }
                let (at, length) =
                    (if name == "write" { bytes.len() } else { last_number()? }, result.parse::<usize>().ok()?);
                bytes.resize(bytes.len().max(at + length), 0);
                bytes[at..at + length].copy_from_slice(&texts[1][..length]);
            }
            "fsync" | "fdatasync" => {
                let id = self.find(&path(0))?;
                self.nodes[id].synced = then.unwrap_or(self.nodes[id].now.clone());
            }
            "mkdir" | "mkdirat" => {
                let id = self.add(Content::Folder(BTreeMap::new()));
                self.link(&path(0).join(path(texts.len() - 1)), Some(id));
            }
            "unlink" | "unlinkat" | "rmdir" => _ = self.link(&path(0).join(path(texts.len() - 1)), None),
            _ => {
                let half = texts.len() / 2;
                let moved = self.link(&path(0).join(path(half - 1)), None)?;
                self.link(&path(half).join(path(texts.len() - 1)), Some(moved));
            }
        }
        Some(())
    }

    /// What is there when the power comes back. SQLite's shared memory is no part of that.
    pub fn after_a_cut(&self, early: Early) -> Files {
        let (mut files, mut rest) = (Files::new(), vec![(PathBuf::new(), 0)]);
        while let Some((path, id)) = rest.pop() {
            let Node { now, synced } = &self.nodes[id];
            let is_early = match (early, now) {
                (Early::Everything, _) | (Early::FolderEntries, Content::Folder(_)) => true,
                (Early::Catalog, _) => path.starts_with(".puppi") && !path.starts_with(".puppi/data"),
                _ => false,
            };
            match if is_early { now } else { synced } {
                Content::File(_) if path.to_string_lossy().ends_with("-shm") => {}
                Content::File(bytes) => _ = files.insert(path, Some(bytes.clone())),
                Content::Folder(entries) => {
                    rest.extend(entries.iter().map(|(name, id)| (path.join(name), *id)));
                    files.insert(path, None);
                }
            }
        }
        files
    }
}

/// The paths of a call's descriptors and its strings, in order. `strace -xx` spells every byte in hexadecimal.
fn strings(call: &str) -> Vec<Vec<u8>> {
    static STRING: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"[<"](\\x[^>"]*|)[>"]"#).unwrap());
    let bytes = |hex: &str| hex.split("\\x").skip(1).map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect();
    STRING.find_iter(call).map(|found| bytes(&found.as_str()[1..found.len() - 1])).collect()
}

fn as_path(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}
