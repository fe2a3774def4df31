# A monthly quota for each token. The case's contenders add their own settings.
server.address: 127.0.0.1
server.port: @port@
spring.data.redis: {host: 127.0.0.1, port: @redis_port@}
tollgate.routes:
  - {id: user-api, uri: "http://127.0.0.1:@upstream_port@", predicates: ["Path=/user/**"], filters: [Limit=monthly]}
tollgate.limits.monthly: {key: "{header.token}", algorithm: fixed-window, rate: 1000000/month}
@settings@
