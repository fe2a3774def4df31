server: {address: 127.0.0.1, port: @port@}
tollgate:
  workers: 1
  routes: [{id: all, uri: "http://127.0.0.1:@upstream_port@", predicates: [Path=/**], filters: [Limit=capacity]}]
  limits.capacity.concurrency: auto
