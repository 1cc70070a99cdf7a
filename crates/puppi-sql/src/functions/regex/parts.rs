//! Which of a pattern's possible matches PostgreSQL takes, and what it gives to each group.
//!
//! A pattern takes the longest match, or the shortest if its first quantifier is lazy. Its parts then share that match
//! out by the same rule, the earlier ones first.

use std::collections::HashSet;
use std::ops::Range;

use itertools::Either;
use puppi_core::Result;
use regex_automata::util::syntax::Config;
use regex_automata::{Anchored, Input, MatchKind, meta};
use regex_syntax::ast::parse::ParserBuilder;
use regex_syntax::ast::{Ast, GroupKind, Repetition, RepetitionKind, RepetitionRange};

use super::{Match, refused};

pub struct Part {
    /// It finds the longest match from a given start.
    longest: meta::Regex,
    is_lazy: bool,
    groups: Groups,
}

enum Groups {
    None,
    Around(usize, Box<Part>),
    InOneOf(Vec<Part>),
    InSequence(Box<[Part; 2]>),
    /// In the last of at most this many repeats, of which there may be none.
    InRepeats(Box<Part>, Option<u32>),
}

fn children(ast: &Ast) -> &[Ast] {
    match ast {
        Ast::Group(own) => std::slice::from_ref(&own.ast),
        Ast::Repetition(own) => std::slice::from_ref(&own.ast),
        Ast::Alternation(own) => &own.asts,
        Ast::Concat(own) => &own.asts,
        _ => &[],
    }
}

fn has(ast: &Ast, test: &impl Fn(&Ast) -> bool) -> bool {
    test(ast) || children(ast).iter().any(|own| has(own, test))
}

fn has_group(ast: &Ast) -> bool {
    has(ast, &|own| matches!(own, Ast::Group(group) if group.is_capturing()))
}

/// Nothing, if it has neither a quantifier nor an alternative.
fn is_lazy(ast: &Ast) -> Option<bool> {
    match ast {
        Ast::Alternation(_) => Some(false),
        Ast::Repetition(own) if !matches!(own.op.kind, RepetitionKind::Range(RepetitionRange::Exactly(_))) => {
            Some(!own.greedy)
        }
        other => children(other).iter().find_map(is_lazy),
    }
}

fn counts(repetition: &Repetition) -> (u32, Option<u32>) {
    match repetition.op.kind {
        RepetitionKind::ZeroOrOne => (0, Some(1)),
        RepetitionKind::ZeroOrMore => (0, None),
        RepetitionKind::OneOrMore => (1, None),
        RepetitionKind::Range(RepetitionRange::Exactly(count)) => (count, Some(count)),
        RepetitionKind::Range(RepetitionRange::AtLeast(least)) => (least, None),
        RepetitionKind::Range(RepetitionRange::Bounded(least, most)) => (least, Some(most)),
    }
}

/// Makes the parts of one pattern.
struct Source<'a>(&'a str, Config);

impl Source<'_> {
    fn text(&self, asts: &[Ast]) -> &str {
        asts.first()
            .zip(asts.last())
            .map_or("", |(first, last)| &self.0[first.span().start.offset..last.span().end.offset])
    }

    fn part(&self, text: &str, is_lazy: Option<bool>, groups: Groups) -> Result<Part> {
        let mut builder = meta::Regex::builder();
        let longest = builder.configure(meta::Config::new().match_kind(MatchKind::All)).syntax(self.1).build(text);
        Ok(Part { longest: longest.map_err(|error| refused(self.0, error))?, is_lazy: is_lazy == Some(true), groups })
    }

    #[recursive::recursive]
    fn sequence(&self, asts: &[Ast]) -> Result<Part> {
        let lazy = asts.iter().find_map(is_lazy);
        let groups = match asts {
            _ if !asts.iter().any(has_group) => Groups::None,
            [Ast::Concat(own)] => return self.sequence(&own.asts),
            [Ast::Alternation(own)] => {
                Groups::InOneOf(own.asts.chunks(1).map(|own| self.sequence(own)).collect::<Result<_>>()?)
            }
            [Ast::Repetition(own)] => self.repeats(own, lazy)?,
            [only @ Ast::Group(own)] => match (own.capture_index(), self.sequence(children(only))?) {
                (Some(number), inner) => Groups::Around(number as usize, inner.into()),
                (None, inner) => return Ok(inner),
            },
            _ => {
                // Items with no group count as one, as long as all are greedy or all are lazy.
                let disagrees = |own: &Ast| is_lazy(own).is_some_and(|own| Some(own) != lazy);
                let alike = asts.iter().take_while(|own| !has_group(own) && !has(own, &disagrees)).count();
                let (first, rest) = asts.split_at(alike.max(1));
                Groups::InSequence([self.sequence(first)?, self.sequence(rest)?].into())
            }
        };
        self.part(self.text(asts), lazy, groups)
    }

    fn repeats(&self, repetition: &Repetition, is_lazy: Option<bool>) -> Result<Groups> {
        let item = std::slice::from_ref(&*repetition.ast);
        Ok(match counts(repetition) {
            (_, Some(0)) => Groups::None,
            (0, most) => Groups::InRepeats(self.sequence(item)?.into(), most),
            (least, most) => {
                let most = most.map_or(String::new(), |own| (own - 1).to_string());
                let earlier =
                    self.part(&format!("{}{{{},{most}}}", self.text(item), least - 1), is_lazy, Groups::None)?;
                Groups::InSequence([earlier, self.sequence(item)?].into())
            }
        })
    }
}

