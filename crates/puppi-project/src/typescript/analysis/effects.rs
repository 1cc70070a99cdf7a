//! Whether a top-level statement has side effects. In doubt it has, which makes every asset depend on it.

use oxc::ast::ast::{
    Argument, ArrowFunctionExpression, BindingIdentifier, CallExpression, Expression, Function, IdentifierReference,
    ImportDeclaration, ImportExpression, NewExpression, SimpleAssignmentTarget, Statement, TaggedTemplateExpression,
    ThrowStatement, UnaryExpression,
};
use oxc::ast_visit::{Visit, walk};
use oxc::semantic::ScopeFlags;

use super::names::{Binding, Name, Names};
use super::{Analysis, Referent, StatementId};

const PURE_GLOBALS: &[&str] = &[
    "Array",
    "BigInt",
    "Boolean",
    "Date",
    "Error",
    "Intl",
    "JSON",
    "Map",
    "Math",
    "Number",
    "RegExp",
    "Set",
    "String",
    "Symbol",
    "TextDecoder",
    "TextEncoder",
    "URL",
    "Uint8Array",
    "WeakMap",
    "parseFloat",
    "parseInt",
    "structuredClone",
];
/// Methods of arrays, strings, `Object` and schema builders that leave their object as it was.
const PURE_METHODS: &[&str] = &[
    "at",
    "concat",
    "endsWith",
    "entries",
    "every",
    "extend",
    "filter",
    "find",
    "flat",
    "flatMap",
    "freeze",
    "fromEntries",
    "get",
    "has",
    "includes",
    "indexOf",
    "join",
    "keys",
    "map",
    "merge",
    "nullable",
    "omit",
    "optional",
    "padEnd",
    "padStart",
    "partial",
    "pick",
    "reduce",
    "repeat",
    "replace",
    "replaceAll",
    "slice",
    "some",
    "split",
    "startsWith",
    "toFixed",
    "toLowerCase",
    "toSorted",
    "toString",
    "toUpperCase",
    "trim",
    "values",
];
const PURE_PACKAGES: &[&str] = &["zod", "zod/v4", "zod/mini", "valibot", "arktype", "node:path", "node:url"];

/// What a statement does when it is evaluated, and what the function that it defines does when it is called.
#[derive(Default)]
pub struct Effects([Effect; 2]);

#[derive(Default)]
struct Effect {
    certain: bool,
    /// It has whatever effects these have.
    calls: Vec<Callee>,
    /// The top-level names that it assigns to, or calls a method of that may change them.
    changes: Vec<Binding>,
}

struct Callee {
    binding: Binding,
    member: Option<String>,
    /// It was only passed to a call, and may be no function at all.
    passed: bool,
}

impl Effects {
    pub fn of(statement: &Statement, names: &Names) -> Self {
        let mut finder = Finder { effects: Self::default(), names, depth: 0, runs_at_once: false };
        finder.visit_statement(statement);
        finder.effects
    }
}

impl Analysis<'_> {
    pub(super) fn has_effects(&self, statement: StatementId) -> bool {
        self.acts(statement, 0, &mut Vec::new())
    }

    /// The statements whose values this one changes, itself or through the functions that it calls.
    pub(super) fn changed_by(&self, statement: StatementId) -> Vec<StatementId> {
        let (mut pending, mut called, mut changed) = (vec![(statement, 0)], Vec::new(), Vec::new());
        while let Some(((module, position), depth)) = pending.pop() {
            let effect = &self.modules[module].statements[position].effects.0[depth];
            let own = |binding, member| match self.resolve(module, binding, member, 0) {
                Referent::Statement(id) => Some(id),
                _ => None,
            };
            changed.extend(effect.changes.iter().filter_map(|binding| own(binding, None)));
            for function in effect.calls.iter().filter_map(|callee| own(&callee.binding, callee.member.as_deref())) {
                if !called.contains(&function) {
                    called.push(function);
                    pending.push((function, 1));
                }
            }
        }
        changed
    }

    fn acts(&self, id: StatementId, depth: usize, visited: &mut Vec<StatementId>) -> bool {
        let effect = &self.modules[id.0].statements[id.1].effects.0[depth];
        effect.certain
            || effect.calls.iter().any(|callee| {
                match self.resolve(id.0, &callee.binding, callee.member.as_deref(), 0) {
                    Referent::Package(package, _) => !PURE_PACKAGES.contains(&package.as_str()),
                    Referent::Statement(called) if visited.contains(&called) => false,
                    Referent::Statement(called)
                        if callee.passed || self.modules[called.0].statements[called.1].is_function =>
                    {
                        visited.push(called);
                        self.acts(called, 1, visited)
                    }
                    _ => !callee.passed,
                }
            })
    }
}

struct Finder<'n> {
    effects: Effects,
    names: &'n Names<'n>,
    /// How many functions deep the visit is.
    depth: usize,
    /// The function about to be visited is called, or passed to a call.
    runs_at_once: bool,
}

