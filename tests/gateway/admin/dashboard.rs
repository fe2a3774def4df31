//! The dashboard in a real browser, used by keyboard alone.

use serde_json::json;

use super::browser::{Browser, ENTER};
use super::*;

const MARKUP: &str = "<img src=x onerror=alert(1)>/#?&";

#[test]
fn an_operator_logs_in_finds_a_refused_key_and_helps_it() {
    let upstream = Upstream::start();
    let yaml = limited(&upstream, "rate: 20/day").replace("id: api", "id: '<b>route</b>'");
    let node = Node::start(&format!("tollgate.admin.token: s3cret\n{yaml}"));
    let call = node.get("/api/x").header("key", MARKUP);
    assert_eq!(call.passes(23), 20);

    let browser = Browser::open(&format!("http://127.0.0.1:{}/", node.admin_port));
    browser.await_text("needs its token");
    browser.press(&format!("wrong{ENTER}"));
    browser.await_text("not the right one");
    browser.press(&format!("s3cret{ENTER}"));
    browser.await_text("<b>route</b>");
    browser.await_text("Instances up: 1 of 1");
    browser.console();
    assert_eq!(browser.evaluate("document.body.outerHTML.includes('onerror')"), false);

    browser.choose("Reveal keys");
    browser.await_text(MARKUP);
    assert_eq!(browser.evaluate("document.querySelector('main img')"), Value::Null);
    browser.choose("Look up");
    browser.await_text("0 of 20 left");
    browser.choose("Top up");
    browser.await_text("Topped up. 10 of 20 left");
    browser.choose("Reset");
    browser.await_text("Reset. 20 of 20 left");

    eventually("the page shows the traffic", PATIENCE, || {
        call.status() == 429
            && browser.evaluate("document.querySelector('#limits .refused dd').innerText") != "0/s"
    });
    let backgrounds = ["light", "dark"].map(|scheme| {
        browser.prefer(scheme);
        browser.evaluate("getComputedStyle(document.body).backgroundColor")
    });
    assert_ne!(backgrounds[0], backgrounds[1]);
    assert_eq!(browser.console(), json!([]));
    drop(node);
    browser.await_text("No news from the node");
}

#[test]
fn a_page_from_another_port_cannot_reset_a_key() {
    let upstream = Upstream::start();
    let node = Node::start(&limited(&upstream, "rate: 5/day"));
    assert_eq!(node.get("/api/x").header("key", "a").status(), 200);
    let (browser, admin) = (Browser::open(&upstream.url()), format!("http://127.0.0.1:{}", node.admin_port));
    let attempts = format!(
        "Promise.allSettled([fetch('{admin}/api/limits'), fetch('{admin}/api/limits/api/keys/a', {{method: 'DELETE'}}), \
         fetch('{admin}/api/limits/api/keys/a/grant', {{method: 'POST', mode: 'no-cors', body: '{{\"tokens\": 1}}'}})])\
         .then((all) => all.map((one) => one.status))"
    );
    assert_eq!(browser.evaluate(&attempts), json!(["rejected", "rejected", "fulfilled"]));
    assert_eq!(node.read("/api/limits/api/keys/a")["remaining"], 4);
    browser.visit(&admin);
    browser.await_text("5 requests per day");
}

#[test]
fn the_demo_has_a_dashboard_and_traffic_to_show_on_it() {
    let (folder, port) = (Folder::with(""), free_port());
    let command = folder.command(&["demo", "--traffic", "--admin-port=0", &format!("--port={port}")]);
    let demo = Node::of(Tollgate::spawn(command, folder, port));
    demo.await_log(&format!("The dashboard is at http://127.0.0.1:{}/", demo.admin_port));
    eventually("a made-up client is refused", PATIENCE, || {
        demo.read("/api/limits").to_string().contains("truncated")
    });
}
