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
            for import in fs::read_to_string(&file).unwrap().split("crate::").skip(1) {
                let is_named = |name: &String| {
                    import.strip_prefix(name).is_some_and(|rest| rest.starts_with([':', ';', ')']))
                };
                if !order[..=position].iter().any(is_named) {
                    wrong.push(format!("{}: crate::{}", file.display(), import.lines().next().unwrap()));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
