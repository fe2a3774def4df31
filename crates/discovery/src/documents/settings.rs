//! Which documents a configuration asks for, by Spring Cloud Alibaba's two conventions.

use tollgate_config::setting::{Defaulted, Flag, Form, Setting};
use tollgate_config::{Node, Value};

use super::Format;
use crate::config_server::ConfigServer;
use crate::foreign;
use crate::keys::{self, flag, text};
use crate::nacos::{Cluster, DEFAULT_GROUP};

const ROUTES_DATA_ID: Setting<Form> =
    Setting::new("routes-data-id", Form::Text, "A JSON array of route definitions");
const ROUTES_GROUP: Setting<Form> =
    Setting::new("routes-group", Form::Text, "Its group").unless_set("That of the other documents");

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Location {
    pub(crate) data_id: String,
    pub(crate) group: String,
    pub(crate) format: Format,
    pub(crate) refresh: bool,
    /// It was named outright, so its absence is worth a warning.
    pub(crate) expected: bool,
    /// It is imported without `optional:`.
    pub(crate) required: bool,
    pub(crate) sentinel_source: Option<String>,
}

impl Location {
    /// A JSON array that is followed, and that nothing waits for.
    fn of_list(data_id: String, group: String, sentinel_source: Option<String>) -> Self {
        Self {
            data_id,
            group,
            format: Format::Routes,
            refresh: true,
            expected: true,
            required: false,
            sentinel_source,
        }
    }

    pub(crate) fn name(&self) -> String {
        let source = self.sentinel_source.as_ref().map(|source| format!(" (Sentinel's {source})"));
        format!("nacos:{}/{}{}", self.group, self.data_id, source.unwrap_or_default())
    }
}

/// The documents to read from Nacos and from a Config Server.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct DocumentSettings {
    /// Its document is weaker than those in Nacos.
    pub(super) config_server: Option<ConfigServer>,
    pub(super) cluster: Option<Cluster>,
    /// Weakest first.
    pub(super) locations: Vec<Location>,
    /// Each of Sentinel's data sources has a server and a namespace of its own.
    pub(super) sentinel: Vec<(Cluster, Location)>,
}

impl DocumentSettings {
    /// A section below `tollgate`.
    pub const NACOS: Setting<Form> =
        Setting::new("nacos", Form::Group(&[&ROUTES_DATA_ID, &ROUTES_GROUP]), "Routes held in Nacos");
    /// A setting below `tollgate`.
    pub const SENTINEL: Defaulted<Flag> =
        Setting::new("sentinel.enabled", Flag, "Reads Alibaba Sentinel's gateway rules as limits").or(false);

    /// Reads `spring.config.import`, `spring.cloud.nacos.config`, `spring.cloud.config` and `tollgate.nacos`, and reports their
    /// problems, among them configuration held where it cannot be read.
    pub fn read(root: &Node<'_>) -> Self {
        foreign::report_configuration_servers(root);
        let config = root.get("spring.cloud.nacos.config");
        let enabled = flag(&config, "enabled") != Some(false);
        let [imports, server_imports] = read_imports(root);
        let group = text(&config, "group");
        let takes_shared_group = enabled && group.is_none() && !imports.is_empty();
        let mut reader = Reader {
            shared_group: takes_shared_group.then(|| text(root, "spring.cloud.nacos.group")).flatten(),
            group: group.unwrap_or_else(|| DEFAULT_GROUP.into()),
            extension: text(&config, "file-extension").unwrap_or_else(|| "properties".into()),
            refresh: flag(&config, "refresh-enabled").unwrap_or(true),
            settings: Self::default(),
        };
        if enabled {
            reader.listed(&config, "shared-configs", "shared-dataids");
            reader.listed(&config, "extension-configs", "ext-config");
            if imports.is_empty() && config.without("import-check").exists() {
                reader.named_after_application(root, &config);
            }
            imports.iter().for_each(|(location, optional)| reader.imported(location, *optional));
        }
        let is_older_convention = imports.is_empty() && !reader.settings.locations.is_empty();
        reader.routes(&DocumentSettings::NACOS.node(&root.get("tollgate")));

        let config_server = ConfigServer::read(root, &server_imports);
        let mut settings = Self { config_server, sentinel: sentinel_sources(root), ..reader.settings };
        if !settings.locations.is_empty() {
            let cluster = Cluster::read(root, "config");
            if is_older_convention && let Some(shared) = cluster.shared_namespace(root, "config") {
                shared.warn(
                    format!(
                        "Spring applies {} only to imports; Tollgate reads every document there",
                        shared.name()
                    ),
                    "set spring.cloud.nacos.config.namespace to the one that is meant, which may be public",
                );
            }
            settings.cluster = Some(cluster);
            keys::warn_of_misspellings(&config);
        }
        settings
    }

