//! The JSON schema. It takes a string wherever a placeholder may stand, and leaves most bounds to `tollgate check`.

use serde_json::{Map, Value as Json, json};

use super::{Entry, entries, range};
use crate::setting::{Declarations, Form};

pub(crate) fn schema(declared: Declarations) -> String {
    let mut own = object(&entries(declared));
    own["description"] = "Tollgate's own settings".into();
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Tollgate",
        "description": "The tollgate section of an application.yml. Relaxed and dotted names are valid too, so unknown keys are left to tollgate check.",
        "type": "object",
        "properties": {"tollgate": own},
        "definitions": {
            "placeholder": {"type": "string", "pattern": "\\$\\{"},
            "count": {"type": ["integer", "string"], "minimum": 0},
            "duration": {"type": ["string", "integer"], "examples": ["250ms", "5s", "PT1M"]},
            "key": {"type": ["string", "array"], "items": {"type": "string"}, "examples": ["{ip}", "{header.x-api-key}", "{jwt.sub}"]},
            "calls": calls(&[]),
        },
    });
    format!("{schema:#}\n")
}

fn object(entries: &[Entry]) -> Json {
    let properties: Map<_, _> = entries.iter().map(|entry| (entry.name.into(), of_entry(entry))).collect();
    json!({"type": "object", "properties": properties})
}

fn of_entry(entry: &Entry) -> Json {
    let mut schema = if entry.below.is_empty() { any_of(&entry.forms) } else { object(&entry.below) };
    let mut sentences: Vec<_> = entry.help.iter().map(|help| plain(help)).collect();
    sentences.extend(entry.forms.iter().filter_map(range).map(|range| format!("Range: {range}")));
    sentences.extend(entry.unless_set.map(|words| format!("Unless set: {}", plain(words))));
    if !sentences.is_empty() {
        schema["description"] = sentences.join(". ").into();
    }
    if let Some(default) = &entry.default {
        schema["default"] = default.parse().unwrap_or_else(|_| json!(default));
    }
    if !entry.examples.is_empty() {
        schema["examples"] = json!(entry.examples);
    }
    schema
}

/// Markdown without its code marks and the targets of its links.
fn plain(help: &str) -> String {
    regex::Regex::new(r"`|\[|\]\([^)]*\)").unwrap().replace_all(help, "").into()
}

fn any_of(forms: &[Form]) -> Json {
    let words: Vec<_> =
        forms.iter().filter_map(|form| if let Form::Word(word) = form { Some(word) } else { None }).collect();
    let mut all: Vec<_> = forms.iter().filter(|form| !matches!(form, Form::Word(_))).map(of_form).collect();
    if !words.is_empty() {
        all.extend([json!({"enum": words}), defined("placeholder")]);
    }
    if all.len() == 1 { all.remove(0) } else { json!({"anyOf": all}) }
}

fn defined(name: &str) -> Json {
    json!({"$ref": format!("#/definitions/{name}")})
}

fn calls(others: Declarations) -> Json {
    let mut call = object(&entries(others));
    call["properties"]["name"] = json!({"type": "string"});
    call["properties"]["args"] = json!({"type": "object"});
    call["required"] = json!(["name"]);
    json!({"type": ["array", "string"], "items": {"anyOf": [{"type": "string"}, call]}})
}

fn of_form(form: &Form) -> Json {
    match *form {
        Form::Flag => json!({"type": ["boolean", "string"]}),
        Form::Number(..0, _) => json!({"type": ["integer", "string"]}),
        Form::Number(..) | Form::Size(_) => defined("count"),
        Form::Amount => json!({"type": ["number", "string"], "minimum": 0}),
        Form::Percentage => json!({"type": ["number", "string"], "minimum": 1, "maximum": 100}),
        Form::Duration(_) => defined("duration"),
        Form::Status => json!({"type": ["integer", "string"], "minimum": 200, "maximum": 599}),
        Form::Word(_) => any_of(&[*form]),
        Form::Text | Form::Template => json!({"type": "string"}),
        Form::Scalar => json!({"type": ["string", "number", "boolean"]}),
        Form::Templates => defined("key"),
        Form::Calls([]) => defined("calls"),
        Form::Calls(others) => calls(others),
        Form::Object => json!({"type": "object"}),
        Form::List(item @ (Form::Group(_) | Form::Object)) => {
            json!({"type": "array", "items": of_form(item)})
        }
        Form::List(item) => json!({"anyOf": [{"type": "array", "items": of_form(item)}, of_form(item)]}),
        Form::Map(entry) => json!({"type": "object", "additionalProperties": of_form(entry)}),
        Form::Group(declared) => object(&entries(declared)),
        Form::OneOf(forms) => any_of(forms),
    }
}
