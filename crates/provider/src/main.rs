//! The Terraform provider `chferry/chferry`.
//!
//! It names no field of any resource: `resources.json`, which a test writes from the server's OpenAPI document, has
//! them. `schema` shows them to Terraform, `values` converts them, and `resource` plans and applies.

mod messages;
mod provider;
mod resource;
mod schema;
mod transport;
mod values;

use provider::Provider;

#[tokio::main(flavor = "current_thread")]
async fn main() -> transport::Outcome<()> {
    if std::env::var_os("TF_PLUGIN_MAGIC_COOKIE").is_none() {
        return Err("this is a plugin, which Terraform or OpenTofu starts; see docs/terraform.md".into());
    }
    transport::serve(Provider::new(serde_json::from_str(include_str!("../resources.json"))?)).await
}
