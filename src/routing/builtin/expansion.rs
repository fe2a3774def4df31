//! Arguments with `{name}` holes, filled from a route's variables or from a key template's sources.

use std::borrow::Cow;

use http::HeaderValue;
use percent_encoding::{AsciiSet, percent_encode};
use tollgate_config::Value;

use super::Scope;
use crate::key::{Hole, Quotes, Source, Token, scan};
use crate::message::{Failure, Request, bytes_of, header_value};

pub(super) struct Expansion {
    pieces: Vec<Piece>,
    route: String,
}

enum Piece {
    Text(String),
    Variable(String),
    Source(Hole),
}

impl Expansion {
    pub(super) fn read(value: &Value<'_>, scope: &Scope<'_, '_>) -> Self {
        let tokens = scan(value.text(), Quotes::AreText, |inside| Self::hole(inside, value, scope));
        let pieces = tokens.into_iter().map(|token| match token {
            Token::Text(text) => Piece::Text(text.into()),
            Token::Hole(hole) => hole,
        });
        Self { pieces: pieces.collect(), route: scope.route_id.into() }
    }

    fn hole(inside: &str, value: &Value<'_>, scope: &Scope<'_, '_>) -> Option<Piece> {
        if scope.variables.iter().any(|name| name == inside) {
            return Some(Piece::Variable(inside.into()));
        }
        let why = match Hole::parse(inside) {
            Ok(hole) => {
                scope.check_sources(hole.sources(), value);
                return Some(Piece::Source(hole));
            }
            Err(why) => why,
        };
        let is_name = !inside.is_empty()
            && inside.chars().all(|character| character.is_alphanumeric() || "_-$.".contains(character));
        if !is_name {
            if inside.split([':', '|']).next().is_some_and(|first| Hole::parse(first).is_ok()) {
                value.warn(format!("{{{inside}}} is no hole, and is sent as it stands"), why);
            }
            return None;
        }
        let message = format!(
            "the route {} captures no {{{inside}}}, so its requests will fail with 500",
            scope.route_id
        );
        if value.text().contains(&format!("${{{inside}}}")) {
            value.warn(message, "give the placeholder a value");
        } else if inside.contains('.') {
            value.error(message, why);
        } else {
            // A route that forwards to this one may capture it.
            value.warn(message, format!("add the variable to a Path or Host pattern. {why}"));
        }
        Some(Piece::Variable(inside.into()))
    }

    /// Whether it holds the gateway's word on who the caller is, which no value of the client's may stand beside.
    pub(super) fn names_caller(&self, request: &Request) -> bool {
        let is_vouched = |source: &Source| match source {
            Source::Header(name) => request.is_vouched(name),
            other => other.is_verified(),
        };
        self.pieces.iter().any(|piece| matches!(piece, Piece::Source(hole) if hole.sources().any(is_vouched)))
    }

    /// `None` if a source has no value. What fills a hole has the characters in `escaped` percent-encoded.
    pub(super) fn fill(
        &self,
        request: &Request,
        escaped: Option<&'static AsciiSet>,
    ) -> Result<Option<Cow<'_, str>>, Failure> {
        if let [Piece::Text(text)] = self.pieces.as_slice() {
            return Ok(Some(text.into()));
        }
        let mut text = String::new();
        for piece in &self.pieces {
            let value = match piece {
                Piece::Text(literal) => {
                    text.push_str(literal);
                    continue;
                }
                Piece::Variable(name) => request
                    .variable(name)
                    .ok_or(Failure::Internal("a filter names a variable that the route lacks"))?
                    .into(),
                Piece::Source(hole) => match hole.fill(request, &self.route)? {
                    Some(value) => value,
                    None => return Ok(None),
                },
            };
            match escaped {
                Some(set) => text.extend(percent_encode(&bytes_of(&value), set)),
                None => text.push_str(&value),
            }
        }
        Ok(Some(text.into()))
    }

    pub(super) fn fill_or_fail(
        &self,
        request: &Request,
        escaped: &'static AsciiSet,
    ) -> Result<Cow<'_, str>, Failure> {
        self.fill(request, Some(escaped))?
            .ok_or(Failure::BadRequest("the request lacks a value that its route needs"))
    }
}

/// A header's value, made once if it has no holes.
pub(super) enum HeaderExpansion {
    Fixed(HeaderValue),
    Varying(Expansion),
}

impl HeaderExpansion {
    pub(super) fn read(value: &Value<'_>, scope: &Scope<'_, '_>) -> Option<Self> {
        let expansion = Expansion::read(value, scope);
        if expansion.pieces.iter().any(|piece| !matches!(piece, Piece::Text(_))) {
            return Some(Self::Varying(expansion));
        }
        value.convert(header_value).map(Self::Fixed)
    }

    pub(super) fn names_caller(&self, request: &Request) -> bool {
        matches!(self, Self::Varying(expansion) if expansion.names_caller(request))
    }

    pub(super) fn fill(&self, request: &Request) -> Result<Option<HeaderValue>, Failure> {
        match self {
            Self::Fixed(value) => Ok(Some(value.clone())),
            Self::Varying(expansion) => {
                let value = expansion.fill(request, None)?.map(|text| header_value(&text)).transpose();
                value.map_err(|_| {
                    Failure::BadRequest("the request holds a control character where a header needs text")
                })
            }
        }
    }
}
