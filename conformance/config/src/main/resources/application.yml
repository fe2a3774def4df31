server.address: 127.0.0.1
spring.profiles.active: native
