//! Changes the labels of rows: `label_replace`, `label_join`, and dropping a name early.

use annal_model::{METRIC_NAME, Regex};

use crate::column::Steps;
use crate::error::{Error, Result};
use crate::eval::Scope;
use crate::groups::Claims;
use crate::labels;
use crate::stream::Stream;
use crate::syntax::ast::{Expr, Kind};
use crate::syntax::literal::quote;

/// Nested calls can multiply a value's length.
const MAX_VALUE_BYTES: usize = 1 << 20;

/// The text of a string argument. Unless it is UTF-8 and passes `valid`, it is refused as `what`.
fn argument<'a>(expr: &'a Expr, what: &str, valid: fn(&str) -> bool) -> Result<&'a str> {
    let Kind::Text(bytes) = &expr.without_parens().kind else { unreachable!("{expr:?} is no string") };
    let text = str::from_utf8(bytes).ok().filter(|text| valid(text));
    text.ok_or_else(|| Error::Execution(format!("invalid {what} {}", quote(bytes))))
}

pub fn label_name<'a>(expr: &'a Expr, what: &str) -> Result<&'a str> {
    argument(expr, what, |name| !name.is_empty())
}

/// Whether a call makes a label of the metric's name.
pub fn reads_name(function: &str, arguments: &[Expr]) -> bool {
    let sources = match function {
        "label_replace" => &arguments[3..4],
        "label_join" => &arguments[3..],
        _ => &[],
    };
    sources.iter().any(|source| label_name(source, "name").is_ok_and(labels::is_identity))
}

fn check_length(bytes: usize) -> Result<()> {
    if bytes > MAX_VALUE_BYTES {
        return Err(Error::Execution(format!(
            "a new label's value could be longer than {MAX_VALUE_BYTES} bytes"
        )));
    }
    Ok(())
}

impl<'q> Scope<'q> {
    #[inline(never)]
    pub fn label_replace(self, stream: Stream<'q>, arguments: &'q [Expr]) -> Result<Stream<'q>> {
        let text = |index: usize| argument(&arguments[index], "string in label_replace():", |_| true);
        let target = label_name(&arguments[1], "destination label name in label_replace():")?;
        let (template, source, pattern) = (text(2)?, text(3)?, text(4)?);
        let regex = Regex::new(pattern).map_err(|_| {
            Error::Execution(format!("invalid regular expression in label_replace(): {pattern}"))
        })?;
        let (references, mut charge) = (template.matches('$').count(), self.context.account.charge());
        charge.add(regex.memory_bytes())?;
        let mut stream = self.relabel(stream, target, move |labels| {
            let value = labels::get(labels, source);
            check_length(template.len() + references * value.len())?;
            Ok(regex.replace(value, template))
        });
        stream.hold(charge);
        Ok(stream)
    }

    #[inline(never)]
    pub fn label_join(self, stream: Stream<'q>, arguments: &'q [Expr]) -> Result<Stream<'q>> {
        let target = label_name(&arguments[1], "destination label name in label_join():")?;
        let separator = argument(&arguments[2], "string in label_join():", |_| true)?;
        let sources =
            arguments[3..].iter().map(|name| label_name(name, "source label name in label_join():"));
        let sources = sources.collect::<Result<Vec<_>>>()?;
        Ok(self.relabel(stream, target, move |labels| {
            let values: Vec<_> = sources.iter().map(|name| labels::get(labels, name)).collect();
            check_length(values.iter().map(|value| value.len() + separator.len()).sum())?;
            Ok(Some(values.join(separator)))
        }))
    }

    fn relabel(
        self,
        mut stream: Stream<'q>,
        target: &'q str,
        new_value: impl Fn(&str) -> Result<Option<String>> + Send + Sync + 'q,
    ) -> Stream<'q> {
        let claims = Claims::new(self.context);
        stream.fragmented = true;
        stream.work_each += 500;
        stream.then(0, move |row, scratch| {
            if let Some(value) = new_value(&row.labels)? {
                labels::with(&row.labels, target, &value, &mut scratch.text);
                std::mem::swap(&mut row.labels, &mut scratch.text);
                row.drops_name &= target != METRIC_NAME;
            }
            claims.claim(Claims::key(row), Steps::of(&row.column), || Error::same_labels(&row.labels))
        })
    }

    /// Drops now the names that the answer would lack, if an operator is about to use one among `used`.
    pub fn settle_names(self, mut stream: Stream<'q>, used: &[String]) -> Stream<'q> {
        if !used.iter().any(|name| labels::is_identity(name)) {
            return stream;
        }
        let claims = Claims::new(self.context);
        stream.fragmented = true;
        stream.then(0, move |row, scratch| {
            if !std::mem::take(&mut row.drops_name) {
                return Ok(());
            }
            labels::drop_identity(&mut row.labels, &mut scratch.text);
            claims.claim(Claims::key(row), Steps::of(&row.column), || Error::same_labels(&row.labels))
        })
    }
}
