//! One connection's session. The connection is what identifies it: the ids that calls carry grant nothing.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use annal_model::{PathPattern, TimeRange};
use annal_sql::{Call, Code, Effect, Error, Outcome, Result, Rows, Shape, Statement, Written};
use annal_wire::refusals::abridged;
use jiff::tz::{Offset, TimeZone};
use thrift::ApplicationErrorKind;
use thrift::protocol::{TMessageIdentifier, TMessageType};

use crate::methods::{Method, Work};
use crate::thrift::Value::{self, Bool, I32, I64, List, Struct};
use crate::thrift::{Encoding, Message, read_header};
use crate::{Host, Lease, blocks, inserts, schema};

const SUCCESS: i32 = 200;
const NEED_RETRY: i16 = 5;
const PROTOCOL_V3: i32 = 2;
const DEFAULT_FETCH_ROWS: usize = 5000;
/// Scripts often leave a result half read, so one more closes the one that was used longest ago.
const MAX_OPEN_QUERIES: usize = 32;
/// An open query keeps replaced files on the disk.
const QUERY_IDLE_TIME: Duration = Duration::from_secs(300);

/// What a client has set up.
#[derive(Default)]
pub struct Session {
    /// With its name. Set while the session is open.
    zone: Option<(String, TimeZone)>,
    /// The one used longest ago comes first.
    queries: VecDeque<Query>,
    last_id: i64,
}

struct Query {
    id: i64,
    rows: Box<Rows>,
    expires: Instant,
    _memory: Lease,
}

/// A frame that has arrived, without its length.
pub struct Request {
    message: Vec<u8>,
    header: TMessageIdentifier,
    method: Option<(&'static str, Method)>,
}

/// The answer to a request.
pub struct Reply {
    /// What to send.
    pub frame: Vec<u8>,
    /// What was stored and refused.
    pub written: Written,
    /// What the frame reports, if that is not success.
    pub error: Option<Error>,
}

type Fields = Vec<(i16, Value)>;

impl Request {
    /// Reads only as far as the method's name. After an error, no reply is possible.
    pub fn new(message: Vec<u8>) -> Result<Self> {
        let header = read_header(&message)?;
        Ok(Self { method: Method::named(&header.name), header, message })
    }

    /// The method's name, or `other` if it is unknown.
    pub fn name(&self) -> &'static str {
        self.method.map_or("other", |method| method.0)
    }

    /// What it costs.
    pub fn work(&self) -> Work {
        self.method.map_or(Work::Light, |method| method.1.work())
    }

    /// Answers it with an error.
    pub fn refuse(&self, error: Error) -> Reply {
        self.reply(Err(error), Written::default(), &[])
    }

    /// `result` has the fields beside the status. Warnings become the message of a success.
    fn reply(&self, result: Result<Fields>, written: Written, warnings: &[String]) -> Reply {
        use Method::*;
        let (fields, error) = result.map_or_else(|error| (Vec::new(), Some(error)), |fields| (fields, None));
        let message = error.as_ref().map(|error| Value::from(&*error.message));
        let code = I32(error.as_ref().map_or(SUCCESS, |error| error.code.number()));
        let said =
            message.clone().or_else(|| (!warnings.is_empty()).then(|| warnings.join("; ").as_str().into()));
        let mut status = Vec::from_iter([(1, code)].into_iter().chain(said.map(|it| (2, it))));
        // The Java client repeats a call by this field, whatever the code.
        let is_passing =
            error.as_ref().is_some_and(|it| matches!(it.code, Code::Overloaded | Code::Unavailable));
        status.extend(is_passing.then_some((NEED_RETRY, Bool(true))));
        let status = Struct(status);
        // A reply must have its required fields even if it reports an error.
        let with = |mut required: Fields| {
            required.retain(|(id, _)| fields.iter().all(|field| field.0 != *id));
            required.push((1, status.clone()));
            required
        };
        let result = match self.method.map(|method| method.1) {
            Some(OpenSession) => Some(with(vec![(2, I32(PROTOCOL_V3))])),
            Some(GetTimeZone) => Some(with(vec![(2, "".into())])),
            Some(Execute(_) | RawQuery | LastQuery) => Some(with(vec![])),
            Some(Fetch) => Some(with(vec![(2, Bool(false)), (3, Bool(true))])),
            Some(Template { is_query: true }) => Some(with(vec![(2, I32(0))])),
            _ => None,
        };
        let (message_type, body) = match (result, self.method.map(|method| method.1), message) {
            (Some(result), ..) => {
                (TMessageType::Reply, vec![(0, Struct(result.into_iter().chain(fields).collect()))])
            }
            (_, None | Some(RequestStatementId), Some(message)) => (
                TMessageType::Exception,
                vec![(1, message), (2, I32(ApplicationErrorKind::UnknownMethod as i32))],
            ),
            (_, Some(RequestStatementId), _) => (TMessageType::Reply, fields),
            _ => (TMessageType::Reply, vec![(0, status)]),
        };
        let message = Message {
            header: TMessageIdentifier { message_type, ..self.header.clone() },
            body: Struct(body),
        };
        Reply { frame: message.to_frame(Encoding::of(&self.message)), written, error }
    }
}

