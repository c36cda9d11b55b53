//! Thrift messages as trees of values, so that no generated code is needed. A frame is a message after its length,
//! which takes four bytes, big-endian.

use annal_sql::{Code, Error, Result};
use thrift::TConfiguration;
use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TCompactInputProtocol, TCompactOutputProtocol,
    TFieldIdentifier, TInputProtocol, TListIdentifier, TMapIdentifier, TMessageIdentifier, TMessageType,
    TOutputProtocol, TStructIdentifier, TType,
};

const COMPACT_PROTOCOL_ID: u8 = 0x82;
const MAX_DEPTH: usize = 8;
/// Each takes about 40 bytes. A tablet's values are one.
const MAX_NODES: usize = 1 << 20;

/// Thrift's two ways to spell a message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    /// The usual one.
    Binary,
    /// What IoTDB calls RPC compression.
    Compact,
}

/// A value of the types that IoTDB uses. Narrower integers are read as [`Self::I32`].
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the names are Thrift's")]
pub enum Value {
    Bool(bool),
    I32(i32),
    I64(i64),
    /// Also a string.
    Bytes(Vec<u8>),
    /// An empty one is written as a list of strings.
    List(Vec<Value>),
    Map(Vec<(Value, Value)>),
    /// Each field after its id.
    Struct(Vec<(i16, Value)>),
}

/// A call or its reply.
#[derive(Clone, Debug)]
pub struct Message {
    /// The method, the kind of message, and the number that pairs a reply with its call.
    pub header: TMessageIdentifier,
    /// A call's arguments from field 1 on, or a reply's result in field 0.
    pub body: Value,
}

impl Encoding {
    /// That of a message, which its first byte tells.
    pub fn of(message: &[u8]) -> Self {
        if message.first() == Some(&COMPACT_PROTOCOL_ID) { Self::Compact } else { Self::Binary }
    }
}

fn reader(message: &[u8]) -> Box<dyn TInputProtocol + '_> {
    // No announced length can then take more memory than the message did.
    let limits = TConfiguration::builder().max_message_size(None).max_string_size(Some(message.len()));
    let limits = limits.build().expect("these limits agree");
    match Encoding::of(message) {
        Encoding::Binary => Box::new(TBinaryInputProtocol::with_config(message, false, limits)),
        Encoding::Compact => Box::new(TCompactInputProtocol::with_config(message, limits)),
    }
}

fn malformed(error: thrift::Error) -> Error {
    let cause = match error {
        thrift::Error::Protocol(error) => error.message,
        _ => "it ends early".to_owned(),
    };
    Code::Malformed.because(format!("the Thrift message is malformed: {cause}"))
}

pub(crate) fn read_header(message: &[u8]) -> Result<TMessageIdentifier> {
    reader(message).read_message_begin().map_err(malformed)
}

impl Message {
    /// A call of `method`.
    pub fn call(method: &str, body: Value) -> Self {
        Self { header: TMessageIdentifier::new(method, TMessageType::Call, 0), body }
    }

    /// Reads a frame without its length.
    pub fn read(message: &[u8]) -> Result<Self> {
        let mut input = reader(message);
        let header = input.read_message_begin().map_err(malformed)?;
        let body = Tree { input, nodes: 0 }.read(TType::Struct, 0)?;
        Ok(Self { header, body })
    }

    /// Its frame, with the length.
    pub fn to_frame(&self, encoding: Encoding) -> Vec<u8> {
        let mut frame = vec![0; 4];
        let mut output: Box<dyn TOutputProtocol> = match encoding {
            Encoding::Binary => Box::new(TBinaryOutputProtocol::new(&mut frame, true)),
            Encoding::Compact => Box::new(TCompactOutputProtocol::new(&mut frame)),
        };
        let written = output.write_message_begin(&self.header).and_then(|()| self.body.write(&mut *output));
        written.expect("writing to memory succeeds");
        drop(output);
        let length = frame.len() as u32 - 4;
        frame[..4].copy_from_slice(&length.to_be_bytes());
        frame
    }
}

struct Tree<'a> {
    input: Box<dyn TInputProtocol + 'a>,
    nodes: usize,
}

impl Tree<'_> {
    fn read(&mut self, kind: TType, depth: usize) -> Result<Value> {
        self.nodes += 1;
        if self.nodes > MAX_NODES || depth > MAX_DEPTH {
            let cause =
                format!("the message has over {MAX_NODES} items, or nests over {MAX_DEPTH} deep; split it");
            return Err(Code::OverLimit.because(cause));
        }
        match kind {
            TType::Bool => self.input.read_bool().map(Value::Bool),
            TType::I08 => self.input.read_i8().map(|number| Value::I32(number.into())),
            TType::I16 => self.input.read_i16().map(|number| Value::I32(number.into())),
            TType::I32 => self.input.read_i32().map(Value::I32),
            TType::I64 => self.input.read_i64().map(Value::I64),
            TType::String => self.input.read_bytes().map(Value::Bytes),
            _ => return self.read_container(kind, depth + 1),
        }
        .map_err(malformed)
    }

    fn read_container(&mut self, kind: TType, depth: usize) -> Result<Value> {
        match kind {
            TType::List => {
                let TListIdentifier { element_type, size } =
                    self.input.read_list_begin().map_err(malformed)?;
                (0..size).map(|_| self.read(element_type, depth)).collect::<Result<_>>().map(Value::List)
            }
            TType::Map => {
                let map = self.input.read_map_begin().map_err(malformed)?;
                let [key, value] = [map.key_type, map.value_type].map(|kind| kind.unwrap_or(TType::Stop));
                let pairs = (0..map.size).map(|_| Ok((self.read(key, depth)?, self.read(value, depth)?)));
                pairs.collect::<Result<_>>().map(Value::Map)
            }
            TType::Struct => {
                self.input.read_struct_begin().map_err(malformed)?;
                let mut fields = Vec::new();
                loop {
                    let TFieldIdentifier { field_type, id, .. } =
                        self.input.read_field_begin().map_err(malformed)?;
                    if field_type == TType::Stop {
                        return self
                            .input
                            .read_struct_end()
                            .map(|()| Value::Struct(fields))
                            .map_err(malformed);
                    }
                    fields.push((id.unwrap_or_default(), self.read(field_type, depth)?));
                }
            }
            _ => {
                Err(Code::Malformed.because(format!("the Thrift message has a {kind}, which no call takes")))
            }
        }
    }
}

