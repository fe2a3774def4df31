//! Overrides when Redis goes backwards, and those that an earlier release has stored.

use serde_json::json;

use super::*;

const MAP: &str = "tollgate:v2:{overrides}:map";

fn of_key(key: &str) -> String {
    format!("/api/limits/api/keys/{key}/override")
}

fn keys_overridden(node: &Node) -> Vec<Value> {
    let page = node.read("/api/overrides");
    page["overrides"].as_array().unwrap().iter().map(|entry| entry["key"].clone()).collect()
}

#[test]
fn nodes_write_back_what_a_snapshot_a_flush_or_an_eviction_has_lost() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let yaml = redis_yaml(&redis) + &limited(&upstream, BILLED);
    let node = Node::start(&yaml);
    node.put(&of_key("pardoned"), json!({"blocked": true}));
    redis.query::<()>(&["SAVE"]);
    node.put(&of_key("abuser"), json!({"blocked": true}));
    node.admin("DELETE", &of_key("pardoned")).send();
    node.post("/api/limits/api/keys/payer/grant", json!({"tokens": 500}));
    let losses: [&dyn Fn(); 3] =
        [&|| redis.restart(), &|| redis.query(&["FLUSHALL"]), &|| redis.query(&["DEL", MAP])];
    for lose in losses {
        lose();
        let newcomer = Node::start(&yaml);
        for node in [&newcomer, &node] {
            eventually("the node has all", PATIENCE, || {
                keys_overridden(node) == ["abuser"]
                    && node.read("/api/limits/api/keys/payer")["granted"] == 500
            });
        }
    }
    node.await_log("Redis has lost overrides, so this node writes its 3 back");
    assert_eq!(node.admin("DELETE", &of_key("abuser")).send().json()["undone"], true);
}

#[test]
fn a_block_is_kept_though_another_node_writes_first_after_a_flush() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let yaml = redis_yaml(&redis) + &limited(&upstream, "rate: 99/s");
    let first = Node::start(&yaml);
    first.put(&of_key("a"), json!({"blocked": true}));
    signal(&first, "STOP");
    redis.query::<()>(&["FLUSHALL"]);
    let second = Node::start(&yaml);
    second.put(&of_key("b"), json!({"blocked": true}));
    signal(&first, "CONT");
    for node in [&first, &second] {
        eventually("the node has both", PATIENCE, || keys_overridden(node) == ["a", "b"]);
    }
}

/// The file holds the commands that recreate what release 2c165d9 stored.
#[test]
fn what_the_first_format_holds_is_copied_once() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    for line in include_str!("overrides_v1.jsonl").lines() {
        let command: Vec<String> = serde_json::from_str(line).unwrap();
        redis.query::<()>(&command.iter().map(String::as_str).collect::<Vec<_>>());
    }
    let dump = || redis.query::<Vec<u8>>(&["DUMP", "tollgate:v1:{overrides}:log"]);
    let (before, fields) = (dump(), format!("{BILLED}, plan: '{{header.plan}}', plans.gold.rate: 50/3000d"));
    let yaml = redis_yaml(&redis) + &limited(&upstream, &fields) + "tollgate.limits.login.rate: 1/day\n";
    let node = Node::start(&yaml);
    let page = node.read("/api/overrides");
    let summary =
        |it: &Value| json!([it["scope"], it["limit"], it["key"], it["terms"], it["until"], it["reason"]]);
    assert_eq!(
        page["overrides"].as_array().unwrap().iter().map(summary).collect::<Value>(),
        json!([
            ["limit", "login", null, {"rate": "1/day", "burst": 2}, null, "slow database"],
            ["key", "api", "用/{", {"plan": "gold"}, "2036-12-27T05:29:46.327286Z", null],
            ["key", "api", "abuser", {"blocked": true}, null, "欺诈"],
            ["ban", "login", "bot", {"blocked": true}, "2036-12-27T05:29:46.429165Z", null],
        ])
    );
    assert_eq!(node.get("/api/x").header("key", "abuser").status(), 429);
    let repeat = node.admin("POST", "/api/limits/api/keys/payer/grant").header("idempotency-key", "order-1");
    assert_eq!(repeat.body("application/json", r#"{"tokens": 500}"#).send().json()["added"], 0);
    let records = redis.query::<Vec<String>>(&["ZRANGE", MAP, "0", "-1"]).concat();
    assert!(records.contains(r#""amount":500,"window":{"start":1555545600000000,"end":1814745600000000}"#));
    node.admin("DELETE", &of_key("abuser")).send();
    stop(node);
    let node = Node::start(&yaml);
    let changes = node.read("/api/changes")["changes"].take();
    let actions: Vec<_> =
        changes.as_array().unwrap().iter().map(|it| it["action"].as_str().unwrap()).collect();
    assert_eq!(actions, ["undo", "reset", "grant", "undo", "override", "override", "override", "override"]);
    assert_eq!((keys_overridden(&node).len(), dump()), (3, before));
}

#[test]
fn the_rights_that_the_manual_lists_are_enough() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let manual = include_str!("../../../docs/guarantees.md").lines();
    let rights = manual.filter(|line| line.starts_with(['~', '+'])).flat_map(str::split_whitespace);
    let rights = rights.map(|right| if right == "~PREFIX:*" { "~tollgate:*" } else { right });
    redis.query::<()>(
        &["ACL", "SETUSER", "gateway", "on", ">word"].into_iter().chain(rights).collect::<Vec<_>>(),
    );
    let login = "spring.data.redis.username: gateway\nspring.data.redis.password: word\n";
    let fields = "rate: 9/day, plan: '{header.plan}', plans.gold.rate: 50/day";
    let node = Node::start(&(redis_yaml(&redis) + login + &limited(&upstream, fields)));
    node.get("/api/x").header("key", "a").header("plan", "gold").send();
    assert_eq!(
        [
            node.put(&of_key("a"), json!({"blocked": true})).status,
            node.admin("DELETE", &of_key("a")).status()
        ],
        [200; 2]
    );
    eventually("the plan is written and the block removed", PATIENCE, || {
        redis.keys().concat().contains("v2:plans") && redis.query::<u64>(&["ZCOUNT", MAP, "0", "+inf"]) == 1
    });
    assert_eq!(node.read("/api/limits/api/keys/a")["plan"], "gold");
    assert_eq!(node.read("/api/changes")["changes"].as_array().unwrap().len(), 2);
    assert!(redis.query::<Vec<Vec<String>>>(&["ACL", "LOG"]).is_empty());
}
