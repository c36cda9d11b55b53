//! Regular expressions as Prometheus reads them: RE2's syntax, anchored at both ends, with a dot that
//! matches a newline.
//!
//! Rust's syntax differs in escapes, classes, braces and flags, so a pattern is first rewritten in a
//! part of it that means the same in both.

use std::fmt::Write;

use regex_automata::meta;
use regex_syntax::hir::{Hir, Look};

const MAX_REPEAT: u32 = 1000;
const MAX_PATTERN_BYTES: usize = 1 << 20;
/// Each of these grows to a table of up to a thousand ranges.
const MAX_UNICODE_CLASSES: usize = 1000;

/// A pattern that is no regular expression, or too large a one.
#[derive(Clone, Debug, thiserror::Error)]
#[error("invalid regular expression {pattern:?}: {cause}")]
pub struct InvalidRegex {
    pattern: String,
    cause: String,
}

impl InvalidRegex {
    fn new(pattern: &str, cause: impl ToString) -> Self {
        Self { pattern: pattern.chars().take(200).collect(), cause: cause.to_string() }
    }
}

/// An RE2 expression that must match a whole text.
///
/// ```
/// let port = annal_model::Regex::new(r"(?P<host>.*):(\d+)")?;
/// assert_eq!(port.replace("db:5432", "$2 on ${host}").as_deref(), Some("5432 on db"));
/// assert_eq!(port.replace("db:٥", "$2"), None);
/// # Ok::<(), annal_model::InvalidRegex>(())
/// ```
#[derive(Clone, Debug)]
pub struct Regex {
    automaton: meta::Regex,
    group_names: Vec<String>,
}

/// A pattern that is understood, but not compiled.
pub(crate) struct Parsed<'a> {
    pattern: &'a str,
    pub tree: Hir,
    /// One for each capturing group, empty if it has no name.
    group_names: Vec<String>,
}

impl<'a> Parsed<'a> {
    pub fn new(pattern: &'a str) -> Result<Self, InvalidRegex> {
        let mut rewriter = Rewriter { rest: pattern, ..Rewriter::default() };
        rewriter.rewrite().map_err(|cause| InvalidRegex::new(pattern, cause))?;
        let mut parser = regex_syntax::ParserBuilder::new().dot_matches_new_line(true).build();
        let tree = parser.parse(&rewriter.out).map_err(|error| match error {
            regex_syntax::Error::Parse(error) => InvalidRegex::new(pattern, error.kind()),
            regex_syntax::Error::Translate(error) => InvalidRegex::new(pattern, error.kind()),
            other => InvalidRegex::new(pattern, other),
        })?;
        Ok(Self { pattern, tree, group_names: rewriter.group_names })
    }

    pub fn compile(self) -> Result<Regex, InvalidRegex> {
        let anchored = Hir::concat(vec![Hir::look(Look::Start), self.tree, Hir::look(Look::End)]);
        // A full DFA takes longer to build than most queries take to run.
        let built = meta::Builder::new().configure(meta::Config::new().dfa(false)).build_from_hir(&anchored);
        let automaton = built.map_err(|_| InvalidRegex::new(self.pattern, "expression too large"))?;
        Ok(Regex { automaton, group_names: self.group_names })
    }
}

impl Regex {
    /// Compiles a pattern.
    pub fn new(pattern: &str) -> Result<Self, InvalidRegex> {
        Parsed::new(pattern)?.compile()
    }

    /// Whether all of `text` matches.
    pub fn is_match(&self, text: &str) -> bool {
        self.automaton.is_match(text)
    }

    /// The memory that the compiled form takes.
    pub fn memory_bytes(&self) -> usize {
        self.automaton.memory_usage()
    }

    /// If `text` matches: `template` with `$1`, `$name` and `${name}` replaced by groups, and `$$` by `$`.
    pub fn replace(&self, text: &str, template: &str) -> Option<String> {
        let mut captures = self.automaton.create_captures();
        self.automaton.captures(text, &mut captures);
        captures.get_match()?;
        let group = |name: &str| match name.parse() {
            Ok(number) if name == "0" || !name.starts_with('0') => captures.get_group(number),
            _ => (self.group_names.iter().zip(1..))
                .filter(|(known, _)| *known == name)
                .find_map(|(_, number)| captures.get_group(number)),
        };
        let (mut out, mut rest) = (String::new(), template);
        while let Some((before, after)) = rest.split_once('$') {
            out.push_str(before);
            if let Some((name, after)) = group_reference(after) {
                out.push_str(group(name).map_or("", |span| &text[span]));
                rest = after;
            } else {
                out.push('$');
                rest = after.strip_prefix('$').unwrap_or(after);
            }
        }
        Some(out + rest)
    }
}

