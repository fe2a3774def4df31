# Tollgate's second file: what stands in for the beans of KeyResolvers.java.
tollgate:
  key-resolvers:
    apiTokenKeyResolver: "{header.token|query.token}-{path}"
    userKeyResolver: "{header.x-user}"
    ipKeyResolver: "{ip}"
    pathKeyResolver: "{path}"
  default-key-resolver: "{ip}"
  # A busy machine must not look like an outage.
  redis.timeout: 30s
