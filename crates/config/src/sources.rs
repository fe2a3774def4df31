//! Finding the documents that apply, and their order.

mod java_properties;
mod profiles;
mod yaml;

use std::io::Read;
use std::path::{Path, PathBuf};

use crate::key;
use crate::properties::Property;
use crate::{Origin, Problem, Properties};

const MAX_FILE_SIZE: u64 = 16 << 20;
const MAX_FILES: usize = 256;
const MAX_PROPERTIES: usize = 500_000;
const MAX_DEPTH: usize = 64;
/// Weakest first, as Spring Boot has them.
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "properties"];

type Document = Vec<Property>;

/// Where configuration comes from. Overrides beat the environment, which beats files; later files win.
#[derive(Clone, Default)]
pub struct Sources {
    inputs: Vec<Input>,
    search: Option<PathBuf>,
    profiles: Vec<String>,
    environment: Vec<(String, String)>,
    overrides: Vec<(String, String)>,
}

#[derive(Clone)]
enum Input {
    File(PathBuf),
    Text { name: String, text: String },
}

impl Sources {
    /// No source at all, not even the environment.
    pub fn new() -> Self {
        Self::default()
    }

    /// A YAML or `.properties` file, with its variants for the active profiles: `name-dev.yml`.
    pub fn file(mut self, path: impl Into<PathBuf>) -> Self {
        self.inputs.push(Input::File(path.into()));
        self
    }

    /// Text in place of a file. It is YAML unless `name` ends in `.properties`.
    pub fn text(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.inputs.push(Input::Text { name: name.into(), text: text.into() });
        self
    }

    /// Finds `application.yml` and its kin in this folder, its `config` folder and that one's subfolders.
    pub fn search(self, folder: impl Into<PathBuf>) -> Self {
        Self { search: Some(folder.into()), ..self }
    }

    /// Activates a profile, in place of those that `spring.profiles.active` names.
    pub fn profile(mut self, name: impl Into<String>) -> Self {
        self.profiles.push(name.into());
        self
    }

    /// Environment variables.
    pub fn environment(mut self, variables: impl IntoIterator<Item = (String, String)>) -> Self {
        self.environment.extend(variables);
        self
    }

    /// Sets one property, over all other sources.
    pub fn set(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.overrides.push((name.into(), value.into()));
        self
    }

    /// Reads everything. What cannot be read is among the result's problems.
    pub fn load(&self) -> Properties {
        let mut loader = Loader::default();
        loader.outside = self.outside_documents(&mut loader.problems);
        // The profiles depend on the documents that need none, and then decide which others apply.
        let unconditional = loader.read_all(self);
        let first_pass = Properties::of_documents(unconditional.iter().chain(&loader.outside));
        loader.profiles = Some(profiles::active(&first_pass, &self.profiles));
        loader.problems.extend(first_pass.problems());
        let documents = if loader.depends_on_profiles(self) { loader.read_all(self) } else { unconditional };

        let mut properties = Properties::of_documents(documents.iter().chain(&loader.outside));
        (properties.profiles, properties.files) = (loader.profiles.unwrap_or_default(), loader.files);
        loader.problems.into_iter().for_each(|problem| properties.report(problem));
        properties
    }

    fn outside_documents(&self, problems: &mut Vec<Problem>) -> Vec<Document> {
        let variable = |(name, text): &(String, String)| Property {
            from_environment: true,
            ..Property::new(
                key::parse_variable(name),
                text.clone(),
                Origin::new(format!("environment variable {name}"), None),
            )
        };
        let mut documents = vec![self.environment.iter().map(variable).collect()];
        for (name, json) in self.environment.iter().filter(|(name, _)| name == "SPRING_APPLICATION_JSON") {
            documents.extend(yaml::parse(name, json).unwrap_or_else(|problem| {
                problems.push(problem);
                Vec::new()
            }));
        }
        let origin = Origin::new("--set", None);
        let set = |(name, text): &(String, String)| {
            Property::new(key::parse(name.trim()), text.clone(), origin.clone())
        };
        documents.push(self.overrides.iter().map(set).collect());
        documents
    }
}

/// Leaves out the values, which may be secrets.
impl std::fmt::Debug for Sources {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sources").field("profiles", &self.profiles).finish_non_exhaustive()
    }
}

#[derive(Default)]
struct Loader {
    /// `None` until they are known.
    profiles: Option<Vec<String>>,
    outside: Vec<Document>,
    documents: Vec<Document>,
    files: Vec<PathBuf>,
    problems: Vec<Problem>,
    skipped_or_imported: bool,
}

