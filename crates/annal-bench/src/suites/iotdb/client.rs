//! As much of a client of IoTDB's sessions as the suite needs.

use std::io::{Read, Write};
use std::net::TcpStream;

use annal_iotdb::thrift::Value::{self, Bool, I32, I64, List, Struct};
use annal_iotdb::thrift::{Encoding, Message};
use annal_sql::DataType;
use anyhow::{Context, Result, ensure};

const SUCCESS: i64 = 200;
/// As in IoTDB's clients.
const FETCH_ROWS: i32 = 5000;

pub struct Session {
    stream: TcpStream,
    reply: Vec<u8>,
}

/// Columns without nulls.
pub struct Tablet<'a> {
    pub device: &'a str,
    pub columns: &'a [(String, DataType)],
    pub times: Vec<u8>,
    pub values: Vec<u8>,
}

impl Tablet<'_> {
    pub fn fields(self) -> Vec<(i16, Value)> {
        let Self { device, columns, times, values } = self;
        let names = List(columns.iter().map(|column| column.0.as_str().into()).collect());
        let (types, rows) =
            (List(columns.iter().map(|column| I32(column.1 as i32)).collect()), times.len() / 8);
        let (values, times) = (Value::Bytes(values), Value::Bytes(times));
        (1..).zip([I64(0), device.into(), names, values, times, types, I32(rows as i32)]).collect()
    }
}

pub fn frame(method: &str, request: Vec<(i16, Value)>) -> Vec<u8> {
    Message::call(method, Struct(vec![(1, Struct(request))])).to_frame(Encoding::Binary)
}

fn status(result: &Value) -> &Value {
    if let Some(status @ Struct(_)) = result.optional(1) { status } else { result }
}

impl Session {
    pub fn open(address: &str) -> Result<Self> {
        let mut session = Self { stream: TcpStream::connect(address)?, reply: Vec::new() };
        session.stream.set_nodelay(true)?;
        session.call("openSession", vec![(1, I32(2)), (2, "UTC".into()), (3, "root".into())])?;
        Ok(session)
    }

    fn call(&mut self, method: &str, request: Vec<(i16, Value)>) -> Result<Value> {
        let result = self.exchange(&frame(method, request))?;
        ensure!(status(&result).integer(1)? == SUCCESS, "{method}: {}", status(&result).text(2)?);
        Ok(result)
    }

    /// Sends a frame, and gives the code and the message of the reply.
    pub fn status_of(&mut self, frame: &[u8]) -> Result<(u64, String)> {
        let result = self.exchange(frame)?;
        Ok((status(&result).integer(1)? as u64, status(&result).text(2).unwrap_or_default().to_owned()))
    }

    fn exchange(&mut self, frame: &[u8]) -> Result<Value> {
        self.stream.write_all(frame)?;
        let mut length = [0; 4];
        self.stream.read_exact(&mut length)?;
        self.reply.resize(u32::from_be_bytes(length) as usize, 0);
        self.stream.read_exact(&mut self.reply)?;
        let Struct(mut fields) = Message::read(&self.reply)?.body else { unreachable!("a body is a struct") };
        Ok(fields.pop().context("the reply is empty")?.1)
    }

    pub fn insert(&mut self, tablet: Tablet<'_>) -> Result<()> {
        self.call("insertTablet", tablet.fields()).map(drop)
    }

    /// Gives `take` each block's number of rows, and its bytes from the time column on.
    pub fn query(&mut self, sql: &str, mut take: impl FnMut(usize, &[u8]) -> Result<()>) -> Result<()> {
        let mut reply =
            self.call("executeQueryStatementV2", vec![(1, I64(0)), (2, sql.into()), (4, I32(FETCH_ROWS))])?;
        let (id, columns, mut fields) = (reply.integer(2)?, reply.list(3)?.len(), [13, 14]);
        loop {
            for block in reply.list(fields[0])? {
                let (rows, rest) =
                    block.as_bytes()?[4 + columns..].split_first_chunk().context("a block is short")?;
                take(u32::from_be_bytes(*rows) as usize, &rest[1 + columns..])?;
            }
            if *reply.field(fields[1])? != Bool(true) {
                return Ok(());
            }
            (reply, fields) =
                (self.call("fetchResultsV2", vec![(1, I64(0)), (3, I32(FETCH_ROWS)), (4, I64(id))])?, [6, 7]);
        }
    }
}
