//! Keys that are refused too often.

use serde_json::json;

use super::*;

const FIELDS: &str = "rate: 1/day, ban: {after: 4/h, for: 1h}";

#[test]
fn refusals_on_all_nodes_add_up_to_a_ban_that_can_be_lifted() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let yaml = redis_yaml(&redis) + &limited(&upstream, FIELDS);
    let nodes = [Node::start(&yaml), Node::start(&yaml)];
    nodes[0].put("/api/limits/api/keys/partner/override", json!({"burst": 1}));
    await_overrides(&nodes[1], 1);
    for (key, each) in [("partner", [5, 5]), ("mild", [2, 2]), ("wild", [3, 2])] {
        assert_eq!(
            [0, 1].map(|node| nodes[node].get("/api/x").header("key", key).passes(each[node])),
            [1, 0]
        );
    }
    nodes.iter().for_each(|node| await_overrides(node, 2));
    let ban = nodes[1].read("/api/overrides")["overrides"][1].take();
    assert_eq!((&ban["scope"], &ban["key"]), (&json!("ban"), &json!("wild")));
    assert_eq!(nodes[0].get("/api/x").header("key", "wild").statuses(6), [429; 6]);
    nodes[0].admin("DELETE", "/api/limits/api/keys/wild/override").send();
    assert_eq!(nodes[0].get("/api/x").header("key", "wild").statuses(3), [200, 429, 429]);
    assert_eq!(nodes[0].read("/api/changes")["changes"].as_array().unwrap().len(), 2);
}

#[test]
fn refusals_in_an_outage_or_in_shadow_earn_no_ban() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let node = Node::start(&(redis_yaml(&redis) + &limited(&upstream, FIELDS)));
    let call = |key: &str| node.get("/api/x").header("key", key);
    node.put("/api/limits/api/override", json!({"over-limit": "shadow"}));
    assert_eq!(call("shadowed").passes(9), 9);
    node.admin("DELETE", "/api/limits/api/override").send();
    redis.kill();
    assert_eq!(call("unlucky").passes(9), 1);
    redis.restart();
    eventually("a key is banned", PATIENCE, || {
        call("wild").status() == 429 && node.read("/api/overrides")["total"] != 0
    });
    let overrides = node.read("/api/overrides");
    assert_eq!((&overrides["total"], &overrides["overrides"][0]["key"]), (&json!(1), &json!("wild")));
}

#[test]
fn check_says_what_metering_does_and_where_it_cannot_work() {
    for (fields, code, words) in [
        (
            "key: '{ip}', rate: 1/s, ban: {after: 5/min, for: 1h}",
            0,
            "5 refusals within 1 minute block a key for 1 hour",
        ),
        ("key: '{header.user}', rate: 1/s, ban: {after: 5/min, for: 1h}", 0, "victim"),
        ("rate: 1/s, ban: {after: 5/min, for: 1h}", 1, "a ban needs a key"),
        ("key: '{ip}', rate: 1/s, ban.after: 5/min", 1, "needs `after` and `for`"),
        ("rate: 1/s, usage.keep: 3", 1, "fixed window"),
        ("rate: 1/day, algorithm: fixed-window, usage.keep: 3, overrides.a.rate: 1/h", 1, "same period"),
        ("rate: 1/day, algorithm: fixed-window, notify: {at: [80%], url: 'http://h/{ip}'}", 1, "no template"),
        (
            "rate: 1/day, algorithm: fixed-window, notify: {at: [100%, 80%], url: 'http://h/'}",
            0,
            "notices at 80%, 100%",
        ),
    ] {
        let output = Folder::with(&format!("tollgate.limits.api: {{{fields}}}")).run(&["check"]);
        assert!(output.code == code && output.stdout.contains(words), "{fields}: {}", output.stdout);
    }
}

#[test]
fn a_key_with_numbers_of_its_own_in_the_file_is_never_banned() {
    let upstream = Upstream::start();
    let node =
        Node::start(&limited(&upstream, &format!("{FIELDS}, overrides: {{partner: {{rate: 2/day}}}}")));
    for key in ["partner", "wild"] {
        node.get("/api/x").header("key", key).statuses(9);
    }
    eventually("wild is banned", PATIENCE, || node.read("/api/overrides").to_string().contains("wild"));
    assert!(!node.read("/api/overrides").to_string().contains("partner"));
}
