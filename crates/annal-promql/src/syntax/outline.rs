//! Prepares a query for `promql-parser`, by putting a number in place of every literal and pair of braces.
//!
//! That parser knows the grammar and the types. But it keeps no positions, recurses without limit, compiles
//! regular expressions in another dialect, and misreads or panics on some literals. So it gets an outline
//! of bounded depth, such as `rate(m{i="0"}[1]) > 2`, and the rest is kept here.

use std::fmt::Write;
use std::ops::Range;

use annal_model::Matcher;

use super::ast::{Number, Operator};
use super::cursor::Cursor;
use crate::error::{Error, Result};

const MAX_QUERY_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 500;
const MAX_OPERANDS: usize = 10_000;
const MAX_MATCHER_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct Outline {
    pub text: String,
    /// Numbered from 1, so that the outline can carry a sign. Each has its offset in the query.
    pub numbers: Vec<(Number, usize)>,
    pub strings: Vec<Vec<u8>>,
    pub labels: Vec<String>,
    pub braces: Vec<Vec<Matcher>>,
    /// Where each literal, selector, call and parenthesis starts in the query, in order.
    pub operands: Vec<usize>,
    /// The binary operators, in order.
    pub operators: Vec<Operator>,
    /// Each call and parenthesis in the outline, inner ones first, with its offset in the query.
    pub enclosed: Vec<(Range<usize>, usize)>,
}

/// The whole query, or an open parenthesis.
#[derive(Default)]
struct Level {
    outline_start: usize,
    query_start: usize,
    is_call: bool,
    /// Each operator can add a level to the tree.
    operators: usize,
    deepest_inside: usize,
}

struct Scanner<'a> {
    cursor: Cursor<'a>,
    outline: Outline,
    level: Level,
    outer_levels: Vec<Level>,
    matcher_bytes: usize,
}

impl Outline {
    pub fn of(query: &str) -> Result<Self> {
        if query.len() > MAX_QUERY_BYTES {
            return Err(Error::syntax(query, 0, format!("query is longer than {MAX_QUERY_BYTES} bytes")));
        }
        let mut scanner = Scanner {
            cursor: Cursor::new(query),
            outline: Self::default(),
            level: Level::default(),
            outer_levels: Vec::new(),
            matcher_bytes: 0,
        };
        if scanner.cursor.rest().is_empty() {
            return Err(scanner.error("no expression found in input"));
        }
        loop {
            while !scanner.operand()? {}
            if !scanner.after_operand()? {
                return Ok(scanner.outline);
            }
        }
    }
}

