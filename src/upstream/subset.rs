//! `upstreams.match-metadata`: sending a request to the instances whose metadata has its values.

use std::collections::BTreeMap;

use compact_str::CompactString;
use tollgate_config::Node;

use crate::key::{Source, Template};
use crate::message::{Failure, Request};
use crate::setting::{Context, Form, Setting};

pub(super) const MATCH_METADATA: Setting<Form> = Setting::new(
    "upstreams.match-metadata",
    Form::Map(&Form::Template),
    "By metadata field, the value that a request prefers",
);

/// An instance's or a request's value for each field that is matched.
pub(crate) type Labels = Vec<Option<CompactString>>;

#[derive(Default)]
pub(crate) struct MetadataMatch(Vec<(String, Template)>);

impl MetadataMatch {
    pub(super) fn read(context: &Context<'_>) -> Self {
        let read = |(field, node): (String, Node<'_>)| {
            let Some(value) = node.value() else {
                node.accept();
                node.error(
                    format!("{} is not a template", node.name()),
                    "put it in quotes: \"{header.version}\"",
                );
                return None;
            };
            let template = value.convert(|text| match Template::parse(text)? {
                template if template.reads_body() => Err("the body is not read for this".to_owned()),
                template => Ok(template),
            })?;
            if template.sources().any(|source| matches!(source, Source::Claim(_))) {
                context.require_tokens(value.origin(), &value.name());
            }
            Some((field, template))
        };
        Self(MATCH_METADATA.node(&context.own).dotted_entries(&[]).into_iter().filter_map(read).collect())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(field, _)| field.as_str())
    }

    pub(crate) fn of_request(&self, request: &Request) -> Result<Labels, Failure> {
        self.0.iter().map(|(_, template)| template.render(request, "")).collect()
    }

    pub(super) fn of_instance(&self, metadata: &BTreeMap<String, String>) -> Labels {
        self.fields()
            .map(|field| metadata.get(field).filter(|value| !value.is_empty()).map(Into::into))
            .collect()
    }
}

/// The positions of the instances for a request. Each field in turn keeps those with its value, or else those with
/// none, or else all.
pub(super) fn choose(instances: &[Labels], wanted: &Labels) -> Vec<usize> {
    let mut chosen: Vec<usize> = (0..instances.len()).collect();
    for (field, value) in wanted.iter().enumerate() {
        let has =
            |position: &usize, value: &Option<CompactString>| instances[*position].get(field) == Some(value);
        if let Some(value) =
            [value, &None].into_iter().find(|value| chosen.iter().any(|each| has(each, value)))
        {
            chosen.retain(|each| has(each, value));
        }
    }
    chosen
}
