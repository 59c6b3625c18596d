//! Terraform's calls.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use bytes::Bytes;
use prost::{DecodeError, Message};

use chferry_api::catalog::Kind;
use chferry_api::client::{Client, DEFAULT_URL, Refusal};

use crate::messages::*;
use crate::resource::Resource;
use crate::schema;
use crate::values::{Object, decode, encode, has_unknown};

pub struct Provider {
    /// By their names in Terraform.
    kinds: BTreeMap<String, Kind>,
    /// Unset while the provider's own attributes are unknown.
    client: OnceLock<Client>,
}

impl Provider {
    pub fn new(kinds: Vec<Kind>) -> Self {
        let kinds = kinds.into_iter().map(|kind| (format!("chferry_{}", kind.noun()), kind)).collect();
        Self { kinds, client: OnceLock::new() }
    }

    /// The reply to one call; `None` if the provider has no such method. It blocks.
    pub fn call(&self, method: &str, request: Bytes) -> Result<Option<Vec<u8>>, DecodeError> {
        Ok(Some(match method {
            "GetProviderSchema" => self.schemas().encode_to_vec(),
            // Terraform checks the types, and the server all else.
            "ValidateProviderConfig" | "ValidateResourceConfig" | "StopProvider" => Vec::new(),
            "ConfigureProvider" => self.configure(Message::decode(request)?).encode_to_vec(),
            "UpgradeResourceState" => upgrade(Message::decode(request)?).encode_to_vec(),
            "ReadResource" => self.read(Message::decode(request)?).encode_to_vec(),
            "PlanResourceChange" => self.plan(Message::decode(request)?).encode_to_vec(),
            "ApplyResourceChange" => self.apply(Message::decode(request)?).encode_to_vec(),
            "ImportResourceState" => self.import(Message::decode(request)?).encode_to_vec(),
            _ => return Ok(None),
        }))
    }

    fn schemas(&self) -> SchemaResponse {
        let resource_schemas =
            self.kinds.iter().map(|(name, kind)| (name.clone(), schema::of_resource(kind))).collect();
        SchemaResponse { provider: Some(schema::of_provider()), resource_schemas }
    }

    fn configure(&self, request: ConfigureRequest) -> ConfigureResponse {
        let connected = decode(&request.config).and_then(|config| self.connect(&config.unwrap_or_default()));
        ConfigureResponse { diagnostics: split(connected).1 }
    }

    fn connect(&self, config: &Object) -> Result<(), Refusal> {
        if ["url", "token"].into_iter().any(|name| has_unknown(config.get(name))) {
            return Ok(());
        }
        let setting = |name, variable| config.text(name).map(str::to_owned).or_else(|| std::env::var(variable).ok());
        let url = setting("url", "CHFERRY_URL").unwrap_or_else(|| DEFAULT_URL.into());
        let token = setting("token", "CHFERRY_TOKEN");
        let token = token.ok_or_else(|| Refusal::local("there is no token", "set `token`, or CHFERRY_TOKEN"))?;
        let _ = self.client.set(Client::new(&url, &token)?);
        Ok(())
    }

    fn resource(&self, type_name: &str) -> Result<Resource<'_>, Refusal> {
        let unknown = || Refusal::local(format!("there is no resource {type_name}"), "use a later provider");
        Ok(Resource { kind: self.kinds.get(type_name).ok_or_else(unknown)?, client: self.client.get() })
    }

    fn read(&self, request: ReadRequest) -> StateResponse {
        let read = || self.resource(&request.type_name)?.refresh(decode(&request.current_state)?.unwrap_or_default());
        let (state, diagnostics) = split(read().map(encode));
        StateResponse { state: state.or(request.current_state), diagnostics }
    }

    fn plan(&self, request: ChangeRequest) -> PlanResponse {
        let plan = || {
            let resource = self.resource(&request.type_name)?;
            Ok(match (decode(&request.prior_state)?, decode(&request.config)?) {
                (_, None) => (None, Vec::new(), None),
                (None, Some(config)) => (Some(resource.plan_new(config)), Vec::new(), None),
                (Some(prior), Some(config)) => {
                    let (planned, replacing) = resource.plan_change(&prior, config)?;
                    let warning =
                        if replacing.is_empty() { None } else { resource.judge_replacement(&prior, &planned)? };
                    (Some(planned), replacing, warning)
                }
            })
        };
        let (plan, mut diagnostics) = split(plan());
        let (planned, replacing, warning) = plan.unwrap_or_default();
        diagnostics.extend(warning.map(|warning| diagnostic(WARNING, warning)));
        let requires_replace = replacing.iter().map(|field| path_to(field)).collect();
        PlanResponse { planned_state: Some(encode(planned)), requires_replace, diagnostics }
    }

    fn apply(&self, request: ChangeRequest) -> ApplyResponse {
        let apply = || {
            let (resource, config) = (self.resource(&request.type_name)?, decode(&request.config)?.unwrap_or_default());
            match (decode(&request.prior_state)?, decode(&request.next_state)?) {
                (None, Some(planned)) => resource.add(planned, &config).map(Some),
                (Some(_), Some(planned)) => resource.change(&config).map(|()| Some(planned)),
                (prior, None) => prior.iter().try_for_each(|prior| resource.remove(prior)).map(|()| None),
            }
        };
        let (state, diagnostics) = split(apply().map(encode));
        ApplyResponse { new_state: state.or(request.prior_state), diagnostics }
    }

    fn import(&self, ImportRequest { type_name, id }: ImportRequest) -> ImportResponse {
        let (state, diagnostics) = split(self.resource(&type_name).and_then(|resource| resource.adopt(&id)));
        let imported = state.map(|state| Imported { type_name, state: Some(encode(Some(state))) });
        ImportResponse { imported_resources: imported.into_iter().collect(), diagnostics }
    }
}

/// The schemas have had one version. Terraform reads an attribute that a stored state lacks as null.
fn upgrade(request: UpgradeRequest) -> StateResponse {
    let state = request.raw_state.map(|raw| DynamicValue { json: raw.json, ..DynamicValue::default() });
    StateResponse { state, diagnostics: Vec::new() }
}

fn split<T>(outcome: Result<T, Refusal>) -> (Option<T>, Vec<Diagnostic>) {
    match outcome {
        Ok(value) => (Some(value), Vec::new()),
        Err(refusal) => (None, vec![diagnostic(ERROR, refusal)]),
    }
}

/// It is shown at the attribute that it blames.
fn diagnostic(severity: i32, Refusal { detail, field, hint, .. }: Refusal) -> Diagnostic {
    Diagnostic { severity, summary: detail, detail: hint.unwrap_or_default(), attribute: field.as_deref().map(path_to) }
}

fn path_to(field: &str) -> AttributePath {
    AttributePath { steps: field.split(['.', '[']).take(1).map(|name| Step { attribute_name: name.into() }).collect() }
}
