//! The services of one configuration, while it is being compiled.

use std::cell::RefCell;
use std::sync::Arc;

use indexmap::IndexMap;
use tollgate_config::{Node, Origin, Problem};
use tollgate_discovery::RegistrySettings;

use super::check::Checks;
use super::endpoint::{Endpoint, default_port};
use super::service::{Member, Service};
use super::subset::MetadataMatch;
use crate::setting::{Context, Declarations, Form, Setting, flag};

const KNOWN: [&str; 5] = ["lb", "http", "https", "ws", "wss"];
const SCHEMES: Setting<Form> = Setting::new(
    "schemes",
    Form::Map(&Form::OneOf(&[
        Form::Word(KNOWN[0]),
        Form::Word(KNOWN[1]),
        Form::Word(KNOWN[2]),
        Form::Word(KNOWN[3]),
        Form::Word(KNOWN[4]),
    ])),
    "An application's own URI schemes",
);

type Used = IndexMap<(String, Option<bool>), (Arc<Service>, Origin)>;

pub(crate) struct ServiceReader {
    listed: IndexMap<String, Vec<Member>>,
    metadata_match: Arc<MetadataMatch>,
    checks: Checks,
    /// An application's own schemes, in lower case, and what each means.
    schemes: IndexMap<String, &'static str>,
    used: RefCell<Used>,
}

impl ServiceReader {
    pub(crate) const SETTINGS: Declarations = &[&SCHEMES];

    pub(crate) fn read(context: &Context<'_>) -> Self {
        let (root, metadata_match) = (&context.root, Arc::new(MetadataMatch::read(context)));
        let listed =
            root.get("spring.cloud.discovery.client.simple.instances").dotted_entries(&[]).into_iter();
        let listed = listed.map(|(name, node)| {
            (name, node.list().iter().filter_map(|node| read_instance(node, &metadata_match)).collect())
        });
        let known = KNOWN.map(|scheme| (scheme, scheme));
        let schemes = SCHEMES.node(&context.own).entries().into_iter();
        let schemes =
            schemes.filter_map(|(name, node)| Some((name.to_lowercase(), node.value()?.choice(&known)?)));
        Self {
            listed: listed.collect(),
            metadata_match,
            checks: Checks::read(root),
            schemes: schemes.collect(),
            used: RefCell::default(),
        }
    }

    /// What a written scheme means, in lower case.
    pub(crate) fn scheme(&self, written: &str) -> String {
        let written = written.to_lowercase();
        self.schemes.get(&written).map_or(written, |&meant| meant.into())
    }

    pub(crate) fn listed_names(&self) -> impl Iterator<Item = &str> {
        self.listed.keys().map(String::as_str)
    }

    pub(crate) fn get(&self, name: &str, secure: Option<bool>, origin: &Origin) -> Arc<Service> {
        let new = || {
            let relaxed = || {
                self.listed.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|found| found.1)
            };
            let listed = self.listed.get(name).or_else(relaxed);
            let service = Service::new(
                name,
                secure,
                listed.cloned(),
                self.checks.of(name),
                self.metadata_match.clone(),
            );
            (Arc::new(service), origin.clone())
        };
        self.used.borrow_mut().entry((name.into(), secure)).or_insert_with(new).0.clone()
    }

    pub(crate) fn used(&self) -> Vec<Arc<Service>> {
        self.used.borrow().values().map(|(service, _)| service.clone()).collect()
    }

    pub(crate) fn warn_of_unfindable(&self, context: &Context<'_>, registry: &RegistrySettings) {
        for (service, origin) in
            self.used.borrow().values().filter(|(service, _)| !service.is_listed() && registry.is_empty())
        {
            let message =
                format!("the service {} has no instances, and no registry is set to find any", service.name);
            let help = format!(
                "add spring.cloud.discovery.client.simple.instances.{}[0].uri, or set up Nacos, Eureka or Consul",
                service.name
            );
            context.root.properties().report(Problem::warning(Some(origin), message, help));
        }
    }
}

fn read_instance(node: &Node<'_>, metadata_match: &MetadataMatch) -> Option<Member> {
    let weight =
        node.get("metadata.weight").value().map_or(Some(1), |weight| weight.number(1..=1_000_000_u32))?;
    let endpoint = match (node.get("uri").value(), node.get("host").value()) {
        (Some(uri), _) => uri.convert(|text| {
            text.parse().ok().and_then(|url| Endpoint::of_url(&url)).ok_or("write http://host:port")
        }),
        (None, Some(host)) => {
            let secure = flag(&node.get("secure")) == Some(true);
            let port = node
                .get("port")
                .value()
                .map_or(Some(default_port(secure)), |port| port.number(1..=u16::MAX))?;
            host.convert(|host| Endpoint::get(secure, host, port).ok_or("write a host name or an IP address"))
        }
        (None, None) => {
            node.error("this instance has no uri", "write `- uri: http://host:port`");
            None
        }
    };
    let field =
        |field: &str| Some((field.to_owned(), node.get("metadata").get(field).value()?.text().to_owned()));
    let labels = metadata_match.of_instance(&metadata_match.fields().filter_map(field).collect());
    Some(Member { endpoint: endpoint?, weight: weight.into(), labels })
}
