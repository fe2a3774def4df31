//! Predicates and filters, in the short form and the long.

use tollgate_config::{Call, Properties, Sources};

use crate::{assert_problem, problems, properties, texts, variables, yaml};

fn call(config: &Properties, position: usize) -> Call<'_> {
    Call::read(&config.root().get("f").list()[position]).unwrap()
}

fn argument(call: &Call<'_>, name: &str) -> String {
    call.get(name).map_or("-".into(), |value| value.text().into())
}

#[test]
fn every_form_binds_the_same() {
    for sources in [
        yaml("f: ['Add = X-A , , a=b']"),
        yaml("f: [{name: Add, args: {VALUE: a=b, header-name: X-A}}]"),
        yaml("f: [{name: Add, args: {_genkey_7: X-A, _genkey_0: a=b}}]"),
        yaml("f: [{name: Add, args: {headerName: X-A, _genkey_0: a=b}}]"),
        yaml("f: ['Add=${both}']\nboth: X-A, a=b"),
        properties("f[0].name=Add\nf[0].args[headerName]=X-A\nf[0].args.value=a=b"),
        Sources::new().environment(variables(&[
            ("F_0_ARGS__GENKEY_1", "a=b"),
            ("F_0_ARGS__GENKEY_0", "X-A"),
            ("F_0_NAME", "Add"),
        ])),
    ] {
        let config = sources.load();
        let call = call(&config, 0);
        call.shortcut(&["headerName", "value"]);
        assert_eq!(
            [call.name().text(), &argument(&call, "headerName"), &argument(&call, "value")],
            ["Add", "X-A", "a=b"]
        );
        call.warn_of_unread();
        assert!(problems(&config).is_empty() && config.root().get("f").unread().is_empty());
    }
}

#[test]
fn nested_arguments_have_dotted_names_and_lists_have_two_forms() {
    let config =
        yaml("f: [{name: R, args: {backoff: {firstBackoff: 1}, a: [x, y], b: 'x, y', c: ''}}]").load();
    let call = call(&config, 0);
    assert_eq!(argument(&call, "backoff.first-backoff"), "1");
    assert_eq!(["a", "b", "c"].map(|name| texts(&call.list(name).unwrap()).concat()), ["xy", "xy", ""]);
    assert!(call.list("d").is_none() && call.get("c").is_none() && call.get_or_blank("c").is_some());
}

#[test]
fn gathering_ignores_names_and_keeps_commas_of_the_long_form() {
    let config = yaml("f: [{name: Path, args: {any: '/a,b', flag: true, more: [/c, /d]}}, Bare]").load();
    let path = call(&config, 0);
    path.get("flag");
    assert_eq!(texts(&path.gather()), ["/a,b", "/c", "/d"]);
    assert!(call(&config, 1).gather().is_empty());
}

#[test]
fn a_stand_in_inherits_arguments_and_theirs_win() {
    let config = yaml("f: [{name: A, args: {x: 1, y: 1}}, {name: B, args: {y: 2}}]").load();
    let both = call(&config, 0).inheriting(&call(&config, 1));
    assert_eq!([both.name().text(), &argument(&both, "x"), &argument(&both, "y")], ["A", "1", "2"]);
}

#[test]
fn mistakes_in_arguments_are_reported_at_their_line() {
    for (item, parts) in [
        ("Strip=1, 2", ["warning: app.yml:2", "more arguments than it takes"]),
        ("name: Strip\n  args:\n    parts: 1\n    prats: 1", ["warning: app.yml:5", "did you mean parts?"]),
        ("Strip", ["error: app.yml:2", "needs the argument parts"]),
    ] {
        let config = yaml(&format!("f:\n- {item}")).load();
        let call = call(&config, 0);
        call.shortcut(&["parts"]).require("parts");
        call.warn_of_unread();
        assert_problem(&config, &parts);
    }
}

#[test]
fn a_call_of_the_wrong_shape_is_an_error() {
    for (item, message) in
        [("Path: /a", "has no name"), ("", "has no name"), ("{name: A, args: 1}", "not one value")]
    {
        let config = yaml(&format!("f:\n- {item}")).load();
        Call::read(&config.root().get("f").list()[0]);
        assert_problem(&config, &["error: app.yml:2", message]);
    }
}
