//! One spelling for each path, so that a client cannot dodge a route or a bucket by respelling it.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};
use smallvec::{SmallVec, smallvec};

use super::{Failure, percent_decoded};

/// What a query name or value has escaped: all but the unreserved characters.
pub(crate) const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// What a path has escaped.
pub(crate) const ILLEGAL_IN_PATH: &AsciiSet = &RESERVED
    .remove(b'/')
    .remove(b'!')
    .remove(b'$')
    .remove(b'&')
    .remove(b'\'')
    .remove(b'(')
    .remove(b')')
    .remove(b'*')
    .remove(b'+')
    .remove(b',')
    .remove(b';')
    .remove(b'=')
    .remove(b':')
    .remove(b'@');

pub(crate) type Segments<'a> = SmallVec<[Cow<'a, str>; 8]>;

/// Decodes unreserved escapes, merges slashes and resolves dot segments.
pub(crate) fn normalise(path: &str) -> Result<Cow<'_, str>, Failure> {
    if !path.starts_with('/') {
        return Err(Failure::BadRequest("the path does not start with a slash"));
    }
    if is_plain(path) {
        return Ok(path.into());
    }
    // Some servers read a backslash as a slash.
    if path.contains('\\') {
        return Err(Failure::BadRequest("the path holds a backslash"));
    }
    let path = decode_unreserved(path).ok_or(Failure::BadRequest("the path holds a bad % escape"))?;
    // A servlet container drops the parameters first, and would then see `..` or `//` where no route did.
    let hides_a_step = |segment: &str| segment.starts_with("..;") || segment.starts_with(".;");
    let (folders, _) = path.rsplit_once('/').unwrap_or_default();
    if path.split('/').any(hides_a_step) || folders.contains("/;") {
        return Err(Failure::BadRequest("the path holds an empty or dot segment with parameters"));
    }
    Ok(resolve(path.split('/')).into())
}

fn is_plain(path: &str) -> bool {
    let mut previous = 0;
    path.bytes().all(|byte| {
        let follows_slash = std::mem::replace(&mut previous, byte) == b'/';
        !(matches!(byte, b'%' | b'\\') || follows_slash && matches!(byte, b'/' | b'.' | b';'))
    })
}

fn decode_unreserved(path: &str) -> Option<String> {
    let mut pieces = path.split('%');
    let mut decoded = pieces.next()?.to_owned();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2)?;
        let byte = u8::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))?;
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
            decoded.push(byte.into());
            decoded.push_str(rest);
        } else {
            decoded.extend(["%", piece]);
        }
    }
    Some(decoded)
}

fn resolve<'a>(segments: impl Iterator<Item = &'a str>) -> String {
    let (mut path, mut ends_in_slash) = (String::new(), false);
    for segment in segments {
        ends_in_slash = matches!(segment, "" | "." | "..");
        match segment {
            "" | "." => {}
            ".." => path.truncate(path.rfind('/').unwrap_or(0)),
            _ => path.extend(["/", segment]),
        }
    }
    if ends_in_slash {
        path.push('/');
    }
    path
}

/// Whether the path would climb out of the prefix that a filter gave it.
pub(crate) fn climbs(path: &str) -> bool {
    !is_plain(path) && segments(path).iter().any(|segment| segment == "..")
}

/// The segments as routes match them: decoded, without matrix parameters. A final slash gives an empty one.
pub(crate) fn segments(path: &str) -> Segments<'_> {
    let path = path.strip_prefix('/').unwrap_or(path);
    let (mut segments, mut start) = (Segments::new(), 0);
    // On texts this short, one pass over the bytes is quicker than `split`.
    for (position, byte) in path.bytes().enumerate() {
        match byte {
            b'%' | b';' => return path.split('/').map(decode_segment).collect(),
            b'/' => segments.push(path[std::mem::replace(&mut start, position + 1)..position].into()),
            _ => {}
        }
    }
    segments.push(path[start..].into());
    segments
}

fn decode_segment(segment: &str) -> Cow<'_, str> {
    percent_decoded(without_parameters(segment).as_bytes())
}

fn without_parameters(segment: &str) -> &str {
    segment.split(';').next().unwrap_or_default()
}