impl Scanner<'_> {
    fn error(&self, message: impl ToString) -> Error {
        Error::syntax(self.cursor.text, self.cursor.offset, message)
    }

    fn experimental(&self, feature: impl ToString) -> Error {
        Error::experimental(self.cursor.text, self.cursor.offset, feature)
    }

    fn emit(&mut self, token: impl std::fmt::Display) {
        write!(self.outline.text, "{token} ").expect("a string takes any text");
    }

    fn copy(&mut self, symbol: &str) -> bool {
        let found = self.cursor.eat(symbol);
        if found {
            self.emit(symbol);
        }
        found
    }

    fn at_keyword(&self, keywords: &[&'static str]) -> Option<&'static str> {
        let word = self.cursor.word()?;
        keywords.iter().copied().find(|keyword| word.eq_ignore_ascii_case(keyword))
    }

    fn copy_keyword(&mut self, keywords: &[&'static str]) -> bool {
        let Some(keyword) = self.at_keyword(keywords) else { return false };
        self.cursor.take(keyword.len());
        self.emit(keyword);
        true
    }

    fn deepen(&mut self) -> Result<()> {
        self.level.operators += 1;
        self.check_depth()
    }

    fn check_depth(&self) -> Result<()> {
        if self.outer_levels.len() + self.level.operators + self.level.deepest_inside > MAX_DEPTH {
            return Err(self.error(format!("query nests more than {MAX_DEPTH} operators and parentheses")));
        }
        Ok(())
    }

    /// Reads an operand. Returns false if it only opened a parenthesis, where another must follow.
    fn operand(&mut self) -> Result<bool> {
        let (query_start, outline_start) = (self.cursor.offset, self.outline.text.len());
        self.outline.operands.push(query_start);
        if self.outline.operands.len() > MAX_OPERANDS {
            return Err(self.error(format!("query has more than {MAX_OPERANDS} operands")));
        }
        while self.copy("-") || self.copy("+") {
            self.deepen()?;
        }
        if self.number()? {
            return Ok(true);
        }
        if self.cursor.at_string() {
            self.emit(format_args!("'{}'", { self.outline.strings.len() }));
            self.outline.strings.push(self.cursor.string()?);
            return Ok(true);
        }
        let word = self.cursor.word();
        if let Some(word) = word {
            self.copy(word);
            self.grouping(&["by", "without"])?;
        }
        if self.copy("(") {
            let level = Level { outline_start, query_start, is_call: word.is_some(), ..Level::default() };
            self.outer_levels.push(std::mem::replace(&mut self.level, level));
            self.check_depth()?;
            return Ok(word.is_some() && self.cursor.rest().starts_with(')'));
        }
        if self.braces()? || word.is_some() { Ok(true) } else { Err(self.cursor.unexpected("")) }
    }

    /// Reads up to the next operand. Returns false at the end of the query.
    fn after_operand(&mut self) -> Result<bool> {
        loop {
            if self.cursor.rest().starts_with(')') {
                self.close()?;
            } else if self.copy("[") {
                self.range()?;
            } else if self.copy("@") {
                self.at()?;
            } else if self.copy_keyword(&["offset"]) {
                let _signed = self.copy("-") || self.copy("+");
                self.duration("offset")?;
            } else if let Some(modifier) = self.at_keyword(&["anchored", "smoothed"]) {
                return Err(self.experimental(format!("modifier {modifier:?}")));
            } else if (self.level.is_call && self.copy(",")) || self.operator()? {
                return Ok(true);
            } else if !self.cursor.rest().is_empty() {
                return Err(self.cursor.unexpected(""));
            } else if self.outer_levels.is_empty() {
                return Ok(false);
            } else {
                return Err(self.error("unclosed left parenthesis"));
            }
        }
    }

    fn close(&mut self) -> Result<()> {
        let outer = self.outer_levels.pop().ok_or_else(|| self.error("unexpected right parenthesis ')'"))?;
        let inner = std::mem::replace(&mut self.level, outer);
        self.copy(")");
        self.level.deepest_inside = self.level.deepest_inside.max(inner.operators + inner.deepest_inside + 1);
        self.outline.enclosed.push((inner.outline_start..self.outline.text.len(), inner.query_start));
        self.check_depth()?;
        self.grouping(&["by", "without"]).map(drop)
    }

    fn operator(&mut self) -> Result<bool> {
        let comes = |symbol: &str| match self.cursor.word() {
            Some(word) => word.eq_ignore_ascii_case(symbol),
            None => self.cursor.rest().starts_with(symbol),
        };
        let Some(&(symbol, op)) = Operator::SYMBOLS.iter().find(|entry| comes(entry.0)) else {
            return Ok(false);
        };
        self.deepen()?;
        self.cursor.take(symbol.len());
        self.outline.operators.push(op);
        // The parser lacks the trim operators, which bind as comparisons do.
        self.emit(if op.is_trim() { "<" } else { symbol });
        if !op.is_trim() {
            self.copy_keyword(&["bool"]);
        }
        if self.grouping(&["on", "ignoring"])?
            && self.copy_keyword(&["group_left", "group_right"])
            && self.cursor.rest().starts_with('(')
        {
            self.labels()?;
        }
        if let Some(fill) = self.at_keyword(&["fill", "fill_left", "fill_right"])
            && Cursor::new(&self.cursor.rest()[fill.len()..]).eat("(")
        {
            return Err(self.experimental(format!("modifier {fill:?}")));
        }
        Ok(true)
    }

    fn grouping(&mut self, keywords: &[&'static str]) -> Result<bool> {
        if self.copy_keyword(keywords) { self.labels().map(|()| true) } else { Ok(false) }
    }

    fn labels(&mut self) -> Result<()> {
        self.cursor.expect("(", "grouping opts")?;
        let first = self.outline.labels.len();
        self.cursor.list(")", "grouping opts", |cursor| {
            let (start, name) = (cursor.offset, cursor.label_name("grouping opts")?);
            if name.is_empty() {
                return Err(Error::syntax(cursor.text, start, "invalid label name for grouping: \"\""));
            }
            self.outline.labels.push(name);
            Ok(())
        })?;
        if self.outline.labels.len() > MAX_OPERANDS {
            return Err(self.error(format!("query groups by more than {MAX_OPERANDS} labels")));
        }
        self.emit("(");
        (first..self.outline.labels.len()).for_each(|index| self.emit(format_args!("'{index}',")));
        self.emit(")");
        Ok(())
    }

    fn braces(&mut self) -> Result<bool> {
        if !self.cursor.eat("{") {
            return Ok(false);
        }
        let mut matchers = Vec::new();
        self.cursor.list("}", "label matching", |cursor| {
            let (start, matcher) = (cursor.offset, cursor.matcher()?);
            self.matcher_bytes += matcher.memory_bytes();
            matchers.push(matcher);
            if self.matcher_bytes > MAX_MATCHER_BYTES {
                return Err(Error::syntax(
                    cursor.text,
                    start,
                    "the query's regular expressions are too large",
                ));
            }
            Ok(())
        })?;
        self.emit(format_args!("{{i='{}'}}", { self.outline.braces.len() }));
        self.outline.braces.push(matchers);
        Ok(true)
    }

    fn number(&mut self) -> Result<bool> {
        let start = self.cursor.offset;
        let Some(number) = self.cursor.number()? else { return Ok(false) };
        self.outline.numbers.push((number, start));
        self.emit(self.outline.numbers.len());
        Ok(true)
    }

    fn duration(&mut self, place: &str) -> Result<()> {
        if self.number()? {
            Ok(())
        } else if self.cursor.rest().starts_with(['(', '-', '+'])
            || self.at_keyword(&["step", "range", "min_of", "max_of"]).is_some()
        {
            Err(self.experimental("arithmetic in durations"))
        } else {
            Err(self.cursor.unexpected(&format!(" in {place}, expected number or duration")))
        }
    }

    fn range(&mut self) -> Result<()> {
        const PLACE: &str = "subquery or range";
        self.deepen()?;
        self.duration(PLACE)?;
        if self.copy(":") && !self.cursor.rest().starts_with(']') {
            self.duration(PLACE)?;
        }
        if self.cursor.rest().starts_with(['+', '-', '*', '/', '%', '^']) {
            return Err(self.experimental("arithmetic in durations"));
        }
        self.emit("]");
        self.cursor.expect("]", PLACE)
    }

    fn at(&mut self) -> Result<()> {
        if self.copy_keyword(&["start", "end"]) {
            self.emit("()");
            return self.cursor.expect("(", "@").and_then(|()| self.cursor.expect(")", "@"));
        }
        let _signed = self.copy("-") || self.copy("+");
        if self.number()? { Ok(()) } else { Err(self.cursor.unexpected(" in @, expected timestamp")) }
    }
}
