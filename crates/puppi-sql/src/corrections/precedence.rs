//! The parser reads `a is distinct from b and c` as `a is distinct from (b and c)`.

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, UnaryOperator, Value};

/// Lifts an `and` or `or` out of the last operand of something that binds more tightly. Brackets are nodes of their own,
/// so what is in them stays. Operands are regrouped before the expression that holds them.
pub fn regroup(expression: &mut Expr) {
    let (last, yields_to_and) = match expression {
        Expr::IsDistinctFrom(_, last)
        | Expr::IsNotDistinctFrom(_, last)
        | Expr::UnaryOp { op: UnaryOperator::Not, expr: last } => (last, true),
        Expr::BinaryOp { op: BinaryOperator::And, right: last, .. } => (last, false),
        _ => return,
    };
    let take = |place: &mut Expr| std::mem::replace(place, Expr::value(Value::Null));
    if let Expr::BinaryOp { left, op, right } = &mut **last
        && (*op == BinaryOperator::Or || *op == BinaryOperator::And && yields_to_and)
    {
        let (left, op, right) = (take(left), op.clone(), take(right));
        **last = left;
        regroup(expression);
        *expression = Expr::BinaryOp { left: Box::new(take(expression)), op, right: Box::new(right) };
    }
}
