//! Files that git ignores. People keep keys in them, so no deployment has a copy.

use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use oxc::allocator::Allocator;
use oxc::ast::ast::{Expression, ObjectProperty, VariableDeclarator};
use oxc::ast_visit::{Visit, walk};
use oxc::parser::Parser;
use oxc::span::SourceType;

/// By the `.gitignore` files above it, as far up as its repository or else the project's folder, and by git's own lists.
pub fn is_ignored(root: &Path, file: &Path) -> bool {
    let top = file.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(root);
    let own = file.ancestors().skip(1).take_while(|folder| folder.starts_with(top));
    let lists = own.map(|folder| Gitignore::new(folder.join(".gitignore")).0);
    let of_git = std::iter::once_with(|| {
        let mut excluded = GitignoreBuilder::new(top);
        excluded.add(top.join(".git/info/exclude"));
        [excluded.build().unwrap_or_else(|_| Gitignore::empty()), GitignoreBuilder::new(top).build_global().0]
    });
    let verdict = |list: Gitignore| {
        let found = list.matched_path_or_any_parents(file.strip_prefix(list.path()).ok()?, false);
        (!found.is_none()).then(|| found.is_ignore())
    };
    lists.chain(of_git.flatten()).find_map(verdict).unwrap_or(false)
}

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
