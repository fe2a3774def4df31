# The file of the application in `conformance/imported`.
shop.key: the-key-of-the-conformance-suite-only
# The application's own default beats this one.
resilience4j.timelimiter.configs.default.timeoutDuration: 10m
server.forward-headers-strategy: native
spring:
  data.redis: {host: 127.0.0.1, port: "${store-port}", password: root}
  cloud.gateway.server.webflux:
    trusted-proxies: '127\.0\.0\.1'
    forwarded.enabled: false
    x-forwarded.prefix-enabled: false
    default-filters: ["AddRequestHeader=X-Default,only on the file's routes"]
    routes:
      - {uri: "http://${upstream}", predicates: [Path=/warm-up]}
      # The cases' routes go here.
