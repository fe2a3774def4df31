//! The folders in which a build says that a module's code and resources are.

use std::path::{Path, PathBuf};

/// Folders as a build file writes them.
#[derive(Default, Clone)]
pub(super) struct Layout {
    pub(super) sources: Vec<String>,
    /// Whether `src/main/java` is left out unless it is among the sources.
    pub(super) replaces_java: bool,
    pub(super) resources: Vec<String>,
}

/// Stands for a folder that a script works out.
const COMPUTED: &str = "${…}";
const OWN_FOLDER: [&str; 6] = [
    "${project.basedir}",
    "${basedir}",
    "${pom.basedir}",
    "${project.projectDir}",
    "${projectDir}",
    "$projectDir",
];

/// `None` if only the build tool can tell where that is.
pub(super) fn locate(module: &Path, written: &str) -> Option<PathBuf> {
    let below = OWN_FOLDER.iter().find_map(|name| written.strip_prefix(name));
    let path = below.map_or(written, |below| below.trim_start_matches(['/', '\\'])).replace('\\', "/");
    let folder = module.join(&path);
    (!path.contains('$')).then(|| folder.canonicalize().unwrap_or(folder))
}

impl Layout {
    /// From the `srcDir` and `srcDirs` of a script in Groovy or Kotlin, but for those of tests.
    pub(super) fn of_gradle(script: &str) -> Self {
        let lines = script.lines().filter(|line| !line.trim_start().starts_with("//"));
        let script = lines.collect::<Vec<_>>().join("\n");
        let (mut layout, mut blocks, mut start) = (Self::default(), Vec::new(), 0);
        let (mut quote, mut depth) = (None, 0_usize);
        for (at, character) in script.char_indices().chain([(script.len(), '\n')]) {
            match (character, quote) {
                (_, Some(open)) if character == open || character == '\n' => quote = None,
                (_, Some(_)) => {}
                ('"' | '\'', _) => quote = Some(character),
                ('(' | '[', _) => depth += 1,
                (')' | ']', _) => depth = depth.saturating_sub(1),
                ('\n', _)
                    if depth > 0 || script[start..at].trim_end().ends_with(',') && at < script.len() => {}
                ('{' | '}' | ';' | '\n', _) => {
                    let statement = &script[start..at];
                    layout.add_statement(&blocks, statement);
                    match character {
                        '{' => blocks.push(statement),
                        '}' => _ = blocks.pop(),
                        _ => {}
                    }
                    (start, depth) = (at + 1, 0);
                }
                _ => {}
            }
        }
        layout
    }

    fn add_statement(&mut self, blocks: &[&str], statement: &str) {
        let Some((owner, rest)) = statement.split_once("rcDir") else { return };
        let context = (blocks.concat() + owner).to_lowercase();
        if context.contains("test") {
            return;
        }
        let mut folders: Vec<String> = rest.split(['"', '\'']).skip(1).step_by(2).map(Into::into).collect();
        let between = rest.split(['"', '\'']).step_by(2);
        let mut words = between.flat_map(|code| code.split(|one: char| !one.is_alphanumeric()));
        if words.any(|word| !["", "s", "file", "files", "listOf", "setOf"].contains(&word)) {
            folders.push(COMPUTED.into());
        }
        if context.contains("resources") {
            self.resources.extend(folders);
        } else {
            let assigns = owner.ends_with("setS") || rest.trim_start_matches(['s', ' ']).starts_with('=');
            self.replaces_java |= assigns && context.contains("java");
            self.sources.extend(folders);
        }
    }
}
