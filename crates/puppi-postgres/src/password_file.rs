//! `~/.pgpass`, whose lines are `host:port:database:user:password`.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use puppi_core::declare::postgres_url::PostgresUrl;

/// Like `psql`, it passes over a file that others can read.
pub fn find(url: &PostgresUrl, host: &str, port: u16) -> Option<String> {
    let file = url.get("passfile").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".pgpass")))?;
    file.metadata().ok().filter(|found| found.mode() & 0o077 == 0)?;
    let user = url.get("user").map(String::from).or_else(|| std::env::var("USER").ok()).unwrap_or_default();
    let host = if host.starts_with('/') { "localhost" } else { host };
    in_text(&std::fs::read_to_string(file).ok()?, [host, &port.to_string(), url.get("dbname").unwrap_or(&user), &user])
}

fn in_text(text: &str, wanted: [&str; 4]) -> Option<String> {
    let fits =
        |line: &Vec<String>| line.len() > 4 && line.iter().zip(wanted).all(|(own, wanted)| own == "*" || own == wanted);
    text.lines().map(fields).find(fits).map(|mut line| line.swap_remove(4))
}

fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut letters) = (Vec::new(), String::new(), line.chars());
    while let Some(letter) = letters.next() {
        match letter {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.extend(letters.next()),
            _ => field.push(letter),
        }
    }
    fields.into_iter().chain([field]).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_line_that_fits_gives_the_password() {
        let text = "#db:*:*:*:comment\ndb:1:*:me:other\r\ndb:*:shop:me:a\\:b\\\\\r\n*:*:*:*:last";
        assert_eq!(super::in_text(text, ["db", "5432", "shop", "me"]).unwrap(), "a:b\\");
        assert_eq!(super::in_text(text, ["db", "5432", "shop", "you"]).unwrap(), "last");
    }
}
