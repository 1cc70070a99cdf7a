//! Finding the matches of a regular expression, as PostgreSQL or DuckDB finds them.

mod parts;
mod syntax;

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use puppi_core::{Error, Result};
use regex_automata::util::syntax::Config;
use regex_automata::{Input, meta};

use self::parts::Part;

/// Where a match is, and then where each of its groups is.
pub struct Match(Vec<Option<Range<usize>>>);

impl Match {
    pub fn range(&self) -> Range<usize> {
        self.0[0].clone().unwrap_or_default()
    }

    /// Group 0 is the whole match.
    pub fn group<'a>(&self, text: &'a str, number: usize) -> Option<&'a str> {
        self.0.get(number)?.clone().map(|own| &text[own])
    }

    pub fn group_count(&self) -> usize {
        self.0.len() - 1
    }
}

pub struct Pattern {
    source: String,
    config: Config,
    /// It takes the first alternative that matches, as DuckDB does.
    first: meta::Regex,
    /// In PostgreSQL's dialect, once a match's place is asked for.
    parts: Option<OnceCell<Result<Part>>>,
}

fn refused(source: &str, cause: impl ToString) -> Error {
    let cause = cause.to_string().lines().last().unwrap_or_default().replace("error: ", "");
    Error::failed(format!("{source:?} is not a regular expression that puppi takes: {cause}"))
}

impl Pattern {
    /// `flags` are PostgreSQL's, where `.` matches a line's end unless `n` is given. `r` asks for DuckDB's meaning.
    pub fn compiled(pattern: &str, flags: &str) -> Result<Rc<Self>> {
        thread_local!(static KNOWN: RefCell<HashMap<String, HashMap<String, Rc<Pattern>>>> = RefCell::default());
        if let Some(known) = KNOWN.with_borrow(|known| known.get(flags)?.get(pattern).cloned()) {
            return Ok(known);
        }
        let (source, config) = syntax::translated(pattern, flags)?;
        let first = meta::Regex::builder()
            .syntax(config)
            .build(&source)
            .map_err(|error| refused(pattern, puppi_core::root_cause(&error)))?;
        let compiled = Rc::new(Self { source, config, first, parts: (!flags.contains('r')).then(OnceCell::new) });
        KNOWN.with_borrow_mut(|known| {
            let alike = known.entry(flags.to_owned()).or_default();
            if alike.len() == 64 {
                alike.clear();
            }
            alike.insert(pattern.to_owned(), compiled.clone());
        });
        Ok(compiled)
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.first.is_match(text)
    }

    /// Each match from the byte `start` on. An empty one can come right after another.
    pub fn matches(&self, text: &str, start: usize) -> Result<impl Iterator<Item = Match>> {
        let parts = self.parts.as_ref().map(|own| own.get_or_init(|| Part::parse(&self.source, self.config)));
        let parts = parts.map(Result::as_ref).transpose().map_err(Error::clone)?;
        let find = move |start: usize| {
            let input = (start <= text.len()).then(|| Input::new(text).range(start..))?;
            let Some(parts) = parts else {
                let mut found = self.first.create_captures();
                self.first.search_captures(&input, &mut found);
                return found.is_match().then(|| Match(found.iter().map(|own| own.map(Range::from)).collect()));
            };
            let whole = parts.preferred(text, self.first.search(&input)?.range());
            let mut found = Match(vec![None; self.first.captures_len()]);
            found.0[0] = Some(whole.clone());
            parts.place_groups(text, whole, &mut found);
            Some(found)
        };
        let mut next = start;
        Ok(std::iter::from_fn(move || {
            let found = find(next)?;
            let Range { start, end } = found.range();
            next = if start < end { end } else { end + text[end..].chars().next().map_or(1, char::len_utf8) };
            Some(found)
        }))
    }
}
