//! Credits that outlast windows, nodes and Redis's data.

use serde_json::json;

use super::*;

fn buy(node: &Node, key: &str, order: &str, body: Value) -> Value {
    let call =
        node.admin("POST", &format!("/api/limits/api/keys/{key}/credits")).header("idempotency-key", order);
    call.body("application/json", &body.to_string()).send().json()
}

fn balance(node: &Node, key: &str) -> Value {
    let bucket = node.read(&format!("/api/limits/api/keys/{key}"));
    json!([bucket["remaining"], bucket["credits"], bucket["debt"]])
}

#[track_caller]
fn await_balance(node: &Node, key: &str, expected: [u64; 3]) {
    eventually(&format!("the balance is {expected:?}"), PATIENCE, || balance(node, key) == json!(expected));
}

#[test]
fn credits_are_spent_after_the_allowance_and_show_in_the_bill() {
    on_both_stores(|store| {
        let upstream = Upstream::start();
        let node = Node::start(&format!("{store}{}", limited(&upstream, BILLED)));
        let call = node.get("/api/x").header("key", "a");
        assert_eq!(
            ["1", "1", "2"].map(|order| buy(&node, "a", order, json!({"amount": 4}))["credits"].take()),
            [4, 4, 8]
        );
        assert_eq!((call.passes(7), balance(&node, "a")), (7, json!([3, 8, 0])));
        assert_eq!((call.passes(5), balance(&node, "a")), (5, json!([0, 6, 0])));
        assert_eq!(buy(&node, "a", "3", json!({"amount": -2}))["credits"], 4);
        assert_eq!(call.passes(9), 4);
        eventually("the bill has them", PATIENCE, || row(&node, "a")["from_credits"] == 6);
        assert_eq!(row(&node, "a")["used"], 16);
        // More was taken back than was left, which must not eat into the next purchase.
        assert_eq!(buy(&node, "a", "4", json!({"amount": -5}))["credits"], 0);
        assert_eq!(buy(&node, "a", "5", json!({"amount": 3}))["credits"], 3);
    });
}

#[test]
fn settling_returns_credits_first_and_takes_them_before_it_leaves_a_debt() {
    on_both_stores(|store| {
        let upstream = Upstream::start();
        let node = Node::start(&format!(
            "{store}{}",
            limited(&upstream, &format!("{BILLED}, cost: 8, settle.header: x-cost"))
        ));
        let costing =
            |cost: &str| node.get("/api/x").header("key", "a").header("x-reply-x-cost", cost).status();
        buy(&node, "a", "1", json!({"amount": 20}));
        assert_eq!([costing("8"), costing("3")], [200; 2]);
        await_balance(&node, "a", [0, 19, 0]);
        assert_eq!(costing("25"), 200);
        await_balance(&node, "a", [0, 0, 6]);
        buy(&node, "a", "2", json!({"amount": 10}));
        await_balance(&node, "a", [0, 4, 0]);
        eventually("the bill agrees", PATIENCE, || {
            let row = row(&node, "a");
            json!([row["used"], row["from_credits"]]) == json!([36, 26])
        });
    });
}

#[test]
fn a_prepaid_balance_is_exact_across_nodes_and_outlasts_a_flush() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let yaml = format!("{}{}", redis_yaml(&redis), limited(&upstream, &BILLED.replace("10/", "0/")));
    let nodes = [Node::start(&yaml), Node::start(&yaml)];
    let passes = |each| {
        at_once(4, |number| nodes[number % 2].get("/api/x").header("key", "a").passes(each))
            .iter()
            .sum::<usize>()
    };
    assert_eq!(passes(2), 0);
    buy(&nodes[0], "a", "1", json!({"amount": 100}));
    await_balance(&nodes[1], "a", [0, 100, 0]);
    assert_eq!(passes(10), 40);
    await_balance(&nodes[1], "a", [0, 60, 0]);

    redis.query::<()>(&["FLUSHALL"]);
    await_balance(&nodes[1], "a", [0, 60, 0]);
    assert_eq!(
        (passes(30), nodes[0].read("/api/limits/api/keys/a")["credits_doubtful"].take()),
        (60, json!(false))
    );
    eventually("the bill is whole", PATIENCE, || {
        let row = row(&nodes[0], "a");
        json!([row["used"], row["from_credits"]]) == json!([100, 100])
    });
}

