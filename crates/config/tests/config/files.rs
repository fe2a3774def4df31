//! Which files are read, and in what order.

use crate::{Folder, assert_problem, assert_reads, variables, yaml};

#[test]
fn overrides_beat_json_which_beats_variables_which_beat_files() {
    let sources = yaml("{a: 1, b: 1, c: 1, d: 1, e: 1, f: 1}\n---\n{b: 2, c: 2}")
        .set("f", "6")
        .environment(variables(&[("SPRING_APPLICATION_JSON", r#"{"e":5,"f":5}"#), ("D", "4"), ("E", "4")]))
        .text("more.properties", "c=3\nd=3");
    assert_reads(&sources, &[("a", "1"), ("b", "2"), ("c", "3"), ("d", "4"), ("e", "5"), ("f", "6")]);
}

#[test]
fn a_search_finds_files_in_spring_boots_order() {
    let order = [
        "bootstrap.yml",
        "bootstrap-dev.yml",
        "application.yaml",
        "application.yml",
        "application.properties",
        "config/application.yml",
        "config/a/application.yml",
        "config/b/application.yml",
        "application-dev.yml",
        "config/application-dev.properties",
    ];
    let folder = Folder::with(&order.map(|name| (name, "")));
    folder.write("config/..data/application.yml", "");
    folder.write("application-prod.yml", "");
    assert_eq!(folder.read_by(&folder.search().profile("dev")), order);
}

#[test]
fn the_environment_can_redirect_a_search() {
    let folder = Folder::with(
        &["application.yml", "edge.yml", "etc/application.yml", "extra.yml"].map(|name| (name, "")),
    );
    let read_with = |name, value| folder.read_by(&folder.search().environment(variables(&[(name, value)])));
    assert_eq!(read_with("SPRING_CONFIG_NAME", "edge"), ["edge.yml"]);
    assert_eq!(read_with("SPRING_CONFIG_LOCATION", "etc/,extra.yml"), ["etc/application.yml", "extra.yml"]);
    assert_eq!(
        read_with("SPRING_CONFIG_ADDITIONAL_LOCATION", "*/"),
        ["application.yml", "etc/application.yml"]
    );
}

#[test]
fn each_named_file_is_followed_by_its_variants() {
    let order = ["a.yml", "a-eu.yml", "a-dev.yml", "b.properties", "b-eu.properties"];
    let folder = Folder::with(&order.map(|name| (name, "")));
    assert_eq!(
        folder.read_by(&folder.file("a.yml").file(folder.path("b.properties")).profile("eu,dev")),
        order
    );
}

#[test]
fn a_file_that_cannot_be_read_does_not_hide_the_others() {
    let folder = Folder::with(&[("b.yml", "a: 1")]);
    let config = folder.file("a.yml").file(folder.path("b.yml")).load();
    assert_problem(&config, &["cannot read", "a.yml"]);
    assert_eq!(crate::text(&config, "a"), "1");
}

#[test]
fn an_import_beats_its_importer_and_not_the_next_document() {
    let folder = Folder::with(&[
        (
            "app.yml",
            "spring.config.import: [sub/one.yml, 'classpath:/two.properties']\na: 0\nb: 0\n---\nc: 3",
        ),
        ("sub/one.yml", "{a: 1, b: 1, c: 1}"),
        ("two.properties", "b=2"),
    ]);
    assert_reads(&folder.file("app.yml"), &[("a", "1"), ("b", "2"), ("c", "3")]);
}

#[test]
fn an_import_may_be_a_folder_or_name_its_format() {
    let folder = Folder::with(&[
        ("app.yml", "spring.config.import: optional:.env[.properties], optional:etc/\na: ${SECRET}"),
        (".env", "SECRET=s3"),
        ("etc/application.yml", "b: 2"),
    ]);
    assert_reads(&folder.file("app.yml"), &[("a", "s3"), ("b", "2")]);
}

#[test]
fn a_missing_import_is_an_error_unless_optional_or_not_a_file() {
    let folder = Folder::with(&[]);
    assert_reads(
        &folder.write("a.yml", "spring.config.import: optional:no.yml, nacos:x\na: 1"),
        &[("a", "1")],
    );
    assert_problem(&folder.write("b.yml", "\nspring.config.import: no.yml").load(), &["b.yml:2", "no.yml"]);
}

#[test]
fn files_that_import_each_other_are_read_once() {
    let folder = Folder::with(&[
        ("x/application.yml", "spring.config.import: ../x/b.yml"),
        ("x/b.yml", "spring.config.import: [../x/application.yml, ./]"),
    ]);
    assert_eq!(folder.read_by(&folder.file("x/application.yml")).len(), 2);
}

#[test]
fn an_import_from_the_environment_adds_to_a_files_own() {
    let folder = Folder::with(&[("app.yml", "spring.config.import: a.yml"), ("a.yml", ""), ("b.yml", "")]);
    let location = format!("file:{}", folder.path("b.yml").display());
    let sources = folder.file("app.yml").environment(variables(&[("SPRING_CONFIG_IMPORT", &location)]));
    assert_eq!(folder.read_by(&sources), ["app.yml", "a.yml", "b.yml"]);
}

#[cfg(unix)]
#[test]
fn a_pipe_serves_for_profiles_too() {
    use std::io::Write;
    use std::os::fd::AsRawFd;

    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(b"a: 1\n---\nspring.config.activate.on-profile: dev\nb: 2").unwrap();
    drop(writer);
    let sources = tollgate_config::Sources::new().file(format!("/dev/fd/{}", reader.as_raw_fd()));
    assert_reads(&sources.profile("dev"), &[("a", "1"), ("b", "2")]);
}
