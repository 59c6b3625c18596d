//! One kind of resource. What has changed is always the server's to say: it alone knows the secrets and the defaults.

use rmpv::Value;
use serde_json::Value as Json;

use chferry_api::FIXED_FIELD;
use chferry_api::catalog::Kind;
use chferry_api::client::{Client, Refusal};

use crate::schema::{DROP_DATA, ID, has_tables};
use crate::values::{Object, from_json, from_reply, has_unknown, may_stand_for, unknown};

type Result<T> = std::result::Result<T, Refusal>;

pub struct Resource<'a> {
    pub kind: &'a Kind,
    pub client: Option<&'a Client>,
}

impl Resource<'_> {
    fn client(&self) -> Result<&Client> {
        let unknown =
            || Refusal::local("the provider's `url` or `token` is not known yet", "apply what gives it first");
        self.client.ok_or_else(unknown)
    }

    fn document(&self, object: &Object) -> Json {
        object.document(&self.kind.fields)
    }

    /// The fields in which the stored resource differs from `object`.
    fn differences(&self, name: &str, object: &Object) -> Result<Vec<String>> {
        Ok(self.client()?.plan(&self.kind.name, name, &self.document(object))?.changed)
    }

    /// The state as the server has it now; `None` if the resource is gone.
    pub fn refresh(&self, mut state: Object) -> Result<Option<Object>> {
        let name = name_of(&state).to_owned();
        let Some(reply) = self.client()?.get(&self.kind.name, &name)? else { return Ok(None) };
        let drifted = match self.differences(&name, &state) {
            Ok(drifted) => Some(drifted),
            // It was made anew, and cannot be edited into what the state says.
            Err(refusal) if matches!(refusal.status, 409 | 422) => None,
            Err(refusal) => return Err(refusal),
        };
        for field in self.kind.fields.iter().filter(|field| drifted.as_ref().is_none_or(|it| it.contains(&field.name)))
        {
            state.set(&field.name, from_reply(&reply, field));
        }
        for output in self.kind.outputs.iter().filter(|output| !reply[&output.name].is_null()) {
            state.set(&output.name, from_reply(&reply, output));
        }
        Ok(Some(state))
    }

    pub fn adopt(&self, name: &str) -> Result<Object> {
        let missing = || Refusal::local(format!("there is no {} `{name}`", self.kind.noun()), "import it by its name");
        let reply = self.client()?.get(&self.kind.name, name)?.ok_or_else(missing)?;
        let mut state = Object::default();
        self.kind.fields.iter().for_each(|field| state.set(&field.name, from_reply(&reply, field)));
        if has_tables(self.kind) {
            state.set(DROP_DATA, Value::Nil);
        }
        Ok(self.with_outputs(state, &reply))
    }

    pub fn plan_new(&self, mut config: Object) -> Object {
        for field in &self.kind.fields {
            if config.get(&field.name).is_nil() {
                config.set(&field.name, from_json(&field.default, &field.shape));
            }
        }
        self.kind.outputs.iter().for_each(|output| config.set(&output.name, unknown()));
        config.set(ID, config.get("name").clone());
        config
    }

    /// The planned state, and the fields that force a replacement.
    pub fn plan_change(&self, prior: &Object, config: Object) -> Result<(Object, Vec<String>)> {
        let mut planned = self.plan_new(config.clone());
        let mut known = config.clone();
        let mut replacing = Vec::new();
        for field in self.kind.fields.iter().filter(|field| has_unknown(config.get(&field.name))) {
            known.set(&field.name, prior.get(&field.name).clone());
            replacing
                .extend((field.name == "name" || self.kind.fixed.contains(&field.name)).then(|| field.name.clone()));
        }
        let changed = match self.differences(name_of(prior), &known) {
            Ok(changed) => changed,
            Err(refusal) if refusal.r#type == FIXED_FIELD => return Ok((planned, refusal.field.into_iter().collect())),
            Err(refusal) => return Err(refusal),
        };
        // Where the server sees no change there is none, though an imported secret is blank in the state.
        for field in self.kind.fields.iter().filter(|field| !changed.contains(&field.name)) {
            let (before, given) = (prior.get(&field.name), config.get(&field.name));
            if given.is_nil() || (!has_unknown(given) && may_stand_for(before, given, &field.shape)) {
                planned.set(&field.name, before.clone());
            }
        }
        self.kind.outputs.iter().for_each(|output| planned.set(&output.name, prior.get(&output.name).clone()));
        Ok((planned, replacing))
    }

    /// Terraform destroys by the old state, and tells nothing of the new configuration then. So a replacement that would
    /// drop tables against that is refused. One that keeps them gets a warning.
    pub fn judge_replacement(&self, prior: &Object, planned: &Object) -> Result<Option<Refusal>> {
        let first = "apply the change of `drop_data` by itself first";
        let blame = |detail: &str, hint| Refusal { field: Some(DROP_DATA.into()), ..Refusal::local(detail, hint) };
        match (drops_data(prior), drops_data(planned)) {
            (true, false) => Err(blame("this replacement would drop tables, since `drop_data` is still set", first)),
            (false, true) => {
                Ok(Some(blame("this replacement keeps its tables, since `drop_data` is not set yet", first)))
            }
            (false, false) if has_tables(self.kind) => Ok(Some(Refusal::local(
                format!("the {} `{}` is replaced, and its tables stay", self.kind.noun(), name_of(prior)),
                "If the new one does not fit them, it fails after the old one is gone. Give it another table, or apply \
                 `drop_data = true` first.",
            ))),
            _ => Ok(None),
        }
    }

    pub fn add(&self, planned: Object, config: &Object) -> Result<Object> {
        let reply = self.client()?.create(&self.kind.name, &self.document(config))?;
        Ok(self.with_outputs(planned, &reply))
    }

    pub fn change(&self, config: &Object) -> Result<()> {
        self.client()?.put(&self.kind.name, name_of(config), &self.document(config)).map(drop)
    }

    pub fn remove(&self, state: &Object) -> Result<()> {
        self.client()?.delete(&self.kind.name, name_of(state), drops_data(state))
    }

    fn with_outputs(&self, mut state: Object, reply: &Json) -> Object {
        for output in &self.kind.outputs {
            state.set(&output.name, from_json(&reply[&output.name], &output.shape));
        }
        state.set(ID, state.get("name").clone());
        state
    }
}

fn drops_data(object: &Object) -> bool {
    object.get(DROP_DATA).as_bool() == Some(true)
}

fn name_of(object: &Object) -> &str {
    object.text("name").unwrap_or_default()
}
