//! Nacos's one gRPC message: a type name, headers and a JSON body.

use std::collections::BTreeMap;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use prost::Message as _;
use serde_json::Value as Json;

use crate::transport::{Error, MAX_ANSWER};

/// gRPC's prefix: a byte that says "compressed", and the length.
const PREFIX: usize = 5;

#[derive(prost::Message)]
struct Payload {
    #[prost(message, optional, tag = "2")]
    metadata: Option<Metadata>,
    #[prost(message, optional, tag = "3")]
    body: Option<Any>,
}

#[derive(prost::Message)]
struct Metadata {
    #[prost(string, tag = "3")]
    kind: String,
    #[prost(btree_map = "string, string", tag = "7")]
    headers: BTreeMap<String, String>,
    #[prost(string, tag = "8")]
    client_ip: String,
}

#[derive(prost::Message)]
struct Any {
    #[prost(bytes = "vec", tag = "2")]
    value: Vec<u8>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Message {
    /// The name of its Java class.
    pub(super) kind: String,
    pub(super) body: Json,
}

pub(super) fn encode(kind: &str, body: &Json, client_ip: &str, headers: BTreeMap<String, String>) -> Bytes {
    let metadata = Metadata { kind: kind.into(), headers, client_ip: client_ip.into() };
    let body = Any { value: body.to_string().into() };
    let payload = Payload { metadata: Some(metadata), body: Some(body) }.encode_to_vec();
    let mut frame = BytesMut::with_capacity(PREFIX + payload.len());
    frame.put_u8(0);
    frame.put_u32(payload.len() as u32);
    frame.put_slice(&payload);
    frame.freeze()
}

/// Takes the first message out of `buffer`, if all of it is there.
fn decode(buffer: &mut BytesMut) -> Result<Option<Message>, Error> {
    let Some(&[compressed, length @ ..]) = buffer.first_chunk::<PREFIX>() else { return Ok(None) };
    let length = u32::from_be_bytes(length) as usize;
    if compressed != 0 || length > MAX_ANSWER {
        return Err(Error::Unreadable("it is compressed or too large"));
    }
    if buffer.len() < PREFIX + length {
        return Ok(None);
    }
    buffer.advance(PREFIX);
    let message = Payload::decode(buffer.split_to(length)).ok().and_then(|payload| {
        Some(Message {
            kind: payload.metadata?.kind,
            body: serde_json::from_slice(&payload.body?.value).ok()?,
        })
    });
    message.map(Some).ok_or(Error::Unreadable("it is not a Nacos message"))
}

/// The messages of one response.
pub(super) struct Messages {
    stream: h2::RecvStream,
    buffer: BytesMut,
}

impl Messages {
    pub(super) async fn of(response: h2::client::ResponseFuture) -> Result<Self, Error> {
        let response = response.await?;
        if !response.status().is_success() {
            return Err(Error::Status(response.status()));
        }
        Ok(Self { stream: response.into_body(), buffer: BytesMut::new() })
    }

    pub(super) async fn next(&mut self) -> Result<Message, Error> {
        loop {
            if let Some(message) = decode(&mut self.buffer)? {
                return Ok(message);
            }
            let data = self.stream.data().await.ok_or(Error::Closed)??;
            self.stream.flow_control().release_capacity(data.len())?;
            self.buffer.extend_from_slice(&data);
        }
    }

    /// Reads to the end, since dropping a stream sooner resets it and servers count resets against a client.
    pub(super) async fn finish(mut self) -> Result<(), Error> {
        while self.stream.data().await.transpose()?.is_some() {}
        self.stream.trailers().await?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn messages_are_found_however_the_bytes_arrive() {
        let frames = ["A", "B"].map(|kind| encode(kind, &json!({"n": 1}), "::1", BTreeMap::new())).concat();
        let (mut buffer, mut seen) = (BytesMut::new(), Vec::new());
        for byte in frames {
            buffer.put_u8(byte);
            seen.extend(decode(&mut buffer).unwrap());
        }
        assert_eq!(seen, ["A", "B"].map(|kind| Message { kind: kind.into(), body: json!({"n": 1}) }));
    }

    #[test]
    fn an_absurd_length_is_refused_before_its_bytes_arrive() {
        assert!(decode(&mut BytesMut::from(&[0, 255, 255, 255, 255][..])).is_err());
    }
}
