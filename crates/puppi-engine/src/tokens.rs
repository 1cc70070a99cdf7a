//! The tokens that the servers ask for: the project's own, and one for each named user.

use std::io::Write;

use chrono::Utc;
use puppi_catalog::TokenRecord;
use puppi_core::user::{User, UserRole};
use puppi_core::{Context, Digest, Error, Result};
use serde::Serialize;
use uuid::Uuid;

use crate::Project;

#[derive(Debug, Serialize)]
pub struct NewToken {
    #[serde(flatten)]
    pub record: TokenRecord,
    /// It is shown this once.
    pub token: String,
}

impl Project {
    /// The token that this project's servers ask for when none is set. It is made the first time.
    pub fn own_token(&self) -> Result<String> {
        let file = self.state_folder().join("token");
        let keep = || {
            crate::store::locations::prepare_state_folder(&self.state_folder())?;
            // Only its owner can read the draft. Of two servers that start at once, the first one's is kept.
            let mut draft = tempfile::NamedTempFile::new_in(self.state_folder())?;
            write!(draft, "{}", uuid::Uuid::new_v4().simple()).and_then(|()| draft.as_file().sync_all())?;
            draft
                .persist_noclobber(&file)
                .map(drop)
                .or_else(|error| if file.exists() { Ok(()) } else { Err(error.error) })?;
            std::fs::read_to_string(&file)
        };
        let token = std::fs::read_to_string(&file).or_else(|_| keep());
        match token.with_context(|| format!("cannot keep a token in {}", file.display()))?.trim() {
            "" => Err(Error::failed(format!("{} is empty", file.display())).hint("remove it, and a new token is made")),
            token => Ok(token.to_owned()),
        }
    }

    /// A token is random and long, so a quick digest keeps it as safe as a slow one would.
    pub async fn create_token(&self, name: &str, role: UserRole) -> Result<NewToken> {
        let (user, token) =
            (User::new(name, role)?, format!("puppi_{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple()));
        let record = TokenRecord {
            user,
            digest: Digest::of(&token).to_string(),
            created_at: Utc::now(),
            created_by: self.user().name.clone(),
        };
        let mut catalog = self.catalog().await?.write().await?;
        if !catalog.add_token(&record).await? {
            return Err(
                Error::failed(format!("{name} has a token already")).hint("revoke it first, or choose another name")
            );
        }
        catalog.commit("token").await.map(|()| NewToken { record, token })
    }

    pub async fn tokens(&self) -> Result<Vec<TokenRecord>> {
        let Some(mut catalog) = self.look().await? else { return Ok(Vec::new()) };
        catalog.tokens().await
    }

    pub async fn revoke_token(&self, name: &str) -> Result<TokenRecord> {
        let all = self.tokens().await?;
        let missing =
            || Error::not_found(format!("\"{name}\" has no token")).suggest(name, all.iter().map(|own| &own.user.name));
        let record = all.iter().find(|own| own.user.name == name).ok_or_else(missing)?;
        let mut catalog = self.catalog().await?.write().await?;
        catalog.remove_token(name).await?;
        catalog.commit("token").await.map(|()| record.clone())
    }

    /// Whose named token this is.
    pub async fn user_of(&self, token: &str) -> Result<Option<User>> {
        let Some(mut catalog) = self.look().await? else { return Ok(None) };
        catalog.user_of(Digest::of(token)).await
    }
}
