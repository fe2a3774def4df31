//! Finds the `{…}` holes in a template or in a filter's argument.

pub(crate) enum Token<'t, H> {
    /// It may be empty. It begins with `{` if that brace opens no hole, and holds no other `{`.
    Text(&'t str),
    Hole(H),
}

/// What a `'` between braces means.
#[derive(Clone, Copy)]
pub(crate) enum Quotes {
    /// Braces between quotes belong to the hole.
    Protect,
    /// A hole ends at the first `}` and holds no `{`, so that holes are found inside JSON.
    AreText,
}

/// `read_hole` is given what stands between two braces, and returns `None` to leave it as text.
pub(crate) fn scan<'t, H>(
    text: &'t str,
    quotes: Quotes,
    mut read_hole: impl FnMut(&'t str) -> Option<H>,
) -> Vec<Token<'t, H>> {
    let up_to_brace = |text: &str| text.find('{').unwrap_or(text.len());
    let (first, mut rest) = text.split_at(up_to_brace(text));
    let mut tokens = vec![Token::Text(first)];
    while let Some(opened) = rest.strip_prefix('{') {
        let end = match quotes {
            Quotes::Protect => {
                split_unquoted(opened, '}').next().map(str::len).filter(|end| *end < opened.len())
            }
            Quotes::AreText => opened[..up_to_brace(opened)].find('}'),
        };
        let length = match end.and_then(|end| Some((read_hole(&opened[..end])?, end))) {
            Some((hole, end)) => {
                tokens.push(Token::Hole(hole));
                rest = &opened[end + 1..];
                up_to_brace(rest)
            }
            None => 1 + up_to_brace(opened),
        };
        tokens.push(Token::Text(&rest[..length]));
        rest = &rest[length..];
    }
    tokens
}

pub(super) fn split_unquoted(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut quoted = false;
    text.split(move |character| {
        quoted ^= character == '\'';
        character == separator && !quoted
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(text: &str, quotes: Quotes) -> String {
        let mark = |token| match token {
            Token::Text(text) => String::from(text),
            Token::Hole(inside) => format!("<{inside}>"),
        };
        scan(text, quotes, |inside| (inside != "no").then_some(inside)).into_iter().map(mark).collect()
    }

    #[test]
    fn holes_are_found_and_all_else_stays() {
        assert_eq!(marked(r#"{"键":"{a}{no}"}{"#, Quotes::AreText), r#"{"键":"<a>{no}"}{"#);
        assert_eq!(marked("{a|'}'}", Quotes::AreText), "<a|'>'}");
        assert_eq!(marked("{a|'{}'}-{b", Quotes::Protect), "<a|'{}'>-{b");
    }
}
