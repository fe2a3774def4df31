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
  - {id: search, uri: "lb://user-api", predicates: [Path=/search], filters: [Limit=search]}
  - {id: export, uri: "lb://user-api", predicates: [Path=/export], filters: [Limit=export]}
  - {id: feed, uri: "lb://user-api", predicates: [Path=/feed], filters: [Limit=feed]}
tollgate:
  limits:
    search: {key: "{header.token}", rate: 8/s, burst: 10}
    export: {rate: 12/s, burst: 4, over-limit: queue}
    feed: {key: "{header.token}", rate: 8/s, over-limit: mark}
  store: memory
  key-resolvers:
    apiTokenKeyResolver: "{header.token|query.token}-{path}"
