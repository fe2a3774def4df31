//! The dashboard in a real browser.

use serde_json::json;

use super::browser::{Browser, ENTER, TAB};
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
    browser.choose("Change");
    browser.choose("Cancel");
    browser.choose("Look up");
    browser.await_text("0 of 20 requests left");
    for (deed, preview, outcome) in
        [("Top up", "adds 10 requests", "Added 10. 10 of 20"), ("Reset", "as good as new", "Reset. 20 of 20")]
    {
        browser.choose(deed);
        browser.await_text(preview);
        browser.choose("Confirm");
        browser.await_text(outcome);
    }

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

fn page_of(node: &Node) -> String {
    format!("http://127.0.0.1:{}/", node.admin_port)
}

fn look_up(browser: &Browser, limit: &str, key: &str) {
    browser.fill("#customer-limit", limit);
    browser.fill("#customer-key", key);
    browser.click("Look up", 1);
}

fn confirm(browser: &Browser, preview: &str) {
    browser.await_text(preview);
    browser.click("Confirm", 2);
    eventually("the dialog closes", PATIENCE, || {
        browser.evaluate("document.querySelector('#change').open") == false
    });
}

#[test]
fn an_operator_runs_two_nodes_from_either_page() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let plans = "plan: '{header.plan}', plans.gold.rate: 50/3000d";
    let yaml = redis_yaml(&redis) + &limited(&upstream, &format!("{BILLED}, {plans}"));
    let nodes = [Node::start(&yaml), Node::start(&yaml)];
    let passes = |key: &str, count| nodes[1].get("/api/x").header("key", key).passes(count);
    let browser = Browser::open(&page_of(&nodes[0]));
    browser.await_text("the whole fleet (nodes: 2)");
    let first_title = browser.evaluate("document.title");

    browser.click("Change", 2);
    browser.fill("[name=rate]", "soon");
    browser.await_text("write a whole number and a period");
    browser.fill("[name=rate]", "2/3000d");
    browser.fill("[name=reason]", "<i>促销</i>");
    confirm(&browser, "Then: 2 requests per 3000 days");
    await_overrides(&nodes[1], 1);
    assert_eq!(passes("客户", 5), 2);
    browser.visit(&page_of(&nodes[1]));
    ["30 min from now", "<i>促销</i>", "Most refused keys"].iter().for_each(|text| browser.await_text(text));
    assert_ne!(browser.evaluate("document.title"), first_title);
    browser.click("Undo", 1);
    confirm(&browser, "as the file has it");
    browser.await_text("None: the file applies");

    look_up(&browser, "api", "客户");
    browser.click("Top up", 1);
    confirm(&browser, "adds 10 requests, for this window only");
    browser.await_text("18 of 20 requests left, with 10 granted");
    browser.click("Block", 1);
    confirm(&browser, "Then: blocked");
    assert_eq!(passes("客户", 1), 0);
    browser.await_text("This key is blocked");
    browser.click("Upgrade", 1);
    confirm(&browser, "Then: plan gold: 50 requests");
    assert_eq!(passes("客户", 1), 0);
    nodes[1].admin("DELETE", "/api/limits/api/key/override?key=%E5%AE%A2%E6%88%B7").send();
    assert_eq!(passes("客户", 70), 58);
    await_use(&nodes[0], &[("客户", [60, 10])]);
    let file = browser.download(|| {
        browser.click("Download use", 1);
        confirm(&browser, "Keys: 1");
    });
    let [start, end] =
        ["start", "end"].map(|name| row(&nodes[0], "%E5%AE%A2%E6%88%B7")[name].as_str().unwrap().to_owned());
    assert_eq!(
        file,
        format!(
            "\u{feff}key,used,granted,start,end,plan,from_credits\r\n客户,60,10,{start},{end},gold,0\r\n"
        )
    );
    assert_eq!(nodes[0].read("/api/changes")["changes"].as_array().unwrap().len(), 6);

    browser.fill("#view", nodes[0].read("/api/status")["name"].as_str().unwrap());
    eventually("the idle node shows no keys", PATIENCE, || {
        browser.evaluate("document.querySelector('#limits table')?.hidden") == true
    });
}

#[test]
fn among_sixty_limits_on_a_phone_the_form_is_near_and_says_true_words() {
    let upstream = Upstream::start();
    let yaml = |last: usize| {
        let limits: String = (1..=last)
            .map(|number| format!("  l{number}: {{key: '{{header.key}}', rate: 1/day, over-limit: mark}}\n"))
            .collect();
        let routes = routes(&upstream, &[("a", "Limit=l56"), ("b", "Limit=all")]);
        format!(
            "tollgate.admin.port: 0\n{routes}tollgate.limits:\n{limits}  all: {{rate: 120/day, cost: 60}}"
        )
    };
    let node = Node::of(Tollgate::start(&yaml(60)));
    assert_eq!([node.get("/a/x").header("key", "a").passes(3), node.get("/b/x").passes(1)], [3, 1]);
    let browser = Browser::open(&page_of(&node));
    browser.resize(375, 667);
    browser.await_text("Most marked keys");
    assert_eq!(browser.evaluate("document.querySelector('#limits h3').innerText"), "l56");
    let layout = "[document.querySelector('#customer').getBoundingClientRect().bottom < 667, document.documentElement.scrollWidth <= 375]";
    assert_eq!(browser.evaluate(layout), json!([true, true]));
    browser.press(&TAB.repeat(4));
    assert_eq!(browser.evaluate("document.activeElement.id"), "customer-limit");

    look_up(&browser, "all", "");
    browser.await_text("1 of 2 requests left");
    look_up(&browser, "l60", "alice");
    browser.await_text("There is no such bucket: alice");
    browser.await_text("looks like <key>");
    node.folder.write("application.yml", yaml(59));
    browser.await_text("The limit l60 is gone");
    assert_eq!(
        browser.evaluate(
            "[...document.querySelectorAll('#customer-limit, #customer-key')].map((it) => it.value)"
        ),
        json!(["", ""])
    );

    browser.evaluate("scrollTo(0, 3000)");
    signal(&node, "STOP");
    browser.await_text("the figures are old");
    assert_eq!(browser.evaluate("document.querySelector('#alert').getBoundingClientRect().top"), 0);
}

#[test]
fn a_read_only_token_gets_no_button_that_changes_anything() {
    let upstream = Upstream::start();
    let node = Node::start(&format!(
        "tollgate.admin: {{token: all, read-token: look}}\n{}",
        limited(&upstream, BILLED)
    ));
    let change = node.admin("PUT", "/api/limits/api/keys/a/override").header("authorization", "Bearer all");
    assert_eq!(change.body("application/json", r#"{"blocked": true}"#).status(), 200);
    let browser = Browser::open(&page_of(&node));
    browser.await_text("needs its token");
    browser.press(&format!("look{ENTER}"));
    look_up(&browser, "api", "a");
    browser.await_text("This key is blocked");
    let buttons = "[...document.querySelectorAll('main button')].filter((it) => it.checkVisibility()).map((it) => it.innerText)";
    assert_eq!(browser.evaluate(buttons), json!(["Look up", "Download use"]));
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
