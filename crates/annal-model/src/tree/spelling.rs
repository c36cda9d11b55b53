//! Reads and writes the text of paths and patterns: dots, backquotes and stars.

use std::borrow::Cow;

pub(super) const ROOT: &str = "root";
pub(super) const PLACEHOLDER: &str = "ph";
const SHOWN_CHARS: usize = 200;

/// Text that is no path, or no pattern.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid path {text:?}: {cause}")]
pub struct InvalidPath {
    text: String,
    cause: String,
}

impl InvalidPath {
    pub(super) fn new(text: &str, cause: impl Into<String>) -> Self {
        Self { text: shown(text), cause: cause.into() }
    }
}

fn shown(text: &str) -> String {
    match text.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// One node as it was written.
pub(super) struct Written<'a> {
    /// The text before the first star, or all of it.
    pub start: Cow<'a, str>,
    /// The text after each star.
    pub after_stars: Vec<Cow<'a, str>>,
    pub is_quoted: bool,
}

/// Splits `text` into the nodes after `root`.
pub(super) fn read(text: &str) -> Result<Vec<Written<'_>>, InvalidPath> {
    let invalid = |cause: String| InvalidPath::new(text, cause);
    let rest = text.strip_prefix(ROOT).filter(|rest| rest.is_empty() || rest.starts_with('.'));
    let mut rest = rest.ok_or_else(|| invalid("it must start with \"root.\"".to_owned()))?;
    let mut nodes = Vec::new();
    while let Some(after_dot) = rest.strip_prefix('.') {
        rest = after_dot;
        let is_quoted = rest.starts_with('`');
        let mut take = || take_name(&mut rest).ok_or_else(|| invalid("a backquote is not closed".to_owned()));
        let mut node = Written { start: take()?, after_stars: Vec::new(), is_quoted };
        while let Some(after_star) = rest.strip_prefix('*') {
            rest = after_star;
            let part = take_name(&mut rest).ok_or_else(|| invalid("a backquote is not closed".to_owned()))?;
            node.after_stars.push(part);
        }
        let is_plain = !is_quoted && node.after_stars.is_empty();
        let is_whole = rest.is_empty() || rest.starts_with('.');
        if is_plain && is_whole && node.start.is_empty() {
            return Err(invalid("a node is empty".to_owned()));
        }
        if !is_whole || (is_plain && is_reserved(&node.start)) {
            let name = shown(after_dot.split('.').next().unwrap_or_default());
            let mut quoted = String::new();
            put_quoted(&name, &mut quoted);
            return Err(invalid(format!("the node {name:?} needs backquotes, as in {quoted}")));
        }
        nodes.push(node);
    }
    Ok(nodes)
}

/// Takes a bare name, which may be empty, or a quoted one. Gives nothing if the quote is not closed.
pub(super) fn take_name<'a>(text: &mut &'a str) -> Option<Cow<'a, str>> {
    let Some(inside) = text.strip_prefix('`') else {
        // Letters of any script are understood, though IoTDB's spelling quotes most of them.
        let end = text.find(|it: char| !is_bare_char(it) && !it.is_alphanumeric()).unwrap_or(text.len());
        let name;
        (name, *text) = text.split_at(end);
        return Some(name.into());
    };
    let mut end = inside.find('`')?;
    while inside[end..].starts_with("``") {
        end += 2 + inside[end + 2..].find('`')?;
    }
    let name = &inside[..end];
    *text = &inside[end + 1..];
    Some(if name.contains('`') { name.replace("``", "`").into() } else { name.into() })
}

#[inline]
fn is_bare_char(char: char) -> bool {
    char.is_ascii_alphanumeric() || matches!(char, '_' | '\u{2e80}'..='\u{9fff}')
}

/// Whether a name of bare characters would still be read as something else: the root, or a number.
fn is_reserved(name: &str) -> bool {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    name == ROOT
        || (name.starts_with(|first: char| first.is_ascii_digit())
            && name.splitn(2, ['e', 'E']).all(is_digits))
}

/// Appends a whole node's name, with backquotes only if it needs them.
pub(super) fn put_name(name: &str, out: &mut String) {
    if name.is_empty() || is_reserved(name) { put_quoted(name, out) } else { put_part(name, out) }
}

/// Appends the text between two stars.
pub(super) fn put_part(part: &str, out: &mut String) {
    let is_ascii_word = part.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if is_ascii_word || part.chars().all(is_bare_char) { out.push_str(part) } else { put_quoted(part, out) }
}

pub(super) fn put_quoted(name: &str, out: &mut String) {
    out.push('`');
    out.push_str(&name.replace('`', "``"));
    out.push('`');
}
