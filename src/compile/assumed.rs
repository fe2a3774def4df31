//! `tollgate.project.assumed`: what an import took for granted must be true wherever its file is used.

use tollgate_config::setting::PROJECT;
use tollgate_config::{Condition, Node, Properties};

pub(super) fn check(properties: &Properties) {
    for entry in Condition::ASSUMED.node(&PROJECT.node(&properties.root().get("tollgate"))).list() {
        let condition = Condition::read(&entry);
        let outcome = condition.as_ref().and_then(|condition| condition.holds(properties));
        match (condition, Condition::HOLDS.read(&entry), outcome) {
            (Some(_), Some(assumed), Some(outcome)) if assumed == outcome => {}
            (Some(condition), Some(assumed), Some(_)) => entry.error(
                format!(
                    "the import assumed that {}; here that is not so, and the Java would act otherwise",
                    condition.with_outcome(assumed)
                ),
                import_to_run(&entry, &condition),
            ),
            _ => entry.error(
                format!("{} is not a condition with its outcome", entry.name()),
                "run `tollgate import` again",
            ),
        }
    }
}

fn import_to_run(entry: &Node<'_>, condition: &Condition) -> String {
    let properties = entry.properties();
    let mut folders = properties.files().iter().flat_map(|file| file.ancestors());
    let module = folders.find(|at| at.ends_with("src/main/resources")).and_then(|at| at.ancestors().nth(3));
    let module = module.map_or("DIR".into(), |module| module.display().to_string());
    let mut command = format!("tollgate import {}", if module.is_empty() { "." } else { &module });
    if properties.profiles() != ["default"] {
        command += &format!(" --profile {}", properties.profiles().join(","));
    }
    command.extend(entry.origin().map(|file| format!(" -o {}", file.source())));
    match condition {
        Condition::Profile(_) => format!("run `{command}`"),
        Condition::Setting { name, .. } => {
            let variable = name.to_uppercase().replace('.', "_").replace('-', "");
            format!(
                "run `{command}` with that setting as it is here, in the project's files or in the variable {variable}"
            )
        }
    }
}
