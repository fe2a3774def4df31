//! `RedisLookup`.

use serde_json::Value;

use super::*;

const SESSION: &str = "{name: RedisLookup, args: {name: me, key: 'session:{header.token}'}}";

#[test]
fn a_session_lets_its_caller_in_and_feeds_headers_limits_and_the_cache() {
    let (upstream, redis) = (Upstream::start(), Redis::start());
    let record = r#"{"user": {"name": "小明", "id": 1234567890123456789}, "plan": "gold"}"#;
    redis.query::<()>(&["MSET", "session:a", record, "session:b", "plain"]);
    let named = format!("{SESSION}, 'SetRequestHeader=X-User,{{lookup.me.user.name:urlencode|lookup.me}}'");
    let filters = [
        ("a", format!("{named}, 'SetRequestHeader=X-Id,{{lookup.me.user.id}}', Limit=api")),
        ("cached", format!("{named}, LocalResponseCache")),
    ];
    let limit = "tollgate.limits.api: {key: '{header.token}', rate: 1/h, plan: '{lookup.me.plan}', plans.gold.rate: 3/h}\n";
    let yaml = routes(&upstream, &filters.each_ref().map(|(name, filters)| (*name, filters.as_str())));
    let gateway = Tollgate::start(&(yaml + limit + &redis_yaml(&redis)));
    let call = |path, token| gateway.get(path).header("token", token).header("x-user", "forged");
    let seen = call("/a", "a").send().json()["headers"].take();
    assert_eq!([&seen["x-user"], &seen["x-id"]], ["%E5%B0%8F%E6%98%8E", "1234567890123456789"]);
    assert_eq!([call("/a", "a").passes(4), call("/a", "b").passes(4)], [2, 1]);
    assert_eq!([call("/a", "c").status(), call("/a", "*").status(), gateway.get("/a").status()], [401; 3]);
    let user = |token| call("/cached", token).send().json()["headers"]["x-user"].take();
    assert_eq!(["b", "a", "b"].map(user), ["plain", "%E5%B0%8F%E6%98%8E", "plain"]);
    redis.query::<()>(&["DEL", "session:b"]);
    assert_eq!(call("/cached", "b").status(), 401);
}

#[test]
fn a_field_may_be_optional_and_cached_and_an_outage_lets_nobody_in() {
    let (upstream, redis) = (Upstream::start(), Redis::start());
    redis.query::<()>(&["HSET", "keys", "k1", "gold"]);
    let lookup =
        "{name: RedisLookup, args: {name: k, key: keys, field: '{query.k}', required: false, cache: 1h}}";
    let filters = format!("{lookup}, 'SetRequestHeader=X-Plan,{{lookup.k}}'");
    let gateway = Tollgate::start(
        &(routes(&upstream, &[("a", &filters)]) + &redis_yaml(&redis) + "tollgate.workers: 1"),
    );
    let plan = |key| gateway.get(&format!("/a?k={key}")).send().json()["headers"]["x-plan"].take();
    assert_eq!([plan("k1"), plan("k2")], ["gold".into(), Value::Null]);
    redis.query::<()>(&["HSET", "keys", "k1", "free", "k2", "new"]);
    assert_eq!([plan("k1"), plan("k2")], ["gold", "new"]);
    redis.query::<()>(&["CLIENT", "KILL", "TYPE", "normal"]);
    eventually("it connects again", PATIENCE, || gateway.get("/a?k=k3").status() == 200);
    redis.freeze();
    assert_eq!([gateway.get("/a?k=k3").status(), gateway.get("/a?k=k1").status()], [503, 200]);
    redis.thaw();
    redis.kill();
    assert_eq!(gateway.get("/a?k=k3").status(), 503);
    gateway.await_log("the lookup k answers 503");
}

#[test]
fn a_stale_value_serves_only_while_redis_is_away_and_never_after_its_deletion() {
    let (upstream, redis) = (Upstream::start(), Redis::start());
    redis.query::<()>(&["MSET", "session:a", "free", "session:gone", "x", "session:unseen", "x"]);
    let lookup = |stale| SESSION.replace("name: me", &format!("name: me, stale: {stale}"));
    let filters = format!("{}, 'SetRequestHeader=X-Plan,{{lookup.me}}'", lookup("1h"));
    let yaml = routes(&upstream, &[("a", &filters), ("brief", &lookup("1ms"))]);
    let gateway = Tollgate::start(&(yaml + &redis_yaml(&redis)));
    let call = |path, token| gateway.get(path).header("token", token);
    let plan = || call("/a", "a").send().json()["headers"]["x-plan"].take();
    assert_eq!(
        (plan(), call("/a", "gone").status(), call("/brief", "a").status()),
        ("free".into(), 200, 200)
    );
    redis.query::<()>(&["SET", "session:a", "gold"]);
    redis.query::<()>(&["DEL", "session:gone"]);
    assert_eq!((plan(), call("/a", "gone").status()), ("gold".into(), 401));
    redis.freeze();
    assert_eq!([plan(), plan(), plan()], ["gold"; 3]);
    gateway.await_log("the lookup me serves what it found before");
    redis.thaw();
    redis.query::<()>(&["SET", "session:a", "back"]);
    eventually("it reads Redis again", PATIENCE, || plan() == "back");
    redis.kill();
    assert_eq!(plan(), "back");
    assert_eq!(
        [call("/a", "gone"), call("/a", "unseen"), call("/brief", "a")].map(|it| it.status()),
        [503; 3]
    );
}

#[test]
fn a_key_must_begin_with_text_outside_the_gateways_own() {
    let check = |key: &str, code, words| {
        let route = idle_route(&SESSION.replace("session:{header.token}", key));
        assert_check(
            &(route + "spring: {application.name: shop, data.redis.host: 127.0.0.1}"),
            code,
            &[words],
        );
    };
    for key in
        ["{header.token}", "sh{header.token}", "shop:{header.token}", "shop:v1:tb:{ip}", "request_{ip}"]
    {
        check(key, 1, "no session");
    }
    check("shop:session:{header.token}", 0, "needs shop:session:{header.token} in Redis, as lookup.me");
    assert_check(&idle_route(SESSION), 1, &["has no Redis"]);
    assert_check(&idle_route("'SetRequestHeader=X-A,{lookup.me.id}'"), 0, &["no RedisLookup named me"]);
}