/// Splits the text after a `$` into a group's name and the rest.
fn group_reference(text: &str) -> Option<(&str, &str)> {
    let braced = text.strip_prefix('{');
    let text = braced.unwrap_or(text);
    let (name, rest) =
        text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
    let rest = if braced.is_some() { rest.strip_prefix('}')? } else { rest };
    (!name.is_empty()).then_some((name, rest))
}

#[derive(Default)]
struct Rewriter<'a> {
    rest: &'a str,
    out: String,
    group_names: Vec<String>,
    unicode_classes: usize,
}

type Rewritten<T = ()> = Result<T, &'static str>;

impl<'a> Rewriter<'a> {
    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).inspect(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, most: usize, wanted: impl Fn(&u8) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.bytes().take(most).take_while(wanted).count());
        taken
    }

    fn literal(&mut self, literal: char) {
        if regex_syntax::is_meta_character(literal) {
            self.out.push('\\');
        }
        self.out.push(literal);
    }

    fn rewrite(&mut self) -> Rewritten {
        if self.rest.len() > MAX_PATTERN_BYTES {
            return Err("expression too large");
        }
        let mut after_repetition = false;
        while !self.rest.is_empty() {
            let repeats = self.repetition()?;
            if repeats && after_repetition {
                return Err("invalid nested repetition operator");
            }
            after_repetition = repeats;
            if !repeats {
                self.atom()?;
            }
        }
        Ok(())
    }

    fn repetition(&mut self) -> Rewritten<bool> {
        let start = self.rest;
        if !(self.eat("*") || self.eat("+") || self.eat("?") || self.counts()?) {
            self.rest = start;
            return Ok(false);
        }
        self.eat("?");
        self.out.push_str(&start[..start.len() - self.rest.len()]);
        Ok(true)
    }

    /// Reads `{n}`, `{n,}` or `{n,m}`. Any other brace is a literal.
    fn counts(&mut self) -> Rewritten<bool> {
        if !self.eat("{") {
            return Ok(false);
        }
        let least = self.take_while(usize::MAX, u8::is_ascii_digit);
        let most = if self.eat(",") { self.take_while(usize::MAX, u8::is_ascii_digit) } else { "" };
        let padded = |count: &str| count.len() > 1 && count.starts_with('0');
        if least.is_empty() || padded(least) || padded(most) || !self.eat("}") {
            return Ok(false);
        }
        let allowed = |count: &str| count.is_empty() || count.parse().is_ok_and(|n: u32| n <= MAX_REPEAT);
        if allowed(least) && allowed(most) { Ok(true) } else { Err("invalid repeat count") }
    }

    fn atom(&mut self) -> Rewritten {
        if self.eat(r"\Q") {
            let quoted;
            (quoted, self.rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            quoted.chars().for_each(|literal| self.literal(literal));
            return Ok(());
        }
        let same = [".", "^", "$", "|", ")", r"\A", r"\z"].map(|same| (same, same));
        let boundaries = [(r"\b", r"(?-u:\b)"), (r"\B", r"(?-u:\B)")];
        if let Some((_, rewritten)) = same.iter().chain(&boundaries).find(|(written, _)| self.eat(written)) {
            self.out.push_str(rewritten);
        } else if self.eat("(") {
            self.group()?;
        } else if self.eat("[") {
            self.class()?;
        } else if !self.class_escape()? {
            let literal = self.character()?;
            self.literal(literal);
        }
        Ok(())
    }

    fn group(&mut self) -> Rewritten {
        let mut name = "";
        if self.eat("?P<") || self.eat("?<") {
            name = self.take_while(usize::MAX, |&byte| byte.is_ascii_alphanumeric() || byte == b'_');
            if name.is_empty() || !self.eat(">") {
                return Err("invalid named capture");
            }
        } else if self.eat("?") {
            return self.flags();
        }
        self.group_names.push(name.to_owned());
        self.out.push('(');
        Ok(())
    }

    fn flags(&mut self) -> Rewritten {
        let is_flag = |byte: &u8| b"imsU".contains(byte);
        let set = self.take_while(usize::MAX, is_flag);
        let cleared = self.eat("-").then(|| self.take_while(usize::MAX, is_flag));
        let end = self.next().filter(|end| matches!(end, ':' | ')') && cleared != Some(""));
        let end = end.ok_or("invalid or unsupported Perl syntax")?;
        // RE2 lets a flag come twice.
        let cleared = cleared.unwrap_or_default();
        let mut flags: String =
            "imsU".chars().filter(|&it| set.contains(it) && !cleared.contains(it)).collect();
        if !cleared.is_empty() {
            flags.extend("-imsU".chars().filter(|&it| it == '-' || cleared.contains(it)));
        }
        if !flags.is_empty() || end == ':' {
            self.out.extend(["(?", &flags]);
            self.out.push(end);
        }
        Ok(())
    }

    fn class(&mut self) -> Rewritten {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out.push_str(opening);
        loop {
            if !self.named_class()? && !self.class_escape()? {
                let low = self.character()?;
                self.literal(low);
                if !self.rest.starts_with("-]") && self.eat("-") {
                    let high = self.character()?;
                    self.out.push('-');
                    self.literal(high);
                }
            }
            if self.eat("]") {
                self.out.push(']');
                return Ok(());
            }
        }
    }

    /// Reads such as `[:alpha:]`.
    fn named_class(&mut self) -> Rewritten<bool> {
        let start = self.rest;
        if self.eat("[:") {
            self.eat("^");
            let name = self.take_while(usize::MAX, |byte| !b":]".contains(byte));
            if self.eat(":]") {
                regex_syntax::ast::ClassAsciiKind::from_name(name).ok_or("invalid character class range")?;
                self.out.push_str(&start[..start.len() - self.rest.len()]);
                return Ok(true);
            }
        }
        self.rest = start;
        Ok(false)
    }

    /// Reads such as `\d` or `\p{Greek}`.
    fn class_escape(&mut self) -> Rewritten<bool> {
        const ASCII: [(&str, &str); 6] = [
            (r"\d", "[0-9]"),
            (r"\D", "[^0-9]"),
            (r"\w", "[0-9A-Za-z_]"),
            (r"\W", "[^0-9A-Za-z_]"),
            (r"\s", r"[\t\n\f\r ]"),
            (r"\S", r"[^\t\n\f\r ]"),
        ];
        if let Some((_, class)) = ASCII.iter().find(|(escape, _)| self.eat(escape)) {
            self.out.push_str(class);
            return Ok(true);
        }
        let mut negated = self.eat(r"\P");
        if !negated && !self.eat(r"\p") {
            return Ok(false);
        }
        let braced = self.eat("{");
        negated ^= braced && self.eat("^");
        let name = self.take_while(if braced { 64 } else { 1 }, |&it| it.is_ascii_alphabetic() || it == b'_');
        if braced && !self.eat("}") {
            return Err("invalid character class range");
        }
        self.unicode_classes += 1;
        if self.unicode_classes > MAX_UNICODE_CLASSES {
            return Err("expression too large");
        }
        write!(self.out, r"\{}{{{name}}}", if negated { 'P' } else { 'p' }).expect("a string takes any text");
        Ok(true)
    }

    /// Reads one character, which may be escaped.
    fn character(&mut self) -> Rewritten<char> {
        if !self.eat(r"\") {
            return self.next().ok_or("missing closing ]");
        }
        let code = |digits, radix| u32::from_str_radix(digits, radix).ok().and_then(char::from_u32);
        let octal = self.take_while(3, |byte| (b'0'..=b'7').contains(byte));
        let character = if !octal.is_empty() {
            // A lone digit would be a back reference.
            code(octal, 8).filter(|_| octal.len() > 1 || octal == "0")
        } else if self.eat("x{") {
            code(self.take_while(usize::MAX, u8::is_ascii_hexdigit), 16).filter(|_| self.eat("}"))
        } else if self.eat("x") {
            let digits = self.take_while(2, u8::is_ascii_hexdigit);
            code(digits, 16).filter(|_| digits.len() == 2)
        } else {
            match self.next().ok_or("trailing backslash at end of expression")? {
                'a' => Some('\x07'),
                'f' => Some('\x0c'),
                'n' => Some('\n'),
                'r' => Some('\r'),
                't' => Some('\t'),
                'v' => Some('\x0b'),
                other => (other.is_ascii() && !other.is_ascii_alphanumeric()).then_some(other),
            }
        };
        character.ok_or("invalid escape sequence")
    }
}
