//! What the OpenAPI document says of every route alike.

use serde_json::{Value, json};
use utoipa::PartialSchema;
use utoipa::openapi::OpenApi;

use crate::Problem;
use crate::syncs::Options;

/// The schemas that take the options of `chferry sync` besides their own fields.
const WITH_OPTIONS: [&str; 4] = ["Sync", "SyncPatch", "SyncReply/allOf/0", "Probe"];

pub fn finish(mut guarded: OpenApi, open: OpenApi, options: &Options) -> Value {
    let open_paths = Vec::from_iter(open.paths.paths.keys().cloned());
    guarded.merge(open);
    let mut document = json!(guarded);
    document["info"] = json!({"title": "chferry", "version": env!("CARGO_PKG_VERSION")});
    document["components"]["securitySchemes"] = json!({"token": {"type": "http", "scheme": "bearer"}});
    document["components"]["schemas"]["Problem"] = json!(Problem::schema());
    for name in WITH_OPTIONS {
        let fields = document.pointer_mut(&format!("/components/schemas/{name}/properties"));
        fields.and_then(Value::as_object_mut).expect("it is an object's schema").extend(options.properties());
    }
    let refusal = json!({
        "description": "A refusal",
        "content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}},
    });
    let paths = document["paths"].as_object_mut().into_iter().flatten();
    for (_, methods) in paths.filter(|(path, _)| !open_paths.contains(path)) {
        for (_, operation) in methods.as_object_mut().into_iter().flatten() {
            operation["security"] = json!([{"token": []}]);
            operation["responses"]["default"] = refusal.clone();
        }
    }
    document
}
