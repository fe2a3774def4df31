//! Secrets are named, and never copied.

use crate::{CODE, Imported, YAML, import_beans, import_files};

#[track_caller]
fn assert_names(imported: &Imported, variables: &[&str]) {
    let text = &imported.0.configuration;
    assert!(!text.contains("hush"), "{text}");
    assert_eq!(imported.0.secrets.iter().map(|one| &one.variable).collect::<Vec<_>>(), variables, "{text}");
}

#[test]
fn a_signing_key_in_java_stays_there() {
    for (parameter, key) in [("", r#""hush""#), (r#"@Value("${jwt.secret:hush}") String key"#, "key")] {
        let imported = import_beans(&format!(
            r#"@Bean SecurityWebFilterChain chain(ServerHttpSecurity http) {{
                return http.oauth2ResourceServer(s -> s.jwt(Customizer.withDefaults())).build();
            }}
            @Bean ReactiveJwtDecoder decoder({parameter}) {{
                return NimbusReactiveJwtDecoder.withSecretKey(new SecretKeySpec({key}.getBytes(), "HmacSHA256")).build();
            }}"#
        ));
        assert_names(&imported, &["JWT_SECRET"]);
    }
}

#[test]
fn each_services_key_has_a_variable_of_its_own() {
    let route = |key: &str| {
        format!(
            r#".route(r -> r.path("/a").filters(f -> f.addRequestHeader("X-Api-Key", "{key}")).uri("lb://a"))"#
        )
    };
    let routes = ["hush-1", "hush-2", "hush-1"].map(route).concat();
    let imported = import_beans(&format!(
        "@Bean RouteLocator all(RouteLocatorBuilder b) {{ return b.routes(){routes}.build(); }}"
    ));
    assert_names(&imported, &["X_API_KEY", "X_API_KEY_2"]);
    assert_eq!(imported.0.configuration.matches("${X_API_KEY}").count(), 2);
}

#[test]
fn of_mavens_values_only_those_that_the_gateway_reads_are_copied() {
    let pom = "<project><properties><db.url>hush</db.url><cache>hush</cache><host>orders.test</host></properties></project>";
    let yaml = "spring.datasource.url: @db.url@\norders.host: @host@\n\
        spring.cloud.gateway.routes: [{uri: 'http://${orders.host}'}]\n\
        ---\nspring.config.activate.on-profile: prod\nspring.data.redis.password: @cache@";
    let imported = import_files(&[(CODE, ""), (YAML, yaml), ("app/pom.xml", pom)]);
    assert_names(&imported, &["CACHE"]);
    assert!(imported.0.configuration.contains("orders.test"));
}
