# Settings that apply to every route.
spring:
  data.redis: {host: 127.0.0.1, port: "${store-port}", password: root}
  webflux.apiversion: {use.header: X-Version, default: "1.0", supported: "1.0,1.1,1.2,2.0"}
  cloud.gateway.server.webflux:
    trusted-proxies: '127\.0\.0\.1'
    forwarded.enabled: false
    x-forwarded: {port-enabled: false, host-append: false, prefix-enabled: false}
    fail-on-route-definition-error: false
    loadbalancer.use404: true
    httpclient: {connect-timeout: 30000, response-timeout: 3s}
    predicate.host.include-port: false
    set-status.original-status-header-name: X-Original-Status
    redis-rate-limiter: {remaining-header: X-Left, burst-capacity-header: X-Burst}
    filter:
      remove-hop-by-hop.headers: [connection, transfer-encoding, x-internal]
      request-rate-limiter: {deny-empty-key: true, empty-key-status-code: BAD_REQUEST}
      secure-headers: {disable: "x-download-options,content-security-policy", referrer-policy: same-origin}
      local-response-cache: {enabled: true, time-to-live: 10m, request.no-cache-strategy: UPDATE_CACHE_ENTRY}
      map-request-header.enabled: false
    globalcors:
      add-to-simple-url-handler-mapping: true
      cors-configurations:
        "[/cors/narrow/**]":
          allowedOrigins: https://narrow.test, https://second.test
          allowed-methods: GET, POST
          allowPrivateNetwork: true
        "[/cors/**]":
          allowed-origin-patterns: "*"
          allowedMethods: "*"
          allowedHeaders: "*"
          exposedHeaders: X-A
          allowCredentials: true
          max-age: 3600
    default-filters:
      - AddRequestHeader=X-Order,default-1
      - AddRequestHeader=X-Order,default-2
      - AddResponseHeader=X-Order,default-3
      - DedupeResponseHeader=Access-Control-Allow-Origin
    routes:
      - {uri: "http://${upstream}", predicates: [Path=/warm-up]}
      # The cases' routes go here.
