//! The grammar: all that sqlparser's generic dialect takes, with PostgreSQL's precedence.

use std::any::TypeId;

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

#[derive(Debug)]
pub struct Grammar;

const POWER: u8 = 38;
const PRODUCT: u8 = 35;
/// Of `||`, `->`, `~`, `&` and the like.
const OTHER: u8 = 25;

macro_rules! supported {
    ($($feature:ident)*) => { $(fn $feature(&self) -> bool { true })* };
}

/// The operator that a token is, where the generic dialect has another or none, and its precedence.
fn operator(token: &Token) -> Option<(BinaryOperator, u8)> {
    Some(match token {
        Token::Caret => (BinaryOperator::PGExp, POWER),
        Token::Mul => (BinaryOperator::Multiply, PRODUCT),
        Token::Div => (BinaryOperator::Divide, PRODUCT),
        Token::Mod => (BinaryOperator::Modulo, PRODUCT),
        Token::DuckIntDiv => (BinaryOperator::DuckIntegerDivide, PRODUCT),
        Token::Sharp => (BinaryOperator::PGBitwiseXor, OTHER),
        Token::CaretAt => (BinaryOperator::PGStartsWith, OTHER),
        Token::Overlap => (BinaryOperator::PGOverlap, OTHER),
        Token::Placeholder(name) if name == "?" => (BinaryOperator::Question, OTHER),
        _ => return None,
    })
}

/// `in ((select ...), 1)` and `= any ((select ...) union (select ...))`, which the parser gives up on after the first query.
fn bracketed_twice(parser: &mut Parser, left: impl Fn() -> Box<Expr>) -> Result<Expr, ParserError> {
    let other = || ParserError::ParserError(String::new());
    let negated = parser.parse_keyword(Keyword::NOT);
    let comparison = match parser.next_token().token {
        Token::Word(word) if word.keyword == Keyword::IN => None,
        Token::Eq => Some(BinaryOperator::Eq),
        Token::Neq => Some(BinaryOperator::NotEq),
        Token::Lt => Some(BinaryOperator::Lt),
        Token::LtEq => Some(BinaryOperator::LtEq),
        Token::Gt => Some(BinaryOperator::Gt),
        Token::GtEq => Some(BinaryOperator::GtEq),
        _ => return Err(other()),
    };
    let quantifier = comparison
        .as_ref()
        .map(|_| parser.parse_one_of_keywords(&[Keyword::ANY, Keyword::SOME, Keyword::ALL]).ok_or_else(other))
        .transpose()?;
    if !parser.consume_token(&Token::LParen) || parser.peek_token_ref().token != Token::LParen {
        return Err(other());
    }
    let query = parser
        .maybe_parse(|parser| parser.parse_query().and_then(|own| parser.expect_token(&Token::RParen).map(|_| own)))?;
    Ok(match (comparison, query) {
        (None, Some(subquery)) => Expr::InSubquery { expr: left(), subquery, negated },
        (None, None) => {
            let list = parser.parse_comma_separated(Parser::parse_expr)?;
            parser.expect_token(&Token::RParen).map(|_| Expr::InList { expr: left(), list, negated })?
        }
        (Some(compare_op), Some(query)) if quantifier == Some(Keyword::ALL) => {
            Expr::AllOp { left: left(), compare_op, right: Expr::Subquery(query).into() }
        }
        (Some(compare_op), Some(query)) => {
            Expr::AnyOp { left: left(), compare_op, right: Expr::Subquery(query).into(), is_some: false }
        }
        (Some(_), None) => return Err(other()),
    })
}

impl Dialect for Grammar {
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_delimited_identifier_start(&self, letter: char) -> bool {
        GenericDialect.is_delimited_identifier_start(letter)
    }

    fn is_identifier_start(&self, letter: char) -> bool {
        letter.is_alphabetic() || letter == '_'
    }

    fn is_identifier_part(&self, letter: char) -> bool {
        letter.is_alphanumeric() || letter == '_' || letter == '$'
    }

    /// A sign takes all that binds more tightly than a product does in this scale, which a power must not: `-2 ^ 2` is 4.
    fn prec_value(&self, precedence: Precedence) -> u8 {
        match precedence {
            Precedence::Ampersand | Precedence::Caret | Precedence::Pipe | Precedence::PgOther => OTHER,
            Precedence::Between | Precedence::Like => 21,
            other => GenericDialect.prec_value(other),
        }
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        use Token::*;
        match &parser.peek_token_ref().token {
            StringConcat | Tilde | TildeAsterisk | ExclamationMarkTilde | ExclamationMarkTildeAsterisk => {
                Some(Ok(OTHER))
            }
            Word(word) if word.value.eq_ignore_ascii_case("isnull") && word.quote_style.is_none() => {
                Some(Ok(self.prec_value(Precedence::Is)))
            }
            other => operator(other).map(|(_, precedence)| Ok(precedence)),
        }
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        use Keyword::{DISTINCT, FROM, IS, NOT};
        let left = || Box::new(left.clone());
        if let Some((op, _)) = operator(&parser.peek_token_ref().token).filter(|(_, own)| *own != PRODUCT) {
            parser.advance_token();
            return Some(parser.parse_subexpr(precedence).map(|right| Expr::BinaryOp {
                left: left(),
                op,
                right: Box::new(right),
            }));
        }
        if matches!(&parser.peek_token_ref().token, Token::Word(word) if word.value.eq_ignore_ascii_case("isnull")) {
            parser.advance_token();
            return Some(Ok(Expr::IsNull(left())));
        }
        if let Ok(Some(test)) = parser.maybe_parse(|parser| bracketed_twice(parser, left)) {
            return Some(Ok(test));
        }
        // By itself, the parser reads `a is distinct from b and c` as `a is distinct from (b and c)`.
        let test = match parser.parse_keywords(&[IS, DISTINCT, FROM]) {
            true => Expr::IsDistinctFrom,
            false => parser.parse_keywords(&[IS, NOT, DISTINCT, FROM]).then_some(Expr::IsNotDistinctFrom)?,
        };
        Some(parser.parse_subexpr(precedence).map(|right| test(left(), Box::new(right))))
    }

    supported! {
        allow_extract_custom allow_extract_single_quotes support_map_literal_syntax supports_array_typedef_with_brackets
        supports_bitwise_shift_operators supports_comma_separated_trim supports_dictionary_syntax
        supports_empty_projections supports_explain_with_utility_options supports_extract_comma_syntax
        supports_filter_during_aggregation supports_from_first_select supports_group_by_expr
        supports_group_by_with_modifier supports_left_associative_joins_without_parens supports_limit_comma
        supports_named_fn_args_with_assignment_operator supports_nested_comments supports_notnull_operator supports_numeric_literal_underscores
        supports_order_by_all supports_parens_around_table_factor supports_pipe_operator
        supports_projection_trailing_commas supports_select_wildcard_except supports_select_wildcard_exclude
        supports_select_wildcard_rename supports_select_wildcard_replace supports_string_escape_constant
        supports_struct_literal supports_unicode_string_literal supports_values_as_table_factor
        supports_window_clause_named_window_reference supports_window_function_null_treatment_arg
    }
}
