//! Bearer tokens. Only their digests are kept.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::RwLock;

use chferry_api::token::{Scope, Token, TokenStatus};
use chferry_core::Result;

use crate::resource::Resource;
use crate::store::cipher::{digest, kept_secret, random_secret};
use crate::{App, Reply};

const DIGESTS: &str = "token_digests";

#[derive(Default)]
pub struct Known {
    /// By digest, so the time of a lookup tells nothing of a token.
    scopes: RwLock<HashMap<String, Scope>>,
}

/// Where the first admin token comes from. It is no resource, so it cannot be deleted by mistake.
pub enum FirstToken {
    Given,
    Kept { token: String, path: PathBuf, is_new: bool },
}

impl Known {
    pub fn scope_of(&self, token: &str) -> Option<Scope> {
        self.scopes.read().get(&digest(token)).copied()
    }
}

pub fn load(app: &App) -> Result<FirstToken> {
    let mut scopes = app.tokens.scopes.write();
    for token in app.all::<Token>()? {
        scopes.extend(app.store.get(DIGESTS, &token.name)?.map(|digest| (digest, token.scope)));
    }
    if let Some(token) = &app.settings.admin_token {
        scopes.insert(digest(token.trim()), Scope::Admin);
        return Ok(FirstToken::Given);
    }
    let path = app.store.folder.join("admin-token");
    let (token, is_new) = kept_secret(&path, generate)?;
    scopes.extend((!token.is_empty()).then(|| (digest(&token), Scope::Admin)));
    Ok(FirstToken::Kept { token, path, is_new })
}

fn generate() -> String {
    format!("chf_{}", random_secret())
}

impl Resource for Token {
    const KIND: &str = "tokens";
    type Status = TokenStatus;

    fn saving(&mut self, old: Option<&Self>, app: &Arc<App>) -> Reply<()> {
        if old.is_none() {
            let token = generate();
            app.store.put(DIGESTS, &self.name, &digest(&token))?;
            self.unshown = Some(token);
        }
        Ok(())
    }

    fn saved(&self, _: Option<&Self>, app: &Arc<App>) -> Reply<()> {
        let digest = app.store.get(DIGESTS, &self.name)?;
        app.tokens.scopes.write().extend(digest.map(|digest| (digest, self.scope)));
        Ok(())
    }

    fn deleting(&self, _: bool, app: &Arc<App>) -> Reply<()> {
        if let Some(digest) = app.store.get::<String>(DIGESTS, &self.name)? {
            app.tokens.scopes.write().remove(&digest);
        }
        app.store.remove(DIGESTS, &self.name)
    }

    fn status(&self, _: &App, _: &str) -> Reply<TokenStatus> {
        Ok(TokenStatus { token: self.unshown.clone() })
    }
}
