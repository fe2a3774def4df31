//! `overrides`: other numbers for single keys, as the file gives them.

use std::net::Ipv6Addr;
use std::sync::Arc;

use indexmap::IndexMap;
use ipnet::IpNet;

use super::numbers::{KEYS, Numbers, OTHER_NUMBERS};
use super::{Definition, Field, Written};
use crate::key::Source;
use crate::limit::{Ask, Caller, RequestLimit, TierChoice};
use crate::message::Failure;
use crate::setting::{Declarations, Form, Setting};

pub(super) const OVERRIDES: Setting<Form> =
    Setting::new("overrides", Form::Map(&OTHER_NUMBERS), "Other numbers for single keys");

/// `None` is unlimited.
#[derive(Clone, Default)]
pub(crate) struct FileOverrides(pub(crate) Arc<IndexMap<String, Option<Numbers>>>);

impl Field for FileOverrides {
    const SETTINGS: Declarations = &[&OVERRIDES];
    const IS_INHERITED: bool = true;

    fn read(Written { node, unit, .. }: &Written<'_, '_>) -> Option<Self> {
        let keys = OVERRIDES.node(node).dotted_entries(&KEYS).into_iter();
        Some(Self(Arc::new(keys.map(|(key, node)| (key, Numbers::read_other(&node, unit))).collect())))
    }

    fn inherit(&mut self, defaults: &Self) {
        let all = defaults.0.iter().chain(self.0.iter());
        self.0 = Arc::new(all.map(|(key, numbers)| (key.clone(), *numbers)).collect());
    }

    fn check(&self, limit: &Definition, written: &Written<'_, '_>) {
        let never_matches = |key: &String| match key.parse() {
            Ok(IpNet::V6(range)) => range.prefix_len() != 64,
            Ok(IpNet::V4(_)) => true,
            Err(_) => key.parse::<Ipv6Addr>().is_ok(),
        };
        if limit.key.sources().any(|source| *source == Source::Ip) && self.0.keys().any(never_matches) {
            let help = "an override names one IPv4 address or one IPv6 /64; spare a range with `unless: [RemoteAddr=…]`";
            OVERRIDES.node(written.node).warn("an override here can never match a key", help);
        }
    }

    fn describe(&self, _: &Definition, clauses: &mut Vec<String>) {
        clauses.extend(
            (!self.0.is_empty()).then(|| format!("keys with numbers of their own: {}", self.0.len())),
        );
    }

    fn ask(&self, _: &RequestLimit, caller: &impl Caller, ask: &mut Ask) -> Result<(), Failure> {
        let stated = caller.stated().file_override.filter(|position| *position < self.0.len());
        if let Some(position) = stated.or_else(|| self.0.get_index_of(ask.key.as_str())) {
            ask.choice = TierChoice::FileOverride(position);
        }
        Ok(())
    }
}