impl Loader {
    /// Reading a large file twice is worth avoiding.
    fn depends_on_profiles(&self, sources: &Sources) -> bool {
        let has_variant = |file: &PathBuf| self.variants(file).iter().any(|variant| variant.is_file());
        self.skipped_or_imported || sources.search.is_some() || self.files.iter().any(has_variant)
    }

    fn variants(&self, path: &Path) -> Vec<PathBuf> {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        self.profiles
            .iter()
            .flatten()
            .map(|profile| path.with_file_name(format!("{stem}-{profile}.{extension}")))
            .collect()
    }

    fn read_all(&mut self, sources: &Sources) -> Vec<Document> {
        self.files.clear();
        if let Some(folder) = &sources.search {
            self.read_found(folder);
        }
        for input in &sources.inputs {
            match input {
                Input::File(path) => self.read_with_variants(path, None),
                Input::Text { name, text } => {
                    self.add(name, text.trim_start_matches('\u{feff}'), Path::new(""))
                }
            }
        }
        self.import(&Properties::of_documents(&self.outside), Path::new(""));
        std::mem::take(&mut self.documents)
    }

    fn read_found(&mut self, folder: &Path) {
        let config = folder.join("config");
        let mut subfolders: Vec<_> =
            config.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        // Kubernetes keeps a second copy of a mounted folder under `..data`.
        subfolders.retain(|path| !path.file_name().unwrap_or_default().to_string_lossy().starts_with(".."));
        subfolders.sort();
        let folders: Vec<_> = [folder.to_owned(), config].into_iter().chain(subfolders).collect();
        let profiles = self.profiles.iter().flatten().map(|profile| format!("application-{profile}"));
        let names: Vec<_> = ["bootstrap".into(), "application".into()].into_iter().chain(profiles).collect();
        for (name, folder) in names.iter().flat_map(|name| folders.iter().map(move |folder| (name, folder))) {
            let candidates = EXTENSIONS.map(|extension| folder.join(format!("{name}.{extension}")));
            candidates.iter().filter(|path| path.is_file()).for_each(|path| self.read(path, None));
        }
    }

    fn read_with_variants(&mut self, path: &Path, named_at: Option<&Origin>) {
        self.read(path, named_at);
        self.variants(path)
            .iter()
            .filter(|variant| variant.is_file())
            .for_each(|variant| self.read(variant, named_at));
    }

    fn read(&mut self, path: &Path, named_at: Option<&Origin>) {
        let name = path.display().to_string();
        let is_imported_again = named_at.is_some() && self.files.iter().any(|file| file == path);
        if is_imported_again {
            return;
        }
        let mut bytes = Vec::new();
        let read =
            std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes));
        let failure = match read {
            Err(error) => error.to_string(),
            Ok(size) if size as u64 > MAX_FILE_SIZE => "it is larger than 16 MB".into(),
            Ok(_) if self.files.len() >= MAX_FILES => format!("{MAX_FILES} files have been read already"),
            Ok(_) => {
                self.files.push(path.to_owned());
                let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
                return self.add(&name, &text, path.parent().unwrap_or(Path::new("")));
            }
        };
        self.problems.push(Problem::error(named_at, format!("cannot read {name}: {failure}"), ""));
    }

    fn add(&mut self, name: &str, text: &str, folder: &Path) {
        let is_properties = name.to_lowercase().ends_with(".properties");
        let parsed = if is_properties { java_properties::parse(name, text) } else { yaml::parse(name, text) };
        for document in parsed.inspect_err(|problem| self.problems.push(problem.clone())).unwrap_or_default()
        {
            let steers = |property: &Property| {
                property.key.get(1).is_some_and(|key| key.is("config") || key.is("profiles"))
            };
            if !document.iter().any(steers) {
                self.documents.push(document);
                continue;
            }
            let view = Properties::of_documents([&document].into_iter().chain(&self.outside));
            if profiles::applies(&view, self.profiles.as_deref()) {
                self.documents.push(document);
                self.import(&view, folder);
            } else {
                self.skipped_or_imported = true;
            }
            self.problems.extend(view.problems());
        }
    }

    /// Follows `spring.config.import` to other files. Other kinds of location are left to the caller.
    fn import(&mut self, view: &Properties, folder: &Path) {
        for location in view.root().get("spring.config.import").values() {
            let (optional, text) = location
                .text()
                .strip_prefix("optional:")
                .map_or((false, location.text()), |rest| (true, rest));
            let path = match text.split_once(':') {
                Some(("file", path)) => PathBuf::from(path),
                Some(("classpath", path)) => folder.join(path.trim_start_matches('/')),
                Some(_) => continue,
                None => folder.join(text),
            };
            self.skipped_or_imported = true;
            if !optional || path.is_file() {
                self.read_with_variants(&path, Some(location.origin()));
            }
        }
    }
}
