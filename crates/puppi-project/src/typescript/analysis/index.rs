//! The facts about one compiled module that the analysis needs, by position in its code.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use oxc::allocator::Allocator;
use oxc::ast::ast::{
    self, Argument, CallExpression, Declaration, ExportDefaultDeclarationKind, Expression, IdentifierReference,
    ImportExpression, ObjectExpression, StaticMemberExpression,
};
use oxc::ast_visit::{Visit, walk};
use oxc::parser::Parser;
use oxc::semantic::{Scoping, SemanticBuilder, SymbolId};
use oxc::span::{GetSpan, SourceType};
use oxc::syntax::module_record::{ExportExportName, ExportImportName, ImportImportName, ModuleRecord};

use super::effects::Effects;
use super::names::{Binding, Name, Names};
use crate::typescript::places::byte_offset;

pub struct Statement {
    pub span: Range<usize>,
    /// It only defines a function or a class.
    pub is_function: bool,
    /// It binds the result of a call, which may be a wrapped function.
    pub binds_call: bool,
    pub effects: Effects,
}

/// A use of a top-level name.
pub struct Reference {
    pub at: usize,
    pub binding: Binding,
    pub member: Option<String>,
    /// It is the argument of `ctx.input`.
    pub is_input: bool,
}

pub struct Call {
    pub span: Range<usize>,
    pub arguments: Range<usize>,
    /// The first argument, if it is an object literal.
    pub object: Option<Object>,
}

pub struct Object {
    pub span: Range<usize>,
    pub properties: Vec<Property>,
}

pub struct Property {
    /// `None` for a spread or a computed name.
    pub name: Option<String>,
    pub span: Range<usize>,
    pub object: Option<Object>,
}

#[derive(Default)]
pub struct ModuleIndex<'a> {
    pub code: &'a str,
    pub is_commonjs: bool,
    pub statements: Vec<Statement>,
    /// In order of position, as are the two lists below.
    pub references: Vec<Reference>,
    /// Each use of a name that is not top-level, and where that name is declared.
    pub locals: Vec<(usize, usize)>,
    /// Each `ctx.input("key")`.
    pub inputs: Vec<(usize, String)>,
    /// The name in each `env("NAME")` and `ctx.env("NAME")`.
    pub variables: Vec<String>,
    /// What it imports only for its side effects.
    pub loaded: Vec<String>,
    /// Each named import or re-export: specifier and name.
    pub imported: Vec<(String, String)>,
    pub exports: BTreeMap<String, Binding>,
    pub stars: Vec<String>,
    calls: Vec<Call>,
    line_starts: Vec<usize>,
}

fn range(span: oxc::span::Span) -> Range<usize> {
    span.start as usize..span.end as usize
}

/// The items of a list in order of position that lie in a span.
pub fn within<'l, T>(list: &'l [T], span: &Range<usize>, at: impl Fn(&T) -> usize) -> &'l [T] {
    &list[list.partition_point(|item| at(item) < span.start)..list.partition_point(|item| at(item) < span.end)]
}

impl<'a> ModuleIndex<'a> {
    pub fn new(name: &str, code: &'a str) -> Self {
        let allocator = Allocator::default();
        let is_commonjs = name.ends_with(".cjs");
        let parsed =
            Parser::new(&allocator, code, if is_commonjs { SourceType::cjs() } else { SourceType::mjs() }).parse();
        let scoping = SemanticBuilder::new().build(&parsed.program).semantic.into_scoping();
        // V8 counts these two separators as line breaks too.
        let breaks = code.match_indices(['\n', '\u{2028}', '\u{2029}']).map(|(at, found)| at + found.len());
        let mut index =
            Self { code, is_commonjs, line_starts: [0].into_iter().chain(breaks).collect(), ..Self::default() };

        let prelude = code.find('\n').unwrap_or(0);
        let body: Vec<_> =
            parsed.program.body.iter().filter(|statement| statement.span().start as usize > prelude).collect();
        index.statements = body.iter().map(|statement| describe(statement)).collect();
        let names = Names { bindings: index.bind(&scoping, &parsed.module_record), scoping: &scoping };
        for (position, statement) in body.into_iter().enumerate() {
            index.statements[position].effects = Effects::of(statement, &names);
            Indexer { index: &mut index, names: &names }.visit_statement(statement);
        }
        index.references.sort_by_key(|reference| reference.at);
        index.locals.sort_unstable();
        index.inputs.sort();
        index
    }