#[test]
fn credits_pay_no_debt_that_a_grant_has_covered() {
    on_both_stores(|store| {
        let upstream = Upstream::start();
        let node = Node::start(&format!(
            "{store}{}",
            limited(&upstream, &format!("{BILLED}, settle.header: x-cost"))
        ));
        assert_eq!(node.get("/api/x").header("key", "a").header("x-reply-x-cost", "16").status(), 200);
        await_balance(&node, "a", [0, 0, 6]);
        node.post("/api/limits/api/keys/a/grant", json!({"tokens": 4}));
        buy(&node, "a", "1", json!({"amount": 10}));
        assert_eq!(balance(&node, "a"), json!([0, 8, 0]));
    });
}

#[test]
fn taking_back_passes_over_credits_that_are_spent() {
    on_both_stores(|store| {
        let upstream = Upstream::start();
        let node = Node::start(&format!("{store}{}", limited(&upstream, BILLED)));
        buy(&node, "a", "1", json!({"amount": 5}));
        assert_eq!(node.get("/api/x").header("key", "a").passes(16), 15);
        buy(&node, "a", "2", json!({"amount": 5, "expires": "2100-01-01T00:00:00Z"}));
        assert_eq!(buy(&node, "a", "3", json!({"amount": -3}))["credits"], 2);
        assert_eq!(buy(&node, "a", "4", json!({"amount": 4}))["credits"], 6);
    });
}

#[test]
fn a_debt_that_a_snapshot_brings_back_is_not_paid_twice() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let node =
        Node::start(&(redis_yaml(&redis) + &limited(&upstream, &format!("{BILLED}, settle.header: x-cost"))));
    assert_eq!(node.get("/api/x").header("key", "a").header("x-reply-x-cost", "13").status(), 200);
    await_balance(&node, "a", [0, 0, 3]);
    redis.query::<()>(&["SAVE"]);
    assert_eq!(buy(&node, "a", "1", json!({"amount": 10}))["credits"], 7);
    redis.restart();
    await_balance(&node, "a", [0, 7, 0]);
}

#[test]
fn a_cost_that_is_settled_after_its_window_is_paid_by_that_window_and_by_credits() {
    on_both_stores(|store| {
        let upstream = Upstream::start();
        let fields = "algorithm: fixed-window, usage.keep: 100, rate: 10/2s";
        let node = Node::start(&format!("{store}{}", limited(&upstream, fields)));
        buy(&node, "a", "1", json!({"amount": 20}));
        let receipt =
            node.post("/api/decide", json!({"limit": "api", "key": "a", "cost": 2, "receipt": true}));
        // The window may have ended since the decision.
        let times = [0, 2].map(|seconds| jiff::Timestamp::now().as_second() - seconds);
        await_balance(&node, "a", [10, 20, 0]);
        node.post("/api/settle", json!({"receipt": receipt.json()["receipt"], "cost": 13}));
        await_balance(&node, "a", [10, 17, 0]);
        eventually("that window's row has it", PATIENCE, || {
            times
                .iter()
                .map(|time| node.read(&format!("/api/limits/api/usage?at={time}"))["keys"][0].take())
                .any(|row| json!([row["used"], row["from_credits"]]) == json!([13, 3]))
        });
    });
}

#[test]
fn while_redis_is_away_nodes_share_a_balance_and_are_charged_for_it_once() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let relay = tollgate_testkit::Relay::to(redis.port());
    let store = format!("spring.data.redis: {{host: 127.0.0.1, port: {}}}\n", relay.port());
    let yaml = store + "tollgate.redis.timeout: 10s\n" + &limited(&upstream, &BILLED.replace("10/", "0/"));
    let nodes = [Node::start(&yaml), Node::start(&yaml)];
    nodes.iter().for_each(|node| node.await_metric("tollgate_store_nodes 2"));
    buy(&nodes[0], "a", "1", json!({"amount": 40}));
    nodes.iter().for_each(|node| await_balance(node, "a", [0, 40, 0]));

    relay.cut(true);
    let passes = |node: &Node, key: &str| node.get("/api/x").header("key", key).passes(30);
    assert_eq!([passes(&nodes[0], "a"), passes(&nodes[1], "a"), passes(&nodes[0], "b")], [20, 20, 0]);
    relay.cut(false);
    eventually("the bill has them", PATIENCE, || {
        let reply = nodes[0].admin("GET", "/api/limits/api/usage").send();
        let row = reply.json()["keys"][0].take();
        json!([row["used"], row["from_credits"]]) == json!([40, 40])
    });
    await_balance(&nodes[1], "a", [0, 0, 0]);
}
