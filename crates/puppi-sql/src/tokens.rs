//! What is done to SQL before it is parsed.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use puppi_core::{Error, Result, limits};

use crate::explain;

pub fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>> {
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location();
    let mut tokens = tokens.map_err(|error| explain(ParserError::from(error).into()))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    check_size(&tokens)?;
    Ok(bracket_accessors(tokens))
}

/// The parser binds `->` and `->>` more loosely than `=` or `||`, so `doc->>'a' || '!'` would look
/// up the key `a!`. Each access is put in parentheses.
fn bracket_accessors(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut out: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    let mut tokens = tokens.into_iter().peekable();
    while let Some(token) = tokens.next() {
        let start = matches!(token.token, Token::Arrow | Token::LongArrow).then(|| operand_start(&out)).flatten();
        out.push(token);
        let is_simple = |key: &TokenWithSpan| {
            matches!(key.token, Token::SingleQuotedString(_) | Token::Number(..) | Token::Placeholder(_))
        };
        if let Some((start, key)) = start.and_then(|start| Some((start, tokens.next_if(is_simple)?))) {
            out.insert(start, TokenWithSpan::wrap(Token::LParen));
            out.extend([key, TokenWithSpan::wrap(Token::RParen)]);
        }
    }
    out
}

/// Where the name, literal, call or parenthesis that ends `tokens` begins.
fn operand_start(tokens: &[TokenWithSpan]) -> Option<usize> {
    use Keyword::{
        ALL, AND, BETWEEN, BY, CASE, DISTINCT, ELSE, FROM, HAVING, LIKE, NOT, ON, OR, SELECT, THEN, WHEN, WHERE,
    };
    let mut start = tokens.len().checked_sub(1)?;
    if matches!(tokens[start].token, Token::RParen | Token::RBracket) {
        let mut depth = 0;
        start = tokens.iter().rposition(|token| {
            depth += i32::from(matches!(token.token, Token::RParen | Token::RBracket));
            depth -= i32::from(matches!(token.token, Token::LParen | Token::LBracket));
            depth == 0
        })?;
        // A word that touches the parenthesis is a function's name, unless it starts an expression.
        let opens =
            [ALL, AND, BETWEEN, BY, CASE, DISTINCT, ELSE, FROM, HAVING, LIKE, NOT, ON, OR, SELECT, THEN, WHEN, WHERE];
        let is_name = |word: &TokenWithSpan| matches!(&word.token, Token::Word(word) if !opens.contains(&word.keyword));
        let touches = |word: &TokenWithSpan| word.span.end == tokens[start].span.start;
        start -= usize::from(tokens[..start].last().is_some_and(|word| is_name(word) && touches(word)));
    }
    match tokens[..start].last().map(|token| &token.token) {
        Some(Token::Period | Token::DoubleColon) => operand_start(&tokens[..start - 1]),
        _ => Some(start),
    }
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
            return Err(super::errors::too_deep());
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