impl Value {
    fn kind(&self) -> TType {
        match self {
            Self::Bool(_) => TType::Bool,
            Self::I32(_) => TType::I32,
            Self::I64(_) => TType::I64,
            Self::Bytes(_) => TType::String,
            Self::List(_) => TType::List,
            Self::Map(_) => TType::Map,
            Self::Struct(_) => TType::Struct,
        }
    }

    fn write(&self, output: &mut dyn TOutputProtocol) -> thrift::Result<()> {
        let kind = |value: Option<&Self>| value.map_or(TType::String, Self::kind);
        match self {
            Self::Bool(truth) => output.write_bool(*truth),
            Self::I32(number) => output.write_i32(*number),
            Self::I64(number) => output.write_i64(*number),
            Self::Bytes(bytes) => output.write_bytes(bytes),
            Self::List(items) => {
                output.write_list_begin(&TListIdentifier::new(kind(items.first()), items.len() as i32))?;
                items.iter().try_for_each(|item| item.write(output))
            }
            Self::Map(pairs) => {
                let (key, value) = pairs.first().map(|(key, value)| (key, value)).unzip();
                output.write_map_begin(&TMapIdentifier::new(kind(key), kind(value), pairs.len() as i32))?;
                pairs.iter().try_for_each(|(key, value)| key.write(output).and_then(|()| value.write(output)))
            }
            Self::Struct(fields) => {
                output.write_struct_begin(&TStructIdentifier::new(""))?;
                for (id, value) in fields {
                    output.write_field_begin(&TFieldIdentifier {
                        name: None,
                        field_type: value.kind(),
                        id: Some(*id),
                    })?;
                    value.write(output)?;
                    output.write_field_end()?;
                }
                output.write_field_stop().and_then(|()| output.write_struct_end())
            }
        }
    }

    /// A field of a struct, if it is there.
    pub fn optional(&self, id: i16) -> Option<&Self> {
        let Self::Struct(fields) = self else { return None };
        fields.iter().find(|field| field.0 == id).map(|field| &field.1)
    }

    /// A field of a struct.
    pub fn field(&self, id: i16) -> Result<&Self> {
        self.optional(id)
            .ok_or_else(|| Code::Malformed.because(format!("field {id} of the message is missing")))
    }

    /// A field that is an integer.
    pub fn integer(&self, id: i16) -> Result<i64> {
        self.field(id)?.as_integer()
    }

    /// A field that is a string.
    pub fn text(&self, id: i16) -> Result<&str> {
        self.field(id)?.as_text()
    }

    /// A field that is a list.
    pub fn list(&self, id: i16) -> Result<&[Self]> {
        self.field(id)?.as_list()
    }

    fn unexpected(&self, wanted: &str) -> Error {
        Code::Malformed.because(format!("the message has a {} where {wanted} belongs", self.kind()))
    }

    pub(crate) fn as_integer(&self) -> Result<i64> {
        match *self {
            Self::I32(number) => Ok(number.into()),
            Self::I64(number) => Ok(number),
            _ => Err(self.unexpected("an integer")),
        }
    }

    /// Itself as binary data.
    pub fn as_bytes(&self) -> Result<&[u8]> {
        if let Self::Bytes(bytes) = self { Ok(bytes) } else { Err(self.unexpected("a string")) }
    }

    pub(crate) fn as_text(&self) -> Result<&str> {
        str::from_utf8(self.as_bytes()?).map_err(|_| self.unexpected("one in UTF-8"))
    }

    pub(crate) fn as_list(&self) -> Result<&[Self]> {
        if let Self::List(items) = self { Ok(items) } else { Err(self.unexpected("a list")) }
    }

    pub(crate) fn as_pairs(&self) -> Result<impl Iterator<Item = Result<(&str, &str)>>> {
        let Self::Map(pairs) = self else { return Err(self.unexpected("a map")) };
        Ok(pairs.iter().map(|(key, value)| Ok((key.as_text()?, value.as_text()?))))
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Bytes(text.into())
    }
}

/// Lists that belong together by place, and so must be equally long.
pub(crate) fn rows<const N: usize>(lists: [&[Value]; N]) -> Result<impl Iterator<Item = [&Value; N]>> {
    same_length(lists.map(<[_]>::len))?;
    Ok((0..lists[0].len()).map(move |row| lists.map(|list| &list[row])))
}

pub(crate) fn same_length<const N: usize>(lengths: [usize; N]) -> Result<()> {
    if lengths.iter().all(|&length| length == lengths[0]) {
        return Ok(());
    }
    Err(Code::Malformed.because(format!("lists that belong together have the lengths {lengths:?}")))
}
