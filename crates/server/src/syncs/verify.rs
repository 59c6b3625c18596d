//! Comparing a sync's tables with its source, beside whatever run is under way.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use utoipa_axum::routes;

use chferry_api::sync::{Sync, Verify};
use chferry_pipeline::{Verdict, VerifySpec};

use super::Ends;
use crate::http::body::JsonBody;
use crate::probes::look;
use crate::{App, Reply, Routes, scheduler};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(verify_sync))
}

/// Compare the tables with the source, row by row, and mend them if asked. It ends if the caller hangs up
#[utoipa::path(post, path = "/api/v1/syncs/{name}/verify", tag = "syncs", params(("name" = String, Path)),
    request_body = Option<Verify>, responses((status = 200, description = "As from `chferry verify --json`", body = Object)))]
async fn verify_sync(
    State(app): State<Arc<App>>,
    Path(name): Path<String>,
    JsonBody(Verify { streams, repair, replace }): JsonBody<Verify>,
) -> Reply<Json<Verdict>> {
    look(app, move |app, context| {
        let sync: Sync = app.find(&name)?;
        let verdict = scheduler::with_memory(app, &context.stop, |memory| {
            let Ends { mut source, spec, destination, .. } = app.ends_of(&sync)?;
            let mut spec = VerifySpec { repair, replace, memory: Some(memory), ..VerifySpec::from(&spec) };
            if !streams.is_empty() {
                spec.choices.streams = streams;
            }
            chferry_pipeline::verify(&mut *source, &spec, &destination, context)
        });
        Ok(verdict.map_err(|error| app.options.reword(error))?)
    })
    .await
}
