# No trusted proxies, and nothing else either.
spring.cloud.gateway.server.webflux:
  routes:
    - {uri: "http://${upstream}", predicates: [Path=/warm-up], filters: [CircuitBreaker]}
    # The cases' routes go here.