impl Finder<'_> {
    fn mark(&mut self) {
        if let Some(effect) = self.effects.0.get_mut(self.depth) {
            effect.certain = true;
        }
    }

    fn change(&mut self, name: Option<&IdentifierReference>) {
        if let (Some(Name::TopLevel(binding)), Some(effect)) =
            (name.map(|name| self.names.of(name)), self.effects.0.get_mut(self.depth))
        {
            effect.changes.push(binding.clone());
        }
    }

    fn depend(&mut self, binding: &Binding, member: Option<&str>, passed: bool) {
        if let Some(effect) = self.effects.0.get_mut(self.depth) {
            effect.calls.push(Callee { binding: binding.clone(), member: member.map(String::from), passed });
        }
    }

    fn call(&mut self, callee: &Expression<'_>, arguments: &[Argument<'_>]) {
        let callee = callee.without_parentheses();
        let method = callee.as_member_expression().and_then(|member| member.static_property_name());
        let is_pure_method = method.is_some_and(|method| PURE_METHODS.contains(&method));
        match (method, arguments.first().and_then(Argument::as_expression)) {
            (Some("assign"), Some(target)) => self.change(root(target)),
            (Some(_), _) if !is_pure_method => self.change(root(callee)),
            _ => {}
        }
        match root(callee).map(|root| (root, self.names.of(root))) {
            // An object of the user's may have a method of such a name that does anything.
            Some((_, Name::TopLevel(binding))) if is_pure_method => self.depend(binding, None, true),
            _ if callee.is_function() || is_pure_method => {}
            Some((root, Name::Global)) if PURE_GLOBALS.contains(&root.name.as_str()) => {}
            Some((_, Name::TopLevel(binding))) => self.depend(binding, method, false),
            _ => self.mark(),
        }
        for expression in [callee].into_iter().chain(arguments.iter().filter_map(Argument::as_expression)) {
            if let Some(Name::TopLevel(binding)) = expression.get_identifier_reference().map(|name| self.names.of(name))
            {
                self.depend(binding, None, true);
            }
            self.runs_at_once = expression.is_function();
            self.visit_expression(expression);
        }
        arguments.iter().filter(|argument| argument.is_spread()).for_each(|spread| self.visit_argument(spread));
    }

    fn function(&mut self, walk: impl FnOnce(&mut Self)) {
        let deeper = usize::from(!std::mem::take(&mut self.runs_at_once));
        self.depth += deeper;
        walk(self);
        self.depth -= deeper;
    }
}

/// The `z` of `z.string().min(1)`.
fn root<'e, 'a>(callee: &'e Expression<'a>) -> Option<&'e IdentifierReference<'a>> {
    match callee {
        Expression::Identifier(name) => Some(name),
        Expression::StaticMemberExpression(member) => match &member.object {
            Expression::CallExpression(call) => root(&call.callee),
            object => root(object),
        },
        Expression::ComputedMemberExpression(member) => root(&member.object),
        _ => None,
    }
}

impl<'a> Visit<'a> for Finder<'_> {
    fn visit_function(&mut self, it: &Function<'a>, flags: ScopeFlags) {
        self.function(|finder| walk::walk_function(finder, it, flags));
    }

    fn visit_arrow_function_expression(&mut self, it: &ArrowFunctionExpression<'a>) {
        self.function(|finder| walk::walk_arrow_function_expression(finder, it));
    }

    fn visit_call_expression(&mut self, it: &CallExpression<'a>) {
        // An enum compiles to a call that is annotated as pure.
        if !it.pure {
            self.call(&it.callee, &it.arguments);
        }
    }

    fn visit_new_expression(&mut self, it: &NewExpression<'a>) {
        self.call(&it.callee, &it.arguments);
    }

    fn visit_tagged_template_expression(&mut self, it: &TaggedTemplateExpression<'a>) {
        self.call(&it.tag, &[]);
        self.visit_template_literal(&it.quasi);
    }

    fn visit_identifier_reference(&mut self, it: &IdentifierReference<'a>) {
        if self.names.is_written(it) && !matches!(self.names.of(it), Name::Local(_)) {
            self.mark();
            self.change(Some(it));
        }
    }

    fn visit_binding_identifier(&mut self, it: &BindingIdentifier<'a>) {
        if self.depth == 0 && self.names.is_redeclared(it) {
            self.mark();
        }
    }

    fn visit_simple_assignment_target(&mut self, it: &SimpleAssignmentTarget<'a>) {
        if let Some(member) = it.as_member_expression() {
            self.mark();
            self.change(root(member.object()));
        }
        walk::walk_simple_assignment_target(self, it);
    }

    fn visit_unary_expression(&mut self, it: &UnaryExpression<'a>) {
        if it.operator.is_delete() {
            self.mark();
        }
        walk::walk_unary_expression(self, it);
    }

    fn visit_throw_statement(&mut self, it: &ThrowStatement<'a>) {
        // A guard inside a helper changes nothing for other code.
        if self.depth == 0 {
            self.mark();
        }
        walk::walk_throw_statement(self, it);
    }

    fn visit_import_expression(&mut self, _: &ImportExpression<'a>) {
        self.mark();
    }

    fn visit_import_declaration(&mut self, it: &ImportDeclaration<'a>) {
        // The statements of the project's own modules are judged one by one.
        if it.specifiers.is_none() && !it.source.value.starts_with("./") {
            self.mark();
        }
    }
}
