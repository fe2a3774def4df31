//! What becomes of the requests that are over a limit.

use std::io::Write;
use std::time::{Duration, Instant};

use super::{left, with_limits};
use crate::support::*;

#[test]
fn a_refusal_is_a_problem_document_with_the_longest_wait() {
    with_limits("short: {rate: 1/min}, long: {rate: 1/h}", &[("a", "'Limit=short,long'")], |gateway, _| {
        assert_eq!(
            gateway.get("/a").send().header("ratelimit-policy"),
            r#""short";q=1;w=60 | "long";q=1;w=3600"#
        );
        let refused = gateway.get("/a").send();
        assert_eq!(
            (refused.status, refused.header("content-type")),
            (429, "application/problem+json".into())
        );
        assert_eq!(refused.json()["violated-policies"][0], "short");
        assert!((3500..=3600).contains(&refused.header("retry-after").parse().unwrap()));
    });
}

#[test]
fn a_retry_after_the_stated_time_passes() {
    with_limits("one: {rate: 1/s}", &[("a", "Limit=one")], |gateway, _| {
        let refused =
            std::iter::repeat_with(|| gateway.get("/a").send()).find(|reply| reply.status == 429).unwrap();
        assert_eq!(refused.header("retry-after"), "1");
        let_time_pass(Duration::from_secs(1));
        assert_eq!(gateway.get("/a").status(), 200);
    });
}

