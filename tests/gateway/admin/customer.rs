//! Helping a customer whose plan or key the operator does not know exactly.

use serde_json::json;

use super::*;

const PLANS: &str = "rate: 5/day, plan: '{header.plan}', plans: {gold: {rate: 50/day}}";

#[test]
fn with_no_plan_named_a_grant_lowers_nothing_and_a_reset_makes_the_key_new() {
    on_both_stores(|store| {
        let upstream = Upstream::start();
        let node = Node::start(&format!("{store}{}", limited(&upstream, PLANS)));
        let gold = node.get("/api/x").header("key", "a").header("plan", "gold");
        let grant = |tokens: u64| node.post("/api/limits/api/keys/a/grant", json!({"tokens": tokens})).json();
        assert_eq!(gold.passes(10), 10);
        let answer = grant(4);
        assert_eq!(json!([answer["added"], answer["remaining"], answer["plan"]]), json!([4, 44, "gold"]));
        assert_eq!((grant(10)["added"].take(), gold.passes(60)), (json!(6), 50));
        node.admin("DELETE", "/api/limits/api/keys/a").send();
        assert_eq!(gold.passes(60), 50);
    });
}

#[test]
fn a_lookup_tells_a_missing_bucket_applies_modifiers_and_shows_a_debt() {
    on_both_stores(|store| {
        let upstream = Upstream::start();
        let fields = "rate: 10/day, settle.header: x-cost";
        let yaml = limited(&upstream, fields).replace("{header.key}", "{header.key:lower}-{path}");
        let node = Node::start(&format!("{store}{yaml}"));
        assert_eq!(node.get("/api/x").header("key", "Al").header("x-reply-x-cost", "25").status(), 200);
        let read = |key: &str| {
            let bucket = node.read(&format!("/api/limits/api/keys/{key}"));
            json!([bucket["exists"], bucket["remaining"], bucket["debt"]])
        };
        eventually("the debt shows", PATIENCE, || read("AL-/api/x?typed=true") == json!([true, 0, 15]));
        assert_eq!(
            [read("AL-/api/x"), read("al?typed=true")],
            [json!([false, 10, 0]), json!([false, 10, 0])]
        );
        assert_eq!(node.admin("DELETE", "/api/limits/api/keys/al").send().json()["exists"], false);
        assert_eq!(node.post("/api/limits/api/keys/al-/api/x/grant", json!({"tokens": 9})).json()["debt"], 6);
        assert_eq!(node.read("/api/limits")["limits"][0]["key_forms"], json!(["<key>-<path>"]));
    });
}

#[test]
fn a_wait_for_a_slot_counts_as_queued() {
    on_both_stores(|store| {
        let upstream = Upstream::start();
        let node = Node::start(&format!(
            "{store}{}",
            limited(&upstream, "concurrency: 1, over-limit: queue, max-wait: 1m")
        ));
        let call = node.get("/api/x").header("key", "a").header("x-hold", "1");
        std::thread::scope(|scope| {
            let calls = [(); 2].map(|()| scope.spawn(|| call.status()));
            upstream.await_requests(1);
            node.await_metric("tollgate_connections 2");
            // Nothing shows that the second has joined the line.
            std::thread::sleep(std::time::Duration::from_millis(500));
            upstream.release(2);
            assert_eq!(calls.map(|call| call.join().unwrap()), [200; 2]);
        });
        node.await_metric(r#"tollgate_decisions_total{limit="api",outcome="queued"} 1"#);
        assert_eq!(node.metric(r#"tollgate_queue_wait_seconds_bucket{limit="api",le="0.1"}"#), 0);
    });
}

#[test]
fn replay_shows_what_another_limit_refused_and_says_when_a_suggestion_spares_everyone() {
    let folder = Folder::with(
        "spring.cloud.gateway.routes: [{uri: 'no://op', predicates: [Path=/**], filters: ['Limit=wide, tight']}]
tollgate.limits: {wide: {key: '{ip}', rate: 99/s}, tight: {rate: 1/s}}",
    );
    folder.write("log", "10.0.0.1 - - [01/Mar/2025:00:00:00 +0000] \"GET / HTTP/1.1\" 200 1\n".repeat(4));
    let text = folder.run(&["replay", "log", "--suggest", "--html", "page.html"]).stdout;
    assert!(text.contains("refused by another limit: 3") && text.contains("99.9% is everyone"), "{text}");
    let page = std::fs::read_to_string(folder.path("page.html")).unwrap();
    assert!(page.contains("0 of 4 over the limit, 3 refused by another"));
}
