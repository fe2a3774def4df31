//! What stands in for Spring's `KeyResolver` beans.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use tollgate_config::{Call, Node, Value};

use super::{Key, KeyResolver, Source};
use crate::setting::{Context, Declarations, Form, Setting};

const RESOLVERS: Setting<Form> =
    Setting::new("key-resolvers", Form::Map(&Form::Templates), "Stand-ins for `KeyResolver` beans");
const DEFAULT: Setting<Form> =
    Setting::new("default-key-resolver", Form::Templates, "For a limiter that names no resolver");

pub(crate) struct KeyResolvers {
    /// `None` where the declaration is wrong, which has been reported.
    declared: IndexMap<String, Option<Key>>,
    default: Option<Option<Key>>,
    /// The resolvers written in Rust, by name.
    custom: HashMap<String, Arc<dyn KeyResolver>>,
}

/// The name in `#{@name}`.
pub(crate) fn bean_name(value: &Value<'_>) -> Option<String> {
    let text = value.text().trim();
    let expression = text.strip_prefix("#{").and_then(|text| text.strip_suffix('}')).unwrap_or(text).trim();
    let name = expression.strip_prefix('@').unwrap_or(expression).trim_matches('\'');
    if name.is_empty()
        || !name.chars().all(|character| character.is_alphanumeric() || "_-$".contains(character))
    {
        value.error(
            format!("{text} is an expression that needs Java"),
            "name a bean instead, \"#{@name}\", and declare that name under tollgate",
        );
        return None;
    }
    Some(name.into())
}

fn letters(name: &str) -> String {
    name.to_lowercase().replace(['-', '_'], "")
}

impl KeyResolvers {
    pub(crate) const SETTINGS: Declarations = &[&RESOLVERS, &DEFAULT];

    pub(crate) fn read(own: &Node<'_>, custom: HashMap<String, Arc<dyn KeyResolver>>) -> Self {
        let declared = RESOLVERS.node(own).entries().into_iter().map(|(name, node)| (name, Key::read(&node)));
        let default = DEFAULT.node(own);
        Self { custom, declared: declared.collect(), default: default.exists().then(|| Key::read(&default)) }
    }

    /// The key that `key-resolver: "#{@name}"` means.
    pub(crate) fn named(&self, value: &Value<'_>, context: &Context<'_>) -> Option<Key> {
        let name = bean_name(value)?;
        if let Some(resolver) = self.custom.get(&name) {
            return Some(Key::Custom(resolver.clone()));
        }
        let relaxed =
            || self.declared.iter().find(|(known, _)| letters(known) == letters(&name)).map(|found| found.1);
        if let Some(key) = self.declared.get(&name).or_else(relaxed) {
            return key.clone();
        }
        let Some((source, template)) = plain_meaning(&name) else {
            let example =
                "\"{header.X-User-Id}\"  # or {ip}, {jwt.sub}, {query.user}...: whatever the bean reads";
            context.missing.declare(
                value,
                format!("the key resolver {name} is Java code"),
                RESOLVERS.key,
                &name,
                example,
            );
            return None;
        };
        let message = format!(
            "the key resolver {name} is not declared, and is taken to mean the {}",
            source.describe()
        );
        value.warn(message, format!("to confirm it, add tollgate.key-resolvers.{name}: \"{template}\""));
        Some(Key::of(source))
    }

    /// The key of a limiter that names no resolver.
    pub(crate) fn implied(&self, call: &Call<'_>, context: &Context<'_>) -> Option<Key> {
        if let Some(default) = &self.default {
            return default.clone();
        }
        let in_code = self.custom.values().map(|resolver| Some(Key::Custom(resolver.clone())));
        let mut all: Vec<_> = self.declared.values().cloned().chain(in_code).collect();
        let why = match all.len() {
            1 => return all.pop()?,
            0 if context.verifies_tokens => return Some(Key::of(Source::Claim("sub".into()))),
            0 => "none is declared",
            _ => "several are declared",
        };
        let example =
            "\"{ip}\"  # or {header.X-User-Id}, {jwt.sub}...: whatever the primary KeyResolver bean reads";
        let message = format!("this limiter names no key-resolver, and {why}");
        context.missing.declare(call.name(), message, "", DEFAULT.key, example);
        None
    }
}

/// Only names that can mean nothing else: `ipAndUserKeyResolver` is not guessed.
fn plain_meaning(name: &str) -> Option<(Source, &'static str)> {
    let name = letters(name);
    let subject = name.strip_suffix("resolver").unwrap_or(&name);
    match subject.strip_suffix("key").unwrap_or(subject) {
        "ip" | "ipaddr" | "ipaddress" | "clientip" | "remoteip" | "remoteaddr" | "remoteaddress"
        | "hostaddr" | "hostaddress" => Some((Source::Ip, "{ip}")),
        "uri" | "path" | "requesturi" | "requestpath" => Some((Source::Path, "{path}")),
        _ => None,
    }
}
