//! The documents of one shard that match a query, page by page, as they were at one moment.
//!
//! Documents are stored in compressed blocks, and a fetch keeps a block open only for consecutive ones. So there is one
//! reader for each shard, and it asks for them in the order in which they are stored.

mod page;
mod product;
mod view;

use std::sync::Arc;

use serde_json::{Value, json};

use chferry_core::limits::RECORD_BYTES;

use crate::api::{Api, Failure, Request, encode};
use crate::catalog::Index;
pub(crate) use page::Page;
pub(crate) use product::Product;
pub(crate) use view::{View, Views};

/// Nothing renews a scroll but its next page.
const SCROLL_KEEP_ALIVE: &str = "30m";

#[derive(Clone, Copy)]
pub(crate) struct Shard<'a> {
    pub index: &'a Index,
    pub number: usize,
}

impl Shard<'_> {
    /// It ends in a parameter.
    fn path(self, endpoint: &str) -> String {
        // Replicas that copy segments lag behind a refresh.
        let copies_segments = self.index.listed.setting("replication.type") == Some("SEGMENT");
        let preference = format!("_shards:{}{}", self.number, if copies_segments { "|_primary" } else { "" });
        format!("/{}/{endpoint}?preference={}", encode(&self.index.name), encode(&preference))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct PageSize {
    pub hits: usize,
    /// A page that turns out longer is asked for again with fewer hits.
    pub most_bytes: usize,
}

pub(crate) struct Search<'a> {
    api: &'a Api<'a>,
    shard: Shard<'a>,
    body: Value,
    paging: Paging,
}

enum Paging {
    /// The sort values to go on after are in the body.
    InView(Arc<View>),
    /// With its id, once it has begun.
    Scroll(Option<String>),
}

impl<'a> Search<'a> {
    pub fn new(api: &'a Api<'a>, product: Product, shard: Shard<'a>, query: &Value) -> Self {
        let body = json!({"query": query, "sort": ["_doc"], "_source": product.whole_source()});
        Self { api, shard, body, paging: Paging::Scroll(None) }
    }

    /// Without this, the pages come from a scroll.
    pub fn use_view(&mut self, view: Arc<View>) {
        self.paging = Paging::InView(view);
    }

    /// All hits, if they fit one page. That needs no view, and so takes one request in place of four.
    pub fn whole(&self, size: PageSize) -> Result<Option<Page>, Failure> {
        let body = self.body_with(json!({"size": size.hits, "track_total_hits": size.hits + 1}));
        let mut request = Request::post(self.shard.path("_search"), Some(&body));
        request.limit = size.most_bytes;
        match self.api.persist(|| Page::of_one_shard(self.api.once(&request, Vec::new())?)) {
            Err(Failure::TooLarge) => Ok(None),
            page => Ok(Some(page?).filter(|page| page.total.is_some_and(|total| total <= size.hits as u64))),
        }
    }

    /// `None` after the last. `buffer` is that of a page that is no longer needed.
    pub fn next(&mut self, size: PageSize, buffer: Vec<u8>) -> Result<Option<Page>, Failure> {
        let page = match &self.paging {
            Paging::InView(view) => {
                let mut page = self.page_in(view, size, buffer)?;
                page.view_id.take().into_iter().for_each(|id| view.rename(id));
                if page.first_hit.is_some() {
                    self.body["search_after"] = page.last_sort()?;
                }
                page
            }
            Paging::Scroll(id) => {
                let mut page = self.page_of_scroll(id.as_deref(), size, buffer)?;
                let id = page.view_id.take().or(id.clone());
                if id.is_none() && page.first_hit.is_some() {
                    return Err(Failure::Garbled("a scroll has no id".into()));
                }
                self.paging = Paging::Scroll(id);
                page
            }
        };
        Ok(Some(page).filter(|page| page.first_hit.is_some()))
    }

    fn page_in(&self, view: &View, size: PageSize, mut buffer: Vec<u8>) -> Result<Page, Failure> {
        let mut hits = size.hits;
        self.api.persist(|| {
            loop {
                let body = self.body_with(json!({"pit": view.reference(), "size": hits, "track_total_hits": false}));
                let mut request = Request::post("/_search", Some(&body));
                request.limit = if hits == 1 { RECORD_BYTES } else { size.most_bytes };
                match self.api.once(&request, std::mem::take(&mut buffer)) {
                    Err(Failure::TooLarge) if hits > 1 => hits = hits.div_ceil(8),
                    // The page itself may be what the cluster has no memory for.
                    Err(failure) if failure.has_status(&[429]) => {
                        hits = hits.div_ceil(2);
                        return Err(failure);
                    }
                    reply => return Page::of_one_shard(reply?),
                }
            }
        })
    }

    fn page_of_scroll(&self, id: Option<&str>, size: PageSize, buffer: Vec<u8>) -> Result<Page, Failure> {
        let Some(id) = id else {
            let path = format!("{}&scroll={SCROLL_KEEP_ALIVE}", self.shard.path("_search"));
            let request = Request::post(path, Some(&self.body_with(json!({"size": size.hits}))));
            return self.api.persist(|| Page::of_one_shard(self.api.once(&request, Vec::new())?));
        };
        // A scroll may have moved on although its page was lost, so a second try could skip documents.
        let body = json!({"scroll": SCROLL_KEEP_ALIVE, "scroll_id": id});
        Page::of_one_shard(self.api.once(&Request::post("/_search/scroll", Some(&body)), buffer)?)
    }

    fn body_with(&self, mut more: Value) -> Value {
        if let (Some(more), Some(body)) = (more.as_object_mut(), self.body.as_object()) {
            more.extend(body.clone());
        }
        more
    }
}

impl Drop for Search<'_> {
    fn drop(&mut self) {
        if let Paging::Scroll(Some(id)) = &self.paging {
            view::release(self.api.http, "_search/scroll", &json!({"scroll_id": [id]}));
        }
    }
}
