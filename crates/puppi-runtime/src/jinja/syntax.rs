//! Jinja as dbt has it, rewritten into what MiniJinja takes. Every line stays where it was.
//!
//! Lists and dicts become ones that can change, and `+`, `-` and `%` become calls, since they also work on dates and text.

use std::ops::Range;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::project::Macro;

/// A word, a number, a string or an operator; or brackets and what is in them.
struct Token<'a> {
    /// With the space before it.
    spaced: &'a str,
    text: &'a str,
    inner: Vec<Token<'a>>,
    closing: &'a str,
}

/// `{{ … }}` or `{% … %}`.
struct Tag<'a> {
    place: Range<usize>,
    opening: &'a str,
    tokens: Vec<Token<'a>>,
    closing: &'a str,
}

impl Tag<'_> {
    fn keyword(&self) -> &str {
        self.tokens.first().filter(|_| self.opening.starts_with("{%")).map_or("", |own| own.text)
    }
}

fn token_length(text: &str) -> usize {
    let until = |is_part: fn(char) -> bool| text.find(|own| !is_part(own)).unwrap_or(text.len());
    match text.chars().next() {
        Some(quote @ ('\'' | '"')) => {
            let mut is_escaped = false;
            let ends = |(_, own): &(usize, char)| {
                let ends = *own == quote && !is_escaped;
                is_escaped = *own == '\\' && !is_escaped;
                ends
            };
            text.char_indices().skip(1).find(ends).map_or(text.len(), |(at, _)| at + 1)
        }
        Some('0'..='9') => match until(|own| own.is_ascii_alphanumeric() || own == '_') {
            length if text[..length].ends_with(['e', 'E']) && text[length..].starts_with(['-', '+']) => length + 1,
            length => length,
        },
        Some(first) if first.is_alphabetic() || first == '_' => until(|own| own.is_alphanumeric() || own == '_'),
        _ if ["==", "!=", "<=", ">=", "//", "**"].iter().any(|own| text.starts_with(own)) => 2,
        other => other.map_or(0, char::len_utf8),
    }
}

/// Takes tokens off `rest` up to one of the `ends`, and gives that too. With none, it is empty.
fn tokens<'a>(rest: &mut &'a str, ends: &[&str], depth: usize) -> (Vec<Token<'a>>, &'a str) {
    let mut all = Vec::new();
    loop {
        let text = rest.trim_start();
        let end = ends.iter().find(|end| text.starts_with(**end));
        let length = end.map_or_else(|| token_length(text), |end| end.len());
        let spaced;
        (spaced, *rest) = rest.split_at(rest.len() - text.len() + length);
        if end.is_some() || length == 0 {
            return (all, spaced);
        }
        let end = [("(", ")"), ("[", "]"), ("{", "}")].into_iter().find(|(start, _)| text.starts_with(start));
        let (inner, closing) =
            end.filter(|_| depth < 100).map_or((Vec::new(), ""), |(_, end)| tokens(rest, &[end], depth + 1));
        all.push(Token { spaced, text: &text[..length], inner, closing });
    }
}

fn tags(source: &str) -> Vec<Tag<'_>> {
    static END_OF_RAW: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\{%[-+]?\s*endraw\s*[-+]?%\}").ok());
    let (mut all, mut at) = (Vec::new(), 0);
    while let Some(start) = source[at..].find('{').map(|found| at + found) {
        let ends: &[&str] = match source.as_bytes().get(start + 1) {
            Some(b'{') => &["}}", "-}}"],
            Some(b'%') => &["%}", "-%}", "+%}"],
            Some(b'#') => {
                at = source[start + 2..].find("#}").map_or(source.len(), |end| start + end + 4);
                continue;
            }
            _ => {
                at = start + 1;
                continue;
            }
        };
        let (opening, mut rest) =
            source[start..].split_at(2 + usize::from(source[start + 2..].starts_with(['-', '+'])));
        let (tokens, closing) = tokens(&mut rest, ends, 0);
        at = source.len() - rest.len();
        let tag = Tag { place: start..at, opening, tokens, closing };
        if tag.keyword() == "raw" {
            at = END_OF_RAW.iter().find_map(|end| end.find_at(source, at)).map_or(source.len(), |end| end.end());
        } else if !closing.trim().is_empty() {
            all.push(tag);
        }
    }
    all
}

fn as_written(tokens: &[Token]) -> String {
    tokens.iter().map(|own| [own.spaced, &as_written(&own.inner), own.closing].concat()).collect()
}

/// Whether the token at this place ends whatever `+` or `-` could join.
fn divides(tokens: &[Token], at: usize) -> bool {
    let before = |count: usize| at.checked_sub(count).map_or("", |at| tokens[at].text);
    match tokens[at].text {
        "," | ":" | "=" | "==" | "!=" | "<" | ">" | "<=" | ">=" => true,
        "*" | "**" => matches!(before(1), "" | ","),
        "and" | "or" | "not" | "if" | "else" | "in" | "recursive" => !matches!(before(1), "." | "is"),
        _ => false,
    }
}

