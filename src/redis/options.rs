//! Where Redis is, from Spring's keys.

use tollgate_config::{Node, Value};
use tollgate_limit::{RedisOptions, RedisTls};

use crate::setting::{Choice, Context, Form, Setting, duration, flag};
use crate::tls;

pub(crate) const STORE: Setting<Choice<bool>> = Setting::new(
    "store",
    Choice(&[("memory", false), ("redis", true)]),
    "Where buckets are kept. `memory` counts for each process apart",
)
.unless_set("`redis` if any Redis key is set, else `memory`");
pub(crate) const PREFIX: Setting<Form> =
    Setting::new("redis.prefix", Form::Text, "Keeps deployments on one Redis apart")
        .unless_set("`spring.application.name`, else `tollgate`");

/// They tune the Java client. `timeout` is usually seconds long, so `tollgate.redis.timeout` replaces it.
const JAVA_CLIENT: [&str; 9] = [
    "lettuce",
    "jedis",
    "pool",
    "timeout",
    "client-type",
    "client-name",
    "repositories",
    "cluster.max-redirects",
    "listener",
];

pub(crate) fn section<'a>(context: &Context<'a>) -> Node<'a> {
    context.root.get("spring.redis").or(&context.root.get("spring.data.redis"))
}

/// What Tollgate's own keys begin with, unless it is the default.
pub(crate) fn prefix(context: &Context<'_>, uses_redis: bool) -> Option<String> {
    // Deployments whose name is the same unfilled placeholder would share their buckets.
    let application = || uses_redis.then(|| text(&context.root.get("spring.application.name")))?;
    text(&PREFIX.node(&context.own)).or_else(application)
}

fn text(node: &Node<'_>) -> Option<String> {
    node.value()?.resolved().map(str::to_owned)
}

pub(crate) fn read_options(redis: &Node<'_>, context: &Context<'_>) -> Option<RedisOptions> {
    JAVA_CLIENT.iter().for_each(|name| redis.get(name).accept());
    let host = text(&redis.get("host")).unwrap_or_else(|| "localhost".into());
    if host.contains(['@', '/']) {
        redis.get("host").error("the Redis host is not a bare name or address", "put a URL in `url` instead");
        return None;
    }
    let port = redis.get("port").value().map_or(Some(6379), |port| port.number(1..=u16::MAX))?;
    let (sentinels, shards) =
        (addresses(&redis.get("sentinel.nodes")), addresses(&redis.get("cluster.nodes")));
    let url = redis.get("url").value().map(|url| read_url(&url)).map_or(Some(None), |url| url.map(Some))?;
    let master = text(&redis.get("sentinel.master"));
    if master.is_none() && !sentinels.is_empty() {
        redis
            .get("sentinel")
            .error("the Sentinels are listed without a master's name", "add sentinel.master");
        return None;
    }
    let several = master.map(|master| RedisOptions::sentinel(master, sentinels));
    let several = several.or_else(|| (!shards.is_empty()).then(|| RedisOptions::cluster(shards)));
    let database = redis.get("database").value().map_or(Some(0), |database| database.number(0..=u32::MAX))?;
    let is_lone = several.is_none();
    let mut options = several.unwrap_or_else(|| RedisOptions::new(host.trim(), port)).database(database);
    if let Some((user, password)) = login(redis) {
        options = options.login(user.as_deref(), &password);
    }
    // As in Spring, a URL overrides the login and the database, and its host counts only for a lone server.
    match url {
        Some((url, has_database)) if is_lone => {
            if !has_database && database != 0 {
                warn_of_two_databases(redis, database);
            }
            options = url;
        }
        Some((url, true)) => options = options.access_of(&url),
        Some((url, false)) => options = options.access_of(&url).database(database),
        None => {}
    }
    if let Some((user, password)) = login(&redis.get("sentinel")) {
        options = options.sentinel_login(user.as_deref(), &password);
    }
    secure(options, redis, context)
}

/// Also says whether the URL names a database.
fn read_url(url: &Value<'_>) -> Option<(RedisOptions, bool)> {
    let (text, help) = (url.resolved()?.trim(), "write redis://user:password@host:port/database");
    let options = RedisOptions::from_url(text)
        .map_err(|why| url.error(format!("{} is not valid: {why}", url.name()), help));
    let after_login = text.split_once("://")?.1.rsplit('@').next()?;
    let path = after_login.split(['?', '#']).next()?.split_once('/');
    Some((options.ok()?, path.is_some_and(|(_, database)| !database.is_empty())))
}

fn warn_of_two_databases(redis: &Node<'_>, database: u32) {
    let message = format!(
        "`url` names no database, so database 0 is used, as from Spring Boot 3.5; before that, `database` chose {database}"
    );
    redis.get("database").warn(message, format!("end the URL in /{database} or /0, and remove `database`"));
}

fn login(node: &Node<'_>) -> Option<(Option<String>, String)> {
    let (user, password) = (text(&node.get("username")), text(&node.get("password")));
    (user.is_some() || password.is_some()).then(|| (user, password.unwrap_or_default()))
}

fn secure(options: RedisOptions, redis: &Node<'_>, context: &Context<'_>) -> Option<RedisOptions> {
    let options =
        duration(&redis.get("connect-timeout")).into_iter().fold(options, RedisOptions::connect_timeout);
    let (ssl, bundle) = (redis.get("ssl"), redis.get("ssl.bundle").value());
    if !flag(&ssl.get("enabled")).or(flag(&ssl)).unwrap_or(bundle.is_some()) {
        return Some(options);
    }
    let mut tls = RedisTls::default();
    if let Some(bundle) = bundle {
        let material = tls::Material::of_bundle(&bundle, context)?;
        tls = material.roots_pem().into_iter().fold(tls, RedisTls::roots);
        tls = material.identity_pem().into_iter().fold(tls, |tls, (chain, key)| tls.identity(chain, key));
    }
    Some(options.tls(tls))
}

fn addresses(node: &Node<'_>) -> Vec<(String, u16)> {
    let address = |value: &Value<'_>| {
        if value.text().contains('@') {
            value.error("a Redis node is listed with a login", "write host:port, and set `password`");
            return None;
        }
        value.convert(|text| {
            let split = text
                .rsplit_once(':')
                .and_then(|(host, port)| Some((host.trim_matches(['[', ']']).into(), port.parse().ok()?)));
            split.ok_or("write host:port")
        })
    };
    node.values().iter().filter_map(address).collect()
}
