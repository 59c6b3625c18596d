//! The Data Pools that Propel makes for Airbyte's streams.

use chferry_core::{Nuance, Palette, Scalar};

use super::{Design, Filling, Names, plain};

const RAW_ID: &str = "_airbyte_raw_id";
const EXTRACTED_AT: &str = "_airbyte_extracted_at";

pub(super) const DESIGN: Design = Design {
    columns: &[
        ("_propel_received_at", "DateTime64(3, 'UTC')", Filling::ReceivedAt),
        ("_propel_payload", "String", Filling::Payload),
        (RAW_ID, "String", Filling::RawId),
        (EXTRACTED_AT, "DateTime64(3, 'UTC')", Filling::ExtractedAt),
    ],
    rescued_where: None,
    palette: Some(&Palette {
        fraction: Scalar::Float64,
        exceptions: &[
            (Nuance::Untyped, Scalar::String),
            (Nuance::Zoneless, Scalar::String),
            (Nuance::WholeNumber, Scalar::Float64),
        ],
        quotes_unions: false,
    }),
    states_zone: true,
    names: Names { namespace_databases: false, unspoken_namespaces: &[""], ..plain::NAMES },
    sort_key: &[RAW_ID, EXTRACTED_AT],
    fallback_version: Some(EXTRACTED_AT),
    adds_new_fields: false,
};
