//! `tollgate.access`.

use serde_json::{Value, json};

use super::*;

const ROLES: &str = r#"tollgate.public-paths: [/admin/**, /open]
tollgate.access:
  - {when: [Path=/**/internal/**], allow: nobody}
  - {when: [Method=GET, Path=/books/**], allow: anyone}
  - {when: [Path=/admin/**], claim: realm_access.roles, any-of: [ADMIN, 管理员]}
  - {when: [Path=/files/**], claim: scope, any-of: write}
  - {when: ["Path=/users/{id}/**"], claim: sub, equals: "{var.id}"}
  - {when: [Path=/tenant], claim: tenant, equals: "{header.x-tenant}"}
"#;

#[test]
fn the_first_rule_that_holds_decides_and_public_paths_decide_the_rest() {
    let gateway = Tollgate::start(&(idle_route("") + &secret_yaml() + ROLES));
    let roles = |roles: Value| json!({"sub": "7", "realm_access": {"roles": roles}, "scope": "read write"});
    let callers =
        [roles(json!(["USER", "管理员"])), roles(json!(["NOT_ADMIN", "USER,ADMIN"])), json!({"sub": 8})];
    for (method, path, expected) in [
        ("GET", "/books/1", [200, 200, 200, 200]),
        ("PUT", "/books/1", [401, 200, 200, 200]),
        ("GET", "/books/1/internal", [403, 403, 403, 403]),
        ("GET", "/admin/a", [401, 200, 403, 403]),
        ("GET", "/files/a", [401, 200, 200, 403]),
        ("GET", "/users/7/cart", [401, 200, 200, 403]),
        ("GET", "/users/8", [401, 403, 403, 200]),
        ("GET", "/users/7%2F..%2F8", [401, 403, 403, 403]),
        ("GET", "/tenant", [401, 403, 403, 403]),
        ("GET", "/open", [200, 200, 200, 200]),
    ] {
        let call = || gateway.call(method, path);
        let signed_in = callers.iter().map(|claims| claiming(call(), claims).status());
        assert_eq!(
            [call().status()].into_iter().chain(signed_in).collect::<Vec<_>>(),
            expected,
            "{method} {path}"
        );
    }
}

#[test]
fn no_spelling_of_a_path_gets_round_a_rule() {
    let rules = "tollgate.access: [{when: [Path=/pub/**], allow: anyone}, {when: ['Path=/a/secret,/私/**'], allow: nobody}]";
    let gateway = Tollgate::start(&(idle_route("") + rules));
    for path in [
        "/a/secret/",
        "//a///secret",
        "/a/./secret",
        "/a/%73ecret",
        "/a;x/secret;y=1",
        "/a%2Fsecret",
        "/a%2fsecret%2F",
        "/a%5Csecret",
        "/a%3Bx/secret",
        "/pub/../a/secret",
        "/pub/%2e%2e/a/secret",
        "/pub/..%2Fa%2Fsecret",
        "/pub/x%2F..%3B%2F..%2Fa/secret",
        "/%E7%A7%81/x",
    ] {
        assert_eq!(gateway.get(path).status(), 403, "{path}");
    }
    assert_eq!(
        ["/pub/a%2Fb", "/a/secrets", "/a/%2573ecret"].map(|path| gateway.get(path).status()),
        [200; 3]
    );
}

#[test]
fn rules_cover_the_actuator_see_the_real_client_and_fail_closed() {
    let rules = r#"management.endpoints.web.exposure.include: '*'
spring.cloud.gateway.routes: [{uri: 'no://op', predicates: [Path=/a]}]
tollgate.trusted-proxies: [127.0.0.1]
tollgate.access:
  - {when: ['Header=X-A,(a+)+\1b'], allow: nobody}
  - {when: [Path=/actuator/**, RemoteAddr=10.0.0.0/8], allow: anyone}
  - {when: ['Path=/actuator/**,/unrouted'], allow: nobody}
"#;
    let gateway = Tollgate::start(rules);
    let from = |clients| gateway.get("/actuator/info").header("x-forwarded-for", clients).status();
    assert_eq!(["10.0.0.1", "192.0.2.1", "10.0.0.1, 192.0.2.1"].map(from), [200, 403, 403]);
    assert_eq!(["/unrouted", "/other"].map(|path| gateway.get(path).status()), [403, 404]);
    assert_eq!(
        [1, 5000].map(|length| gateway.get("/a").header("x-a", &"a".repeat(length)).status()),
        [200, 403]
    );
}

#[test]
fn check_and_explain_show_the_rules_and_their_mistakes() {
    let yaml = idle_route("") + &secret_yaml() + ROLES;
    assert_check(
        &yaml,
        0,
        &["access rule 3: Path=/admin/** is for tokens whose realm_access.roles has ADMIN or 管理员"],
    );
    let explained = Folder::with(&yaml).run(&["explain", "GET", "/x/internal"]).stdout;
    assert!(explained.contains("access rule 1") && explained.contains("it gets 403"), "{explained}");
    for (rule, words) in [
        ("{when: [Path=/a]}", "does not say whom it allows"),
        ("{allow: anyone, claim: a, any-of: [b]}", "does not say whom it allows"),
        ("{allow: authenticated}", "needs a verified token"),
        ("{when: [Path=admin], allow: nobody}", "never matches"),
        ("{when: [Path=/a，/b], allow: nobody}", "plain comma"),
        ("{wen: [Path=/a], allow: anyone}", "there is no setting"),
    ] {
        assert_check(&format!("tollgate.access: [{rule}]"), 1, &[words]);
    }
}

#[test]
fn a_route_that_can_never_match_is_warned_of() {
    let route =
        |predicates| format!("spring.cloud.gateway.routes: [{{uri: 'no://op', predicates: [{predicates}]}}]");
    assert_check(&route("Path=/a/**，/b/**"), 0, &["plain comma"]);
    assert_check(&route("Path=/a，/b"), 0, &["plain comma"]);
    assert_check(&route("Path=/a/**, Path=/b/**"), 0, &["no path can match both"]);
    assert_check(&route("Path=/a, Path=/a/b"), 0, &["no path can match both"]);
    assert_check(&route("Path=/a/**, Path=/*/b"), 0, &["warnings: 0"]);
}
