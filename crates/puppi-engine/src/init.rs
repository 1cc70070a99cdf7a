//! Starting a project.

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use puppi_connect::files::{Inferred, escape_pattern, infer};
use puppi_core::{Action, AssetKey, Context, Error, Result};
use puppi_project::{StartingSource, relative_path};
use serde::Serialize;

const IGNORED: [&str; 4] = [".puppi/", ".env", ".env.*", "node_modules/"];

#[derive(Debug, Serialize)]
pub struct Scaffold {
    pub folder: PathBuf,
    pub created: Vec<String>,
    /// The source that reads the file it was started from.
    pub source: Option<AssetKey>,
    pub notes: Vec<String>,
}

/// Writes a small working project in `folder`, whose source reads the file `from` if one is given.
/// No file that is already there is overwritten.
pub async fn init(folder: &Path, language: &str, from: Option<&Path>, encoding: Option<&str>) -> Result<Scaffold> {
    let frontend = puppi_project::frontend(language)?;
    let essential = frontend.scaffold("", None).into_iter().take(2).map(|(file, _)| folder.join(file));
    if let Some(taken) = essential.into_iter().find(|file| file.exists()) {
        return Err(Error::failed(format!("{} already exists, so nothing was written", taken.display()))
            .action(Action::Init, "starts a project in another folder"));
    }
    let inferred = match from {
        Some(file) => Some((file, infer(file, encoding).await?)),
        None => None,
    };
    let failed = || format!("cannot write in {}", folder.display());
    let root = fs::create_dir_all(folder).and_then(|()| folder.canonicalize()).with_context(failed)?;
    let notes = inferred.iter().flat_map(|(_, inferred)| inferred.detected.clone()).collect();
    let source = inferred.map(|(file, inferred)| starting_source(&root, file, encoding, inferred)).transpose()?;
    let files = frontend.scaffold(&root.file_name().unwrap_or_default().to_string_lossy(), source.as_ref());
    let mut scaffold =
        Scaffold { folder: folder.to_owned(), created: Vec::new(), source: source.map(|source| source.key), notes };
    for (file, text) in files {
        if root.join(file).exists() {
            scaffold.notes.push(format!("{file} was already there, and was left as it is"));
        } else {
            let path = root.join(file);
            fs::create_dir_all(path.parent().unwrap_or(&root))
                .and_then(|()| fs::write(&path, text))
                .with_context(failed)?;
            scaffold.created.push(file.into());
        }
    }
    if ignore_in_git(&root.join(".gitignore")).with_context(failed)? {
        scaffold.created.push(".gitignore".into());
    }
    Ok(scaffold)
}

/// Returns whether the file is new.
fn ignore_in_git(file: &Path) -> std::io::Result<bool> {
    use std::io::Write;
    let old = fs::read(file).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let text = old.as_deref().unwrap_or_default();
    let added = IGNORED
        .iter()
        .filter(|wanted| text.lines().all(|line| line.trim_matches('/') != wanted.trim_matches('/')))
        .map(|line| format!("{line}\n"))
        .join("");
    let separator = if text.is_empty() || text.ends_with('\n') || added.is_empty() { "" } else { "\n" };
    write!(fs::File::options().append(true).create(true).open(file)?, "{separator}{added}")?;
    Ok(old.is_none())
}

fn starting_source(
    root: &Path,
    file: &Path,
    encoding: Option<&str>,
    Inferred { nulls, schema, .. }: Inferred,
) -> Result<StartingSource> {
    let file = file.canonicalize().with_context(|| format!("cannot open {}", file.display()))?;
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let words = name
        .split('.')
        .next()
        .unwrap_or_default()
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .join("_");
    let key: AssetKey = format!("raw/{:.40}", if words.is_empty() { "data" } else { &words }).parse()?;
    // The file is read where it is, so that a new delivery there is what the next run checks.
    Ok(StartingSource {
        key,
        path: escape_pattern(&relative_path(root, &file)),
        encoding: encoding.map(String::from),
        nulls,
        schema,
    })
}
