//! Serves the dashboard's files, which are part of the binary. They hold no data, so they need no key.

use std::sync::LazyLock;

use axum::Router;
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use xxhash_rust::xxh3::Xxh3;

/// Only the dashboard's own files run, no string can become markup or code, and nothing is sent elsewhere.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::X_FRAME_OPTIONS, "DENY"),
    // A browser asks each time, so it never runs the files of an earlier binary.
    (header::CACHE_CONTROL, "no-cache"),
];

struct File {
    route: &'static str,
    text: &'static str,
}

macro_rules! files {
    ($($name:literal,)*) => {
        &[
            File { route: "/", text: include_str!("../dashboard/app/index.html") },
            $(File { route: concat!("/dashboard/", $name), text: include_str!(concat!("../dashboard/app/", $name)) },)*
        ]
    };
}

static FILES: &[File] = files![
    "accounts/all.js",
    "accounts/editor.js",
    "accounts/keys.js",
    "accounts/names.js",
    "accounts/plans.js",
    "address.js",
    "api.js",
    "charts/period.js",
    "charts/ranking.js",
    "charts/report.js",
    "charts/timeline.js",
    "domains/files.js",
    "fetch-with-progress.js",
    "format.js",
    "key-store.js",
    "links/bulk.js",
    "links/changes.js",
    "links/fields.js",
    "links/history.js",
    "links/naming.js",
    "links/owner.js",
    "links/qr.js",
    "links/search.js",
    "links/selection.js",
    "links/shorten.js",
    "links/smart-fields.js",
    "links/target.js",
    "lists/export.js",
    "lists/lines.js",
    "lists/report.js",
    "logo.svg",
    "main.js",
    "nodes/groups.js",
    "pages/account.js",
    "pages/accounts.js",
    "pages/audit.js",
    "pages/changes.js",
    "pages/clicks.js",
    "pages/domains.js",
    "pages/explain.js",
    "pages/import.js",
    "pages/link.js",
    "pages/links.js",
    "pages/nodes.js",
    "pages/people.js",
    "pages/rules.js",
    "pages/rulesets.js",
    "pages/sign-in.js",
    "pages/webhooks.js",
    "place.js",
    "provider.js",
    "server-notices.js",
    "session.js",
    "shell.js",
    "styles/charts.css",
    "styles/content.css",
    "styles/controls.css",
    "styles/layout.css",
    "styles/theme.css",
    "ui/buttons.js",
    "ui/confirming.js",
    "ui/copy.js",
    "ui/dialog.js",
    "ui/dom.js",
    "ui/download.js",
    "ui/form.js",
    "ui/icons.js",
    "ui/parts.js",
    "ui/row-list.js",
    "ui/states.js",
    "ui/table.js",
    "ui/toast.js",
];

/// There is one for all the files, as they change together.
static ETAG: LazyLock<String> = LazyLock::new(|| {
    let mut hash = Xxh3::new();
    FILES.iter().map(|file| file.text).chain([POLICY]).for_each(|text| hash.update(text.as_bytes()));
    format!("\"{:016x}\"", hash.digest())
});

pub(crate) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new(), |router, file| {
        router.route(file.route, get(move |request: HeaderMap| async move { file.answer(&request) }))
    })
}

impl File {
    fn answer(&self, request: &HeaderMap) -> Response {
        let cached_tags = request.get(header::IF_NONE_MATCH).and_then(|tags| tags.to_str().ok()).unwrap_or_default();
        let etag = [(header::ETAG, ETAG.as_str())];
        match cached_tags.contains(ETAG.as_str()) {
            true => (StatusCode::NOT_MODIFIED, HEADERS, etag).into_response(),
            false => (HEADERS, etag, [(header::CONTENT_TYPE, self.media_type())], self.text).into_response(),
        }
    }

    fn media_type(&self) -> &'static str {
        match self.route.rsplit_once('.') {
            Some((_, "js")) => "text/javascript; charset=utf-8",
            Some((_, "css")) => "text/css; charset=utf-8",
            Some((_, "svg")) => "image/svg+xml",
            _ => "text/html; charset=utf-8",
        }
    }
}
