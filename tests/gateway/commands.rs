//! `check`, `explain` and `demo`.

use serde_json::json;

use crate::support::*;

const FOUNDING: &str = include_str!("../../examples/application.yml");

#[test]
fn the_demo_answers_200_200_429() {
    let (folder, port) = (Folder::with("not: [read"), free_port());
    let demo = Tollgate::spawn(folder.command(&["demo", "--port", &port.to_string()]), folder, port);
    demo.await_log(&format!("curl -i -H 'token: alice' http://127.0.0.1:{port}/user/1"));
    assert_eq!(demo.get("/user/1").header("token", "alice").statuses(3), [200, 200, 429]);
}

#[test]
fn check_says_the_limits_in_plain_words() {
    let output = Folder::with(FOUNDING).run(&["check", "--strict"]);
    assert_eq!(output.code, 0, "{}", output.stdout);
    assert!(
        output.stdout.contains("1 request per 5 s, bursts of 2, per token and path"),
        "{}",
        output.stdout
    );
    assert!(!output.stdout.contains("root"), "the password is shown");
}

#[test]
fn every_problem_is_reported_at_once_with_its_line() {
    let folder = Folder::with(
        "server.port: eighty
spring.cloud.gateway.routes:
  - id: a
    uri: localhost:9000
    predicates: [Pth=/a]
    filters: [StripPrefix=many]
    filter: [Other]
tollgate.worker: 2",
    );
    let report = folder.run(&["check", "--json"]).json();
    let found = report["problems"]
        .as_array()
        .unwrap()
        .iter()
        .map(|problem| json!([problem["line"], problem["severity"]]));
    let expected = [(1, "error"), (4, "error"), (5, "error"), (6, "error"), (7, "warning"), (8, "error")];
    assert_eq!(found.collect::<Vec<_>>(), expected.map(|problem| json!(problem)), "{report:#}");
    let run = folder.run(&["run"]);
    assert_eq!(run.code, 1);
    for text in ["application.yml:5", "did you mean Path?", "did you mean tollgate.workers?"] {
        assert!(run.stderr.contains(text), "{}", run.stderr);
    }
}

#[test]
fn exit_statuses_tell_warnings_failures_and_bad_usage_apart() {
    let folder = Folder::with(&format!("{FOUNDING}\nspring.cloud.gateway.httpclient.respons-timeout: 1s"));
    let commands: [&[&str]; 4] =
        [&["check"], &["check", "--strict"], &["check", "-c", "absent.yml"], &["check", "--set", "x"]];
    assert_eq!(commands.map(|arguments| folder.run(arguments).code), [0, 1, 1, 2]);
}

#[test]
fn kubernetes_variables_are_ignored_and_other_unknown_ones_only_warn() {
    let folder = Folder::with(FOUNDING);
    let check = |variables: &[(&str, &str)]| {
        folder.command(&["check", "--strict"]).envs(variables.iter().copied()).output().unwrap().status.code()
    };
    let address = "tcp://10.0.0.1:80";
    assert_eq!(
        check(&[
            ("TOLLGATE_PORT", address),
            ("TOLLGATE_ADMIN_PORT", address),
            ("TOLLGATE_SERVICE_HOST", "10.0.0.1"),
            ("TOLLGATE_PORT_80_TCP_PORT", "80")
        ]),
        Some(0)
    );
    assert_eq!(check(&[("TOLLGATE_WORKER", "2")]), Some(1));
    assert!(folder.command(&["check"]).env("TOLLGATE_WORKER", "2").output().unwrap().status.success());
}

#[test]
fn an_unresolved_password_is_an_error() {
    let output = Folder::with(FOUNDING).run(&["check", "--set=spring.redis.password=${REDIS_PASSWORD}"]);
    assert!(output.code == 1 && output.stdout.contains("REDIS_PASSWORD"), "{}", output.stdout);
}

