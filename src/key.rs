//! Finding whose bucket a request belongs in.

mod body;
mod credentials;
mod modifier;
mod resolvers;
mod scan;
mod source;
mod template;

use std::sync::Arc;

use async_trait::async_trait;
use compact_str::CompactString;
use tollgate_config::Node;

pub(crate) use self::resolvers::{KeyResolvers, bean_name};
pub(crate) use self::scan::{Quotes, Token, scan};
pub(crate) use self::source::Source;
pub(crate) use self::template::{DescriptorEntry, Hole, Part, Template};
use crate::message::{Failure, Request, Stop};

/// Names the bucket that a request is charged to. A closure from `&Request` to `Option<String>` is one.
#[async_trait(?Send)]
pub trait KeyResolver: Send + Sync + 'static {
    /// `None` if the request has no key, which is refused with 403 unless the limit says otherwise.
    async fn resolve(&self, request: &mut Request) -> Result<Option<String>, Stop>;
}

#[async_trait(?Send)]
impl<F: Fn(&Request) -> Option<String> + Send + Sync + 'static> KeyResolver for F {
    async fn resolve(&self, request: &mut Request) -> Result<Option<String>, Stop> {
        Ok(self(request))
    }
}

#[derive(Clone)]
pub(crate) enum Key {
    /// The first that gives a key counts.
    Templates(Arc<[Template]>),
    Custom(Arc<dyn KeyResolver>),
}

/// How much of a key is a secret.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Secrecy {
    None,
    /// It is an `Authorization` header.
    Credentials,
    /// It is such a header with something else.
    Mixed,
}

fn parse_key(text: &str) -> Result<Template, String> {
    let template = Template::parse(text)?;
    if template.sources().any(|source| matches!(source, Source::RequestId | Source::Uuid | Source::Now)) {
        return Err(
            "request-id, uuid and now are new for each request, so each would have a bucket of its own"
                .into(),
        );
    }
    Ok(template.for_key())
}

impl Key {
    /// One template, or a list of them.
    pub(crate) fn read(node: &Node<'_>) -> Option<Self> {
        let items = node.list();
        if items.is_empty() && node.exists() || items.iter().any(|item| item.value().is_none()) {
            node.accept();
            let help = match items.is_empty() {
                true => "it is blank: write for example \"{ip}\"",
                false => "put the template in quotes, since YAML reads a bare {...} as a map: \"{ip}\"",
            };
            node.error(format!("{} is not a key template", node.name()), help);
            return None;
        }
        let templates: Option<Arc<[_]>> = items.iter().map(|item| item.value()?.convert(parse_key)).collect();
        templates.filter(|templates| !templates.is_empty()).map(Self::Templates)
    }

    pub(crate) fn of(source: Source) -> Self {
        Self::Templates([Template::of(source)].into())
    }

    /// One bucket for all.
    pub(crate) fn shared() -> Self {
        Self::Templates([Template::text("all")].into())
    }

    pub(crate) fn templates(&self) -> &[Template] {
        if let Self::Templates(templates) = self { templates } else { &[] }
    }

    /// Whether it may have to wait for this request's body.
    pub(crate) fn awaits_body(&self, request: &Request) -> bool {
        let awaits = |source: &Source| {
            source.reads_body() && (*source != Source::ContentLength || request.body().length().is_none())
        };
        self.sources().any(awaits)
    }

    pub(crate) fn secrecy(&self) -> Secrecy {
        let revealing = self.templates().iter().filter(|template| template.reveals_credentials());
        match revealing.map(|template| template.parts().len()).max() {
            None => Secrecy::None,
            Some(1) => Secrecy::Credentials,
            Some(_) => Secrecy::Mixed,
        }
    }

    pub(crate) fn reads_claims(&self) -> bool {
        self.sources().any(|source| matches!(source, Source::Claim(_)))
    }

    /// Writes addresses as Spring's resolvers do, so that both gateways arrive at one key.
    pub(crate) fn with_java_addresses(&self) -> Self {
        match self {
            Self::Templates(templates) => {
                Self::Templates(templates.iter().map(Template::with_java_addresses).collect())
            }
            custom => custom.clone(),
        }
    }

    pub(crate) async fn resolve(
        &self,
        request: &mut Request,
        route: &str,
    ) -> Result<Option<CompactString>, Stop> {
        if let Self::Custom(resolver) = self {
            return Ok(resolver.resolve(request).await?.map(Into::into));
        }
        for template in self.templates() {
            if template.reads_body() {
                Box::pin(template.prepare(request)).await?;
            }
            if let Some(key) = template.render(request, route)? {
                return Ok(Some(key));
            }
        }
        Ok(None)
    }

    /// Whether [`render`](Self::render) gives what [`resolve`](Self::resolve) would, for any request.
    pub(crate) fn is_ready_at_once(&self) -> bool {
        matches!(self, Self::Templates(templates) if !templates.iter().any(Template::reads_body))
    }

    /// It sees a body only once `resolve` has read it.
    pub(crate) fn render(&self, request: &Request, route: &str) -> Result<Option<CompactString>, Failure> {
        self.templates().iter().find_map(|template| template.render(request, route).transpose()).transpose()
    }

    pub(crate) fn sources(&self) -> impl Iterator<Item = &Source> {
        self.templates().iter().flat_map(Template::sources)
    }

    pub(crate) fn of_descriptor(&self, entries: &[DescriptorEntry<'_>]) -> Option<CompactString> {
        self.templates().iter().find_map(|template| template.render_descriptor(entries))
    }

    /// "per token and path"
    pub(crate) fn describe(&self) -> String {
        let described: Vec<_> = self.templates().iter().map(Template::describe).collect();
        if described.is_empty() { "per key from code".into() } else { described.join(", or else ") }
    }
}
