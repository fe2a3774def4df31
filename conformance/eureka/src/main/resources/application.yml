server:
  address: 127.0.0.1
  port: 8761
eureka:
  instance:
    hostname: 127.0.0.1
  client:
    register-with-eureka: false
    fetch-registry: false
    # Its only peer is itself, so it replicates to nobody.
    service-url.defaultZone: http://127.0.0.1:${server.port}/eureka/
  server:
    my-url: ${eureka.client.service-url.defaultZone}
    # Tests must see a change at once. Writes invalidate the one cache that is left.
    enable-self-preservation: false
    use-read-only-response-cache: false
    eviction-interval-timer-in-ms: 500
    wait-time-in-ms-when-sync-empty: 0
