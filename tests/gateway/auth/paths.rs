//! Every guard reads a path in the same ways, and the reading that refuses or counts wins.

use serde_json::json;

use super::*;

const RESPELLED: [&str; 7] = [
    "/a/ADMIN",
    "/a/admin/",
    "/a/Admin/",
    "/a/x/..%5Cadmin",
    "/a/x/..%3B/admin",
    "/a%2Fadmin",
    "/a/x%2F..%2Fadmin",
];

fn statuses(yaml: &str, filters: &str, paths: &[&str]) -> Vec<u16> {
    let gateway = Tollgate::start(&(idle_route(filters) + yaml));
    paths.iter().map(|path| gateway.get(path).status()).collect()
}

#[test]
fn a_restriction_holds_for_any_reading() {
    let script = script("function on_request(r) if r:matches('/a/admin') then return {status = 403} end end");
    let limit = "tollgate.limits.l: {rate: 1/s, burst: 0, when: [Path=/a/admin], response.status: 403}";
    for (yaml, filter) in [
        ("tollgate.access: [{when: [Path=/a/admin], allow: nobody}]", ""),
        (limit, "Limit=l"),
        (&script, "S"),
    ] {
        assert_eq!(statuses(yaml, filter, &RESPELLED), [403; 7], "{yaml}");
        assert_eq!(statuses(yaml, filter, &["/a/admins", "/a/x%2Fadmin"]), [200; 2], "{yaml}");
    }
}

#[test]
fn an_exemption_needs_every_reading_and_the_exact_spelling() {
    let outside = ["/open/..%5Cx", "/open/..%3B/x", "/open/..%2Fx", "/OPEN/x", "/login/", "/Login"];
    for (yaml, filter) in [
        ("tollgate.public-paths: [/open/**, /login]", ""),
        ("tollgate.access: [{when: ['Path=/open/**,/login'], allow: anyone}]", ""),
        (
            "tollgate: {public-paths: [/**], limits.l: {rate: 1/s, burst: 0, unless: ['Path=/open/**,/login'], response.status: 401}}",
            "Limit=l",
        ),
    ] {
        let yaml = secret_yaml() + yaml;
        assert_eq!(statuses(&yaml, filter, &outside), [401; 6], "{yaml}");
        assert_eq!(statuses(&yaml, filter, &["/open/a%2Fb%20c/", "/login;jsessionid=1"]), [200; 2], "{yaml}");
    }
}

#[test]
fn a_rule_that_fits_loosely_does_not_hide_a_stricter_one() {
    let rules = "tollgate.access:
  - {when: [Path=/users/*], allow: authenticated}
  - {when: [Path=/users/**], claim: roles, any-of: [ADMIN]}
  - {when: ['Path=/own/{id}/**'], claim: sub, equals: '{var.id}'}";
    let gateway = Tollgate::start(&(idle_route("") + &secret_yaml() + rules));
    let status = |path| claiming(gateway.get(path), &json!({"sub": "Ann"})).status();
    assert_eq!(["/users/7", "/users/7/", "/USERS/7/x"].map(status), [200, 403, 403]);
    assert_eq!(["/OWN/Ann/x", "/OWN/ann/x"].map(status), [200, 403]);
}

#[test]
fn a_rule_whose_conditions_came_out_empty_is_an_error() {
    for when in ["[]", "'${OPEN:}'", "['${OPEN:}']", "[Method=GET, '${OPEN:}']", "null"] {
        assert_check(
            &format!("{}tollgate.access: [{{when: {when}, allow: anyone}}]", idle_route("")),
            1,
            &["when"],
        );
    }
}

#[test]
fn a_condition_that_gives_up_still_counts() {
    let limit = "tollgate.limits.l: {rate: 1/s, burst: 0, when: ['Header=x-a,(?=.*z).*']}";
    let gateway = Tollgate::start(&(idle_route("Limit=l") + limit));
    let status = |value: &str| gateway.get("/").header("x-a", value).status();
    assert_eq!([status("a"), status(&("a".repeat(9000) + "z"))], [200, 429]);
}
