//! A digest of the settings that decide what happens to a request, by which nodes can be compared.

use sha2::{Digest, Sha256};
use tollgate_config::Properties;
use tollgate_discovery::{Document, Format};

const COMPARED: [&str; 4] = ["spring.cloud.gateway", "spring.security", "resilience4j", "tollgate"];
/// Below `tollgate`. These may rightly differ from node to node.
const OF_ONE_NODE: [&str; 7] = ["access-log", "admin", "log", "memory", "overload", "rls", "workers"];

pub(super) fn of(
    properties: &Properties,
    routes_in_code: &[(String, String)],
    documents: &[Document],
) -> String {
    let mut digest = Sha256::new();
    let mut add = |name: &str, text: &str| digest.update(serde_json::json!([name, text]).to_string());
    for section in COMPARED {
        let node = OF_ONE_NODE.iter().fold(properties.root().get(section), |node, name| node.without(name));
        // Maven's values count where they are put in. Those that nothing reads are placeholders with no value.
        let node = node.without("project.maven");
        node.flatten().iter().for_each(|(name, value)| add(name, value.text()));
    }
    routes_in_code.iter().for_each(|(name, text)| add(name, text));
    documents
        .iter()
        .filter(|document| document.format == Format::Routes)
        .for_each(|list| add("", &list.text));
    hex::encode(&digest.finalize()[..6])
}