impl Part {
    pub fn parse(source: &str, config: Config) -> Result<Self> {
        let ast = ParserBuilder::new().ignore_whitespace(config.get_ignore_whitespace()).build().parse(source);
        let ast = ast.map_err(|error| refused(source, error))?;
        let sets_flags = |own: &Ast| match own {
            Ast::Group(group) => matches!(&group.kind, GroupKind::NonCapturing(flags) if !flags.items.is_empty()),
            other => matches!(other, Ast::Flags(_)),
        };
        if has(&ast, &sets_flags) {
            return Err(refused(source, "flags such as (?i) belong at the start"));
        }
        Source(source, config).sequence(&[ast])
    }

    /// Where the longest match ends that starts with `within` and stays inside it.
    fn end(&self, text: &str, within: Range<usize>) -> Option<usize> {
        self.longest.search_half(&Input::new(text).range(within).anchored(Anchored::Yes)).map(|own| own.offset())
    }

    fn is_all_of(&self, text: &str, range: Range<usize>) -> bool {
        self.end(text, range.clone()) == Some(range.end)
    }

    /// Of the matches that start where `found` does, the one to take.
    pub fn preferred(&self, text: &str, Range { start, end }: Range<usize>) -> Range<usize> {
        let shorter = |end: &usize| self.end(text, start..text[start..*end].char_indices().next_back()?.0 + start);
        let end = match self.is_lazy {
            true => std::iter::successors(Some(end), shorter).last(),
            false => self.end(text, start..text.len()),
        };
        start..end.unwrap_or(start)
    }

    /// The places in `range` where a match from its start might end, the preferred ones first.
    fn possible_ends<'a>(&self, text: &'a str, range: Range<usize>) -> impl Iterator<Item = usize> + use<'a> {
        let all = range.start..self.end(text, range).map_or(0, |last| last + 1);
        (if self.is_lazy { Either::Left(all) } else { Either::Right(all.rev()) })
            .filter(|at| text.is_char_boundary(*at))
    }

    /// This part matches all of `range`.
    #[recursive::recursive]
    pub fn place_groups(&self, text: &str, range: Range<usize>, found: &mut Match) {
        match &self.groups {
            Groups::None => {}
            Groups::Around(number, inner) => {
                found.0[*number] = Some(range.clone());
                inner.place_groups(text, range, found);
            }
            Groups::InOneOf(all) => {
                if let Some(first) = all.iter().find(|own| own.is_all_of(text, range.clone())) {
                    first.place_groups(text, range, found);
                }
            }
            Groups::InSequence(both) => {
                let [first, rest] = &**both;
                let fits = |at: &usize| rest.is_all_of(text, *at..range.end) && first.is_all_of(text, range.start..*at);
                if let Some(at) = first.possible_ends(text, range.clone()).find(fits) {
                    first.place_groups(text, range.start..at, found);
                    rest.place_groups(text, at..range.end, found);
                }
            }
            Groups::InRepeats(item, most) => {
                if let Some(start) = item.last_repeat(text, range.clone(), *most) {
                    item.place_groups(text, start..range.end, found);
                }
            }
        }
    }

    /// Where the last of the repeats that make up `range` starts. Only in an empty range is one empty.
    fn last_repeat(&self, text: &str, Range { start, end }: Range<usize>, most: Option<u32>) -> Option<usize> {
        if start == end {
            return (!self.is_lazy && self.is_all_of(text, start..end)).then_some(start);
        }
        // Each repeat so far, with the ends that are left to try.
        let (mut repeats, mut tried) = (vec![(start, self.possible_ends(text, start..end))], HashSet::new());
        loop {
            let left = most.map(|most| most as usize - repeats.len());
            let (from, ends) = repeats.last_mut()?;
            let fits = |at: &usize| at > from && (*at == end || left != Some(0)) && self.is_all_of(text, *from..*at);
            match ends.filter(fits).find(|at| tried.insert((*at, left))) {
                Some(at) if at == end => return Some(*from),
                Some(at) => repeats.push((at, self.possible_ends(text, at..end))),
                None => drop(repeats.pop()),
            }
        }
    }
}
