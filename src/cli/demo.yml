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
  - {id: api, uri: "lb://user-api", predicates: [Path=/api], filters: [Limit=monthly]}
  - {id: login, uri: "lb://user-api", predicates: [Path=/login], filters: [Limit=login]}
  - {id: render, uri: "lb://user-api", predicates: [Path=/render], filters: ["Limit=render, capacity"]}
  - {id: standing, uri: "no://op", predicates: [Path=/my-limits], filters: ["ShowLimits=monthly, search"]}
tollgate:
  limits:
    search: {key: "{header.token}", rate: 8/s, burst: 10}
    export: {rate: 12/s, burst: 4, over-limit: queue}
    feed: {key: "{header.token}", rate: 8/s, over-limit: mark}
    monthly:
      key: "{header.token}"
      algorithm: fixed-window
      rate: 300/month
      plan: "{'free'}"
      plans: {gold: {rate: 100000/month}}
      usage: {keep: 3}
    login: {key: "{ip}-{header.token}", rate: 1/s, burst: 3, ban: {after: 20/min, for: 1m}}
    render: {rate: 30/s, fair-by: "{header.token}", warm-up: 60s}
    capacity: {concurrency: auto, max-concurrency: 50}
  store: memory
  key-resolvers:
    apiTokenKeyResolver: "{header.token|query.token}-{path}"
