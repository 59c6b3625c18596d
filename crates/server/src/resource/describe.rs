//! A kind of resource in the OpenAPI document.

use serde_json::json;
use utoipa::ToSchema;
use utoipa::openapi::path::{HttpMethod, OperationBuilder, Parameter, ParameterBuilder, ParameterIn};
use utoipa::openapi::request_body::RequestBodyBuilder;
use utoipa::openapi::schema::{AllOfBuilder, OneOfBuilder};
use utoipa::openapi::{
    Array, ComponentsBuilder, Content, Object, OpenApi, Ref, RefOr, Required, Response, ResponseBuilder, Schema, Type,
};

use chferry_api::Change;
use chferry_api::catalog::Facts;

use super::{Resource, noun};

const JSON: &str = "application/json";

/// Besides its own schema, a resource has one for a `PATCH` and one for a reply, in which no field is required.
pub fn document<R: Resource>() -> OpenApi {
    let (kind, noun, name) = (R::KIND, noun(R::KIND), R::name());
    let [patch_name, reply_name] = ["Patch", "Reply"].map(|use_| format!("{name}{use_}"));
    let mut patch = R::schema();
    if let RefOr::T(Schema::Object(object)) = &mut patch {
        object.required.clear();
    }
    let mut whole = R::schema();
    if let RefOr::T(Schema::Object(object)) = &mut whole {
        let texts = |texts: &[&str]| texts.iter().map(|&text| text.into()).collect();
        let facts = json!(Facts {
            kind: kind.into(),
            status: R::Status::name().into(),
            secrets: texts(R::SECRETS),
            fixed: texts(R::FIXED),
            references: R::REFERENCES.iter().map(|&(field, kind)| (field.into(), kind.into())).collect(),
        });
        object.extensions = Some([("x-resource", facts)].into_iter().collect());
    }
    let mut shown = patch.clone();
    if let RefOr::T(Schema::Object(object)) = &mut shown {
        object.additional_properties = None;
    }
    let reply = AllOfBuilder::new().item(shown).item(Ref::from_schema_name(R::Status::name()));
    let mut parts = Vec::new();
    R::schemas(&mut parts);
    R::Status::schemas(&mut parts);
    let components = ComponentsBuilder::new()
        .schemas_from_iter(parts)
        .schema(name.clone(), whole)
        .schema_from::<R::Status>()
        .schema_from::<Change>()
        .schema(&patch_name, patch)
        .schema(&reply_name, reply);

    let operation = |verb: &str, summary: String| {
        OperationBuilder::new().tag(kind).operation_id(Some(format!("{verb}_{noun}"))).summary(Some(summary))
    };
    let named = |verb, summary| {
        let name = ParameterBuilder::new().name("name").parameter_in(ParameterIn::Path).required(Required::True);
        operation(verb, summary).parameter(name.schema(Some(Object::with_type(Type::String))))
    };
    let body = |schema: &str| {
        let content = Content::new(Some(Ref::from_schema_name(schema)));
        Some(RequestBodyBuilder::new().content(JSON, content).required(Some(Required::True)).build())
    };
    let one = || Ref::from_schema_name(&reply_name);
    let planned = OneOfBuilder::new().item(one()).item(Ref::from_schema_name(Change::name()));
    let (all, each) = (format!("/api/v1/{kind}"), format!("/api/v1/{kind}/{{name}}"));
    let operations = [
        (&all, HttpMethod::Get, operation("list", format!("List the {kind}")).response("200", json(Array::new(one())))),
        (
            &all,
            HttpMethod::Post,
            operation("create", format!("Create a {noun}")).request_body(body(&name)).response("201", json(one())),
        ),
        (&each, HttpMethod::Get, named("get", format!("Read a {noun}")).response("200", json(one()))),
        (
            &each,
            HttpMethod::Patch,
            named("edit", "Change the given fields; null resets one".into())
                .request_body(body(&patch_name))
                .response("200", json(one())),
        ),
        (
            &each,
            HttpMethod::Put,
            named("replace", format!("Create a {noun}, or replace all its fields"))
                .parameter(switch("dry_run", "Change nothing, and say what would change"))
                .request_body(body(&name))
                .response("200", json(Schema::from(planned)))
                .response("201", json(one())),
        ),
        (
            &each,
            HttpMethod::Delete,
            named("delete", format!("Delete a {noun}"))
                .parameter(switch("drop_data", "Also drop its tables"))
                .parameter(switch("force", "Delete it even if what it holds elsewhere cannot be freed"))
                .response("204", Response::new("Deleted")),
        ),
    ];
    let mut document = OpenApi::default();
    document.components = Some(components.build());
    for (path, method, operation) in operations {
        document.paths.add_path_operation(path, vec![method], operation);
    }
    document
}

fn json(schema: impl Into<RefOr<Schema>>) -> Response {
    ResponseBuilder::new().description("Done").content(JSON, Content::new(Some(schema))).build()
}

fn switch(name: &str, description: &str) -> Parameter {
    let parameter = ParameterBuilder::new().name(name).parameter_in(ParameterIn::Query).description(Some(description));
    parameter.schema(Some(Object::with_type(Type::Boolean))).build()
}