    /// Finds what each top-level name and each export stands for.
    fn bind(&mut self, scoping: &Scoping, record: &ModuleRecord) -> HashMap<SymbolId, Binding> {
        let mut by_name = HashMap::new();
        for entry in &record.import_entries {
            let name = match &entry.import_name {
                ImportImportName::Name(name) => Some(name.name.to_string()),
                ImportImportName::Default(_) => Some("default".into()),
                ImportImportName::NamespaceObject => None,
            };
            by_name.insert(entry.local_name.name.as_str(), self.import(&entry.module_request.name, name));
        }
        let mut bindings = HashMap::new();
        for symbol in scoping.symbol_ids().filter(|symbol| scoping.symbol_scope_id(*symbol) == scoping.root_scope_id())
        {
            let own = || self.statement_at(scoping.symbol_span(symbol).start as usize).map(Binding::Statement);
            if let Some(binding) = by_name.get(scoping.symbol_name(symbol)).cloned().or_else(own) {
                by_name.insert(scoping.symbol_name(symbol), binding.clone());
                bindings.insert(symbol, binding);
            }
        }
        for entry in record.local_export_entries.iter().chain(&record.indirect_export_entries) {
            let exported = match &entry.export_name {
                ExportExportName::Name(name) => name.name.to_string(),
                _ => "default".into(),
            };
            let binding = match (&entry.module_request, &entry.import_name) {
                // For `import x from "./a"; export { x }` the record gives the local name.
                (Some(_), ExportImportName::Name(name))
                    if record.import_entries.iter().any(|import| {
                        import.statement_span == entry.statement_span
                            && import.import_name.is_default()
                            && import.local_name.name == name.name
                    }) =>
                {
                    by_name.get(name.name.as_str()).cloned()
                }
                (Some(from), ExportImportName::Name(name)) => {
                    Some(self.import(&from.name, Some(name.name.to_string())))
                }
                (Some(from), _) => Some(self.import(&from.name, None)),
                (None, _) => entry.local_name.name().and_then(|name| by_name.get(name.as_str()).cloned()),
            };
            let own = || self.statement_at(entry.statement_span.start as usize).map(Binding::Statement);
            self.exports.extend(binding.or_else(own).map(|binding| (exported, binding)));
        }
        self.stars = record
            .star_export_entries
            .iter()
            .filter_map(|entry| Some(entry.module_request.as_ref()?.name.to_string()))
            .collect();
        bindings
    }

    fn import(&mut self, specifier: &str, name: Option<String>) -> Binding {
        self.imported.extend(name.clone().map(|name| (specifier.to_owned(), name)));
        Binding::Import { specifier: specifier.to_owned(), name }
    }

    pub fn offset(&self, (line, column): (usize, usize)) -> usize {
        let start = self.line_starts.get(line.saturating_sub(1)).copied().unwrap_or(0);
        start + byte_offset(&self.code[start..], (1, column))
    }

    pub fn statement_at(&self, offset: usize) -> Option<usize> {
        let next = self.statements.partition_point(|statement| statement.span.end <= offset);
        self.statements.get(next).filter(|statement| statement.span.contains(&offset)).map(|_| next)
    }

    /// The call that a stack frame at `offset` is making.
    pub fn call_at(&self, offset: usize) -> Option<&Call> {
        let statement = &self.statements[self.statement_at(offset)?].span;
        let calls = within(&self.calls, statement, |call| call.span.start).iter();
        calls
            .filter(|call| (call.span.start..call.arguments.start).contains(&offset))
            .min_by_key(|call| call.span.len())
    }
}

fn describe(statement: &ast::Statement) -> Statement {
    let declaration = match statement {
        ast::Statement::ExportDeclaration(export) => Some(&export.declaration),
        other => other.as_declaration(),
    };
    let value = match (declaration, statement) {
        (Some(Declaration::VariableDeclaration(variables)), _) => {
            variables.declarations.last().and_then(|last| last.init.as_ref())
        }
        (_, ast::Statement::ExportDefaultDeclaration(export)) => export.declaration.as_expression(),
        _ => None,
    };
    let value = value.map(Expression::without_parentheses);
    let is_function = value.is_some_and(Expression::is_function)
        || matches!(declaration, Some(Declaration::FunctionDeclaration(_) | Declaration::ClassDeclaration(_)))
        || matches!(statement, ast::Statement::ExportDefaultDeclaration(export)
            if matches!(export.declaration, ExportDefaultDeclarationKind::FunctionDeclaration(_)));
    let binds_call = matches!(value, Some(Expression::CallExpression(_)));
    Statement { span: range(statement.span()), is_function, binds_call, effects: Effects::default() }
}

