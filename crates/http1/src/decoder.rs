//! Finding a response's body among the bytes of its connection, by RFC 9112. Whatever is unclear is an error.

use bytes::{Buf, Bytes, BytesMut};
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::Malformed;
use crate::head::MAX_HEADERS;

/// The longest line that begins a chunk, and the most that trailers may take.
const MAX_CHUNK_LINE: usize = 4 << 10;
const MAX_TRAILERS: usize = 16 << 10;

/// What comes next.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Decoder {
    Length(u64),
    UntilClose,
    ChunkSize,
    ChunkData(u64),
    ChunkEnd,
    Trailers,
}

#[derive(Debug)]
pub(crate) enum Piece {
    Data(Bytes),
    End(Option<HeaderMap>),
}

impl Decoder {
    /// The bytes still to come, if the head stated their number.
    pub(crate) fn length(self) -> Option<u64> {
        if let Self::Length(left) = self { Some(left) } else { None }
    }

    /// `None` if more bytes are needed.
    pub(crate) fn decode(&mut self, input: &mut BytesMut) -> Result<Option<Piece>, Malformed> {
        loop {
            *self = match self {
                Self::Length(0) => return Ok(Some(Piece::End(None))),
                Self::ChunkData(0) => Self::ChunkEnd,
                _ if input.is_empty() => return Ok(None),
                Self::UntilClose => return Ok(Some(Piece::Data(input.split().freeze()))),
                Self::Length(left) | Self::ChunkData(left) => {
                    let length = usize::try_from(*left).map_or(input.len(), |left| left.min(input.len()));
                    *left -= length as u64;
                    return Ok(Some(Piece::Data(input.split_to(length).freeze())));
                }
                Self::ChunkSize => match chunk_size(input)? {
                    None => return Ok(None),
                    Some(0) => Self::Trailers,
                    Some(size) => Self::ChunkData(size),
                },
                Self::ChunkEnd if input[..] == *b"\r" => return Ok(None),
                Self::ChunkEnd if input.starts_with(b"\r\n") => {
                    input.advance(2);
                    Self::ChunkSize
                }
                Self::ChunkEnd => return Err(Malformed("a chunk is longer than its size")),
                Self::Trailers => {
                    let Some(trailers) = trailers(input)? else { return Ok(None) };
                    *self = Self::Length(0);
                    return Ok(Some(Piece::End(Some(trailers).filter(|trailers| !trailers.is_empty()))));
                }
            };
        }
    }

    /// The connection has ended.
    pub(crate) fn decode_close(self) -> Result<Piece, Malformed> {
        if self == Self::UntilClose { Ok(Piece::End(None)) } else { Err(Malformed("the body was cut short")) }
    }
}

fn chunk_size(input: &mut BytesMut) -> Result<Option<u64>, Malformed> {
    const INVALID: Malformed = Malformed("a chunk's size is not valid");
    let Some(end) = memchr::memchr(b'\n', &input[..input.len().min(MAX_CHUNK_LINE)]) else {
        return if input.len() < MAX_CHUNK_LINE { Ok(None) } else { Err(INVALID) };
    };
    let line = input[..end].strip_suffix(b"\r").ok_or(INVALID)?;
    let (digits, rest) = line.split_at(line.iter().take_while(|byte| byte.is_ascii_hexdigit()).count());
    let is_extension = rest.iter().find(|byte| !b" \t".contains(byte)).is_none_or(|&byte| byte == b';');
    let size = str::from_utf8(digits).ok().and_then(|digits| u64::from_str_radix(digits, 16).ok());
    let size = size.filter(|_| is_extension && !rest.contains(&b'\r')).ok_or(INVALID)?;
    input.advance(end + 1);
    Ok(Some(size))
}

fn trailers(input: &mut BytesMut) -> Result<Option<HeaderMap>, Malformed> {
    const INVALID: Malformed = Malformed("the trailers are not valid");
    if input.starts_with(b"\r\n") {
        input.advance(2);
        return Ok(Some(HeaderMap::new()));
    }
    let Some(end) = memchr::memmem::find(&input[..input.len().min(MAX_TRAILERS)], b"\r\n\r\n") else {
        return if input.len() < MAX_TRAILERS { Ok(None) } else { Err(INVALID) };
    };
    let (block, mut fields) = (input.split_to(end + 4), [httparse::EMPTY_HEADER; MAX_HEADERS]);
    // The parser would take a bare line feed for a line's end.
    let has_bare_line_feed =
        block.split_inclusive(|&byte| byte == b'\n').any(|line| !line.ends_with(b"\r\n"));
    let fields = match httparse::parse_headers(&block, &mut fields) {
        Ok(httparse::Status::Complete((_, fields))) if !has_bare_line_feed => fields,
        _ => return Err(INVALID),
    };
    let field = |field: &httparse::Header<'_>| {
        HeaderName::from_bytes(field.name.as_bytes()).ok().zip(HeaderValue::from_bytes(field.value).ok())
    };
    fields.iter().map(field).collect::<Option<_>>().map(Some).ok_or(INVALID)
}
