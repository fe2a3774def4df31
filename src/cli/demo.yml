spring.cloud.gateway.routes:
  - id: user-api
    uri: lb://user-api
    predicates: ["Path=/user/**"]
    filters:
      - name: RequestRateLimiter
        args:
          redis-rate-limiter.replenishRate: 1
          redis-rate-limiter.burstCapacity: 10
          redis-rate-limiter.requestedTokens: 5
          key-resolver: "#{@apiTokenKeyResolver}"
tollgate:
  store: memory
  key-resolvers:
    apiTokenKeyResolver: "{header.token|query.token}-{path}"
