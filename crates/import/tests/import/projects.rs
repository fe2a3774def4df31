//! Builds, encodings, and sources that cannot be read.

use crate::{CODE, YAML, import, import_beans, import_files, import_with};

#[test]
fn kotlin_and_broken_java_are_unread() {
    let imported =
        import_files(&[("app/src/main/kotlin/Auth.kt", "class Auth"), (CODE, "class A {\n void f( {\n}")]);
    assert_eq!(imported.statuses(), ["Code unported", "Auth unported"]);
    imported.assert_unported("Code.java:2: unread");
}

#[test]
fn a_mark_line_ends_and_foreign_comments_do_no_harm() {
    let source = |key: &[u8]| {
        let start = b"\xef\xbb\xbf// \xd6\xd0\xce\xc4\r\n@Component class K implements KeyResolver {\r\n";
        [start.as_slice(), b"public Mono<String> resolve(Object e) { return Mono.just(\"", key, b"\"); } }"]
            .concat()
    };
    let imported = import_with(&[(CODE, &source("中\\u6587".as_bytes()))], &[]);
    assert_eq!(
        (imported.get("tollgate.key-resolvers.k").as_str(), imported.0.components[0].line),
        ("中文", 2)
    );
    import_with(&[(CODE, &source(b"\xd6\xd0"))], &[]).assert_unported("string literal");
}

#[test]
fn deep_endless_and_huge_code_is_given_up_on() {
    let key = |code: &str, members: &str| {
        import_beans(&format!("@Bean KeyResolver k() {{ return e -> Mono.just({code}); }} {members}"))
    };
    key(&format!("{}\"a\"{}", "(".repeat(50_000), ")".repeat(50_000)), "").assert_unported("unread");
    key("f()", "String f() { return f(); }").assert_unported("this deep");
    key("A", "static final String A = B, B = A;").assert_unported("this deep");
    key("f(\"a\")", "String f(String s) { return f(s + s); }").assert_unported("this long");
    let grows = r#"String f() { var m = new HashMap<>(); m.put("a", m); m.forEach((k, v) -> m.put("b", v));
        return JSON.toJSONString(m); }"#;
    key("f()", grows).assert_unported("this deep");
    let branches = "if (e.getRequest().getId().isEmpty()) {}".repeat(40);
    key("f(e)", &format!("String f(Object e) {{ {branches} return \"a\"; }}"))
        .assert_unported("many branches");
    import(&"// a\n".repeat(300_000)).assert_unported("larger than 1 MB");
    assert_eq!(
        import("class A extends B {} @Component class B extends A implements WebFilter {}").statuses().len(),
        2
    );
}

#[test]
fn mavens_values_come_from_parents_and_profiles() {
    let parent = "<project><artifactId>all</artifactId><version>3</version>
        <properties><host>h-${stage}</host><unused>secret</unused></properties>
        <profiles>
          <profile><id>local</id><activation><activeByDefault>true</activeByDefault></activation>
            <properties><stage>dev</stage></properties></profile>
          <profile><id>live</id><properties><stage>prod</stage></properties></profile>
        </profiles></project>";
    let files = [
        ("pom.xml", parent),
        ("app/pom.xml", "<project><parent><artifactId>all</artifactId><version>3</version></parent><artifactId>app</artifactId></project>"),
        (YAML, "server.a: @host@\nserver.b: @project.version@\nspring.profiles.active: @stage@"),
        (CODE, r#"@Configuration @Profile("prod") class K { @Bean KeyResolver k() { return e -> Mono.just("a"); } }"#),
    ]
    .map(|(name, text)| (name, text.as_bytes()));
    let (default, live) = (import_with(&files, &[]), import_with(&files, &["live"]));
    assert_eq!(
        (default.get("tollgate.project.maven"), default.statuses()),
        ("3 h-dev dev".into(), vec!["K ignored".into()])
    );
    assert_eq!(
        (live.get("tollgate.project.maven"), live.statuses()),
        ("3 h-prod prod".into(), vec!["K translated".into()])
    );
}

#[test]
fn a_file_that_cannot_be_loaded_is_listed() {
    import_files(&[(YAML, "a: 1\nb: @unknown@")]).assert_unported("application.yml:2: unread");
}

#[test]
fn a_folder_that_is_no_module_is_an_error_that_names_the_gateways_in_it() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir_all(folder.path().join("edge/src/main")).unwrap();
    std::fs::write(
        folder.path().join("edge/build.gradle"),
        "implementation 'a:spring-cloud-starter-gateway'",
    )
    .unwrap();
    assert!(tollgate_import::import(folder.path(), &[]).unwrap_err().to_string().ends_with("/edge"));
}
