//! The web page: the files of `web/`, as they are. It calls the API like any other client.

use std::sync::LazyLock;

use axum::extract::Path;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use crate::{Problem, Reply, Routes};

include!(concat!(env!("OUT_DIR"), "/web_files.rs"));

/// Only our own files run, no string can become markup, and no other page can frame this one or hold on to its window.
const PROTECTIONS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

/// It names every file, so that a browser fetches them all at once.
static PAGE: LazyLock<String> = LazyLock::new(|| {
    let link = |(name, _): &(&str, &str)| {
        let relation = match extension(name) {
            "css" => "stylesheet",
            "js" => "modulepreload",
            _ => "icon",
        };
        format!("<link rel=\"{relation}\" href=\"assets/{name}\">")
    };
    let page = include_str!("../web/index.html").replace("<!-- files -->", &String::from_iter(FILES.iter().map(link)));
    page.replace("\"assets/", &format!("\"assets/{VERSION}/"))
});

pub fn routes() -> Routes {
    Routes::default().route("/", get(page)).route("/assets/{version}/{*name}", get(asset))
}

async fn page() -> Response {
    respond("html", "no-cache", &PAGE)
}

async fn asset(Path((version, name)): Path<(String, String)>) -> Reply<Response> {
    let file = FILES.iter().find(|file| file.0 == name && version == VERSION);
    let (_, text) = file.ok_or_else(|| Problem::not_found("there is no such file").with_hint("load the page again"))?;
    Ok(respond(extension(&name), "public, max-age=31536000, immutable", text))
}

fn extension(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or_default()
}

fn respond(extension: &str, caching: &'static str, text: &'static str) -> Response {
    let kind = match extension {
        "css" => "text/css; charset=utf-8",
        "js" => "text/javascript; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    (PROTECTIONS, [(CONTENT_TYPE, kind), (CACHE_CONTROL, caching)], text).into_response()
}