/// The path as a key. Some servers decode `%2F` before they route, so its spellings must meet here too.
pub(crate) fn as_key(path: &str) -> Cow<'_, str> {
    let mut key: Cow<'_, str> = path.into();
    if path.bytes().any(|byte| matches!(byte, b'%' | b';')) {
        key = resolve(segments(path).iter().flat_map(|segment| segment.split('/'))).into();
    }
    if key.len() > 1 && key.ends_with('/') {
        key.to_mut().pop();
    }
    key
}

/// The path of a server that decodes it first, and takes a backslash for a slash. It is escaped again.
pub(crate) fn as_decoded(path: &str) -> String {
    let decoded = percent_decoded(path.as_bytes()).replace('\\', "/");
    resolve(decoded.split('/').map(without_parameters)).replace('%', "%25")
}

/// Each way in which some upstream reads a normalised path. The first is the one that routes match.
///
/// Servers differ in whether they decode before they split; in whether a backslash is then a slash;
/// in whether a `;` that was escaped starts parameters; and in whether they resolve the dot segments that appear.
pub(crate) fn readings(path: &str) -> SmallVec<[Segments<'_>; 1]> {
    let mut readings = smallvec![segments(path)];
    if !path.contains('%') {
        return readings;
    }
    let mut texts = vec![segments(path).join("/")];
    // Plain parameters are dropped in every reading, unless they hide steps from a server that decodes first.
    let mut parameters = path.split('/').filter_map(|segment| Some(segment.split_once(';')?.1));
    if parameters.any(|text| percent_decoded(text.as_bytes()).contains(['/', '\\'])) {
        texts.push(percent_decoded(path.trim_start_matches('/').as_bytes()).into_owned());
    }
    let steps: [fn(&str) -> String; 3] = [
        |text| text.replace('\\', "/"),
        |text| text.split('/').map(without_parameters).collect::<Vec<_>>().join("/"),
        |text| resolve(text.split('/')).chars().skip(1).collect(),
    ];
    for step in steps {
        let changed = texts.iter().filter_map(|text| Some(step(text)).filter(|new| !texts.contains(new)));
        texts.extend(changed.collect::<Vec<_>>());
    }
    for text in texts {
        let reading: Segments<'_> = text.split('/').map(|segment| segment.to_owned().into()).collect();
        if !readings.contains(&reading) {
            readings.push(reading);
        }
    }
    readings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_has_a_reading_for_each_kind_of_server() {
        let read = |path| readings(path).iter().map(|reading| reading.join("|")).collect::<Vec<_>>();
        assert_eq!(read("/a;x=1/b/"), ["a|b|"]);
        assert_eq!(read("/a;x=1/b%20c"), ["a|b c"]);
        assert_eq!(read("/a/..%2Fb"), ["a|../b", "a|..|b", "b"]);
        for path in ["/a/..%5Cb", "/a/..%3B/b", "/a/x;%2f..%2f..%2fb", "/b%3Bx"] {
            assert!(read(path).contains(&"b".into()), "{path}");
        }
    }

    #[test]
    fn spellings_meet() {
        for (path, normal) in [
            ("/a//b", "/a/b"),
            ("/a/./b/../c", "/a/c"),
            ("/../../a", "/a"),
            ("/a/..", "/"),
            ("/a/b/.", "/a/b/"),
            ("/%61/%2e%2E/b", "/b"),
            ("/a%2Fb;x=1/", "/a%2Fb;x=1/"),
            ("/a/;jsessionid=1", "/a/;jsessionid=1"),
            ("/.well-known/a..b", "/.well-known/a..b"),
            ("/%252e%252e/a", "/%252e%252e/a"),
        ] {
            assert_eq!(normalise(path).unwrap(), normal, "{path}");
        }
    }

    #[test]
    fn ambiguous_paths_are_refused() {
        for path in
            ["/a/..;/b", "/a/%2e%2e;x/b", "/a/.;/b", "/;/a", "/a%", "/a%zz", "/%+1", "/%é", "/a\\b", "*"]
        {
            assert!(normalise(path).is_err(), "{path}");
        }
    }

    #[test]
    fn a_key_ignores_parameters_escapes_and_the_final_slash() {
        for path in ["/a/b c", "/a;x=1/b%20c/", "/a%2Fb%20c", "/a/x%2F..%2Fb%20c;y"] {
            assert_eq!(as_key(path), "/a/b c", "{path}");
        }
        assert_eq!(as_key("/;x"), "/");
    }
}
