package tollgate.conformance.gateway;

import org.springframework.cloud.gateway.filter.ratelimit.KeyResolver;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Primary;
import org.springframework.http.server.reactive.ServerHttpRequest;
import org.springframework.util.StringUtils;
import reactor.core.publisher.Mono;

/** The beans that configuration files name in {@code key-resolver}. An empty Mono means "no key". */
@Configuration(proxyBeanMethods = false)
class KeyResolvers {
    @Bean
    KeyResolver apiTokenKeyResolver() {
        return exchange -> {
            ServerHttpRequest request = exchange.getRequest();
            return nonEmpty(request.getHeaders().getFirst("token"))
                .switchIfEmpty(nonEmpty(request.getQueryParams().getFirst("token")))
                .map(token -> token + "-" + request.getPath().value());
        };
    }

    @Bean
    KeyResolver userKeyResolver() {
        return exchange -> nonEmpty(exchange.getRequest().getHeaders().getFirst("X-User"));
    }

    // Spring injects a single default resolver, and does not start unless one of several is primary.
    @Bean
    @Primary
    KeyResolver ipKeyResolver() {
        return exchange -> Mono.justOrEmpty(exchange.getRequest().getRemoteAddress())
            .map(peer -> peer.getAddress().getHostAddress());
    }

    @Bean
    KeyResolver pathKeyResolver() {
        return exchange -> Mono.just(exchange.getRequest().getPath().value());
    }

    private static Mono<String> nonEmpty(String value) {
        return Mono.justOrEmpty(value).filter(StringUtils::hasLength);
    }
}
