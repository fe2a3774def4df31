//! YAML and `.properties` syntax.

use tollgate_config::{Properties, Sources};

use crate::{assert_problem, assert_reads, properties, texts, yaml};

#[test]
fn yaml_nests_by_indentation_dots_and_braces_alike() {
    let file = "a:\n  b.c: 1\n  d: {e: '2', f: \"x\\ty\"}\na.g: 007\nblock: |\n  one\n  two\nfolded: >-\n  one\n  two\n";
    let expected = [
        ("a.b.c", "1"),
        ("a.d.e", "2"),
        ("a.d.f", "x\ty"),
        ("a.g", "007"),
        ("block", "one\ntwo\n"),
        ("folded", "one two"),
    ];
    assert_reads(&yaml(file), &expected);
}

#[test]
fn null_and_empty_collections_are_blank() {
    let file = "a:\nb: ~\nc: null\nd: []\ne: {}\nf: 'null'";
    assert_reads(&yaml(file), &[("a", ""), ("b", ""), ("c", ""), ("d", ""), ("e", ""), ("f", "null")]);
    assert!(yaml(file).load().root().get("a").value().is_none());
}

#[test]
fn a_file_with_no_settings_is_fine() {
    for file in ["", "# nothing\n", "---\n---\n", "\n\n"] {
        assert_reads(&yaml(file), &[("a", "-")]);
    }
    assert_reads(&properties(""), &[("a", "-")]);
}

#[test]
fn aliases_and_merges_expand_and_own_names_win() {
    let file =
        "x: &x {a: 1, b: 1}\ny: &y {b: 2, c: 2}\nz:\n  a: 0\n  <<: [*x, *y]\nw:\n  <<: *y\n  c: 3\nv: *x";
    assert_reads(
        &yaml(file),
        &[("z.a", "0"), ("z.b", "1"), ("z.c", "2"), ("w.b", "2"), ("w.c", "3"), ("v.a", "1")],
    );
}

#[test]
fn a_name_in_brackets_stays_whole() {
    for sources in [
        yaml("cors:\n  '[/a.b/**]': {age: 1}"),
        yaml("cors:\n  [/a.b/**]: {age: 1}"),
        properties("cors[/a.b/**].age=1"),
    ] {
        let config = sources.load();
        let entries = config.root().get("cors").entries();
        assert!(matches!(&entries[..], [(name, node)] if name == "/a.b/**" && node.get("age").exists()));
    }
}

#[test]
fn broken_yaml_is_reported_at_its_line_without_its_text() {
    for (file, parts) in [
        ("a: 1\nb:\n\tc: secret", ["app.yml:3", "not tabs"]),
        ("a: 1\nb: @secret@", ["app.yml:2", "Maven"]),
        ("a: 1\nb: {secret}-{path}", ["app.yml:2", "in quotes"]),
        ("a: secret\nb: 2\na: 3", ["app.yml:3", "a is given twice"]),
        ("a=secret", ["app.yml:1", "must end in .properties"]),
        ("a: &a [*a, secret]", ["app.yml:1", "its own anchor"]),
        ("a: 1\nb: {<<: secret}", ["app.yml:2", "takes a map"]),
    ] {
        let config = yaml(file).load();
        assert_problem(&config, &parts);
        assert!(config.has_errors() && !crate::problems(&config)[0].contains("secret"));
    }
}

#[test]
fn properties_follow_javas_syntax() {
    let file =
        "a=1\nb : 2\nc 3\n# d=4\n! e=5\nf=one, \\\n   two\ng=\\u4e2d\\t\\\\d\nh\\:i=x=y\nj\na=6\nk=end\\";
    let expected =
        [("a", "6"), ("b", "2"), ("c", "3"), ("d", "-"), ("e", "-"), ("f", "one, two"), ("g", "中\t\\d")];
    assert_reads(&properties(file), &expected);
    assert_reads(&properties(file), &[("h:i", "x=y"), ("j", ""), ("k", "end")]);
}

#[test]
fn a_bad_escape_matters_only_outside_comments() {
    assert_reads(&properties("# see C:\\users\\me\\\na=1"), &[("a", "1")]);
    assert_problem(&properties("a=1\nb=C:\\users").load(), &["app.properties:2", "backslash"]);
}

#[test]
fn only_an_exact_separator_starts_a_properties_document() {
    let list = |between: &str| {
        let config = properties(&format!("a[0]=x\na[1]=y\n{between}\na[0]=z")).load();
        texts(&config.root().get("a").values())
    };
    for separator in ["#---", "!---", "#--- ", "! note\n#---"] {
        assert_eq!(list(separator), ["z"], "{separator}");
    }
    for comment in ["# ---", " #---", "#----", "# note\n#---"] {
        assert_eq!(list(comment), ["z", "y"], "{comment}");
    }
}

#[test]
fn a_value_knows_its_file_and_line() {
    for (sources, origin) in [
        (yaml("# one\n---\nx: 1\n---\na:\n\n  b: 2"), "app.yml:7"),
        (properties("x=1\\\n2\n#---\na.b=2"), "app.properties:4"),
        (yaml("a.b: 1").environment(crate::variables(&[("A_B", "2")])), "environment variable A_B"),
        (yaml("a.b: 1").set("a.b", "2"), "--set"),
    ] {
        assert_eq!(sources.load().root().get("a.b").value().unwrap().origin().to_string(), origin);
    }
}

#[test]
fn json_may_have_comments_and_keeps_its_numbers_and_lines() {
    let json = "\u{feff}{\"a\": 1.10, // 注释\r\n\"b\": {\"c\": ['x', \"\\ud83d\\ude42\"],}, /* d: 1 */\n\"e\": null}";
    let sources = Sources::new().text("app.json", json);
    assert_reads(&sources, &[("a", "1.10"), ("d", "-"), ("e", "-")]);
    let config = sources.load();
    let values = config.root().get("b.c").values();
    assert_eq!((texts(&values), values[0].origin().line()), (vec!["x".into(), "🙂".into()], Some(2)));
    assert_problem(&Sources::new().text("app.json", "[1]").load(), &["not a map of settings"]);
    assert_problem(&Properties::json("list", "rules", "[1,\n2 3]"), &["list:2", "not valid JSON"]);
    assert_problem(&Properties::json("list", "rules", &("[".repeat(99) + &"]".repeat(99))), &["64 levels"]);
}
