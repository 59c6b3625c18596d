//! Bearer tokens. Only their digests are kept.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::{Extension, Json};
use parking_lot::RwLock;
use utoipa_axum::routes;

use chferry_api::token::{Caller, Scope, Token, TokenStatus};
use chferry_core::Result;

use crate::resource::{self, Resource};
use crate::store::cipher::{digest, kept_secret, random_secret};
use crate::{App, Reply, Routes, store};

const DIGESTS: &str = "token_digests";
const FIRST: Caller = Caller { name: None, scope: Scope::Admin };

#[derive(Default)]
pub struct Known {
    /// By digest, so the time of a lookup tells nothing of a token.
    callers: RwLock<HashMap<String, Caller>>,
}

/// Where the first admin token comes from. It is no resource, so it cannot be deleted by mistake.
pub enum FirstToken {
    Given,
    Kept { token: String, path: PathBuf, is_new: bool },
}

impl Known {
    pub fn caller(&self, token: &str) -> Option<Caller> {
        self.callers.read().get(&digest(token)).cloned()
    }
}

pub fn load(app: &App) -> Result<FirstToken> {
    let mut callers = app.tokens.callers.write();
    for token in app.all::<Token>()? {
        callers.extend(app.store.get(DIGESTS, &token.name)?.map(|digest| (digest, caller_with(&token))));
    }
    if let Some(token) = &app.settings.admin_token {
        callers.insert(digest(token.trim()), FIRST);
        return Ok(FirstToken::Given);
    }
    let path = admin_token_path(&app.settings.destination.data_dir);
    let (token, is_new) = kept_secret(&path, generate)?;
    callers.extend((!token.is_empty()).then(|| (digest(&token), FIRST)));
    Ok(FirstToken::Kept { token, path, is_new })
}

pub fn admin_token_path(data_dir: &Path) -> PathBuf {
    store::folder_in(data_dir).join("admin-token")
}

pub fn routes() -> Routes {
    resource::routes::<Token>().routes(routes!(get_caller))
}

/// The token that this request came with
#[utoipa::path(get, path = "/api/v1/caller", tag = "tokens",
    responses((status = 200, description = "Its name and scope", body = Caller)))]
async fn get_caller(Extension(caller): Extension<Caller>) -> Json<Caller> {
    Json(caller)
}

fn caller_with(token: &Token) -> Caller {
    Caller { name: Some(token.name.clone()), scope: token.scope }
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
        app.tokens.callers.write().extend(digest.map(|digest| (digest, caller_with(self))));
        Ok(())
    }

    fn deleting(&self, _: bool, app: &Arc<App>) -> Reply<()> {
        if let Some(digest) = app.store.get::<String>(DIGESTS, &self.name)? {
            app.tokens.callers.write().remove(&digest);
        }
        app.store.remove(DIGESTS, &self.name)
    }

    fn status(&self, _: &App, _: &str) -> Reply<TokenStatus> {
        Ok(TokenStatus { token: self.unshown.clone() })
    }
}
