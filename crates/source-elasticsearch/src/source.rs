//! The source as the pipeline sees it.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use chferry_core::source::{Checkpoint, Output, ReadPlan, Source, Stream};
use chferry_core::{Context, Explain, Result};

use crate::address::Address;
use crate::api::{Api, Http, PATIENCE};
use crate::catalog::{self, Catalog};
use crate::options::parse_query;
use crate::read::{LISTING_PERIOD, Reading};
use crate::search::Product;
use crate::{ElasticsearchOptions, Secrets};

pub struct ElasticsearchSource {
    http: Arc<Http>,
    query: Option<Value>,
    query_is_given: bool,
    product: Option<Product>,
    catalog: Catalog,
    has_new_streams: bool,
}

impl ElasticsearchSource {
    pub fn accepts(url: &str) -> bool {
        Address::accepts(url)
    }

    pub fn new(url: &str, options: ElasticsearchOptions, secrets: Secrets) -> Result<Self> {
        Ok(Self {
            http: Arc::new(Http::new(Address::parse(url, secrets)?, options.ca_cert.as_deref())?),
            query: parse_query(options.query.as_deref().unwrap_or_default())?,
            query_is_given: options.query.is_some(),
            product: None,
            catalog: Catalog::default(),
            has_new_streams: false,
        })
    }
}

impl Source for ElasticsearchSource {
    /// A cluster stays the same one when it gains TLS, or is called by the other product's name.
    fn address(&self) -> String {
        format!("elasticsearch://{}", self.http.base().split_once("://").unwrap_or_default().1)
    }

    fn recall(&mut self, memory: &Value) {
        if !self.query_is_given {
            self.query = memory.get("query").cloned();
        }
    }

    fn memory(&self) -> Value {
        self.query.as_ref().map_or(Value::Null, |query| json!({"query": query}))
    }

    fn discover(&mut self, context: &Context) -> Result<Vec<Stream>> {
        let (api, base) = (Api::new(&self.http, context, PATIENCE), self.http.base());
        if self.product.is_none() {
            self.product = Some(Product::identify(&api).explain(|| format!("cannot use the cluster at {base}"))?);
        }
        let streams;
        (self.catalog, streams) = Catalog::discover(&api).explain(|| format!("cannot list the indices at {base}"))?;
        Ok(streams)
    }

    fn read(&mut self, plan: &ReadPlan, output: &dyn Output, context: &Context) -> Result<()> {
        let api = Api::new(&self.http, context, if plan.follow { Duration::MAX } else { PATIENCE });
        let product = self.product.unwrap_or_default();
        let read = Reading::new(&api, &self.catalog, product, self.query.as_ref(), plan, output).run();
        if !plan.follow {
            return read;
        }
        // An index that retention deletes in the middle of a look is no reason to stop following the others.
        let has_changed =
            || catalog::list(&Api::new(&self.http, context, PATIENCE)).is_ok_and(|now| now != self.catalog.listing);
        self.has_new_streams = !context.stop.is_requested() && (read.is_ok() || has_changed());
        let read = if self.has_new_streams { await_streams(&self.http, output, context) } else { read };
        if context.stop.is_requested() { Ok(()) } else { read }
    }

    fn has_new_streams(&self) -> bool {
        self.has_new_streams
    }
}

/// A sync cannot start again without a stream, and its only index may be deleted before the next is made.
fn await_streams(http: &Arc<Http>, output: &dyn Output, context: &Context) -> Result<()> {
    let api = Api::new(http, context, Duration::MAX);
    while !Catalog::discover(&api)?.1.iter().any(|stream| output.would_select(stream)) {
        output.checkpoint(Checkpoint::default())?;
        context.stop.wait(LISTING_PERIOD);
    }
    Ok(())
}
