# Each token may call each path once in 5 s, with bursts of two. All but the last block is Spring's own.
server.port: 8080
spring:
  redis: {host: 127.0.0.1, port: 6379, database: 0, password: root, connect-timeout: 5000}
  cloud:
    discovery.client.simple.instances:
      user-api: [{uri: "http://127.0.0.1:9001"}, {uri: "http://127.0.0.1:9002"}]
    gateway:
      routes:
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
                deny-empty-key: true
tollgate:
  key-resolvers:
    apiTokenKeyResolver: "{header.token|query.token}-{path}"