impl Session {
    /// Whether a client has shown its password, and not closed the session since.
    pub fn is_open(&self) -> bool {
        self.zone.is_some()
    }

    /// Closes the queries that have been left alone for too long, and tells when the next will have been.
    pub fn expire_queries(&mut self) -> Option<Instant> {
        self.queries.retain(|query| query.expires > Instant::now());
        self.queries.front().map(|query| query.expires)
    }

    /// How much its open queries have leased.
    pub fn memory_bytes(&self) -> usize {
        self.queries.iter().map(|query| query.rows.memory_bytes).sum()
    }

    /// Closes them.
    pub fn close_queries(&mut self) {
        self.queries.clear();
    }

    /// Carries out a request. It blocks unless that is [`Work::Light`].
    pub fn answer(&mut self, request: &Request, host: &dyn Host) -> Reply {
        let mut written = Written::default();
        let result =
            self.run(request, host, &mut written).and_then(|fields| written.check().map(|()| fields));
        request.reply(result, written, host.warnings())
    }

    fn run(&mut self, request: &Request, host: &dyn Host, written: &mut Written) -> Result<Fields> {
        let unsupported = || {
            Code::Unsupported.because(format!("the call {} is not supported", abridged(&request.header.name)))
        };
        let (name, method) = request.method.ok_or_else(unsupported)?;
        let (arguments, call) = (Message::read(&request.message)?.body, |effect| host.call(effect, &name));
        let deleting = |patterns: &[PathPattern], when: &str| {
            let patterns: Vec<_> = patterns.iter().map(PathPattern::to_string).collect();
            host.call(Effect::Delete, &format_args!("{name} {}{when}", patterns.join(", ")))
        };
        let body = arguments.field(1)?;
        let (zone_name, zone) = match (method, &self.zone) {
            (Method::OpenSession, _) => return self.open(body, host),
            (_, Some(zone)) => zone,
            (_, None) => return Err(Code::NoSession.because("open a session first")),
        };
        match method {
            Method::OpenSession | Method::Template { .. } => return Err(unsupported()),
            Method::CloseSession => *self = Self::default(),
            Method::RequestStatementId => return Ok(vec![(0, I64(self.new_id()))]),
            Method::GetTimeZone => return Ok(vec![(2, zone_name.as_str().into())]),
            Method::SetTimeZone => self.zone = Some(named_zone(body.text(2)?)?),
            Method::Execute(_) => {
                let statement = Statement::parse(body.text(2)?, zone.clone())?;
                let call = within_timeout(host.call(statement.effect(), &body.text(2)?)?, body.optional(5))?;
                match call.execute(statement)? {
                    Outcome::Rows(rows) => return self.begin(rows, host, &call, body.optional(4)),
                    Outcome::Written(outcome) => *written = outcome,
                }
            }
            Method::RawQuery | Method::LastQuery => {
                let (call, is_last) = (call(Effect::Read)?, matches!(method, Method::LastQuery));
                let last = if is_last { i64::MAX } else { body.integer(5)?.saturating_sub(1) };
                let rows = call.read(&schema::patterns(body.list(2)?)?, [body.integer(4)?, last], is_last)?;
                return self.begin(Box::new(rows), host, &call, body.optional(3));
            }
            Method::Fetch => return self.fetch(body, within_timeout(call(Effect::Read)?, body.optional(6))?),
            Method::CloseOperation => {
                let id = body.optional(2).map(Value::as_integer).transpose()?;
                self.queries.retain(|query| Some(query.id) != id);
            }
            Method::Insert(form) => {
                let (store, (insert, _memory)) =
                    (call(Effect::Write)?.store, inserts::decode(form, body, host)?);
                *written = insert.write(store)?;
            }
            Method::TestInsert(form) => _ = inserts::decode(form, body, host)?,
            Method::SetStorageGroup => call(Effect::Write)?.create_database(&arguments.text(2)?.parse()?)?,
            Method::DeleteStorageGroups => {
                let patterns = schema::patterns(arguments.list(2)?)?;
                deleting(&patterns, "")?.drop_databases(&patterns)?;
            }
            Method::CreateTimeseries => call(Effect::Write)?.create_series(&schema::one(body)?)?,
            Method::CreateAlignedTimeseries => call(Effect::Write)?.create_series(&schema::aligned(body)?)?,
            Method::CreateMultiTimeseries => call(Effect::Write)?.create_series(&schema::several(body)?)?,
            Method::DeleteTimeseries => {
                let patterns = schema::patterns(arguments.list(2)?)?;
                deleting(&patterns, "")?.drop_series(patterns)?;
            }
            Method::DeleteData => {
                let (patterns, first, last) =
                    (schema::patterns(body.list(2)?)?, body.integer(3)?, body.integer(4)?);
                let call = deleting(&patterns, &format!(" from {first} ms to {last} ms"))?;
                call.delete(patterns, TimeRange::from_millis(first, last))?;
            }
        }
        Ok(Vec::new())
    }

