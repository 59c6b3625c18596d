//! A resource as the plugin protocol calls it.

use async_trait::async_trait;
use rmpv::Value;
use tf_provider::schema::Schema;
use tf_provider::{AttributePath, Diagnostics};

use chferry_api::client::Refusal;

use crate::resource::Resource;
use crate::values::Object;

/// A state, and the private state that this provider has no use for.
type Stored = (Value, ());

/// Shows a refusal at the attribute that it blames.
pub fn report<T>(diagnostics: &mut Diagnostics, outcome: Result<T, Refusal>) -> Option<T> {
    let tell = |Refusal { detail, field, hint, .. }| {
        let attribute = field.and_then(|field| Some(AttributePath::new(field.split(['.', '[']).next()?.to_owned())));
        diagnostics.error(detail, hint.unwrap_or_default(), attribute.unwrap_or_default());
    };
    outcome.map_err(tell).ok()
}

/// Calls to the server block.
fn run<T>(diagnostics: &mut Diagnostics, work: impl FnOnce() -> Result<T, Refusal>) -> Option<T> {
    report(diagnostics, tokio::task::block_in_place(work))
}

fn stored(state: Object) -> Stored {
    (state.into(), ())
}

#[async_trait]
impl tf_provider::Resource for Resource {
    type State<'a> = Value;
    type PrivateState<'a> = ();
    type ProviderMetaState<'a> = Value;

    fn schema(&self, _: &mut Diagnostics) -> Option<Schema> {
        Some(crate::schema::of_resource(&self.kind))
    }

    async fn read<'a>(&self, diagnostics: &mut Diagnostics, state: Value, (): (), _: Value) -> Option<Stored> {
        Some(run(diagnostics, || self.refresh(state.into()))?.map_or((Value::Nil, ()), stored))
    }

    async fn plan_create<'a>(&self, _: &mut Diagnostics, _: Value, config: Value, _: Value) -> Option<Stored> {
        Some(stored(self.plan_new(config.into())))
    }

    async fn plan_update<'a>(
        &self,
        diagnostics: &mut Diagnostics,
        prior: Value,
        _: Value,
        config: Value,
        (): (),
        _: Value,
    ) -> Option<(Value, (), Vec<AttributePath>)> {
        let (planned, replacing) = run(diagnostics, || self.plan_change(&prior.into(), config.into()))?;
        Some((planned.into(), (), replacing.into_iter().map(AttributePath::new).collect()))
    }

    async fn plan_destroy<'a>(&self, _: &mut Diagnostics, _: Value, (): (), _: Value) -> Option<()> {
        Some(())
    }

    async fn create<'a>(
        &self,
        diagnostics: &mut Diagnostics,
        planned: Value,
        config: Value,
        (): (),
        _: Value,
    ) -> Option<Stored> {
        run(diagnostics, || self.add(planned.into(), &config.into())).map(stored)
    }

    async fn update<'a>(
        &self,
        diagnostics: &mut Diagnostics,
        _: Value,
        planned: Value,
        config: Value,
        (): (),
        _: Value,
    ) -> Option<Stored> {
        run(diagnostics, || self.change(&config.into())).map(|()| (planned, ()))
    }

    async fn destroy<'a>(&self, diagnostics: &mut Diagnostics, state: Value, (): (), _: Value) -> Option<()> {
        run(diagnostics, || self.remove(&state.into()))
    }

    async fn import<'a>(&self, diagnostics: &mut Diagnostics, name: String) -> Option<Stored> {
        run(diagnostics, || self.adopt(&name)).map(stored)
    }
}
