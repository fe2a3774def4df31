//! `server.compression`.

use std::cell::Cell;
use std::io::{self, Write};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use flate2::write::{GzEncoder, ZlibEncoder};
use futures_util::stream;
use http::header::{
    ACCEPT_ENCODING, ACCEPT_RANGES, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, VARY,
};
use http::{HeaderName, HeaderValue, Method};
use http_body::{Body as _, Frame};
use tollgate_config::Node;

use crate::message::{Body, BoxError, Request, Response, split_unquoted};
use crate::setting::flag;

const USUAL_TYPES: &str = "text/html text/xml text/plain text/css text/javascript application/javascript application/json application/xml";
/// Whatever the list says, since each event or message must reach its reader as it is.
const STREAMS: [&str; 2] = ["text/event-stream", "application/grpc"];
/// Headers that would be wrong afterwards.
const OF_THESE_BYTES: [&str; 4] = ["content-encoding", "content-digest", "repr-digest", "digest"];
/// For each worker. Each takes about 300 KB, and responses past them go as they are.
const MAX_ENCODERS: usize = 128;
const LEVEL: flate2::Compression = flate2::Compression::new(3);

thread_local! {
    static ENCODERS: Cell<usize> = const { Cell::new(0) };
}

pub(crate) struct Compression {
    /// In lower case. Each may have a `*`.
    types: Vec<String>,
    excluded_agents: Vec<String>,
    smallest: u64,
}

#[derive(Clone, Copy)]
pub(crate) enum Coding {
    Gzip,
    Deflate,
}

impl Compression {
    pub(crate) fn read(node: &Node<'_>) -> Option<Self> {
        let is_on = flag(&node.get("enabled")) == Some(true);
        let list =
            |name| Vec::from_iter(node.get(name).values().iter().map(|it| it.text().trim().to_lowercase()));
        let mut types = list("mime-types");
        if types.is_empty() {
            types.extend(USUAL_TYPES.split(' ').map(Into::into));
        }
        types.extend(list("additional-mime-types"));
        let smallest = node.get("min-response-size").value().and_then(|size| size.size()).unwrap_or(2048);
        is_on.then_some(Self { types, excluded_agents: list("excluded-user-agents"), smallest })
    }

    /// What the client would like best.
    pub(crate) fn choose(&self, request: &Request) -> Option<Coding> {
        let agent = request.header("user-agent").unwrap_or_default();
        if request.method() == Method::HEAD
            || self.excluded_agents.iter().any(|it| it.eq_ignore_ascii_case(agent))
        {
            return None;
        }
        let weight = |wanted: &str| {
            split_unquoted(request.headers(), &ACCEPT_ENCODING).find_map(|offer| {
                let (name, weight) = offer.split_once(';').unwrap_or((&offer, "q=1"));
                let weight = weight.split_once('=').and_then(|(_, weight)| weight.trim().parse().ok());
                name.trim().eq_ignore_ascii_case(wanted).then_some(weight.unwrap_or(0.0_f32))
            })
        };
        let [gzip, deflate] =
            ["gzip", "deflate"].map(|name| weight(name).or_else(|| weight("*")).unwrap_or(0.0));
        (gzip.max(deflate) > 0.0).then_some(if gzip >= deflate { Coding::Gzip } else { Coding::Deflate })
    }

