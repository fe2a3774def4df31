//! What the registries last said.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::watch;

/// Services past this many in one registry are left out.
pub(crate) const MAX_SERVICES: usize = 10_000;

/// One running copy of a service.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Instance {
    /// A name or an IP address.
    pub host: String,
    /// Its port.
    pub port: u16,
    /// Whether it speaks TLS.
    pub secure: bool,
    /// Its share of the traffic, relative to the others.
    pub weight: f64,
    /// Whether the registry has it as fit for traffic.
    pub healthy: bool,
    /// What it registered about itself.
    pub metadata: BTreeMap<String, String>,
}

impl Instance {
    /// Whether it should be sent requests.
    pub fn is_usable(&self) -> bool {
        self.healthy && self.weight > 0.0
    }
}

pub(crate) type Services = BTreeMap<String, Arc<[Instance]>>;

/// Sorted, so that the same instances in another order are no change.
pub(crate) fn in_order(mut instances: Vec<Instance>) -> Arc<[Instance]> {
    instances.sort_by(|a, b| (&a.host, a.port).cmp(&(&b.host, b.port)));
    instances.into()
}

fn serves(instances: &[Instance]) -> bool {
    instances.iter().any(Instance::is_usable)
}

/// Puts back the services of `known` that have no usable instance in `reported`.
pub(crate) fn keep_known(reported: &mut Services, known: &Services) {
    for (name, instances) in known.iter().filter(|(_, instances)| serves(instances)) {
        let has_room = reported.len() < MAX_SERVICES;
        if reported.get(name).map_or(has_room, |now| !serves(now)) {
            reported.insert(name.clone(), instances.clone());
        }
    }
}

/// The services of every registry at one moment.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Catalog {
    pub(crate) nacos: Services,
    /// By application name, in upper case.
    pub(crate) eureka: Services,
    /// By virtual address, in upper case.
    pub(crate) eureka_addresses: Services,
    pub(crate) consul: Services,
}

impl Catalog {
    /// The instances in the first registry that has a usable one. Only Nacos minds the case of a name.
    pub fn instances(&self, service: &str) -> &[Instance] {
        let upper = service.to_uppercase();
        let found = [
            self.nacos.get(service),
            self.eureka_addresses.get(&upper),
            self.eureka.get(&upper),
            self.consul
                .get(service)
                .or_else(|| self.consul.iter().find(|it| it.0.eq_ignore_ascii_case(service)).map(|it| it.1)),
        ];
        found.into_iter().flatten().find(|instances| serves(instances)).map_or(&[], |instances| instances)
    }

    /// The services that have a usable instance, named as their registry names them.
    pub fn services(&self) -> impl Iterator<Item = &str> {
        let all = [&self.nacos, &self.eureka, &self.consul];
        all.into_iter().enumerate().flat_map(move |(position, services)| {
            let is_in = |services: &Services, name: &str| services.get(name).is_some_and(|it| serves(it));
            let is_new =
                move |name: &&str| is_in(services, name) && !all[..position].iter().any(|it| is_in(it, name));
            services.keys().map(String::as_str).filter(is_new)
        })
    }
}

/// Edits the catalog, and wakes its readers only if that changed it.
pub(crate) fn edit(catalog: &watch::Sender<Catalog>, change: impl FnOnce(&mut Catalog)) {
    catalog.send_if_modified(|catalog| {
        let before = catalog.clone();
        change(catalog);
        *catalog != before
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one(port: u16, healthy: bool) -> Arc<[Instance]> {
        let (host, metadata) = ("a".into(), BTreeMap::new());
        [Instance { host, port, secure: false, weight: 1.0, healthy, metadata }].into()
    }

    #[test]
    fn only_services_that_lost_every_instance_are_put_back() {
        let known = ["moved", "sick", "gone"].map(|name| (name.to_owned(), one(1, true))).into();
        let mut reported = [("moved".into(), one(2, true)), ("sick".into(), one(3, false))].into();
        keep_known(&mut reported, &known);
        let ports = ["moved", "sick", "gone"].map(|name| reported[name][0].port);
        assert_eq!(ports, [2, 1, 1]);
    }

    #[test]
    fn a_service_with_no_usable_instance_is_looked_up_in_the_next_registry() {
        let catalog = Catalog {
            nacos: [("orders".into(), one(1, false)), ("users".into(), one(2, true))].into(),
            eureka: [("ORDERS".into(), one(3, true))].into(),
            ..Catalog::default()
        };
        assert_eq!(["orders", "ORDERS", "users"].map(|name| catalog.instances(name)[0].port), [3, 3, 2]);
        assert_eq!(catalog.instances("USERS"), []);
        assert_eq!(catalog.services().collect::<Vec<_>>(), ["users", "ORDERS"]);
    }
}
