//! The named users of the servers. Only a digest of each token is kept.

use puppi_core::user::User;
use puppi_core::{Digest, Result, Timestamp};
use serde::Serialize;

use crate::Transaction;
use crate::statement::query;
use crate::transaction::{moment, spelt};

#[derive(Debug, Clone, Serialize)]
pub struct TokenRecord {
    #[serde(flatten)]
    pub user: User,
    #[serde(skip)]
    pub digest: String,
    pub created_at: Timestamp,
    pub created_by: String,
}

impl Transaction {
    /// `false` if the name is taken.
    pub async fn add_token(&mut self, token: &TokenRecord) -> Result<bool> {
        let insert = query(
            "insert into tokens (name, role, digest, created_at, created_by) values ($1, $2, $3, $4, $5) on conflict do nothing",
        );
        let insert = insert.bind(&token.user.name).bind(token.user.role.name()).bind(&token.digest);
        self.changes(insert.bind(spelt(token.created_at)).bind(&token.created_by)).await
    }

    pub async fn remove_token(&mut self, name: &str) -> Result<()> {
        self.execute(query("delete from tokens where name = $1").bind(name)).await
    }

    pub async fn tokens(&mut self) -> Result<Vec<TokenRecord>> {
        let record = |(name, role, digest, at, created_by): (String, String, String, String, String)| {
            Ok(TokenRecord { user: User { name, role: role.parse()? }, digest, created_at: moment(&at)?, created_by })
        };
        let rows =
            self.all(query("select name, role, digest, created_at, created_by from tokens order by name")).await?;
        rows.into_iter().map(record).collect()
    }

    pub async fn user_of(&mut self, token: Digest) -> Result<Option<User>> {
        let found =
            self.first(query("select name, role from tokens where digest = $1").bind(token.to_string())).await?;
        found.map(|(name, role): (String, String)| Ok(User { name, role: role.parse()? })).transpose()
    }
}
