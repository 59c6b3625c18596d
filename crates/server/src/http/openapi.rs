//! What the OpenAPI document says of every route alike.

use serde_json::{Value, json};
use utoipa::PartialSchema;
use utoipa::openapi::OpenApi;

use crate::Problem;

pub fn finish(mut guarded: OpenApi, open: OpenApi) -> Value {
    let open_paths = Vec::from_iter(open.paths.paths.keys().cloned());
    guarded.merge(open);
    let mut document = json!(guarded);
    document["info"] = json!({"title": "chferry", "version": env!("CARGO_PKG_VERSION")});
    document["components"]["securitySchemes"] = json!({"token": {"type": "http", "scheme": "bearer"}});
    document["components"]["schemas"]["Problem"] = json!(Problem::schema());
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
