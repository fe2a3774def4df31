//! What a filter does to any request, and the built-in filters that do the same.

use std::collections::HashSet;
use std::rc::Rc;

use crate::eval::{Edit, Eval, Machine, PathEdit, Piece, Question, Text, Value, Web, unknown};
use crate::project::Project;
use crate::secret::is_secret;
use crate::translate::template::{self, Place};
use crate::yaml::Yaml;

type Call = (&'static str, Vec<(&'static str, Yaml)>);
/// One edit for each header.
type Edits = Vec<(String, Edit)>;

#[derive(PartialEq)]
pub(super) struct Effects {
    request: Edits,
    response: Edits,
    /// The response's headers that are set only before the chain runs, and so are on its errors too.
    early: HashSet<String>,
    path: Option<Text>,
    sets_url: bool,
    /// Whether the response is changed by an operator on the chain's result.
    pub(super) follows_chain: bool,
}

impl Effects {
    pub(super) fn of(project: &Project, filter: &Value) -> Eval<Self> {
        Machine::explore(project, |machine| Self::of_run(machine, filter), Self::merge)
    }

    fn of_run(machine: &mut Machine<'_>, filter: &Value) -> Eval<Self> {
        let arguments = [Web::Exchange(Rc::default()), Web::Chain].map(Value::Web);
        let result = machine.call_named(filter, "filter", arguments.into())?;
        let result = machine.subscribe(&result)?;
        let reply = machine.reply.clone();
        let (Value::Web(Web::Forwarded(request)), None, None) = (result, reply.status, &reply.body) else {
            return unknown("the answer that it gives itself");
        };
        // Whether such an edit reaches the request all the same depends on Spring's version.
        if machine.header_edits != request.headers.len() {
            return unknown("a header that it sets on a copy of the request, which it then drops");
        }
        // The upstream's headers are added to those that are there already.
        let early = combine(&reply.early_headers)?
            .into_iter()
            .filter_map(|(name, edit)| Some((name, Edit::Add(edit.text()?.clone()))));
        let names = |edits: &Edits| edits.iter().map(|(name, _)| name.to_lowercase()).collect::<HashSet<_>>();
        Ok(Self {
            early: &names(&reply.early_headers) - &names(&reply.late_headers),
            request: combine(&request.headers)?,
            response: combine(&early.chain(reply.late_headers).collect::<Edits>())?,
            path: request.path.clone().filter(|path| *path != Text::hole("path")),
            sets_url: reply.sets_url,
            follows_chain: reply.follows_chain,
        })
    }

    fn merge(question: &Question, yes: Self, no: Self) -> Option<Self> {
        (yes.path == no.path).then_some(Self {
            request: merge_edits(question, &yes.request, &no.request, true)?,
            response: merge_edits(question, &yes.response, &no.response, false)?,
            early: &yes.early | &no.early,
            path: yes.path,
            sets_url: yes.sets_url || no.sets_url,
            follows_chain: yes.follows_chain || no.follows_chain,
        })
    }

    pub(super) fn changes_url(&self) -> bool {
        self.path.is_some() || self.sets_url
    }

    pub(super) fn changes_response(&self) -> bool {
        !self.response.is_empty()
    }

    /// Whether settings with this text could notice it, or it them.
    pub(super) fn touches(&self, settings: &str) -> bool {
        let words = |text: &str| -> HashSet<String> {
            text.split(|one: char| !one.is_alphanumeric() && !"-_".contains(one))
                .map(str::to_lowercase)
                .collect()
        };
        let edits = || self.request.iter().chain(&self.response);
        let sources = edits().filter_map(|(_, edit)| edit.text()).flat_map(Text::sources);
        let read = sources.filter_map(|source| Some(source.split_once('.')?.1));
        let (settings, mut names) = (words(settings), edits().map(|(name, _)| name.as_str()).chain(read));
        self.path.is_some() || names.any(|name| words(name).is_subset(&settings))
    }