struct Indexer<'i, 'a> {
    index: &'i mut ModuleIndex<'a>,
    names: &'i Names<'i>,
}

impl Indexer<'_, '_> {
    fn refer(&mut self, identifier: &IdentifierReference, member: Option<&str>, is_input: bool) {
        let at = identifier.span.start as usize;
        match self.names.of(identifier) {
            Name::TopLevel(binding) => {
                self.index.references.push(Reference {
                    at,
                    binding: binding.clone(),
                    member: member.map(String::from),
                    is_input,
                });
            }
            Name::Local(declared) => self.index.locals.push((at, declared)),
            Name::Global => {}
        }
    }

    fn refer_to_module(&mut self, source: &ast::StringLiteral) {
        let binding = Binding::Import { specifier: source.value.to_string(), name: None };
        self.index.references.push(Reference {
            at: source.span.start as usize,
            binding,
            member: None,
            is_input: false,
        });
    }

    /// `ctx.input` on a parameter, or an `input` taken from one. A package's `input` is neither.
    fn is_input(&self, callee: &Expression) -> bool {
        let local = |expression: &Expression| {
            expression.get_identifier_reference().is_some_and(|name| matches!(self.names.of(name), Name::Local(_)))
        };
        match callee {
            Expression::StaticMemberExpression(member) => member.property.name == "input" && local(&member.object),
            other => other.is_specific_id("input") && local(other),
        }
    }
}

impl<'a> Visit<'a> for Indexer<'_, '_> {
    fn visit_identifier_reference(&mut self, it: &IdentifierReference<'a>) {
        self.refer(it, None, false);
    }

    fn visit_static_member_expression(&mut self, it: &StaticMemberExpression<'a>) {
        match &it.object {
            Expression::Identifier(object) => self.refer(object, Some(&it.property.name), false),
            _ => walk::walk_static_member_expression(self, it),
        }
    }

    fn visit_import_declaration(&mut self, it: &ast::ImportDeclaration<'a>) {
        self.index.loaded.extend(it.specifiers.is_none().then(|| it.source.value.to_string()));
    }

    fn visit_import_expression(&mut self, it: &ImportExpression<'a>) {
        if let Expression::StringLiteral(source) = &it.source {
            self.refer_to_module(source);
        }
        walk::walk_import_expression(self, it);
    }

    fn visit_call_expression(&mut self, it: &CallExpression<'a>) {
        let arguments = it.callee.span().end as usize + 1..it.span.end as usize;
        let object = it.arguments.first().and_then(Argument::as_expression).and_then(object_literal);
        self.index.calls.push(Call { span: range(it.span), arguments, object });
        if let (Some("env"), Some(Argument::StringLiteral(name))) = (it.callee_name(), it.arguments.first()) {
            self.index.variables.push(name.value.to_string());
        }
        let at = it.span.start as usize;
        match &it.arguments[..] {
            [Argument::StringLiteral(source)] if it.callee.is_specific_id("require") => self.refer_to_module(source),
            [Argument::StringLiteral(key)] if self.is_input(&it.callee) => {
                self.index.inputs.push((at, key.value.to_string()))
            }
            [Argument::TemplateLiteral(key)] if self.is_input(&it.callee) => {
                self.index.inputs.extend(key.single_quasi().map(|key| (at, key.to_string())))
            }
            [Argument::Identifier(asset)] if self.is_input(&it.callee) => {
                self.visit_expression(&it.callee);
                return self.refer(asset, None, true);
            }
            _ => {}
        }
        walk::walk_call_expression(self, it);
    }
}

fn object_literal(expression: &Expression) -> Option<Object> {
    let Expression::ObjectExpression(object) = expression else { return None };
    let ObjectExpression { span, properties, .. } = &**object;
    let property = |entry: &ast::ObjectPropertyKind| Property {
        name: entry.as_property().and_then(|property| property.key.static_name()).map(Into::into),
        span: range(entry.span()),
        object: entry.as_property().and_then(|property| object_literal(&property.value)),
    };
    Some(Object { span: range(*span), properties: properties.iter().map(property).collect() })
}
