//! Reading `.env`.

/// Reads `.env` as Node does. The crates for it expand `$`, which cuts a password short in silence.
pub fn entries(mut rest: &str) -> impl Iterator<Item = (&str, String)> {
    std::iter::from_fn(move || {
        loop {
            let line = rest.split_inclusive('\n').next()?;
            let assignment = line.split_once('=').filter(|_| !line.trim_start().starts_with('#'));
            let Some((name, plain)) = assignment else {
                rest = &rest[line.len()..];
                continue;
            };
            let given = rest[name.len() + 1..].trim_start_matches([' ', '\t']);
            let quoted = ['"', '\'', '`']
                .into_iter()
                .find_map(|quote| Some((quote, given.strip_prefix(quote)?.split_once(quote)?)));
            let value;
            (value, rest) = match quoted {
                Some(('"', (inside, after))) => (inside.replace("\\n", "\n"), after),
                Some((_, (inside, after))) => (inside.to_owned(), after),
                None => (plain.split(" #").next().unwrap_or_default().trim().to_owned(), &rest[line.len()..]),
            };
            return Some((name.trim().trim_start_matches("export ").trim(), value));
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_kept_as_written() {
        let text = "# A=no\nA=pa$word#1 # why\r\nexport B = 'x # y'\n\nC=\"two\nD=lines\\n\" # E=no\nF=";
        let expected = [("A", "pa$word#1"), ("B", "x # y"), ("C", "two\nD=lines\n"), ("F", "")];
        assert_eq!(entries(text).collect::<Vec<_>>(), expected.map(|(name, value)| (name, value.to_owned())));
    }
}
