//! Sends an import's samples to a server.

use annal_import::{LineContext, Sink, SinkError};
use annal_model::Samples;
use annal_wire::columns::{ROUTE, Series, Writer};
use anyhow::{Result, bail};
use parking_lot::Mutex;
use ureq::http::StatusCode;

use crate::bulk;
use crate::client::{Connection, Refused, Session};

/// A reply names at most so many of the lines that it refuses.
const NAMED_LINES: usize = 100;
const SHOWN_REFUSALS: usize = 5;

pub struct ServerSink {
    pub session: Session,

    /// The number of requests that were refused in part, and the first replies.
    refusals: Mutex<(u64, Vec<String>)>,
}

impl ServerSink {
    /// Fails at once if the server cannot be written to, before any file is read.
    pub fn open(connection: &Connection) -> Result<Self> {
        let session = connection.open()?;
        match session.run(session.request("POST", ROUTE), annal_wire::columns::EMPTY_REQUEST) {
            Err(error) if refused_as(&error, StatusCode::SERVICE_UNAVAILABLE).is_none() => return Err(error),
            _ => {}
        }

        Ok(Self { session, refusals: Mutex::default() })
    }

    /// Fails if the server refused any samples.
    pub fn finish(self) -> Result<()> {
        match self.refusals.into_inner() {
            (0, _) => Ok(()),
            (count, first) => bail!(
                "the server refused samples in {count} of the requests, and stored the rest:\n{}",
                first.join("\n")
            ),
        }
    }

    fn note(&self, refused: &Refused) {
        let (count, first) = &mut *self.refusals.lock();
        *count += 1;
        first.extend((first.len() < SHOWN_REFUSALS).then(|| refused.to_string()));
    }
}

fn refused_as(error: &anyhow::Error, status: StatusCode) -> Option<&Refused> {
    error.downcast_ref::<Refused>().filter(|refused| refused.status == status)
}

impl Sink for ServerSink {
    fn write_columns(&self, columns: &[(&Series, &Samples)]) -> Result<(), SinkError> {
        let mut writer = Writer::new(|body: &[u8]| {
            bulk::post(&self.session, ROUTE, body).or_else(|error| {
                let partly = refused_as(&error, StatusCode::BAD_REQUEST)
                    .filter(|it| it.to_string().contains("the rest is stored"));
                partly.map(|refused| self.note(refused)).ok_or(error)
            })
        });
        columns.iter().try_for_each(|(series, samples)| writer.add(series, samples))?;
        Ok(writer.flush()?)
    }

    fn write_lines(&self, lines: &[&str], context: &LineContext) -> Result<Vec<(usize, String)>, SinkError> {
        let parameters =
            [("precision", context.unit.symbol()), ("db", &context.database), ("rp", &context.policy)];
        let path = format!(
            "/api/v3/write_lp?{}",
            form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish()
        );
        let (mut causes, mut start) = (Vec::new(), 0);
        while let Err(error) = bulk::post(&self.session, &path, lines[start..].join("\n").as_bytes()) {
            let refused = refused_as(&error, StatusCode::BAD_REQUEST);
            let Some((refused, named)) = refused.and_then(|it| Some((it, it.reply["data"].as_array()?)))
            else {
                return Err(error.into());
            };
            self.note(refused);
            // The server counts the line ends inside text too.
            let numbers = lines[start..].iter().scan(1, |next, line| {
                Some(std::mem::replace(next, *next + 1 + line.matches('\n').count() as u64))
            });
            let numbers: Vec<_> = numbers.collect();
            causes.extend(named.iter().filter_map(|line| {
                let index = numbers.binary_search(&line["line_number"].as_u64()?).ok()?;
                Some((start + index, line["error_message"].as_str()?.to_owned()))
            }));
            match causes.last() {
                Some(&(last, _)) if named.len() >= NAMED_LINES && last >= start => start = last + 1,
                _ => break,
            }
        }
        Ok(causes)
    }
}
