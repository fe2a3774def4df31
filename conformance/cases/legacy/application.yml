# The property names of Spring Boot 2 and Spring Cloud Gateway 3.
spring:
  redis: {host: 127.0.0.1, port: "${store-port}", database: 0, password: root, connect-timeout: 5000}
  cloud:
    discovery.client.simple.instances:
      user-api: [{uri: "http://${upstream}"}]
    gateway:
      routes:
        - {uri: "http://${upstream}", predicates: [Path=/warm-up]}
        # The cases' routes go here.
