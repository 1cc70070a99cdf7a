//! The strings in a module that git ignores, any of which may be a secret.

use std::path::Path;

use oxc::allocator::Allocator;
use oxc::ast::ast::{Expression, ObjectProperty, VariableDeclarator};
use oxc::ast_visit::{Visit, walk};
use oxc::parser::Parser;
use oxc::span::SourceType;

/// Each string that a module or a JSON file gives a name to, with that name.
pub fn named_strings(file: &Path) -> Vec<(String, String)> {
    let text = std::fs::read_to_string(file).unwrap_or_default();
    let text = if file.extension().is_some_and(|extension| extension == "json") { format!("({text})") } else { text };
    let (allocator, mut found) = (Allocator::default(), Named::default());
    found.visit_program(&Parser::new(&allocator, &text, SourceType::ts()).parse().program);
    found.0
}

#[derive(Default)]
struct Named(Vec<(String, String)>);

impl Named {
    fn add(&mut self, name: Option<impl ToString>, value: Option<&Expression>) {
        if let (Some(name), Some(Expression::StringLiteral(text))) = (name, value.map(Expression::get_inner_expression))
        {
            self.0.push((name.to_string(), text.value.to_string()));
        }
    }
}

impl<'a> Visit<'a> for Named {
    fn visit_object_property(&mut self, it: &ObjectProperty<'a>) {
        self.add(it.key.static_name(), Some(&it.value));
        walk::walk_object_property(self, it);
    }

    fn visit_variable_declarator(&mut self, it: &VariableDeclarator<'a>) {
        self.add(it.id.get_identifier_name(), it.init.as_ref());
        walk::walk_variable_declarator(self, it);
    }
}