    pub(super) fn calls(&self) -> Eval<Vec<Call>> {
        // Every source means the request as it came, so nothing may be read after it has been changed.
        let (mut calls, mut changed): (Vec<Call>, Vec<String>) = Default::default();
        let is_stale = |edit: &Edit, changed: &[String]| {
            edit.text()
                .is_some_and(|text| text.sources().any(|source| changed.iter().any(|name| name == source)))
        };
        let (writes, removals): (Vec<_>, Vec<_>) =
            self.request.iter().partition(|(_, edit)| *edit != Edit::Remove);
        for (name, edit) in writes.into_iter().chain(removals) {
            if is_stale(edit, &changed) {
                return unknown(format!("{name}, which is made from a header that it changes"));
            }
            calls.push(request_call(name, edit)?);
            // A reader with the same default sees the same value before and after.
            let source = format!("header.{}", name.to_lowercase());
            let same = edit
                .text()
                .and_then(|default| Text::hole(&source).or(&source, default))
                .filter(|_| matches!(edit, Edit::Default(_)));
            let mut readers = self.request.iter().chain(&self.response).filter_map(|(_, edit)| edit.text());
            if !readers.all(|text| Some(text) == same.as_ref() || text.sources().all(|read| read != source)) {
                changed.push(source);
            }
        }
        if let Some(path) = &self.path {
            calls.extend(path_calls(path)?);
            changed.push("path".into());
        }
        for (name, edit) in &self.response {
            if is_stale(edit, &changed) {
                return unknown(format!("{name}, which is made from a part of the request that it changes"));
            }
            calls.push(response_call(name, edit, self.early.contains(&name.to_lowercase()))?);
        }
        Ok(calls)
    }
}

fn combine(edits: &[(String, Edit)]) -> Eval<Edits> {
    let mut combined = Edits::new();
    for (name, edit) in edits {
        match (combined.iter_mut().find(|(known, _)| known.eq_ignore_ascii_case(name)), edit) {
            (None, _) => combined.push((name.clone(), edit.clone())),
            (Some((_, earlier @ Edit::Remove)), Edit::Add(text)) => *earlier = Edit::Set(text.clone()),
            (Some((_, earlier)), Edit::Set(_) | Edit::Remove) => *earlier = edit.clone(),
            _ => return unknown(format!("several values for {name}")),
        }
    }
    Ok(combined)
}

fn merge_edits(question: &Question, yes: &Edits, no: &Edits, is_request: bool) -> Option<Edits> {
    let find = |edits: &Edits, name: &str| {
        edits.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|found| found.1.clone())
    };
    let mut merged = Edits::new();
    for (name, _) in yes.iter().chain(no.iter().filter(|(name, _)| find(yes, name).is_none())) {
        let own = format!("header.{}", name.to_lowercase());
        let edit = match (question, find(yes, name), find(no, name)) {
            (_, Some(yes), Some(no)) if yes == no => yes,
            (Question::HasPort, Some(Edit::Set(yes)), Some(Edit::Set(no)))
                if yes.with_authority(true) == no.with_authority(false) =>
            {
                Edit::Set(yes.with_authority(true))
            }
            (Question::ResponseHas(asked), None, Some(Edit::Set(text) | Edit::Add(text)))
                if !is_request && *asked == name.to_lowercase() =>
            {
                Edit::Default(text)
            }
            (Question::Has(source), yes, no) if is_request && *source == own => match (yes, no) {
                (Some(Edit::Remove), None) => Edit::Remove,
                (None, Some(Edit::Set(text) | Edit::Add(text))) => Edit::Default(text),
                (Some(Edit::Set(same)), Some(Edit::Set(text))) if same == Text::hole(source) => {
                    Edit::Default(text)
                }
                (Some(Edit::Set(text)), None) if text.needs(source) => Edit::Set(text),
                (yes, no) => merge_by_source(source, yes?, no, true)?,
            },
            (Question::Has(source), yes, no) => merge_by_source(source, yes?, no, is_request)?,
            _ => return None,
        };
        merged.push((name.clone(), edit));
    }
    Some(merged)
}

