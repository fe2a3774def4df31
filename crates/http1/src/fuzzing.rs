//! What the fuzzer in `fuzz/` checks of the parser, besides that nothing panics.

use bytes::BytesMut;
use http::HeaderMap;

use crate::{HeadParser, Piece};

/// A response must read the same in one piece and a byte at a time. `~` stands for a line's end.
pub fn responses(bytes: &[u8]) {
    let bytes = bytes.split(|&byte| byte == b'~').collect::<Vec<_>>().join(&b"\r\n"[..]);
    assert_eq!(read_response(&bytes, usize::MAX), read_response(&bytes, 1), "{:?}", bytes.escape_ascii());
}

/// The head, the body, the trailers and how many bytes are left over. `None` unless it is valid and complete.
fn read_response(bytes: &[u8], piece: usize) -> Option<(String, Vec<u8>, Option<HeaderMap>, usize)> {
    let (mut pieces, mut input, mut parser) = (bytes.chunks(piece), BytesMut::new(), HeadParser::new(false));
    let mut head = loop {
        input.extend_from_slice(pieces.next()?);
        if let Some(head) = parser.parse::<()>(&mut input, HeaderMap::new, |_| false).ok()? {
            break head;
        }
    };
    let mut body = Vec::new();
    loop {
        match (head.decoder.decode(&mut input).ok()?, pieces.len()) {
            (Some(Piece::Data(data)), _) => body.extend(data),
            (Some(Piece::End(trailers)), _) => {
                return Some((
                    format!("{:?}", head.response),
                    body,
                    trailers,
                    input.len() + pieces.flatten().count(),
                ));
            }
            (None, 0) => {
                return head
                    .decoder
                    .decode_close()
                    .ok()
                    .map(|_| (format!("{:?}", head.response), body, None, 0));
            }
            (None, _) => input.extend_from_slice(pieces.next()?),
        }
    }
}

#[test]
fn the_seeds_and_past_findings_pass() {
    include_str!("../../../fuzz/seeds/responses").lines().for_each(|line| responses(line.as_bytes()));
}
