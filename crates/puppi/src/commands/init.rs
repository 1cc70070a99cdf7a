//! `init`.

use std::path::{Path, PathBuf};

use puppi_core::Result;

use crate::Exit;
use crate::terminal::Terminal;
use crate::terminal::text::{bold, inline};
use puppi_core::wording::shell_word;

pub async fn init(
    terminal: &Terminal,
    folder: &Path,
    language: &str,
    from: Option<PathBuf>,
    encoding: Option<String>,
) -> Result<Exit> {
    let named = folder.to_string_lossy().trim_end_matches('/').to_owned();
    let scaffold = puppi_engine::init(
        if named.is_empty() { Path::new(".") } else { folder },
        language,
        from.as_deref(),
        encoding.as_deref(),
    )
    .await?;
    terminal.show(&scaffold, |scaffold, page| {
        let is_here = matches!(named.as_str(), "" | ".");
        page.line(bold(if is_here {
            "Started a project here.".into()
        } else {
            format!("Started a project in {}.", inline(&named))
        }));
        scaffold.created.iter().for_each(|file| page.quote(file, 2));
        for note in &scaffold.notes {
            page.gap();
            page.quote(note, 0);
        }
        let run = if is_here { "puppi run".into() } else { format!("cd {} && puppi run", shell_word(&named)) };
        page.next(&[(
            run,
            if scaffold.source.is_some() { "read the file, and check it against its schema" } else { "build it" },
        )]);
    })?;
    Ok(Exit::Done)
}