#[test]
fn a_later_file_wins_and_says_when_it_drops_routes() {
    let folder = Folder::with(FOUNDING);
    folder.write("more.properties", "spring.cloud.gateway.routes[0]=other=http://127.0.0.1:1,Path=/b");
    let report = folder.run(&["check", "--json", "-c", "application.yml", "-c", "more.properties"]).json();
    assert_eq!((&report["routes"][0]["id"], &report["routes"][1]), (&json!("other"), &json!(null)));
    assert!(
        report["problems"][0]["message"].as_str().unwrap().contains("replaces the whole list"),
        "{report:#}"
    );
}

#[test]
fn a_profile_picks_its_documents() {
    let folder = Folder::with(&format!(
        "{FOUNDING}---\nspring.config.activate.on-profile: solo\ntollgate.store: memory\n"
    ));
    assert_eq!(folder.run(&["check", "--json"]).json()["store"], "redis");
    assert_eq!(folder.run(&["check", "--json", "--profile", "solo"]).json()["store"], "memory");
}

#[test]
fn a_route_with_no_id_gets_the_same_one_each_time() {
    let folder = Folder::with(
        "spring.cloud.gateway.routes: [{uri: 'no://op', predicates: [Path=/a]}, {uri: 'no://op', predicates: [Path=/b]}]",
    );
    let [first, second] = [(); 2].map(|()| folder.run(&["check", "--json"]).json()["routes"].clone());
    assert!(first == second && first[0]["id"] != first[1]["id"]);
}

#[test]
fn explain_shows_the_route_the_upstream_and_the_keys() {
    let folder = Folder::with(FOUNDING);
    let explain = |arguments: &[&str]| {
        folder
            .run(&[&["explain", "--json", "--set=spring.redis.port=none", "GET"], arguments].concat())
            .json()
    };
    let found = explain(&["http://shop.test/user//1?a=b", "-H", "Token: alice"]);
    assert_eq!([&found["route"], &found["upstream"]], ["user-api", "lb://user-api/user/1?a=b"]);
    assert_eq!([&found["limits"][0]["name"], &found["limits"][0]["key"]], ["user-api", "alice-/user/1"]);
    assert!(explain(&["/user/1"])["notes"][0].as_str().unwrap().contains("403"));
    assert_eq!(explain(&["/other"])["route"], json!(null));
}

#[test]
fn every_key_in_the_schema_is_a_setting() {
    fn leaves(name: &str, schema: &serde_json::Value) -> Vec<String> {
        match (schema["properties"].as_object(), &schema["additionalProperties"]) {
            (Some(fields), _) => {
                fields.iter().flat_map(|(field, schema)| leaves(&format!("{name}.{field}"), schema)).collect()
            }
            (None, serde_json::Value::Null) => vec![format!("--set={name}=1")],
            (None, entry) => leaves(&format!("{name}.some"), entry),
        }
    }
    let schema: serde_json::Value =
        serde_json::from_str(include_str!("../../deploy/tollgate.schema.json")).unwrap();
    let settings = leaves("tollgate", &schema["properties"]["tollgate"]);
    let arguments: Vec<_> =
        ["check", "--set=tollgate.absent=1"].into_iter().chain(settings.iter().map(String::as_str)).collect();
    let report = Folder::with("").run(&arguments).stdout;
    let unknown: Vec<_> =
        report.lines().filter_map(|line| Some(line.split_once("there is no setting ")?.1)).collect();
    assert!(settings.len() > 60 && unknown == ["tollgate.absent"], "{unknown:?}");
}

#[test]
fn completions_name_the_commands() {
    let script = Folder::with("").run(&["completions", "bash"]).stdout;
    assert!(script.contains("explain") && script.contains("--strict"));
}

#[test]
fn a_password_in_the_wrong_key_is_not_repeated() {
    for key in ["host", "cluster.nodes"] {
        let output =
            Folder::with(&format!("spring.data.redis.{key}: redis://user:hunter2@127.0.0.1")).run(&["check"]);
        assert!(output.code == 1 && !output.stdout.contains("hunter2"), "{}", output.stdout);
    }
}
