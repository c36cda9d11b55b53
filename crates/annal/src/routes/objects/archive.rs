//! The objects of a time range as one streamed tar: for each, its description and then its bytes.
//!
//! Objects are listed a page at a time, so a long download holds only the files of its current page.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::sync::Arc;

use annal_historian::Raw;
use annal_model::{Condition, PathPattern, Sample, TimeRange, Timestamp, Value};
use annal_store::{Direction, Point, Scope, Store, Timeline};
use annal_wire::json::put_text;
use annal_wire::objects::{DESCRIPTION_SUFFIX, file_name, file_stem, folder_name, put_json};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;

use super::path_in;
use super::pieces::{self, PIECE_BYTES, Source, Unsent};
use crate::routes::asked::Asked;
use crate::routes::prometheus::parameters::Parameters;
use crate::server::Server;
use crate::server::error::ApiError;

const PAGE_OBJECTS: usize = 256;
const BLOCK_BYTES: usize = 512;
const HEADERS: [(&str, &str); 3] = [
    ("content-type", "application/x-tar"),
    ("content-disposition", "attachment; filename=\"objects.tar\""),
    ("x-content-type-options", "nosniff"),
];

struct Archive {
    range: TimeRange,
    condition: Option<Condition>,
    /// The first is being sent.
    series: VecDeque<Point>,
    /// The part of the range that has yet to be listed for that series.
    unlisted: TimeRange,
    page: VecDeque<Sample>,
    timeline: Timeline,
    unsent: Option<Unsent>,
    is_done: bool,
}

pub async fn reply(server: Arc<Server>, parameters: Parameters, is_head: bool) -> Result<Response, ApiError> {
    let mut asked = Asked::new(&parameters);
    asked.choice("format", &[("tar", ())])?;
    let pattern: PathPattern = path_in(&parameters.uri)?.expect("the route has a path");
    let ([start, end], condition) = (asked.bounds()?, asked.optional("where")?);
    asked.finish()?;
    let range = Raw::between(start, end).range();
    let ((), body) = pieces::begin(server, move |store| {
        let _names = store.steady_names();
        let (series, timeline) = (store.points(&Scope::Paths(vec![pattern]))?.into(), store.timeline());
        let (page, unsent) = (VecDeque::new(), None);
        Ok((
            (),
            Some(Archive {
                range,
                condition,
                series,
                unlisted: range,
                page,
                timeline,
                unsent,
                is_done: is_head,
            }),
        ))
    })
    .await?;
    Ok((HEADERS, body).into_response())
}

impl Source for Archive {
    fn is_done(&self) -> bool {
        self.is_done
    }

    fn next_piece(&mut self, store: &Store) -> Result<Bytes, ApiError> {
        let mut piece = Vec::new();
        while piece.len() < PIECE_BYTES / 4 && !self.is_done {
            match &mut self.unsent {
                Some(unsent) if unsent.is_done() => {
                    pad(&mut piece, unsent.body.size_bytes());
                    self.unsent = None;
                }
                // A large object's bytes go out as they were read, with no copy.
                Some(unsent) if unsent.range.end - unsent.range.start >= PIECE_BYTES as u64 / 2 => {
                    return if piece.is_empty() { unsent.next_piece(store) } else { Ok(piece.into()) };
                }
                Some(unsent) => piece.extend_from_slice(&unsent.next_piece(store)?),
                None if let Some(sample) = self.page.pop_front() => self.begin_object(&sample, &mut piece)?,
                None if self.series.is_empty() => {
                    piece.extend_from_slice(&[0; 2 * BLOCK_BYTES]);
                    self.is_done = true;
                }
                None if self.unlisted.is_empty() => {
                    self.series.pop_front();
                    self.unlisted = self.range;
                }
                None => self.list_page(store)?,
            }
        }
        Ok(piece.into())
    }
}

impl Archive {
    fn list_page(&mut self, store: &Store) -> Result<(), ApiError> {
        self.timeline = store.timeline_after(&self.timeline);
        let page = &mut self.page;
        self.timeline.reader().scan_objects(
            self.series[0].id,
            self.unlisted,
            Direction::Forward,
            |objects| {
                let rows = match &self.condition {
                    Some(condition) => condition.rows(objects.len(), |name| objects.attribute(name))?,
                    None => (0..objects.len()).collect(),
                };
                for row in rows.into_iter().take(PAGE_OBJECTS - page.len()) {
                    page.push_back(objects.sample(row)?);
                }
                Ok::<_, ApiError>(if page.len() < PAGE_OBJECTS {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                })
            },
        )?;
        let next = page.get(PAGE_OBJECTS - 1).and_then(|last| last.time.0.checked_add(1));
        self.unlisted =
            next.map_or(TimeRange::EMPTY, |next| TimeRange { first: Timestamp(next), ..self.range });
        Ok(())
    }

    fn begin_object(&mut self, sample: &Sample, piece: &mut Vec<u8>) -> Result<(), ApiError> {
        let Sample { time, quality, value: Value::Object(ref object) } = *sample else {
            unreachable!("only objects are listed")
        };
        let (series, body) = (&self.series[0].path, self.timeline.open(object)?);
        let mut description = br#"{"path":"#.to_vec();
        put_text(&mut description, series.as_str());
        write!(description, r#","t":"{time}","q":"{quality}","v":"#)?;
        put_json(&mut description, object, series, time);
        description.extend_from_slice(b"}\n");

        let (folder, length) = (folder_name(series), description.len() as u64);
        put_header(piece, &format!("{folder}/{}{DESCRIPTION_SUFFIX}", file_stem(time)), time, length);
        piece.append(&mut description);
        pad(piece, length);
        put_header(
            piece,
            &format!("{folder}/{}", file_name(time, &object.content_type)),
            time,
            body.size_bytes(),
        );
        self.unsent = Some(Unsent { range: 0..body.size_bytes(), body });
        Ok(())
    }
}

/// Appends the header of a file, and before it the entry that a long name needs.
fn put_header(piece: &mut Vec<u8>, name: &str, time: Timestamp, size_bytes: u64) {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::Regular);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(time.millis().max(0) as u64 / 1000);
    header.set_size(size_bytes);
    let mut builder = tar::Builder::new(Vec::new());
    builder.append_data(&mut header, name, io::empty()).expect("the name is relative, and has no NUL");
    piece.extend_from_slice(builder.get_ref());
}

fn pad(piece: &mut Vec<u8>, size_bytes: u64) {
    piece.resize(piece.len() + size_bytes.wrapping_neg() as usize % BLOCK_BYTES, 0);
}
