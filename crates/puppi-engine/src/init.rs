//! Starting a project.

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use puppi_core::{AssetKey, Context, Error, Result};
use puppi_project::typescript::CONFIG_FILE;
use puppi_runtime::node::sdk::TYPES_FILE;
use serde::Serialize;
use serde_json::json;

const PIPELINE_FILE: &str = "src/pipeline.ts";
const IGNORED: [&str; 3] = [".puppi/", ".env", "node_modules/"];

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
pub async fn init(folder: &Path, from: Option<&Path>) -> Result<Scaffold> {
    if let Some(taken) = [CONFIG_FILE, PIPELINE_FILE].into_iter().find(|file| folder.join(file).exists()) {
        return Err(Error::failed(format!("{} already exists, so nothing was written", folder.join(taken).display()))
            .hint("`puppi init DIR` starts a project in another folder"));
    }
    let inferred = match from {
        Some(file) => Some((file, puppi_connect::files::infer(file).await?)),
        None => None,
    };
    let failed = || format!("cannot write in {}", folder.display());
    let root = fs::create_dir_all(folder.join("src")).and_then(|()| folder.canonicalize()).with_context(failed)?;
    let mut scaffold = Scaffold { folder: folder.to_owned(), created: Vec::new(), source: None, notes: Vec::new() };
    let pipeline = match inferred {
        Some((file, inferred)) => {
            let (key, text) = file_pipeline(
                &root,
                &file.canonicalize().with_context(|| format!("cannot open {}", file.display()))?,
                &inferred,
            )?;
            (scaffold.source, scaffold.notes) = (Some(key), inferred.detected);
            text
        }
        None => include_str!("../templates/pipeline.ts").to_owned(),
    };
    let name = json!(root.file_name().unwrap_or_default().to_string_lossy());
    let config =
        format!("import {{ defineConfig }} from \"@puppi/sdk\";\n\nexport default defineConfig({{ name: {name} }});\n");
    let tsconfig = include_str!("../templates/tsconfig.json").to_owned();
    for (file, text) in [
        (CONFIG_FILE, config),
        (PIPELINE_FILE, pipeline),
        (TYPES_FILE, puppi_runtime::node::sdk::editor_types()),
        ("tsconfig.json", tsconfig),
    ] {
        if root.join(file).exists() {
            scaffold.notes.push(format!("{file} was already there, and was left as it is"));
        } else {
            fs::write(root.join(file), text).with_context(failed)?;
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

fn file_pipeline(root: &Path, file: &Path, inferred: &puppi_connect::files::Inferred) -> Result<(AssetKey, String)> {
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
    let path = json!(puppi_connect::files::escape_pattern(&puppi_project::typescript::relative_path(root, file)));
    let file = match &inferred.nulls[..] {
        [] => path.to_string(),
        nulls => format!("{{ path: {path}, nulls: [{}] }}", nulls.iter().map(|word| json!(word)).join(", ")),
    };
    let schema = inferred.schema.to_typescript().replace('\n', "\n  ");
    let text = format!(
        "import {{ source }} from \"@puppi/sdk\";\n\nsource({{\n  key: \"{key}\",\n  file: {file},\n  {schema}\n}});\n"
    );
    Ok((key, text))
}
