//! The messages of Terraform's plugin protocol 6, with the fields that this provider uses. The tags are the protocol's.

use std::collections::BTreeMap;

macro_rules! messages {
    ($($(#[$doc:meta])* $name:ident { $($tag:literal $field:ident: $type:ty = ($($kind:tt)*),)* })*) => {
        $($(#[$doc])*
        #[derive(Clone, PartialEq, prost::Message)]
        pub struct $name {
            $(#[prost($($kind)*, tag = $tag)] pub $field: $type,)*
        })*
    };
}

pub const ERROR: i32 = 1;
pub const WARNING: i32 = 2;
pub const NESTED_SINGLE: i32 = 1;
pub const NESTED_LIST: i32 = 2;

messages! {
    DynamicValue {
        1 msgpack: Vec<u8> = (bytes = "vec"),
        2 json: Vec<u8> = (bytes = "vec"),
    }
    Diagnostic {
        1 severity: i32 = (int32),
        2 summary: String = (string),
        3 detail: String = (string),
        4 attribute: Option<AttributePath> = (message),
    }
    AttributePath {
        1 steps: Vec<Step> = (message, repeated),
    }
    Step {
        1 attribute_name: String = (string),
    }

    Schema {
        1 version: i64 = (int64),
        2 block: Option<Block> = (message),
    }
    Block {
        2 attributes: Vec<Attribute> = (message, repeated),
        4 description: String = (string),
    }
    /// It has a `type` or a `nested_type`.
    Attribute {
        1 name: String = (string),
        2 r#type: Vec<u8> = (bytes = "vec"),
        3 description: String = (string),
        4 required: bool = (bool),
        5 optional: bool = (bool),
        6 computed: bool = (bool),
        7 sensitive: bool = (bool),
        10 nested_type: Option<NestedType> = (message),
    }
    NestedType {
        1 attributes: Vec<Attribute> = (message, repeated),
        3 nesting: i32 = (int32),
    }
    SchemaResponse {
        1 provider: Option<Schema> = (message),
        2 resource_schemas: BTreeMap<String, Schema> = (btree_map = "string, message"),
    }

    ConfigureRequest {
        2 config: Option<DynamicValue> = (message),
    }
    ConfigureResponse {
        1 diagnostics: Vec<Diagnostic> = (message, repeated),
    }
    UpgradeRequest {
        3 raw_state: Option<RawState> = (message),
    }
    RawState {
        1 json: Vec<u8> = (bytes = "vec"),
    }
    ReadRequest {
        1 type_name: String = (string),
        2 current_state: Option<DynamicValue> = (message),
    }
    /// For a read, and for an upgrade.
    StateResponse {
        1 state: Option<DynamicValue> = (message),
        2 diagnostics: Vec<Diagnostic> = (message, repeated),
    }
    /// For a plan, and for an apply.
    ChangeRequest {
        1 type_name: String = (string),
        2 prior_state: Option<DynamicValue> = (message),
        3 next_state: Option<DynamicValue> = (message),
        4 config: Option<DynamicValue> = (message),
    }
    PlanResponse {
        1 planned_state: Option<DynamicValue> = (message),
        2 requires_replace: Vec<AttributePath> = (message, repeated),
        4 diagnostics: Vec<Diagnostic> = (message, repeated),
    }
    ApplyResponse {
        1 new_state: Option<DynamicValue> = (message),
        3 diagnostics: Vec<Diagnostic> = (message, repeated),
    }
    ImportRequest {
        1 type_name: String = (string),
        2 id: String = (string),
    }
    ImportResponse {
        1 imported_resources: Vec<Imported> = (message, repeated),
        2 diagnostics: Vec<Diagnostic> = (message, repeated),
    }
    Imported {
        1 type_name: String = (string),
        2 state: Option<DynamicValue> = (message),
    }
}
