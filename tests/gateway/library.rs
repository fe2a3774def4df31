//! The examples of the library, as they run.

use std::process::Command;

use crate::support::*;

/// `cargo test` builds the examples beside the binary.
fn example(name: &str, arguments: &[&str]) -> Tollgate {
    let (folder, port) = (Folder::with(""), free_port());
    let mut command = Command::new(
        std::path::Path::new(env!("CARGO_BIN_EXE_tollgate")).with_file_name("examples").join(name),
    );
    command
        .args(["run", &format!("--set=server.port={port}")])
        .args(arguments)
        .current_dir(folder.path(""))
        .env_clear();
    Tollgate::spawn(command, folder, port)
}

#[test]
fn the_founding_example_can_be_written_in_code() {
    let upstream = Upstream::start();
    let instance = |position| {
        format!(
            "--set=spring.cloud.discovery.client.simple.instances.user-api[{position}].uri={}",
            upstream.url()
        )
    };
    let gateway = example("founding", &[&instance(0), &instance(1)]);
    assert_eq!(gateway.get("/user/1").header("token", "alice").statuses(3), [200, 200, 429]);
    assert_eq!(["/user/2?token=alice", "/user/1"].map(|path| gateway.get(path).status()), [200, 403]);
}

#[test]
fn a_key_resolver_may_read_the_body() {
    let gateway = example("key_resolver", &[]);
    let post = |body| gateway.call("POST", "/search").body("text/plain", body).status();
    assert_eq!(["red shoes", "Shoes RED", "blue shoes", ""].map(post), [200, 429, 200, 403]);
}

#[test]
fn a_rate_limiter_replaces_the_token_bucket() {
    let gateway = example("rate_limiter", &[]);
    assert_eq!(gateway.get("/trial").statuses(3), [200; 3]);
    let refused = gateway.get("/trial").send();
    assert_eq!((refused.status, refused.header("x-trials-left")), (429, "0".into()));
}

#[test]
fn a_filter_may_answer_or_change_the_response() {
    let gateway = example("filter", &[]);
    assert!(gateway.get("/a").send().header("server-timing").starts_with("gateway;dur="));
    assert_eq!(gateway.call("TRACE", "/a").status(), 405);
}

#[test]
fn a_predicate_chooses_the_route() {
    let gateway = example("predicate", &[]);
    assert_eq!(
        ["1.9", "2.0"].map(|version| gateway.get("/a").header("app-version", version).status()),
        [426, 200]
    );
}

#[test]
fn a_gateway_in_this_process_stops_when_it_is_dropped() {
    let route = tollgate::Route::new("a", "no://op").when("Method=GET");
    let gateway = tollgate::Gateway::new().listen(([127, 0, 0, 1], 0)).route(route).start().unwrap();
    let address = gateway.address();
    assert_eq!(["GET", "PUT"].map(|method| Call::new(address.port(), method, "/").status()), [200, 404]);
    drop(gateway);
    assert!(std::net::TcpStream::connect(address).is_err());
}

#[test]
fn a_mistake_in_code_is_an_error_and_no_panic() {
    let error = tollgate::Gateway::new()
        .route(tollgate::Route::new("a", "no://op").path("/a/**/b"))
        .start()
        .unwrap_err();
    assert!(error.to_string().contains("/a/**/b"), "{error}");
}

#[test]
fn a_filter_takes_arguments_reads_claims_replaces_the_body_and_reruns_the_same_request() {
    let (upstream, secret) = (Upstream::start(), "a secret of thirty-two bytes, ok");
    let filters = "Envelope=3, StripPrefix=1, 'AddRequestHeader=X-A,1', Limit=one";
    let more = format!("tollgate: {{jwt.secret: '{secret}', limits.one.rate: 1/h}}");
    let folder = Folder::with(&(routes(&upstream, &[("a", filters)]) + &more));
    let gateway = example("filter_factory", &["-c", folder.path("application.yml").to_str().unwrap()]);
    let key = jsonwebtoken::EncodingKey::from_secret(secret.as_bytes()).unwrap();
    let token = jsonwebtoken::encode(&Default::default(), &serde_json::json!({"sub": "Zoë"}), &key).unwrap();
    let call = gateway.call("POST", "/a/b/c").header("authorization", &format!("Bearer {token}"));
    let reply = call.header("x-status", "409").body("text/plain", "hi").send();
    assert_eq!((reply.status, reply.header("ratelimit-policy")), (409, "\"one\";q=1;w=3600".into()));
    let seen: Vec<_> =
        upstream.seen().iter().map(|seen| format!("{} {}", seen["target"], seen["headers"]["x-a"])).collect();
    assert_eq!(seen, [r#""/b/c" "1""#; 3]);
    assert_eq!(reply.json()["body"], r#"{"from":"Zoë","text":"hi"}"#);
}