#[test]
fn a_users_text_in_a_refusal_stays_text() {
    let limits = r#"json: {rate: 1/s, burst: 0, response: {status: 403, content-type: application/json, body: '{"who": "{header.who}", "in": {retry-after}}'}},
  html: {rate: 1/s, burst: 0, response: {content-type: text/html, body: '<p>{header.who}</p>'}}"#;
    with_limits(limits, &[("json", "Limit=json"), ("html", "Limit=html")], |gateway, _| {
        let [json, html] = ["/json", "/html"].map(|path| gateway.get(path).header("who", r#""<b>\"#).send());
        assert_eq!((json.status, &json.json()["who"]), (403, &r#""<b>\"#.into()));
        assert_eq!(html.body, r"<p>&quot;&lt;b&gt;\</p>");
    });
}

#[test]
fn a_queue_spaces_requests_and_refuses_those_that_would_wait_too_long() {
    with_limits(
        "queue: {rate: 2/s, burst: 1, over-limit: queue, max-wait: 2100ms}",
        &[("a", "Limit=queue")],
        |gateway, _| {
            let started = Instant::now();
            let mut replies = at_once(10, |_| (gateway.get("/a").status(), started.elapsed()));
            replies.sort();
            let (passed, refused) = replies.split_at(replies.partition_point(|reply| reply.0 == 200));
            // On a busy machine the last may arrive late enough to find another place.
            let late_places = (refused.last().unwrap().1.as_millis() as usize + 100) / 500;
            assert!((5..=5 + late_places).contains(&passed.len()), "{replies:?}");
            assert!((0..).zip(passed).all(|(place, (_, time))| *time >= Duration::from_millis(490) * place));
        },
    );
}

#[test]
fn a_client_that_leaves_the_queue_gives_its_place_back() {
    with_limits(
        "queue: {rate: 1/20min, over-limit: queue, max-wait: 30min}, peek: {rate: 1/day}",
        &[("a", "Limit=queue"), ("peek", "'Limit=queue,peek'")],
        |gateway, _| {
            assert_eq!(gateway.get("/peek").status(), 200);
            // `peek` is drained and refuses, so this shows whether the queue would have had room.
            let is_full = || gateway.get("/peek").send().json()["violated-policies"][0] == "queue";
            assert!(!is_full());
            let mut client = std::net::TcpStream::connect(("127.0.0.1", gateway.port)).unwrap();
            client.write_all(b"GET /a HTTP/1.1\r\nHost: a\r\n\r\n").unwrap();
            eventually("the client is queued", PATIENCE, is_full);
            drop(client);
            eventually("its place is free", PATIENCE, || !is_full());
        },
    );
}

#[test]
fn a_leaky_queue_lets_requests_out_evenly() {
    with_limits(
        "even: {rate: 10/s, burst: 9, algorithm: leaky-bucket, over-limit: queue, max-wait: 5s}",
        &[("a", "Limit=even")],
        |gateway, _| {
            let started = Instant::now();
            assert_eq!(at_once(5, |_| gateway.get("/a").status()), [200; 5]);
            assert!(started.elapsed() >= Duration::from_millis(390));
        },
    );
}

#[test]
fn requests_may_queue_for_a_slot() {
    with_limits(
        "slot: {concurrency: 1, over-limit: queue, max-wait: 25s}",
        &[("a", "Limit=slot")],
        |gateway, upstream| {
            std::thread::scope(|scope| {
                let clients = scope.spawn(|| at_once(3, |_| gateway.get("/a").header("x-hold", "").status()));
                for served in 1..=3 {
                    upstream.await_requests(served);
                    assert_eq!(upstream.seen().len(), served);
                    upstream.release(1);
                }
                assert_eq!(clients.join().unwrap(), [200; 3]);
            });
        },
    );
}

#[test]
fn only_the_excess_arrives_marked() {
    with_limits("soft: {rate: 2/day, over-limit: mark}", &[("a", "Limit=soft")], |gateway, _| {
        let forged = gateway.get("/a").header("x-ratelimit-exceeded", "soft");
        let marks = [forged, gateway.get("/a"), gateway.get("/a")]
            .map(|call| call.send().json()["headers"]["x-ratelimit-exceeded"].to_string());
        assert_eq!(marks, ["null", "null", "\"soft\""]);
    });
}

#[test]
fn the_excess_falls_back_to_another_route_and_is_charged_once() {
    let limits =
        "all: {rate: 9/day}, main: {rate: 1/day, over-limit: fallback, fallback-uri: 'forward:/busy'}";
    let filters = [("a", "'Limit=all,main'"), ("busy", "Limit=all, 'Respond=203,text/plain,later'")];
    with_limits(limits, &filters, |gateway, upstream| {
        assert_eq!(gateway.get("/a").statuses(2), [200, 203]);
        let reply = gateway.get("/busy").send();
        assert_eq!((reply.body.as_str(), left(&reply), upstream.seen().len()), ("later", 6, 1));
    });
}

#[test]
fn a_shadow_limit_changes_no_response() {
    let limits = "live: {rate: 10/day}, trial: {rate: 5/day, over-limit: shadow}, keyless: {rate: 1/day, key: '{json.id}', over-limit: shadow}";
    with_limits(limits, &[("a", "'Limit=trial,keyless,live'")], |gateway, _| {
        let call = gateway.call("POST", "/a").body("application/json", "{broken");
        assert_eq!(call.send().header("ratelimit-policy"), r#""live";q=10;w=86400"#);
        assert_eq!(call.passes(11), 9);
    });
}

#[test]
fn one_who_waits_for_their_own_slot_holds_nobody_up_in_a_shared_line() {
    on_both_stores(|store| {
        let (upstream, queue) = (Upstream::start(), "over-limit: queue, max-wait: 1h");
        let node = Node::start(&format!(
            "{}{store}tollgate.limits: {{all: {{concurrency: 2, {queue}}}, user: {{key: '{{header.user}}', concurrency: 1, {queue}}}}}",
            routes(&upstream, &[("a", "'Limit=all,user'")])
        ));
        let held = |user: &str| {
            wire::Wire::open(
                node.port,
                format!("GET /a HTTP/1.1\r\nHost: a\r\nUser: {user}\r\nX-Hold: 1\r\n\r\n"),
            )
        };
        let (_ann, bob) = (held("ann"), held("bob"));
        upstream.await_requests(2);
        let _ann_again = held("ann");
        node.await_metric("tollgate_connections 3");
        drop(bob);
        assert_eq!(node.get("/a").header("user", "eve").statuses(3), [200; 3]);
        assert_eq!(upstream.seen().len(), 5);
    });
}
