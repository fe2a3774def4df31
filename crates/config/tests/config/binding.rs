//! Relaxed names, lists and maps.

use tollgate_config::{Node, Sources};

use crate::{assert_problem, assert_reads, problems, properties, texts, variables, yaml};

fn names(entries: &[(String, Node<'_>)]) -> Vec<String> {
    entries.iter().map(|(name, _)| name.clone()).collect()
}

#[test]
fn every_spelling_of_a_name_binds() {
    let expected =
        [("my-app.connect-timeout", "5"), ("my-app.connect", "-"), ("my.app.connect-timeout", "-")];
    for name in ["my-app.connect-timeout", "myApp.connectTimeout", "my_app.CONNECT_TIMEOUT"] {
        assert_reads(&properties(&format!("{name}=5")), &expected);
    }
    for name in ["MYAPP_CONNECTTIMEOUT", "MY_APP_CONNECT_TIMEOUT", "my-app.connect-timeout"] {
        assert_reads(&Sources::new().environment(variables(&[(name, "5")])), &expected[..2]);
    }
}

#[test]
fn a_list_can_be_written_in_many_ways() {
    for sources in [
        yaml("a: [x, y]"),
        yaml("a: x, y,"),
        yaml("a[0]: x\na[1]: y"),
        properties("a[1]=y\na[0]=x"),
        properties("a.0=x\na.1=y"),
        Sources::new().environment(variables(&[("A_1_", "y"), ("A_0", "x")])),
    ] {
        assert_eq!(texts(&sources.load().root().get("a").values()), ["x", "y"]);
    }
    assert_eq!(texts(&yaml("a: ['x, y']").load().root().get("a").values()), ["x, y"]);
}

#[test]
fn a_stronger_list_replaces_the_whole_of_a_weaker_one() {
    let file = yaml("routes: [{id: a, uri: u}, {id: b}]");
    let config = file.clone().environment(variables(&[("ROUTES_0_ID", "c")])).load();
    let routes = config.root().get("routes");
    assert!(
        matches!(&routes.list()[..], [one] if one.get("id").value().unwrap().text() == "c" && !one.get("uri").exists())
    );
    assert_eq!(routes.replaced_list().unwrap().to_string(), "app.yml:1");
    assert!(routes.unread().is_empty());
    assert!(file.load().root().get("routes").replaced_list().is_none());
    assert!(file.text("more.yml", "routes: []").load().root().get("routes").list().is_empty());
}

#[test]
fn a_gap_in_a_list_is_an_error_however_wide() {
    for index in ["2", "4000000000", "99999999999999999999999999"] {
        let config = properties(&format!("a[0]=x\na[{index}]=y")).load();
        assert_eq!(config.root().get("a").list().len(), 2);
        assert_problem(&config, &["app.properties:2", "a has no item [1]"]);
    }
    let config = yaml("a: [x, y]").set("a[1]", "z").load();
    config.root().get("a").list();
    assert_problem(&config, &["--set", "never merged"]);
}

#[test]
fn maps_merge_and_keep_their_names_as_written() {
    let config = yaml("limits: {perUser: {rate: 1, burst: 1}, sms-code: {rate: 1}}")
        .text("more.yml", "limits: {perUser.burst: 2, 404.rate: 2}")
        .environment(variables(&[("LIMITS_SMS_CODE_RATE", "3"), ("LIMITS_NEW_RATE", "3")]))
        .load();
    let entries = config.root().get("limits").entries();
    assert_eq!(names(&entries), ["perUser", "sms-code", "404", "new"]);
    let field = |entry: usize, name| entries[entry].1.get(name).value().unwrap().text().to_owned();
    assert_eq!(
        [field(0, "rate"), field(0, "burst"), field(1, "rate"), field(3, "rate")],
        ["1", "2", "3", "3"]
    );
}

#[test]
fn the_names_of_some_maps_hold_dots() {
    let config = yaml("m: {10.0.0.1: unlimited, a@b.c: {rate: 1}, x.rate.y: {rate: 1}, v1.2: [p, q]}").load();
    assert_eq!(
        names(&config.root().get("m").dotted_entries(&["rate"])),
        ["10.0.0.1", "a@b.c", "x.rate.y", "v1.2"]
    );
}

#[test]
fn one_value_is_not_a_map() {
    let config = yaml("empty: {}\nwrong: 5").load();
    assert!(
        config.root().get("empty").entries().is_empty() && config.root().get("wrong").entries().is_empty()
    );
    assert_problem(&config, &["app.yml:2", "not one value"]);
}

#[test]
fn of_two_names_the_stronger_source_wins_and_then_the_preferred() {
    let config = yaml("v2.new: {a: 1, b: 1, c: [x]}\nold: {a: 2, c: [y, z]}").set("old.b", "3").load();
    let both = config.root().get("old").or(&config.root().get("v2.new"));
    assert_eq!(["a", "b", "c"].map(|name| texts(&both.get(name).values()).concat()), ["1", "3", "x"]);
}

#[test]
fn what_nothing_read_is_listed_with_its_nearest_spelling() {
    let config = yaml("app: {redis: {timout: 1, host: h}, wokers: 2, zebra: 3, own: {x: 1}}")
        .set("app.redis.host", "i")
        .load();
    let app = config.root().get("app");
    ["redis.timeout", "redis.host", "workers"].iter().for_each(|name| _ = app.get(name).value());
    app.get("own").accept();
    let unread: Vec<_> =
        app.unread().iter().map(|(value, nearest)| format!("{} {nearest:?}", value.name())).collect();
    assert_eq!(
        unread,
        [
            r#"app.redis.timout Some("app.redis.timeout")"#,
            r#"app.wokers Some("app.workers")"#,
            "app.zebra None"
        ]
    );
}

#[test]
fn problems_come_once_in_order_and_leniently_as_warnings() {
    let config = yaml("a: 1\nb: 2").load();
    for _ in 0..2 {
        config.leniently(true, || config.root().get("b").error("late", ""));
    }
    assert!(!config.has_errors());
    config.root().get("a").error("early\u{1b}", "do\nthis");
    assert_eq!(
        problems(&config),
        ["error: app.yml:1: early\\u{1b}\n  help: do\n        this", "warning: app.yml:2: late"]
    );
}

#[test]
fn a_map_where_a_list_belongs_is_an_error() {
    let config = yaml("filters:\n  name: Guard\n").load();
    assert_eq!(config.root().get("filters").list().len(), 1);
    assert_problem(&config, &["error: app.yml:2", "filters takes a list", "dash"]);
}

#[test]
fn without_takes_a_dotted_name() {
    let config = yaml("a: {b: 1, c: 2}").environment(variables(&[("A_B_D", "3")])).load();
    assert_eq!(config.root().without("a.b").flatten().into_keys().collect::<Vec<_>>(), ["a.c"]);
}