    /// The documents' names, weakest first.
    pub fn names(&self) -> Vec<String> {
        let in_nacos = self.locations.iter().chain(self.sentinel.iter().map(|source| &source.1));
        self.config_server.iter().map(ConfigServer::name).chain(in_nacos.map(Location::name)).collect()
    }

    /// For settings that were read under profiles which documents have activated. `of_files` were read without
    /// documents, and say what a Config Server is asked for first.
    pub fn after(mut self, of_files: &Self) -> Self {
        if let (Some(server), Some(first)) = (&mut self.config_server, &of_files.config_server) {
            server.first_profiles.clone_from(&first.first_profiles);
        }
        self
    }

    /// Whether an import lacks `optional:`, so that nothing should be served until its server has answered.
    pub fn is_required(&self) -> bool {
        self.needs_nacos() || self.needs_config_server()
    }

    pub(super) fn needs_config_server(&self) -> bool {
        self.config_server.as_ref().is_some_and(|server| server.required)
    }

    pub(super) fn needs_nacos(&self) -> bool {
        self.locations.iter().any(|location| location.required)
    }
}

/// Those with gateway rules in Nacos, if `tollgate.sentinel.enabled` asks for them.
fn sentinel_sources(root: &Node<'_>) -> Vec<(Cluster, Location)> {
    let is_on = DocumentSettings::SENTINEL.read(&root.get("tollgate"));
    let read = |(name, source): (String, Node<'_>)| {
        let nacos = source.get("nacos");
        text(&nacos, "rule-type").filter(|kind| kind.to_lowercase().starts_with("gw"))?;
        let Some(data_id) = text(&nacos, "data-id") else {
            nacos.error(format!("{} has no data-id", nacos.name()), "add data-id: NAME");
            return None;
        };
        let group = text(&nacos, "group-id").unwrap_or_else(|| DEFAULT_GROUP.into());
        Some((Cluster::read_keys(root, &nacos, &nacos), Location::of_list(data_id, group, Some(name))))
    };
    let sources = is_on.then(|| root.get("spring.cloud.sentinel.datasource").entries());
    sources.into_iter().flatten().filter_map(read).collect()
}

