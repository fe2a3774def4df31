# As few global settings as the routes need.
greeting: hello
spring:
  data.redis: {host: 127.0.0.1, port: "${store-port}", password: root}
  cloud:
    discovery.client.simple.instances:
      user-api: [{uri: "http://${upstream}"}]
      with-path: [{uri: "http://${other}/ignored"}]
    gateway.server.webflux:
      trusted-proxies: ".*"
      filter.local-response-cache.enabled: true
      global-filter.local-response-cache.enabled: false
      routes:
        - {uri: "http://${upstream}", predicates: [Path=/warm-up], filters: [CircuitBreaker=warm-up, Retry=1]}
        # The cases' routes go here.
resilience4j:
  timelimiter:
    configs.default.timeoutDuration: 60s
    instances.hasty.timeoutDuration: 1s
  circuitbreaker:
    configs:
      touchy: {slidingWindowSize: 2, minimumNumberOfCalls: 2, waitDurationInOpenState: 10m}
      by-config: {sliding-window-size: 1, minimum-number-of-calls: 1}
    instances:
      opens: {baseConfig: touchy}
      shared: {baseConfig: touchy}
      unlisted: {baseConfig: touchy}
      threshold: {slidingWindowSize: 4, failureRateThreshold: 75}
      timed: {slidingWindowType: TIME_BASED, slidingWindowSize: 600, minimumNumberOfCalls: 3}
      recovers: {baseConfig: touchy, waitDurationInOpenState: 2s, permittedNumberOfCallsInHalfOpenState: 1}
      slow: {baseConfig: touchy, slowCallDurationThreshold: 1ns}
      ignores: {baseConfig: touchy, ignoreExceptions: [java.io.IOException]}
      records: {baseConfig: touchy, recordExceptions: [java.util.concurrent.TimeoutException]}
