//! Writes an expression as Prometheus's `format_query` does.

use annal_model::Matcher;

use super::ast::{Aggregate, At, Binary, Cardinality, Expr, Kind, Select, Shift};
use super::literal::{format_duration, format_float, format_name, quote};

const LINE_BYTES: usize = 100;

/// An expression that is too long for a line is split around its children.
pub fn pretty(expr: &Expr) -> String {
    let mut out = String::new();
    Layout::of(expr).write(Some(0), &mut out);
    out
}

struct Layout {
    pieces: Vec<Piece>,
    bytes: usize,
}

enum Piece {
    Text(String),
    /// This text on one line; otherwise a new line that is so many levels further in.
    Break(&'static str, usize),
    /// Nothing on one line; otherwise one level further in.
    Indent,
    Child(Layout, usize),
}

impl Layout {
    fn of(expr: &Expr) -> Self {
        let mut children = Vec::new();
        for child in expr.children() {
            children.push(Self::of(child));
        }
        let pieces = pieces(&expr.kind, children);
        let bytes = pieces.iter().map(|piece| match piece {
            Piece::Text(text) => text.len(),
            Piece::Break(text, _) => text.len(),
            Piece::Indent => 0,
            Piece::Child(child, _) => child.bytes,
        });
        Self { bytes: bytes.sum(), pieces }
    }

    /// `level` is `None` inside what is already on one line.
    fn write(&self, level: Option<usize>, out: &mut String) {
        let level = level.filter(|_| self.bytes > LINE_BYTES);
        for piece in &self.pieces {
            match (piece, level) {
                (Piece::Text(text), _) => out.push_str(text),
                (Piece::Break(text, _), None) => out.push_str(text),
                (Piece::Break(_, deeper), Some(level)) => out.extend(["\n", &"  ".repeat(level + deeper)]),
                (Piece::Indent, _) => out.push_str(level.map_or("", |_| "  ")),
                (Piece::Child(child, deeper), _) => child.write(level.map(|level| level + deeper), out),
            }
        }
    }
}

fn pieces(kind: &Kind, children: Vec<Layout>) -> Vec<Piece> {
    use Piece::{Break, Child, Indent, Text};
    let mut children = children.into_iter();
    let mut child = |deeper| Child(children.next().expect("it has this child"), deeper);
    let opening = match kind {
        Kind::Number(number) if number.is_duration => {
            return vec![Text(format_duration((number.value * 1000.0).round() as i64))];
        }
        Kind::Number(number) => return vec![Text(format_float(number.value))],
        Kind::Text(text) => return vec![Text(quote(text))],
        Kind::Instant(select) => return vec![Text(selector(select) + &shift(select.shift))],
        Kind::Range(select, range) => {
            return vec![Text(format!(
                "{}[{}]{}",
                selector(select),
                format_duration(*range),
                shift(select.shift)
            ))];
        }
        Kind::Subquery(it) => {
            let (range, step) = (format_duration(it.range), it.step.map(format_duration).unwrap_or_default());
            return vec![child(0), Text(format!("[{range}:{step}]{}", shift(it.shift)))];
        }
        Kind::Negate(_) => return vec![Text("-".into()), child(0)],
        Kind::Binary(binary) => {
            return vec![Indent, child(1), Break(" ", 0), Text(operator(binary)), Break(" ", 1), child(1)];
        }
        Kind::Paren(_) => String::new(),
        Kind::Aggregate(aggregate) => aggregation(aggregate),
        Kind::Call(name, _) => (*name).to_owned(),
    };
    let mut pieces = vec![Text(opening + "(")];
    for (index, argument) in children.enumerate() {
        let (comma, space) = if index == 0 { ("", "") } else { (",", " ") };
        pieces.extend([Text(comma.into()), Break(space, 1), Child(argument, 1)]);
    }
    pieces.extend([Break("", 0), Text(")".into())]);
    pieces
}

fn selector(select: &Select) -> String {
    let metric = select.metric.clone().unwrap_or_default();
    if select.in_braces().is_empty() { metric } else { metric + &format_selector(select.in_braces()) }
}

/// Matchers in braces, as any server with PromQL reads them.
pub fn format_selector<'a>(matchers: impl IntoIterator<Item = &'a Matcher>) -> String {
    let spell = |it: &Matcher| format!("{}{}{}", format_name(it.name()), it.op(), quote(it.value()));
    let mut spelled: Vec<_> = matchers.into_iter().map(spell).collect();
    spelled.sort();
    format!("{{{}}}", spelled.join(","))
}

fn shift(Shift { at, offset }: Shift) -> String {
    let at = match at {
        None => String::new(),
        Some(At::Start) => " @ start()".into(),
        Some(At::End) => " @ end()".into(),
        Some(At::Time(millis)) => format!(" @ {:.3}", millis as f64 / 1000.0),
    };
    if offset == 0 { at } else { format!("{at} offset {}", format_duration(offset)) }
}

fn names(names: &[String]) -> String {
    names.iter().map(|name| format_name(name)).collect::<Vec<_>>().join(", ")
}

fn aggregation(Aggregate { name, grouping, .. }: &Aggregate) -> String {
    match (grouping.keeps, names(&grouping.names)) {
        (true, names) if names.is_empty() => name.clone(),
        (true, names) => format!("{name} by ({names}) "),
        (false, names) => format!("{name} without ({names}) "),
    }
}

fn operator(Binary { op, returns_bool, matching, cardinality, .. }: &Binary) -> String {
    let group = match cardinality {
        Cardinality::OneToOne => String::new(),
        Cardinality::ManyToOne(copied) => format!(" group_left ({})", names(copied)),
        Cardinality::OneToMany(copied) => format!(" group_right ({})", names(copied)),
    };
    let matching = match (matching.keeps, names(&matching.names)) {
        (true, names) => format!(" on ({names})"),
        (false, names) if names.is_empty() && group.is_empty() => String::new(),
        (false, names) => format!(" ignoring ({names})"),
    };
    format!("{}{}{matching}{group}", op.symbol(), if *returns_bool { " bool" } else { "" })
}