    fn suits(&self, response: &Response) -> bool {
        let kind =
            response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()?.split(';').next());
        let Some(kind) = kind.map(|kind| kind.trim().to_ascii_lowercase()) else { return false };
        let is_it = |listed: &String| match (listed.split_once('*'), listed.as_str()) {
            (_, "*/*") => true,
            (Some((start, end)), _) => kind.starts_with(start) && kind.ends_with(end),
            (None, listed) => listed == kind,
        };
        !matches!(response.status().as_u16(), ..200 | 204..=206 | 304)
            && response.body().length().is_none_or(|length| length >= self.smallest.max(1))
            && self.types.iter().any(is_it)
            && !STREAMS.iter().any(|stream| kind.starts_with(stream))
            && !OF_THESE_BYTES.iter().any(|name| response.headers().contains_key(*name))
            && !lists(response, &CACHE_CONTROL, "no-transform")
    }

    pub(crate) fn apply(&self, response: &mut Response, coding: Option<Coding>) {
        if !self.suits(response) {
            return;
        }
        if !lists(response, &VARY, "accept-encoding") {
            response.headers_mut().append(VARY, ACCEPT_ENCODING.into());
        }
        let Some(coding) = coding.filter(|_| ENCODERS.get() < MAX_ENCODERS) else { return };
        let (name, encoder) = match coding {
            Coding::Gzip => ("gzip", Encoder::Gzip(GzEncoder::new(Vec::new(), LEVEL))),
            Coding::Deflate => ("deflate", Encoder::Deflate(ZlibEncoder::new(Vec::new(), LEVEL))),
        };
        let headers = response.headers_mut();
        headers.insert(CONTENT_ENCODING, HeaderValue::from_static(name));
        [CONTENT_LENGTH, ACCEPT_RANGES].iter().for_each(|name| _ = headers.remove(name));
        ENCODERS.set(ENCODERS.get() + 1);
        let mut body =
            Compressed { body: std::mem::take(response.body_mut()), encoder, is_holding: false, end: None };
        *response.body_mut() = Body::stream(stream::poll_fn(move |context| body.poll(context)), None);
    }
}

fn lists(response: &Response, name: &HeaderName, word: &str) -> bool {
    split_unquoted(response.headers(), name).any(|item| item.eq_ignore_ascii_case(word))
}

enum Encoder {
    Gzip(GzEncoder<Vec<u8>>),
    Deflate(ZlibEncoder<Vec<u8>>),
}

impl Encoder {
    fn input(&mut self) -> &mut dyn Write {
        match self {
            Self::Gzip(encoder) => encoder,
            Self::Deflate(encoder) => encoder,
        }
    }

    fn finish(&mut self) -> io::Result<()> {
        match self {
            Self::Gzip(encoder) => encoder.try_finish(),
            Self::Deflate(encoder) => encoder.try_finish(),
        }
    }

    fn take_output(&mut self) -> Vec<u8> {
        std::mem::take(match self {
            Self::Gzip(encoder) => encoder.get_mut(),
            Self::Deflate(encoder) => encoder.get_mut(),
        })
    }
}

struct Compressed {
    body: Body,
    encoder: Encoder,
    /// Whether the encoder has bytes that it has yet to give out.
    is_holding: bool,
    /// Once the data has ended, any trailers that are still to go.
    end: Option<Option<Frame<Bytes>>>,
}

impl Compressed {
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        loop {
            if let Some(trailers) = &mut self.end {
                return Poll::Ready(trailers.take().map(Ok));
            }
            // A body that is all in memory would otherwise keep the worker to itself.
            let budget = ready!(tokio::task::coop::poll_proceed(context));
            match Pin::new(&mut self.body).poll_frame(context)?.map(|frame| frame.map(Frame::into_data)) {
                Poll::Ready(Some(Ok(data))) => {
                    self.is_holding = true;
                    self.encoder.input().write_all(&data)?;
                }
                Poll::Ready(last) => {
                    self.end = Some(last.and_then(Result::err));
                    self.encoder.finish()?;
                }
                // What a slow upstream has sent must not wait for the rest.
                Poll::Pending if std::mem::take(&mut self.is_holding) => self.encoder.input().flush()?,
                Poll::Pending => return Poll::Pending,
            }
            budget.made_progress();
            let output = self.encoder.take_output();
            if !output.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(output.into()))));
            }
        }
    }
}

impl Drop for Compressed {
    fn drop(&mut self) {
        ENCODERS.set(ENCODERS.get() - 1);
    }
}
