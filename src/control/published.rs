//! The configuration that is published in Nacos or a Config Server.

use tollgate_config::Sources;
use tollgate_discovery::{Document, DocumentSettings, Documents};

use super::Error;
use crate::compile::Inputs;

pub(super) struct Published {
    settings: DocumentSettings,
    follower: Documents,
    /// Those of the running table. They stand in while a new follower has no answer for them.
    pub(super) applied: Vec<Document>,
}

impl Published {
    pub(super) fn new() -> Self {
        let settings = DocumentSettings::default();
        Self { follower: Documents::follow(&settings), settings, applied: Vec::new() }
    }

    pub(super) fn follow(&mut self, settings: DocumentSettings) {
        if settings != self.settings {
            (self.follower, self.settings) = (Documents::follow(&settings), settings);
        }
    }

    pub(super) fn refresh(&self) {
        self.follower.refresh();
    }

    pub(super) async fn changed(&mut self) {
        self.follower.changed().await;
    }

    pub(super) async fn current(&mut self) -> Result<Vec<Document>, Error> {
        let current = self.follower.current().await;
        let is_answered = current.is_some();
        let mut current = current.into_iter().flatten().peekable();
        let names = self.settings.names();
        let newest = |name: &String| {
            let is_it = |document: &Document| document.name == *name;
            current.next_if(is_it).or_else(|| self.applied.iter().find(|document| is_it(document)).cloned())
        };
        let known: Vec<_> = names.iter().filter_map(newest).collect();
        if !is_answered && known.len() < names.len() && self.settings.is_required() {
            let why = "the server does not answer; to go on without it, write optional:nacos: or optional:configserver: and no fail-fast";
            return Err(Error::while_doing(format!("read {}", names.join(", ")))(why));
        }
        Ok(known)
    }
}

/// What the files name under the active profiles, which documents may have changed.
fn named_by_files(files: &Sources, profiles: &[String]) -> DocumentSettings {
    let alone = files.load();
    let settings = DocumentSettings::read(&alone.root());
    if alone.profiles() == profiles {
        return settings;
    }
    DocumentSettings::read(&files.clone().profile(profiles.join(",")).load().root()).after(&settings)
}

/// Documents may activate profiles and name more documents, but not unname those that the files name: what they
/// said would go with them.
pub(super) fn choose(files: &Sources, compiled: &Inputs) -> DocumentSettings {
    let of_files = named_by_files(files, &compiled.profiles);
    let with_documents = compiled.documents.clone().after(&of_files);
    let (first, all) = (of_files.names(), with_documents.names());
    let added: Vec<_> = all.iter().filter(|name| !first.contains(name)).map(String::as_str).collect();
    if added.is_empty() || first.is_empty() {
        of_files
    } else if first.iter().all(|name| all.contains(name)) {
        with_documents
    } else {
        let added = added.join(", ");
        tracing::warn!("not reading {added}, which no file names; add it to spring.config.import in a file");
        of_files
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compile::{Blueprint, Discovered, Purpose};

    #[test]
    fn a_document_in_nacos_may_change_the_profile_but_not_the_applications_name() {
        let files = Sources::new().text(
            "bootstrap.yml",
            "spring: {application.name: edge, profiles.active: dev, cloud.nacos.config.file-extension: yml}",
        );
        for (document, last) in [
            ("spring.profiles.active: prod", "edge-prod.yml"),
            ("spring.application.name: other", "edge-dev.yml"),
        ] {
            let blueprint =
                Blueprint { sources: files.clone().text("edge.yml", document), ..Default::default() };
            let compiled = blueprint.compile(&Discovered::default(), Purpose::DryRun);
            let expected = ["edge", "edge.yml", last].map(|name| format!("nacos:DEFAULT_GROUP/{name}"));
            assert_eq!(choose(&files, &compiled.inputs).names(), expected);
        }
    }
}
