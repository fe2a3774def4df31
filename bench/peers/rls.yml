server: {address: 127.0.0.1, port: @admin_port@}
spring.data.redis: {host: 127.0.0.1, port: @redis_port@}
tollgate:
  store: @store@
  workers: 1
  rls.port: @port@
  routes: [{id: all, uri: "no://op", predicates: [Path=/**], filters: [Limit=user]}]
  limits.user: {key: "{header.token|descriptor.user}", rate: @rate@/s, burst: @burst@, rls.domain: edge}
