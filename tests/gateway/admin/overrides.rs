//! Changing limits while they run.

use serde_json::json;
use tollgate_testkit::Relay;

use super::*;

const WHOLE: &str = "/api/limits/api/override";

fn of_key(key: &str) -> String {
    format!("/api/limits/api/keys/{key}/override")
}

#[test]
fn a_key_is_blocked_upgraded_or_freed_and_each_can_be_undone() {
    on_both_stores(|store| {
        let upstream = Upstream::start();
        let fields =
            "rate: 2/day, plan: '{header.plan}', plans: {gold: {rate: 5/day}}, overrides: {vip: unlimited}";
        let node = Node::start(&format!("{store}{}", limited(&upstream, fields)));
        let call = |key: &str| node.get("/api/x").header("key", key);
        for (path, key, terms, passes) in [
            ("vip", "vip", json!({"blocked": true}), 0),
            ("%E7%94%A8%2F%7B", "用/{", json!({"plan": "gold"}), 5),
            ("b", "b", json!({"unlimited": true}), 9),
            ("c", "c", json!({"rate": "1/day", "burst": "4"}), 4),
            (&"k".repeat(900), &"k".repeat(900), json!({"burst": 3}), 3),
        ] {
            assert_eq!(node.put(&of_key(path), terms).status, 200);
            assert_eq!(call(key).passes(9), passes, "{key}");
        }
        assert_eq!(call("other").passes(9), 2);
        assert_eq!(
            ["vip", "b", "b"].map(|key| node.admin("DELETE", &of_key(key)).send().json()["undone"] == true),
            [true, true, false]
        );
        assert_eq!([call("vip").passes(9), call("b").passes(9)], [9, 2]);
        assert_eq!(node.read("/api/overrides")["total"], 3);
        let changes = node.read("/api/changes")["changes"].take();
        assert_eq!((changes.as_array().unwrap().len(), &changes[0]["action"]), (7, &json!("undo")));
        assert!(!format!("{changes}{}", node.log()).contains("vip"));
    });
}

#[test]
fn a_blocked_key_gets_the_limits_refusal_and_costs_its_neighbours_nothing() {
    let upstream = Upstream::start();
    let node = Node::start(&format!(
        "{}tollgate.limits:
  api: {{key: '{{header.key}}', rate: 5/s, over-limit: mark, response: {{status: 418, body: 'wait {{retry-after}}'}}}}
  all: {{rate: 3/day}}
  bytes: {{key: '{{header.key}}', rate: 1MB/s}}",
        routes(&upstream, &[("api", "'Limit=all, api, bytes'")])
    ));
    node.put(&of_key("a"), json!({"blocked": true, "ttl": "1h"}));
    node.put("/api/limits/bytes/keys/b/override", json!({"blocked": true}));
    let reply = node.get("/api/x").header("key", "a").send();
    assert_eq!((reply.status, reply.header("ratelimit").contains("\"api\";r=0")), (418, true));
    assert!((3570..=3600).contains(&reply.header("retry-after").parse::<u64>().unwrap()));
    assert_eq!(node.get("/api/x").header("key", "b").statuses(4), [429; 4]);
    assert_eq!(node.post("/api/decide", json!({"limit": "api", "key": "a"})).json()["allowed"], false);
    assert_eq!(node.get("/api/x").header("key", "c").passes(5), 3);
}