    fn new_id(&mut self) -> i64 {
        self.last_id += 1;
        self.last_id
    }

    fn open(&mut self, request: &Value, host: &dyn Host) -> Result<Fields> {
        *self = Self::default();
        if !host.admits(request.optional(4).map_or(Ok(&[][..]), Value::as_bytes)?) {
            return Err(Code::WrongPassword.because("the password must be one of this server's tokens"));
        }
        for setting in request.optional(5).map(Value::as_pairs).transpose()?.into_iter().flatten() {
            if matches!(setting?, ("sql_dialect", dialect) if !dialect.eq_ignore_ascii_case("tree")) {
                return Err(Code::Unsupported.because("the table model is not supported; use a tree session"));
            }
        }
        let name = request.optional(2).map(Value::as_text).transpose()?.filter(|name| !name.is_empty());
        let own = || (TimeZone::system().iana_name().unwrap_or("UTC").to_owned(), TimeZone::system());
        self.zone = Some(name.map_or_else(|| Ok(own()), named_zone)?);
        Ok(vec![(3, I64(self.new_id())), (4, Value::Map(vec![("timestamp_precision".into(), "ms".into())]))])
    }

    fn begin(
        &mut self,
        rows: Box<Rows>,
        host: &dyn Host,
        call: &Call<'_>,
        fetch_size: Option<&Value>,
    ) -> Result<Fields> {
        if self.queries.len() == MAX_OPEN_QUERIES {
            self.queries.pop_front();
        }
        let (id, headings) = (self.new_id(), || rows.headings.iter());
        let places = headings().zip(0..).map(|(heading, place)| (heading.name.as_str().into(), I32(place)));
        let mut fields = vec![
            (2, I64(id)),
            (3, List(headings().map(|heading| heading.name.as_str().into()).collect())),
            (5, Bool(rows.shape != Shape::Timed)),
            (6, List(headings().map(|heading| heading.data_type.name().into()).collect())),
        ];
        // An empty map would be written with the wrong type of values.
        fields.extend((!rows.headings.is_empty()).then(|| (9, Value::Map(places.collect()))));
        let query = Query { id, _memory: host.lease(rows.memory_bytes)?, rows, expires: Instant::now() };
        let (blocks, has_more) = self.page(query, call, fetch_size)?;
        fields.extend([(13, List(blocks)), (14, Bool(has_more))]);
        Ok(fields)
    }

