//! `token`.

use puppi_core::Result;
use puppi_engine::{Project, Report, TokenRecord};

use crate::arguments::TokenAction;
use crate::terminal::Terminal;
use crate::terminal::table::table;
use crate::terminal::text::{bold, inline, moment};

pub async fn act(project: &Project, terminal: &Terminal, action: TokenAction) -> Result<()> {
    match action {
        TokenAction::Create { name, role } => {
            let made = project.create_token(&name, role.parse()?).await?;
            // Standard output has the token alone, for a script to keep.
            project.report(Report::Notice(&format!(
                "this is the token of {name}, with the role {role}; it cannot be shown again"
            )));
            terminal.show(&made, |made, page| page.line(&made.token))
        }
        TokenAction::List => terminal.show(&project.tokens().await?, |all, page| {
            let row = |own: &TokenRecord| {
                vec![inline(&own.user.name), own.user.role.to_string(), moment(own.created_at), inline(&own.created_by)]
            };
            match all.is_empty() {
                true => page.line("Nobody has a token yet. `puppi token create NAME` makes one."),
                false => page.line(table(&["NAME", "ROLE", "CREATED", "BY"], &[], all.iter().map(row))),
            }
        }),
        TokenAction::Revoke { name } => terminal.show(&project.revoke_token(&name).await?, |_, page| {
            page.line(bold(format!("Revoked the token of {}.", inline(&name))))
        }),
    }
}
