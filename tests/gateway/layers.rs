//! Modules import in one direction: the order in which their parent declares them.

use std::fs;
use std::path::{Path, PathBuf};

const LAYERS_WITH_MODULES: [&str; 2] = ["routing", "node"];

fn declared_in(file: &Path) -> Vec<String> {
    let name = |line: &str| Some(line.split_once("mod ")?.1.strip_suffix(';')?.to_owned());
    fs::read_to_string(file).unwrap().lines().filter_map(name).collect()
}

fn files_of(module: &Path) -> Vec<PathBuf> {
    let below = fs::read_dir(module).into_iter().flatten().map(|entry| entry.unwrap().path());
    let below = below.filter(|path| path.extension().is_some_and(|extension| extension == "rs"));
    below.flat_map(|file| files_of(&file.with_extension(""))).chain([module.with_extension("rs")]).collect()
}

/// The paths in the file of the module `own` that may lead out of its first `depth` names, from the crate's root.
fn imports(code: &str, own: &[&str], depth: usize) -> Vec<String> {
    let (code, tests) = code.split_once("\nmod tests {").unwrap_or((code, ""));
    let own_tests = [own, &["tests"]].concat();
    let mut found = Vec::new();
    for (text, own) in [(code, own), (tests, &own_tests[..])] {
        for line in text.lines() {
            found.extend(line.split("crate::").skip(1).map(str::to_owned));
            for (at, _) in line.match_indices("super::").filter(|(at, _)| !line[..*at].ends_with("::")) {
                let rest = line[at..].trim_start_matches("super::");
                let kept = own.len() - (line.len() - at - rest.len()) / "super::".len();
                found.extend((kept < depth).then(|| [&own[..kept], &[rest]].concat().join("::")));
            }
        }
    }
    found
}

#[test]
fn a_path_through_super_counts_once_it_leaves_its_module() {
    let code = "use super::table::Table;\nuse super::super::node::Ports;\nmod tests {\nuse super::*;\n}";
    assert_eq!(imports(code, &["routing", "route"], 2), ["routing::table::Table;", "node::Ports;"]);
    assert_eq!(imports(code, &["routing", "builtin", "retry"], 2), ["routing::node::Ports;"]);
}

#[test]
fn no_module_imports_one_that_is_declared_after_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut order = Vec::new();
    for layer in declared_in(&source.join("lib.rs")) {
        match LAYERS_WITH_MODULES.contains(&layer.as_str()) {
            true => order.extend(
                declared_in(&source.join(format!("{layer}.rs")))
                    .iter()
                    .map(|name| format!("{layer}::{name}")),
            ),
            false => order.push(layer),
        }
    }
    assert!(order.len() > 30);
    let mut wrong = Vec::new();
    for (position, module) in order.iter().enumerate() {
        for file in files_of(&source.join(module.replace("::", "/"))) {
            let path = file.strip_prefix(&source).unwrap().with_extension("");
            let own: Vec<_> = path.iter().map(|name| name.to_str().unwrap()).collect();
            for import in imports(&fs::read_to_string(&file).unwrap(), &own, module.split("::").count()) {
                let is_named = |name: &String| {
                    import.strip_prefix(name).is_some_and(|rest| rest.starts_with([':', ';', ')']))
                };
                if !order[..=position].iter().any(is_named) {
                    wrong.push(format!("{}: crate::{}", file.display(), import));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