/// With a hole that has no value, a filter adds nothing, and `SetRequestHeader` removes the header.
fn merge_by_source(source: &str, yes: Edit, no: Option<Edit>, is_request: bool) -> Option<Edit> {
    match (&yes, no) {
        (Edit::Set(text), Some(Edit::Set(other))) => text.or(source, &other).map(Edit::Set),
        (Edit::Add(text), Some(Edit::Add(other))) => text.or(source, &other).map(Edit::Add),
        (Edit::Default(text), Some(Edit::Default(other))) => text.or(source, &other).map(Edit::Default),
        (Edit::Add(text) | Edit::Default(text), None) if text.needs(source) => Some(yes),
        (Edit::Set(text), Some(Edit::Remove)) if is_request && text.needs(source) => Some(yes),
        _ => None,
    }
}

fn name_and_value(name: &str, edit: &Edit) -> Eval<Vec<(&'static str, Yaml)>> {
    let value = edit.text().map(|text| template::yaml(text, Place::Header)).transpose()?;
    Ok([("name", Yaml::text(name))].into_iter().chain(value.map(|value| ("value", value))).collect())
}

fn request_call(name: &str, edit: &Edit) -> Eval<Call> {
    let filter = match edit {
        _ if name.eq_ignore_ascii_case("host") => return unknown("a change of the Host header"),
        Edit::Set(_) => "SetRequestHeader",
        Edit::Add(_) => "AddRequestHeader",
        Edit::Remove => "RemoveRequestHeader",
        Edit::Default(text) => {
            let value = template::write(text, Place::Header)?;
            if is_secret(name) && !value.contains('{')
                || value.contains(',')
                || value.trim() != value
                || value.is_empty()
            {
                return unknown(format!("the default for {name}"));
            }
            return Ok((
                "AddRequestHeadersIfNotPresent",
                vec![("keyValues", Yaml::Template(format!("{name}:{value}")))],
            ));
        }
    };
    Ok((filter, name_and_value(name, edit)?))
}

fn response_call(name: &str, edit: &Edit, is_early: bool) -> Eval<Call> {
    let mut arguments = name_and_value(name, edit)?;
    arguments.extend(matches!(edit, Edit::Default(_)).then(|| ("override", Yaml::plain(false))));
    arguments
        .extend((is_early && matches!(edit, Edit::Add(_))).then(|| (template::ON_ERRORS, Yaml::plain(true))));
    Ok(match edit {
        Edit::Set(_) => ("SetResponseHeader", arguments),
        Edit::Add(_) | Edit::Default(_) => ("AddResponseHeader", arguments),
        Edit::Remove => ("RemoveResponseHeader", arguments),
    })
}

fn path_calls(path: &Text) -> Eval<Vec<Call>> {
    let rewrite = |regex: &str, replacement: &str| {
        (
            "RewritePath",
            vec![("regexp", Yaml::text(regex)), ("replacement", template::replacement(replacement))],
        )
    };
    let plain = |pieces: &[Piece]| match Text(pieces.into()).literal()? {
        text if text.starts_with('/') && !text.contains(['$', '\\', '{']) => Ok(text),
        _ => unknown("the path that it makes"),
    };
    Ok(match &path.0[..] {
        // Joining the segments loses a slash at the end, which `StripPrefix` keeps.
        [Piece::Char('/'), Piece::Path(PathEdit::Skip(count))] => {
            vec![("StripPrefix", vec![("parts", Yaml::plain(count))]), rewrite("^(/.+)/$", "$1")]
        }
        [Piece::Path(PathEdit::Replace(regex, replacement))] => vec![rewrite(regex, replacement)],
        [prefix @ .., last] if *last == Piece::hole("path") => {
            vec![rewrite("^/", &format!("{}/", plain(prefix)?))]
        }
        whole => vec![("SetPath", vec![("template", Yaml::text(&plain(whole)?))])],
    })
}