    fn fetch(&mut self, request: &Value, call: Call<'_>) -> Result<Fields> {
        let id = request.integer(4)?;
        let query =
            self.queries.iter().position(|query| query.id == id).and_then(|place| self.queries.remove(place));
        let query = query.ok_or_else(|| {
            Code::TimedOut.because(format!(
                "query {id} is closed: it ended or failed, was left alone for {} seconds, or gave way to \
                 {MAX_OPEN_QUERIES} newer ones or for lack of memory",
                QUERY_IDLE_TIME.as_secs()
            ))
        })?;
        let (blocks, has_more) = self.page(query, &call, request.optional(3))?;
        Ok(vec![(2, Bool(!blocks.is_empty())), (6, List(blocks)), (7, Bool(has_more))])
    }

    /// Keeps the query only if it has more.
    fn page(
        &mut self,
        mut query: Query,
        call: &Call<'_>,
        fetch_size: Option<&Value>,
    ) -> Result<(Vec<Value>, bool)> {
        let rows = positive(fetch_size)?.map_or(DEFAULT_FETCH_ROWS, |rows| rows as usize);
        let page = query.rows.next_page(call, rows)?;
        let block = (!page.is_empty()).then(|| Value::Bytes(blocks::encode(&page, &query.rows.headings)));
        let has_more = !query.rows.is_done();
        self.queries.extend(has_more.then(|| Query { expires: Instant::now() + QUERY_IDLE_TIME, ..query }));
        Ok((Vec::from_iter(block), has_more))
    }
}

/// Clients send 0 or less for the default.
fn positive(field: Option<&Value>) -> Result<Option<u32>> {
    let number = field.map(Value::as_integer).transpose()?;
    Ok(number.filter(|&number| number > 0).map(|number| number.try_into().unwrap_or(u32::MAX)))
}

fn within_timeout<'a>(call: Call<'a>, millis: Option<&Value>) -> Result<Call<'a>> {
    let asked = positive(millis)?.map(|millis| Instant::now() + Duration::from_millis(millis.into()));
    Ok(Call { deadline: asked.map_or(call.deadline, |asked| asked.min(call.deadline)), ..call })
}

/// Takes Java's names: those of IANA, and offsets such as `Z`, `+08:00`, `UTC+8` and `GMT-0330`.
fn named_zone(name: &str) -> Result<(String, TimeZone)> {
    let offset = || {
        let signed = ["UTC", "GMT", "UT", ""].iter().find_map(|prefix| name.strip_prefix(prefix))?;
        let (sign, digits) = signed.split_at_checked(1)?;
        let (hours, minutes) = digits.split_once(':').or(digits.split_at_checked(2)).unwrap_or((digits, ""));
        let minutes = if minutes.is_empty() { 0 } else { minutes.parse::<u8>().ok()? };
        let seconds = 60 * (60 * i32::from(hours.parse::<u8>().ok()?) + i32::from(minutes));
        let sign = [("+", 1), ("-", -1)].into_iter().find(|it| it.0 == sign)?.1;
        Offset::from_seconds(sign * seconds).ok()
    };
    let zone = match if name == "Z" { Some(Offset::UTC) } else { offset() } {
        Some(offset) => TimeZone::fixed(offset),
        None => annal_historian::time_zone(name).map_err(|error| Code::Malformed.because(abridged(error)))?,
    };
    Ok((name.to_owned(), zone))
}