/// What follows `nacos:` in each import, and whether it is optional. Then the same for `configserver:`.
fn read_imports<'a>(root: &Node<'a>) -> [Vec<(Value<'a>, bool)>; 2] {
    let mut imports = [Vec::new(), Vec::new()];
    for location in root.get("spring.config.import").values_of_every_source() {
        let bare = location.text().trim_start_matches("optional:");
        let optional = bare.len() < location.text().len();
        match bare.split_once(':') {
            Some(("nacos", rest)) => imports[0].push((location.with_text(rest), optional)),
            Some(("configserver", rest)) => imports[1].push((location.with_text(rest), optional)),
            // The list was split at the commas between one import's URLs.
            Some(("http" | "https", _)) if !imports[1].is_empty() => imports[1].push((location, true)),
            Some(("file" | "classpath", _)) | None => {}
            Some((scheme, _)) => foreign::report_import(&location, scheme, optional),
        }
    }
    imports
}

struct Reader {
    group: String,
    /// For imports alone, where `config.group` is not set.
    shared_group: Option<String>,
    extension: String,
    refresh: bool,
    settings: DocumentSettings,
}

impl Reader {
    /// `None` for XML.
    fn format(&self, data_id: &str) -> Option<Format> {
        let of = |extension: &str| match extension.to_lowercase().as_str() {
            "yaml" | "yml" | "json" => Some(Some(Format::Yaml)),
            "properties" => Some(Some(Format::Properties)),
            "xml" => Some(None),
            _ => None,
        };
        data_id.rsplit_once('.').and_then(|(_, extension)| of(extension)).or_else(|| of(&self.extension))?
    }

    fn add(
        &mut self,
        named_by: &Value<'_>,
        data_id: &str,
        group: &str,
        refresh: bool,
        expected: bool,
    ) -> Option<&mut Location> {
        if data_id.is_empty() || data_id.contains('/') {
            named_by.error(format!("{} names no data id", named_by.name()), "write one such as gateway.yml");
            return None;
        }
        if data_id.starts_with("cipher-") {
            let help =
                "publish it under a data id without cipher-, and keep secrets in environment variables";
            named_by.error(format!("{data_id} needs a Java plugin to decrypt it"), help);
            return None;
        }
        let Some(format) = self.format(data_id) else {
            let help =
                "publish it as yaml, json or properties, and say which in its name or in file-extension";
            named_by.error(format!("the format of {data_id} cannot be read"), help);
            return None;
        };
        let (data_id, group) = (data_id.to_owned(), group.to_owned());
        self.settings.locations.push(Location {
            data_id,
            group,
            format,
            refresh,
            expected,
            required: false,
            sentinel_source: None,
        });
        self.settings.locations.last_mut()
    }

    /// Each item is a data id, or has `data-id`, `group` and `refresh`. `older` is the list's former name.
    fn listed(&mut self, config: &Node<'_>, name: &str, older: &str) {
        let refreshable = config.get("refreshable-dataids").values();
        for item in [older, name].iter().flat_map(|name| config.get(name).list()) {
            let group = text(&item, "group").unwrap_or_else(|| DEFAULT_GROUP.into());
            let Some(named) = item.get("data-id").value().or_else(|| item.value()) else {
                item.error(format!("{} has no data-id", item.name()), "add data-id: NAME.yml");
                continue;
            };
            for data_id in named.split(',').iter().filter_map(Value::resolved) {
                let is_listed = refreshable.iter().any(|listed| listed.text() == data_id);
                let refresh = self.refresh && flag(&item, "refresh").unwrap_or(is_listed);
                self.add(&named, data_id, &group, refresh, true);
            }
        }
    }

    fn named_after_application(&mut self, root: &Node<'_>, config: &Node<'_>) {
        let names = [config.get("prefix"), config.get("name"), root.get("spring.application.name")];
        let Some(named) = names.map(|name| name.value()).into_iter().flatten().next() else {
            if self.settings.locations.is_empty()
                && !DocumentSettings::NACOS.node(&root.get("tollgate")).exists()
            {
                config.warn("no document is named to read from Nacos", "set spring.application.name");
            }
            return;
        };
        let Some(name) = named.resolved().map(str::trim) else { return };
        let (group, extension) = (self.group.clone(), &self.extension);
        let mut data_ids = vec![name.to_owned(), format!("{name}.{extension}")];
        let profiles = root.properties().profiles().iter().filter(|profile| *profile != "default");
        data_ids.extend(profiles.map(|profile| format!("{name}-{profile}.{extension}")));
        for data_id in &data_ids {
            self.add(&named, data_id, &group, self.refresh, false);
        }
    }

    /// `DATA-ID?group=GROUP&refreshEnabled=false`
    fn imported(&mut self, location: &Value<'_>, optional: bool) {
        let Some(text) = location.resolved() else { return };
        let (data_id, query) = text.split_once('?').unwrap_or((text, ""));
        let (mut named_group, mut refresh) = (None, self.refresh);
        for (name, value) in query.split('&').filter_map(|pair| pair.split_once('=')) {
            match name {
                "group" => named_group = Some(value),
                "refreshEnabled" => refresh = value.eq_ignore_ascii_case("true"),
                // Spring ignores `refresh`, which is often written and asks for the default.
                "refresh" | "preference" => {}
                _ => location
                    .warn(format!("{name} in an import has no effect"), "write group or refreshEnabled"),
            }
        }
        let group = named_group.or(self.shared_group.as_deref()).unwrap_or(&self.group).to_owned();
        if let Some(added) = self.add(location, data_id.trim_start_matches('/'), &group, refresh, !optional) {
            added.required = !optional;
        }
    }

    fn routes(&mut self, nacos: &Node<'_>) {
        let group = text(nacos, ROUTES_GROUP.key);
        match text(nacos, ROUTES_DATA_ID.key) {
            Some(data_id) => {
                let group = group.unwrap_or_else(|| self.group.clone());
                self.settings.locations.push(Location::of_list(data_id, group, None));
            }
            None if group.is_some() => {
                nacos.error(
                    "a group of routes is given without a data id",
                    "add tollgate.nacos.routes-data-id",
                );
            }
            None => {}
        }
    }
}
