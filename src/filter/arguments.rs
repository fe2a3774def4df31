//! What a file passes to a filter that is written in Rust or in Lua.

use indexmap::IndexMap;
use tollgate_config::Call;

/// The arguments that a route gives a filter: `Name=a, b` by position, or those under `args` by name.
#[derive(Debug, Clone, Default)]
pub struct Arguments {
    pub(crate) positional: Vec<String>,
    pub(crate) single: IndexMap<String, String>,
    pub(crate) lists: IndexMap<String, Vec<String>>,
}

/// As Spring binds names: `max-size` is `maxSize`.
fn find<'m, T>(map: &'m IndexMap<String, T>, name: &str) -> Option<&'m T> {
    let letters = |name: &str| name.to_lowercase().replace(['-', '_'], "");
    map.iter().rfind(|(known, _)| letters(known) == letters(name)).map(|found| found.1)
}

impl Arguments {
    pub(crate) fn read(call: &Call<'_>) -> Self {
        let mut arguments = Self::default();
        for (name, is_list_item, value) in call.arguments() {
            let text = value.resolved().unwrap_or_default().to_owned();
            match name.map(String::from) {
                None => arguments.positional.push(text),
                Some(name) if is_list_item => arguments.lists.entry(name).or_default().push(text),
                Some(name) => _ = arguments.single.insert(name, text),
            }
        }
        arguments
    }

    /// Those of the short form, in order.
    pub fn positional(&self) -> &[String] {
        &self.positional
    }

    /// The argument of this name, in any of its relaxed spellings.
    pub fn get(&self, name: &str) -> Option<&str> {
        find(&self.single, name).map(String::as_str)
    }

    /// The items of a list, or of one value with commas.
    pub fn list(&self, name: &str) -> Vec<&str> {
        let items = find(&self.lists, name).into_iter().flatten().map(String::as_str);
        items.chain(self.get(name).into_iter().flat_map(|text| text.split(',')).map(str::trim)).collect()
    }
}
