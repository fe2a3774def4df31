//! Windows that begin on a key's own day, and that no change cuts short.

use jiff::{Timestamp, ToSpan};
use serde_json::json;

use super::*;

const MONTHLY: &str = "algorithm: fixed-window, usage.keep: 2, rate: 5/month";

fn window(row: &Value) -> [Timestamp; 2] {
    ["start", "end"].map(|name| row[name].as_str().unwrap().parse().unwrap())
}

#[test]
fn each_key_has_its_own_window_which_a_new_start_extends_and_never_refills() {
    on_both_stores(|store| {
        let upstream = Upstream::start();
        let fields = "algorithm: fixed-window, usage.keep: 2, rate: 6/30d, starts: '{jwt.since}', overrides.vip: unlimited";
        let node = Node::start(&format!("{store}{}{}", secret_yaml(), limited(&upstream, fields)));
        let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
        let day = |days: i64| now + (24 * days).hours();
        let call = |key: &str, since: Value| {
            claiming(node.get("/api/x").header("key", key), &json!({"since": since}))
        };
        assert_eq!(call("a", json!(day(-70))).passes(3), 3);
        assert_eq!(
            [call("b", json!(day(-1).as_second())).passes(1), call("vip", json!(day(-2))).passes(9)],
            [1, 9]
        );
        await_use(&node, &[("a", [3, 0]), ("b", [1, 0]), ("vip", [9, 0])]);
        let windows = ["a", "b", "vip"].map(|key| window(&row(&node, key)));
        assert_eq!(windows, [[day(-10), day(20)], [day(-1), day(29)], [day(-2), day(28)]]);
        let later = node.read(&format!("/api/limits/api/usage?at={}", day(28)))["keys"].take();
        assert_eq!(json!([later[0]["key"], later[1]]), json!(["b", null]));

        assert_eq!([call("a", json!(null)).passes(1), call("a", json!("soon")).passes(1)], [1, 1]);
        assert_eq!(call("a", json!(now)).passes(5), 1);
        await_use(&node, &[("a", [6, 0]), ("b", [1, 0]), ("vip", [9, 0])]);
        assert_eq!(window(&row(&node, "a")), [day(-10), day(30)]);

        node.post("/api/limits/api/keys/new/grant", json!({"tokens": 2}));
        assert_eq!(call("new", json!(day(-3))).passes(20), 8);
        await_use(&node, &[("a", [6, 0]), ("b", [1, 0]), ("vip", [9, 0]), ("new", [8, 2])]);
    });
}

#[test]
fn a_start_that_a_client_could_choose_or_that_is_no_time_is_an_error() {
    for (fields, words) in [
        (format!("{MONTHLY}, starts: '{{header.since}}'"), "only what the gateway has found out"),
        (format!("{MONTHLY}, starts: 2026-02-30"), "not a date or a time"),
        ("rate: 5/s, starts: 2026-02-03".into(), "starts has no effect"),
    ] {
        assert_objects(&format!("tollgate.limits.api: {{{fields}}}"), words);
    }
}

#[test]
fn a_new_zone_hides_no_use_and_refills_no_quota() {
    on_both_stores(|store| {
        let upstream = Upstream::start();
        let yaml =
            |zone: &str| format!("{store}{}", limited(&upstream, &format!("{MONTHLY}, zone: '{zone}'")));
        let node = Node::start(&yaml("UTC"));
        let call = node.get("/api/x").header("key", "a");
        node.post("/api/limits/api/keys/a/grant", json!({"tokens": 2}));
        assert_eq!(call.passes(4), 4);
        await_use(&node, &[("a", [4, 2])]);
        for zone in ["+08:00", "-08:00"] {
            reload(&node, &yaml(zone));
            assert_eq!((call.passes(1), exported(&node).len()), (1, 1));
        }
        assert_eq!(call.passes(5), 1);
        await_use(&node, &[("a", [7, 2])]);
    });
}