#[test]
fn an_override_is_checked_as_the_file_would_be_and_can_be_previewed() {
    let upstream = Upstream::start();
    let node = Node::start(&limited(&upstream, "rate: 10/day, cost: 2"));
    for (path, terms, words) in [
        (WHOLE, json!({"rate": "fast"}), "whole number and a period"),
        (WHOLE, json!({"rate": "0/s"}), "never refills"),
        (WHOLE, json!({"rate": "1MB/s"}), "bytes"),
        (WHOLE, json!({"burst": 1}), "none could ever pass"),
        (WHOLE, json!({"burst": -1}), "whole number"),
        (WHOLE, json!({"concurrency": 1}), "both a rate and a concurrency"),
        (WHOLE, json!({"over-limit": "fallback"}), "reject"),
        (WHOLE, json!({"blocked": true}), "for one key"),
        (WHOLE, json!({"ttl": "1h"}), "give rate"),
        (WHOLE, json!({"burst": 4, "ttl": "30"}), "unit"),
        (WHOLE, json!({"burst": 4, "tll": "1h"}), "no field tll"),
        (WHOLE, json!({"burst": 4, "reason": "因".repeat(201)}), "at most 200"),
        (&of_key("a"), json!({"plan": "gold"}), "no such plan"),
        (&of_key("a"), json!({"blocked": true, "burst": 4}), "one of these"),
    ] {
        let reply = node.put(path, terms);
        assert!(reply.status == 400 && reply.body.contains(words), "{reply:?}");
    }
    let preview = node.put(&format!("{WHOLE}?preview=true"), json!({"burst": 4})).json();
    assert!(preview["description"].as_str().unwrap().contains("bursts of 2"));
    assert_eq!(node.read("/api/overrides")["total"], 0);
    node.put(WHOLE, json!({"burst": 2, "over-limit": "shadow"}));
    assert_eq!([node.get("/api/x").header("key", "a").passes(4), node.get("/api/x").passes(1)], [4, 1]);
    node.await_metric(r#"tollgate_decisions_total{limit="api",outcome="shadowed"} 3"#);
}

#[test]
fn an_override_outlives_a_reload_and_empties_no_cache() {
    let upstream = Upstream::start();
    let yaml = |limits: &str| {
        let routes = routes(&upstream, &[("api", "Limit=api, LocalResponseCache=1h")]);
        format!(
            "tollgate.admin.port: 0\n{routes}spring.cloud.gateway.filter.local-response-cache.enabled: true\ntollgate.limits: {limits}"
        )
    };
    let node = Node::of(Tollgate::start(&yaml("{api: {rate: 9/day}, old: {rate: 1/s}}")));
    assert_eq!(node.get("/api/x").status(), 200);
    node.put(WHOLE, json!({"burst": 2}));
    node.put("/api/limits/old/override", json!({"burst": 2}));
    assert_eq!((node.get("/api/x").status(), upstream.seen().len()), (200, 1));
    assert_eq!(node.read("/api/status")["reloads"]["applied"], 0);
    node.folder.write("application.yml", yaml("{api: {rate: 8/day}}"));
    node.await_log("reloaded");
    assert_eq!(node.get("/api/x").passes(5), 1);
    assert_eq!(node.read("/api/overrides")["overrides"][1]["problem"], "this node has no such limit");
    assert_eq!(node.admin("DELETE", "/api/limits/old/override").send().json()["undone"], true);
}

#[test]
fn without_redis_overrides_hold_and_run_out_and_a_refused_change_is_never_made() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let relay = Relay::to(redis.port());
    let node = Node::start(&format!(
        "spring.data.redis: {{host: 127.0.0.1, port: {}}}\n{}",
        relay.port(),
        limited(&upstream, "rate: 99/s")
    ));
    let status = |key: &str| node.get("/api/x").header("key", key).status();
    node.put(&of_key("long"), json!({"blocked": true}));
    node.put(&of_key("short"), json!({"blocked": true, "ttl": "1s"}));
    relay.stall(true);
    assert_eq!(node.put(&of_key("late"), json!({"blocked": true})).status, 503);
    assert_eq!(node.admin("DELETE", &of_key("long")).status(), 503);
    eventually("the block runs out", PATIENCE, || status("short") == 200);
    assert_eq!((status("long"), node.read("/api/fleet")["scope"].take()), (429, json!("node")));
    relay.stall(false);
    eventually("changes are taken", PATIENCE, || {
        node.put(&of_key("last"), json!({"blocked": true})).status == 200
    });
    assert_eq!(["long", "late", "last"].map(status), [429, 200, 429]);
}

#[test]
fn many_overrides_reach_a_new_node_before_it_listens_and_a_change_fetches_only_itself() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let yaml = redis_yaml(&redis) + &limited(&upstream, "rate: 99/s");
    // In the stored format, which this also pins.
    let fill = r#"for i = 1, 20000 do
        local id = '{"kind":"block","limit":"api","key":"k' .. i .. '"}'
        redis.call('ZADD', KEYS[1], i, '{"id":' .. id .. ',"stamp":1,"node":"n","entry":{"since":1,"terms":{"blocked":true}}}')
    end
    redis.call('ZADD', KEYS[1], -20000, '20000:n.1')"#;
    redis.query::<()>(&["EVAL", fill, "1", "tollgate:v2:{overrides}:map"]);
    let nodes = [Node::start(&yaml), Node::start(&yaml)];
    assert_eq!(nodes[1].get("/api/x").header("key", "k19999").status(), 429);
    redis.query::<()>(&["CONFIG", "RESETSTAT"]);
    nodes[0].admin("DELETE", &of_key("k7")).send();
    await_overrides(&nodes[1], 19_999);
    let stats = redis.query::<String>(&["INFO", "stats"]);
    let sent = stats.lines().find_map(|line| line.strip_prefix("total_net_output_bytes:")).unwrap();
    assert!(sent.parse::<u64>().unwrap() < 500_000, "{sent}");
    let second = nodes[1].read(nodes[1].read("/api/overrides")["next"].as_str().unwrap());
    assert_eq!(second["overrides"][0]["key"], "k10899");
}

#[test]
fn lesser_tokens_may_only_look_or_only_decide() {
    let tokens = "tollgate.admin: {token: all, read-token: look, decide-token: ask}";
    let node = Node::start(&format!("{tokens}\ntollgate.limits.api.rate: 9/s"));
    let statuses = |token: &str| {
        [
            ("GET", "/api/fleet", ""),
            ("PUT", WHOLE, r#"{"burst": 5}"#),
            ("POST", "/api/decide", r#"{"limit": "api"}"#),
        ]
        .map(|(method, path, body)| {
            node.admin(method, path)
                .header("authorization", &format!("Bearer {token}"))
                .body("application/json", body)
                .status()
        })
    };
    assert_eq!(
        ["all", "look", "ask", "x"].map(statuses),
        [[200; 3], [200, 403, 403], [403, 403, 200], [401; 3]]
    );
    for (keys, words) in
        [("read-token: a", "set tollgate.admin.token"), ("token: a, decide-token: a", "the same")]
    {
        let output = Folder::with(&format!("tollgate.admin: {{port: 0, {keys}}}")).run(&["check"]);
        assert!(output.code == 1 && output.stdout.contains(words), "{}", output.stdout);
    }
}
