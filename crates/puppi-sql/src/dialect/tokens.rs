//! SQL as tokens, which are measured before they are parsed.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use puppi_core::{Error, Result, limits};

use super::grammar::Grammar;
use crate::errors::{does_not_parse, too_deep};

/// Less spaces and comments.
pub fn tokens(text: &str) -> Result<Vec<TokenWithSpan>> {
    let mut tokens =
        Tokenizer::new(&Grammar, text).tokenize_with_location().map_err(|error| does_not_parse(error.into()))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    Ok(tokens)
}

/// A parser at the start of `text`, less the semicolons that it ends in.
pub fn parser(text: &str) -> Result<Parser<'static>> {
    let mut tokens = tokens(text)?;
    while tokens.pop_if(|last| last.token == Token::SemiColon).is_some() {}
    check_size(&tokens)?;
    let tokens = respelt(tokens);
    Ok(Parser::new(&Grammar).with_recursion_limit(limits::SQL_DEPTH).with_tokens_with_locations(tokens))
}

/// The few spellings that the parser lacks, as others that it has.
fn respelt(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    use Keyword::{AS, BOTH, FROM, IN, LEADING, MATERIALIZED, NOT, TRAILING, TRIM};
    let keyword =
        |own: &TokenWithSpan| if let Token::Word(word) = &own.token { word.keyword } else { Keyword::NoKeyword };
    let mut out: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    // For each square bracket that is open, whether it is that of `in [1, 2]`.
    let mut lists = Vec::new();
    for mut token in tokens {
        match token.token {
            Token::LBracket if *lists.push_mut(out.last().is_some_and(|own| keyword(own) == IN)) => {
                token.token = Token::LParen
            }
            Token::RBracket if lists.pop() == Some(true) => token.token = Token::RParen,
            _ => {}
        }
        // `operator(pg_catalog.~)` is that operator.
        if let [.., word, _, _, dot, operator] = &out[..]
            && (keyword(word), &dot.token, &token.token) == (Keyword::OPERATOR, &Token::Period, &Token::RParen)
        {
            token = operator.clone();
            out.truncate(out.len() - 5);
        }
        let before = |count: usize| out.len().checked_sub(count).map_or(Keyword::NoKeyword, |at| keyword(&out[at]));
        match (before(3), before(2), before(1), keyword(&token)) {
            (_, AS, MATERIALIZED, _) if token.token == Token::LParen => out.truncate(out.len() - 1),
            (AS, NOT, MATERIALIZED, _) if token.token == Token::LParen => out.truncate(out.len() - 2),
            (TRIM, _, BOTH | LEADING | TRAILING, FROM) => {
                out.push(TokenWithSpan::new(Token::SingleQuotedString(" ".into()), token.span))
            }
            (_, TRIM, _, FROM) if out.last().is_some_and(|own| own.token == Token::LParen) => continue,
            _ if token.token == Token::Mul
                && out.pop_if(|last| last.token == Token::Mul && last.span.end == token.span.start).is_some() =>
            {
                out.push(TokenWithSpan::new(Token::Caret, token.span));
                continue;
            }
            _ => {}
        }
        out.push(token);
    }
    out
}

/// A chain of operators parses into a tree as deep as the chain is long, and code that walks the
/// tree recurses, so the chain is measured before there is a tree.
fn check_size(tokens: &[TokenWithSpan]) -> Result<()> {
    let (mut chains, mut unions) = (vec![0], 0);
    for token in tokens {
        let last = chains.len() - 1;
        match &token.token {
            Token::LParen | Token::LBracket => chains.push(chains[last] + 1),
            Token::RParen | Token::RBracket => chains.truncate(last.max(1)),
            Token::Comma => chains[last] = last.checked_sub(1).map_or(0, |outer| chains[outer]),
            Token::Word(word) => match word.keyword {
                Keyword::UNION | Keyword::EXCEPT | Keyword::INTERSECT | Keyword::JOIN => unions += 1,
                Keyword::WHEN | Keyword::SELECT => chains[last] = last.checked_sub(1).map_or(0, |outer| chains[outer]),
                Keyword::AND | Keyword::OR | Keyword::NOT | Keyword::IS | Keyword::LIKE => chains[last] += 1,
                _ => {}
            },
            Token::Number(..) | Token::SingleQuotedString(_) | Token::Period | Token::Eq => {}
            _ => chains[last] += 1,
        }
        if chains.len() > limits::SQL_DEPTH {
            return Err(too_deep());
        }
        if unions.max(chains[chains.len() - 1]) > limits::SQL_CHAIN {
            return Err(Error::failed(format!(
                "the SQL chains more than {} operators, which is the limit",
                limits::SQL_CHAIN
            ))
            .hint("use `in (...)` or a join in place of a long chain"));
        }
    }
    Ok(())
}
