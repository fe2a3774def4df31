//! Security chains and CORS.

use crate::{CODE, Imported, YAML, import_beans, import_files};

const PLAIN: &str = ".csrf(c -> c.disable()).headers(h -> h.disable())";

fn chain(calls: &str, others: &str) -> Imported {
    let java = format!(
        "@Configuration class Chain {{ @Bean SecurityWebFilterChain chain(ServerHttpSecurity http) {{ return http{calls}.build(); }} }} {others}"
    );
    import_files(&[
        (CODE, &java),
        (YAML, "spring.security.oauth2.resourceserver.jwt.issuer-uri: http://issuer.test"),
    ])
}

#[test]
fn rules_keep_their_order_and_deny_the_rest() {
    let rules = r#".pathMatchers(HttpMethod.GET, "/a/**", "/b").permitAll().pathMatchers("/c").hasAuthority("SCOPE_c")"#;
    let with_lambdas = format!(
        ".authorizeExchange(e -> e{rules}).oauth2ResourceServer(s -> s.jwt(Customizer.withDefaults())){PLAIN}"
    );
    let chained = format!(
        ".csrf().disable().authorizeExchange(){rules}.and().headers().disable().oauth2ResourceServer().jwt().and().and()"
    );
    for imported in [chain(&with_lambdas, ""), chain(&chained, "")] {
        assert_eq!(
            imported.list("tollgate.access"),
            ["anyone Method=GET false /a/** /b Path", "c scope Path=/c", "nobody"]
        );
        assert_eq!(imported.get("tollgate.unported"), "");
    }
}

#[test]
fn a_converter_names_the_claim_that_holds_the_roles() {
    let with = |filter: &str| {
        let calls = format!(
            r#".authorizeExchange(e -> e.anyExchange().hasAnyRole("A", "B")){PLAIN}.oauth2ResourceServer(s -> s.jwt(jwt -> {{
                var converter = new JwtAuthenticationConverter();
                converter.setJwtGrantedAuthoritiesConverter(new Groups());
                jwt.jwtAuthenticationConverter(new ReactiveJwtAuthenticationConverterAdapter(converter));
            }}))"#
        );
        let groups = format!(
            r#"class Groups implements Converter<Jwt, Collection<GrantedAuthority>> {{ public Object convert(Jwt token) {{
                var org = token.getClaimAsMap("org");
                if (org == null) return List.of();
                return ((List<String>) org.get("groups")).stream(){filter}.map(g -> new SimpleGrantedAuthority("ROLE_" + g)).toList();
            }} }}"#
        );
        chain(&calls, &groups)
    };
    assert_eq!(with("").list("tollgate.access"), ["A B org.groups"]);
    assert_eq!(with(".map(String::toUpperCase)").get("tollgate.access"), "");
    assert!(with(".filter(g -> g.isEmpty())").statuses().contains(&"Groups unported".into()));
}

#[test]
fn one_unknown_rule_leaves_all_of_them_out() {
    for rule in
        [".pathMatchers(\"/b\").access((a, c) -> Own.judge(a))", ".pathMatchers(\"/b\").hasRole(\"A\")"]
    {
        let calls = format!(
            r#".authorizeExchange(e -> e.pathMatchers("/a").permitAll(){rule}).oauth2ResourceServer(s -> s.jwt()){PLAIN}"#
        );
        let imported = chain(&calls, "");
        assert_eq!(imported.get("tollgate.access"), "");
        assert!(imported.get("tollgate.unported.Chain-chain-rules").contains("on line 1"));
    }
}

#[test]
fn what_a_chain_does_unasked_is_accounted_for() {
    let imported = chain(
        ".authorizeExchange(e -> e.anyExchange().permitAll()).oauth2Login(Customizer.withDefaults())",
        "",
    );
    assert_eq!(imported.list("tollgate.access"), ["anyone"]);
    let unported = imported.read("tollgate.unported", |node| node.flatten().into_keys().collect::<Vec<_>>());
    assert_eq!(unported, ["Chain-chain-csrf", "Chain-chain-oauth2Login"]);
    assert_eq!(imported.get("tollgate.security-headers"), "true");
    import_files(&[(CODE, ""), ("app/build.gradle", "implementation 'a:spring-boot-starter-security'")])
        .assert_unported("log in");
}

#[test]
fn a_cors_filter_becomes_globalcors() {
    let imported = import_beans(
        r#"@Bean CorsWebFilter cors() {
            var rules = new CorsConfiguration();
            rules.setAllowedOrigins(Arrays.asList("https://a.test"));
            rules.applyPermitDefaultValues();
            var source = new UrlBasedCorsConfigurationSource();
            source.registerCorsConfiguration("/api/**", rules);
            return new CorsWebFilter(source);
        }"#,
    );
    let (path, rules) = imported.read("spring.cloud.gateway.globalcors.cors-configurations", |node| {
        node.entries().iter().map(|(path, rules)| (path.clone(), crate::values(rules))).next().unwrap()
    });
    assert_eq!([path, rules], ["/api/**", "* GET HEAD POST https://a.test 1800"]);
}

#[test]
fn a_list_of_rules_that_is_empty_lets_nobody_in() {
    let imported = import_beans(
        "@Bean SecurityWebFilterChain chain(ServerHttpSecurity http) {
            return http.authorizeExchange(rules -> {}).build();
        }",
    );
    assert_eq!(imported.list("tollgate.access"), ["nobody"]);
}

#[test]
fn permit_all_does_not_open_what_a_filter_checks() {
    let filter = "@Component class Guard implements GlobalFilter {
        public Mono<Void> filter(Object e, Object c) { return Jwts.check(e); } }";
    let calls = format!(
        r#".authorizeExchange(e -> e.pathMatchers("/a/**").permitAll().anyExchange().denyAll()){PLAIN}"#
    );
    assert_eq!(chain(&calls, "").list("tollgate.access"), ["anyone Path=/a/**", "nobody"]);
    let guarded = chain(&calls, filter);
    assert_eq!(guarded.list("tollgate.access"), ["authenticated Path=/a/**", "nobody"]);
    assert!(guarded.get("tollgate.unported.Guard-permitAll").contains("allow: anyone"));
}
