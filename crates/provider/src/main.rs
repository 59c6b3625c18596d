//! The Terraform provider `chferry/chferry`.
//!
//! It names no field of any resource: `resources.json`, which a test writes from the server's OpenAPI document, has
//! them. `schema` shows them to Terraform, `values` converts them, and `resource` plans and applies.

mod plugin;
mod resource;
mod schema;
mod values;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use rmpv::Value;
use tf_provider::schema::Schema;
use tf_provider::{Diagnostics, DynamicResource};

use chferry_api::catalog::Kind;
use chferry_api::client::{Client, DEFAULT_URL, Refusal};

use plugin::report;
use resource::Resource;
use values::Object;

#[derive(Default)]
struct Provider {
    /// Unset while the provider's own attributes are unknown.
    client: Arc<OnceLock<Client>>,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    if std::env::var_os("TF_PLUGIN_MAGIC_COOKIE").is_none() {
        return Err("this is a plugin, which Terraform or OpenTofu starts; see docs/terraform.md".into());
    }
    Ok(tf_provider::serve("chferry", Provider::default()).await?)
}

#[async_trait]
impl tf_provider::Provider for Provider {
    type Config<'a> = Value;
    type MetaState<'a> = Value;

    fn schema(&self, _: &mut Diagnostics) -> Option<Schema> {
        Some(schema::of_provider())
    }

    async fn configure<'a>(&self, diagnostics: &mut Diagnostics, _: String, config: Value) -> Option<()> {
        report(diagnostics, self.connect(&config.into()))
    }

    fn get_resources(&self, _: &mut Diagnostics) -> Option<HashMap<String, Box<dyn DynamicResource>>> {
        let kinds: Vec<Kind> = serde_json::from_str(include_str!("../resources.json")).ok()?;
        let entry =
            |kind: Kind| (kind.noun().to_owned(), Box::new(Resource { kind, client: self.client.clone() }) as _);
        Some(kinds.into_iter().map(entry).collect())
    }
}

impl Provider {
    fn connect(&self, config: &Object) -> Result<(), Refusal> {
        if ["url", "token"].into_iter().any(|name| values::has_unknown(config.get(name))) {
            return Ok(());
        }
        let setting = |name, variable| config.text(name).map(str::to_owned).or_else(|| std::env::var(variable).ok());
        let url = setting("url", "CHFERRY_URL").unwrap_or_else(|| DEFAULT_URL.into());
        let token = setting("token", "CHFERRY_TOKEN");
        let token = token.ok_or_else(|| Refusal::local("there is no token", "set `token`, or CHFERRY_TOKEN"))?;
        let _ = self.client.set(Client::new(&url, &token)?);
        Ok(())
    }
}
