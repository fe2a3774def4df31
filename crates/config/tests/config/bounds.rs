//! Files that are huge, deep or made to multiply.

use crate::{Folder, assert_problem, assert_reads, properties, text, yaml};

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|number| line(number) + "\n").collect()
}

#[test]
fn a_file_may_have_16_mb() {
    let (folder, file) = (Folder::with(&[]), " ".repeat((16 << 20) + 1));
    assert_problem(&folder.write("app.yml", &file).load(), &["app.yml", "larger than 16 MB"]);
    assert_problem(&yaml(&file).load(), &["app.yml", "larger than 16 MB"]);
}

#[test]
fn nesting_ends_at_64_levels() {
    let name = |parts| vec!["a"; parts].join(".");
    assert_reads(&yaml(&format!("{}1{}", "{a: ".repeat(64), "}".repeat(64))), &[(&name(64), "1")]);
    assert_reads(&properties(&format!("{}=1", name(64))), &[(&name(64), "1")]);
    for file in [format!("a:\n{}x", "- ".repeat(100_000)), format!("{}: 1", name(65))] {
        assert_problem(&yaml(&file).load(), &["deeper than 64"]);
    }
    assert!(yaml(&format!("a: {}", "[".repeat(100_000))).load().has_errors());
    for name in [name(65), "[".repeat(100_000)] {
        assert_problem(&properties(&format!("{name}=1")).load(), &["more than 64 parts"]);
    }
}

#[test]
fn aliases_cannot_stack_up_depth() {
    let file = format!("a: &a0 x\n{}", lines(100_000, |at| format!("a{at}: &a{} [*a{at}]", at + 1)));
    assert_problem(&yaml(&file).load(), &["deeper than 64"]);
}

#[test]
fn aliases_cannot_multiply_without_end() {
    let tenfold = lines(12, |at| format!("a{at}: &a{} [{}]", at + 1, format!("*a{at},").repeat(10)));
    for first in ["x".to_owned(), "x".repeat(100_000)] {
        assert_problem(&yaml(&format!("a: &a0 {first}\n{tenfold}")).load(), &["what its aliases expand to"]);
    }
}

#[test]
fn placeholders_cannot_multiply_without_end() {
    let doubling = lines(30, |at| format!("a{}: ${{a{at}}}${{a{at}}}", at + 1));
    for first in ["''".to_owned(), "x".repeat(10_000)] {
        let config = yaml(&format!("a0: {first}\n{doubling}")).load();
        text(&config, "a30");
        assert_problem(&config, &["a30", "expand too far"]);
    }
}

#[test]
fn many_values_cannot_each_bring_in_a_large_one() {
    let config = yaml(&format!("a: {}\nb:\n{}", "x".repeat(1 << 20), "- ${a}\n".repeat(2000))).load();
    let sizes = config.root().get("b").list().into_iter().map(|item| item.value().unwrap().text().len());
    assert!(sizes.sum::<usize>() < 257 << 20 && config.has_errors());
}

#[test]
fn lines_documents_files_and_profiles_are_counted() {
    assert_problem(&properties(&"\n".repeat(500_001)).load(), &["more than 500000 lines"]);
    assert_problem(&yaml(&"---\na: 1\n".repeat(1001)).load(), &["more than 1000 documents"]);
    assert_problem(
        &yaml(&format!("spring.profiles.active:\n{}", lines(300, |at| format!("- p{at}")))).load(),
        &["256 profiles"],
    );
    let folder = Folder::with(&[]);
    (0..300).for_each(|at| {
        _ = folder.write(&format!("{at}.yml"), format!("spring.config.import: {}.yml", at + 1))
    });
    assert_problem(&folder.file("0.yml").load(), &["256 files"]);
}

#[test]
fn a_flood_of_warnings_does_not_hide_an_error() {
    let config = yaml("a: 1").load();
    (0..2000).for_each(|number| config.root().warn(number.to_string(), ""));
    config.root().error("this matters", "");
    assert!(config.has_errors() && config.problems().len() == 501);
}

#[test]
fn ten_thousand_routes_are_within_the_bounds() {
    let route = |at| {
        format!(
            "- {{id: r{at}, uri: '${{up}}', predicates: [Path=/{at}], filters: [{{name: A, args: {{b: 1}}}}]}}"
        )
    };
    let config = yaml(&format!("up: lb://a\nspring.cloud.gateway.routes:\n{}", lines(10_000, route))).load();
    let routes = config.root().get("spring.cloud.gateway.routes").list();
    assert!(routes.iter().all(|route| route.get("uri").value().unwrap().text() == "lb://a"));
    assert_eq!((routes.len(), routes[9999].origin().unwrap().line()), (10_000, Some(10_002)));
}