fn follows_a_value(tokens: &[Token], at: usize) -> bool {
    let is_value = |own: &Token| own.text.starts_with(|own: char| own.is_alphanumeric() || "_'\"([{".contains(own));
    at > 0 && is_value(&tokens[at - 1]) && tokens[at - 1].text != "in"
}

fn expressions(tokens: &[Token]) -> String {
    let (mut text, mut start) = (String::new(), 0);
    for at in (0..tokens.len()).filter(|at| divides(tokens, *at)) {
        text += &(sum(&tokens[start..at]) + tokens[at].spaced);
        start = at + 1;
    }
    text + &sum(&tokens[start..])
}

fn sum(tokens: &[Token]) -> String {
    let Some(at) = (0..tokens.len()).rfind(|at| matches!(tokens[*at].text, "+" | "-") && follows_a_value(tokens, *at))
    else {
        return tokens.split(|own| own.text == "~").map(product).join(" ~ ");
    };
    let (name, gap) =
        (if tokens[at].text == "+" { "_add" } else { "_subtract" }, tokens[at].spaced.trim_end_matches(['+', '-']));
    format!(" {name}({},{gap}{})", sum(&tokens[..at]), sum(&tokens[at + 1..]))
}

fn product(tokens: &[Token]) -> String {
    if let Some(at) = tokens.iter().rposition(|own| matches!(own.text, "*" | "/" | "//" | "%")) {
        let (left, right) = (product(&tokens[..at]), product(&tokens[at + 1..]));
        return if tokens[at].text == "%" {
            format!(" _percent({left},{right})")
        } else {
            left + tokens[at].spaced + &right
        };
    }
    let one = |(at, own): (usize, &Token)| {
        let text = [own.spaced, &expressions(&own.inner), own.closing].concat();
        match own.text {
            "{" => format!(" dict({text})"),
            "[" if !follows_a_value(tokens, at) => format!(" _own({text})"),
            _ => text,
        }
    };
    tokens.iter().enumerate().map(one).collect()
}

pub fn rewritten(source: &str) -> String {
    let (mut text, mut done) = (String::new(), 0);
    for tag in tags(source) {
        let (keyword, all) = (tag.keyword(), &tag.tokens[..]);
        let rest = all.get(1..).unwrap_or_default();
        let rest = rest.split_last().filter(|(last, _)| last.text == ":").map_or(rest, |(_, rest)| rest);
        let inner = match (keyword, all.iter().position(|own| own.text == "=")) {
            ("", _) => expressions(all),
            ("do", _) => format!("{}set _done = ({})", all[0].spaced.trim_end_matches("do"), expressions(rest)),
            ("set", Some(at)) => format!("{} _own(({}))", as_written(&all[..=at]), expressions(&all[at + 1..])),
            _ => [all[0].spaced, &expressions(rest)].concat(),
        };
        text.extend([&source[done..tag.place.start], tag.opening, &inner, tag.closing]);
        done = tag.place.end;
    }
    text + &source[done..]
}

/// The expression that is all of a template, if one is.
pub fn only_expression(source: &str) -> Option<String> {
    let tag = tags(source).into_iter().exactly_one().ok()?;
    (tag.opening.starts_with("{{") && tag.place == (0..source.len())).then(|| expressions(&tag.tokens))
}

/// A `macro`, `test`, `snapshot` or `materialization` at the top of a file.
pub struct Block {
    pub keyword: String,
    pub name: String,
    pub content: Macro,
}

/// Fails with the line of a block that has no end.
pub fn blocks(file: &str, source: &str) -> Result<Vec<Block>, usize> {
    let (mut all, mut tags) = (Vec::new(), tags(source).into_iter());
    while let Some(start) =
        tags.find(|own| matches!(own.keyword(), "macro" | "test" | "data_test" | "snapshot" | "materialization"))
    {
        let (keyword, mut depth) = (start.keyword(), 1);
        let line = source[..start.place.start].matches('\n').count() + 1;
        let end = tags.find(|own| {
            depth +=
                i32::from(own.keyword() == keyword) - i32::from(own.keyword().strip_prefix("end") == Some(keyword));
            depth == 0
        });
        let (end, name) = end.zip(start.tokens.get(1)).ok_or(line)?;
        let declared = start.tokens.get(2).into_iter().flat_map(|list| list.inner.split(|own| own.text == ","));
        let (mut parameters, mut body) = (Vec::new(), String::new());
        for (Token { text: name, .. }, rest) in declared.filter_map(<[Token]>::split_first) {
            parameters.push((*name).to_owned());
            if let Some(default) = rest.get(1..).map(as_written) {
                body += &format!("{{% if '{name}' in _left_out %}}{{% set {name} = {default} %}}{{% endif %}}");
            }
        }
        // The two tags stay, as they may take the space beside them.
        let lines = source[start.place.clone()].matches('\n').count().saturating_sub(body.matches('\n').count());
        let inner = &source[start.place.end..end.place.start];
        body += &format!(
            "{{% if true{} {}{inner}{} endif %}}",
            "\n".repeat(lines),
            start.closing.trim_start(),
            end.opening
        );
        let content = Macro { file: file.into(), line, parameters, body };
        all.push(Block { keyword: keyword.into(), name: name.text.into(), content });
    }
    Ok(all)
}
