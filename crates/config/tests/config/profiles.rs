//! Profiles, their groups and the documents that they switch on.

use tollgate_config::Sources;

use crate::{Folder, assert_problem, assert_reads, problems, properties, text, variables, yaml};

#[track_caller]
fn active(sources: Sources) -> String {
    let config = sources.load();
    assert_eq!(problems(&config), [""; 0]);
    config.profiles().join(" ")
}

#[test]
fn the_strongest_source_chooses_the_profiles() {
    let file = yaml("spring.profiles.active: a, b");
    let with_variable = file.clone().environment(variables(&[("SPRING_PROFILES_ACTIVE", "c")]));
    assert_eq!(active(file.clone()), "a b");
    assert_eq!(active(file.profile("")), "a b");
    assert_eq!(active(with_variable.clone()), "c");
    assert_eq!(active(with_variable.profile("d,e").profile("f")), "d e f");
    assert_eq!(active(yaml("")), "default");
    assert_eq!(active(yaml("spring.profiles.default: local")), "local");
    assert_eq!(active(yaml("spring.profiles.active: ${SPRING_PROFILES_ACTIVE:dev}")), "dev");
}

#[test]
fn every_source_adds_to_the_included_profiles() {
    let sources =
        yaml("spring.profiles: {active: c, include: [a]}").text("more.yml", "spring.profiles.include: b");
    assert_eq!(active(sources), "a b c");
}

#[test]
fn a_group_follows_its_name_and_may_go_round() {
    let file = "spring.profiles:\n  active: prod, z\n  group: {prod: [db, mq], db: 'pool, prod'}";
    assert_eq!(active(yaml(file)), "prod db pool mq z");
}

#[test]
fn a_document_applies_when_its_expression_holds() {
    for (expression, applies) in [
        ("prod", true),
        ("dev", false),
        ("dev, eu", true),
        ("!dev", true),
        ("prod & !eu", false),
        ("prod&(us|eu)", true),
        ("!(prod | dev)", false),
    ] {
        let expected = [("a", if applies { "2" } else { "1" })];
        for key in ["spring.config.activate.on-profile", "spring.profiles"] {
            assert_reads(
                &yaml(&format!("a: 1\n---\n{key}: '{expression}'\na: 2")).profile("prod,eu"),
                &expected,
            );
            assert_reads(
                &properties(&format!("a=1\n#---\n{key}={expression}\na=2")).profile("prod,eu"),
                &expected,
            );
        }
    }
}

#[test]
fn a_malformed_expression_is_an_error() {
    for expression in ["a & b | c", "(a", "a b", "&", &"(".repeat(100_000)] {
        let config = yaml(&format!("spring.config.activate.on-profile: '{expression}'\na: 1")).load();
        assert_problem(&config, &["app.yml:1", "an expression such as"]);
        assert_eq!(text(&config, "a"), "-");
    }
}

#[test]
fn a_document_may_ask_for_kubernetes() {
    let file = yaml("a: 1\n---\nspring.config.activate.on-cloud-platform: kubernetes\na: 2");
    assert_reads(&file, &[("a", "1")]);
    assert_reads(&file.environment(variables(&[("KUBERNETES_SERVICE_HOST", "x")])), &[("a", "2")]);
}

#[test]
fn a_profile_chosen_in_one_file_switches_on_others() {
    let folder = Folder::with(&[
        ("a.yml", "spring.config.activate.on-profile: dev\nspring.config.import: c.yml"),
        ("a-dev.yml", "x: 1"),
        ("b.yml", "spring.profiles.active: dev"),
        ("c.yml", "y: 2"),
    ]);
    assert_reads(&folder.file("a.yml").file(folder.path("b.yml")), &[("x", "1"), ("y", "2")]);
}

#[test]
fn a_profile_that_would_be_passed_over_is_an_error() {
    let late = "spring.config.activate.on-profile: dev\nspring.profiles.include: auth";
    assert_problem(&yaml(late).profile("dev").load(), &["app.yml:2", "auth", "spring.profiles.group"]);
    assert_problem(&yaml("spring.profiles.active: ${STAGE}").load(), &["app.yml:1", "STAGE"]);
    let unbuilt = properties("spring.profiles.active=@stage@");
    assert_problem(&unbuilt.load(), &["app.properties:1", "Maven"]);
    assert_eq!(active(unbuilt.profile("dev")), "dev");
}
