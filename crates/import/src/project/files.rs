//! Listing and reading files, within bounds.

use std::io::Read;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

const MAX_FILE_SIZE: u64 = 1 << 20;
const MAX_ENTRIES: usize = 20_000;
/// The size of one module's sources.
const MAX_TOTAL_SIZE: u64 = 32 << 20;
const LANGUAGES: [&str; 4] = ["java", "kt", "groovy", "scala"];

/// Bytes that are not UTF-8 become U+FFFD, which does no harm in a comment.
pub(super) fn read(path: &Path) -> Result<String, String> {
    // Opening a pipe would wait for ever.
    if !path.is_file() {
        return Err("it is not a file".into());
    }
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path);
    let size = file.and_then(|file| file.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes));
    if size.map_err(|error| error.to_string())? as u64 > MAX_FILE_SIZE {
        return Err("it is larger than 1 MB".into());
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n"))
}

/// The folders that hold a module's code.
#[derive(Default)]
pub(super) struct Roots {
    pub(super) folders: Vec<PathBuf>,
    /// Folders below them that are not compiled.
    pub(super) skipped: Vec<PathBuf>,
}

/// A module's source files in order, and the places that could not be listed, with the reasons.
pub(super) fn sources(roots: &Roots) -> Vec<Result<PathBuf, (PathBuf, String)>> {
    // A root inside another one has its own turn.
    let is_apart = |path: &Path| roots.skipped.iter().chain(&roots.folders).any(|other| other == path);
    let entries = roots.folders.iter().filter(|root| root.is_dir()).flat_map(|root| {
        let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        walk.filter_entry(|entry| entry.depth() == 0 || !is_apart(entry.path()))
            .map(move |entry| (root, entry))
    });
    let (mut found, mut size) = (Vec::new(), 0);
    for (count, (root, entry)) in entries.enumerate() {
        if count == MAX_ENTRIES || size > MAX_TOTAL_SIZE {
            found.push(Err((root.clone(), "it holds too much to read all of it".into())));
            break;
        }
        match entry {
            Ok(entry) if entry.file_type().is_dir() => {}
            Ok(entry) if LANGUAGES.iter().any(|end| entry.path().extension() == Some(end.as_ref())) => {
                size += entry.metadata().map_or(0, |metadata| metadata.len().min(MAX_FILE_SIZE));
                found.push(Ok(entry.into_path()));
            }
            Ok(_) => {}
            Err(error) if error.loop_ancestor().is_some() => {}
            Err(error) => {
                found.push(Err((error.path().unwrap_or(root).into(), "it cannot be listed".into())))
            }
        }
    }
    found
}

/// `path` as seen from `base`. Both are absolute.
pub(super) fn shown(path: &Path, base: &Path) -> String {
    let from =
        |(up, ancestor)| Some(format!("{}{}", "../".repeat(up), path.strip_prefix(ancestor).ok()?.display()));
    base.ancestors().enumerate().find_map(from).unwrap_or_else(|| path.display().to_string())
}
