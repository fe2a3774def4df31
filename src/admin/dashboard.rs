//! The dashboard's files, built into the binary. They hold no data, so they need no token.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

const HTML: &str = "text/html; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";

const FILES: [(&str, &str, &str); 19] = [
    ("/", HTML, include_str!("dashboard/index.html")),
    ("/assets/actions.js", SCRIPT, include_str!("dashboard/actions.js")),
    ("/assets/adaptation.js", SCRIPT, include_str!("dashboard/adaptation.js")),
    ("/assets/api.js", SCRIPT, include_str!("dashboard/api.js")),
    ("/assets/card.js", SCRIPT, include_str!("dashboard/card.js")),
    ("/assets/change.js", SCRIPT, include_str!("dashboard/change.js")),
    ("/assets/customer.js", SCRIPT, include_str!("dashboard/customer.js")),
    ("/assets/dom.js", SCRIPT, include_str!("dashboard/dom.js")),
    ("/assets/health.js", SCRIPT, include_str!("dashboard/health.js")),
    ("/assets/history.js", SCRIPT, include_str!("dashboard/history.js")),
    ("/assets/main.js", SCRIPT, include_str!("dashboard/main.js")),
    ("/assets/overrides.js", SCRIPT, include_str!("dashboard/overrides.js")),
    ("/assets/words.js", SCRIPT, include_str!("dashboard/words.js")),
    ("/assets/icon.svg", "image/svg+xml", include_str!("dashboard/icon.svg")),
    ("/assets/layout.css", STYLE, include_str!("dashboard/layout.css")),
    ("/assets/theme.css", STYLE, include_str!("dashboard/theme.css")),
    ("/assets/uPlot.iife.min.js", SCRIPT, include_str!("dashboard/vendor/uPlot.iife.min.js")),
    ("/assets/uPlot.min.css", STYLE, include_str!("dashboard/vendor/uPlot.min.css")),
    ("/assets/uPlot.LICENSE", "text/plain", include_str!("dashboard/vendor/uPlot.LICENSE")),
];

pub(super) fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.into_iter().fold(Router::new(), |router, (path, content_type, text)| {
        router.route(path, get(([(CONTENT_TYPE, content_type)], text)))
    })
}
