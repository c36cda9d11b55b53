//! Objects and long text as values: how they are written, guarded and read. Their bytes lie in
//! slices or in [packs](crate::pack).

mod body;
mod delete;
mod guard;
mod series;
mod write;

use std::sync::Arc;

use annal_model::{Object, ObjectBody, Value};

pub use self::body::Body;
pub(crate) use self::body::hash;
pub use self::delete::DeletedObjects;
pub(crate) use self::guard::Claims;
pub use self::guard::{OnConflict, Placed};
pub(crate) use self::series::ObjectSeries;
pub(crate) use self::write::pack_if_large;

/// Text in a pack is stored as an object of this content type, which no real object may have.
pub(crate) const LONG_TEXT: &str = "\0";

/// The body of a value that stands for text in a pack.
pub(crate) fn long_text(value: &Value) -> Option<&ObjectBody> {
    match value {
        Value::Object(object) if object.content_type == LONG_TEXT => Some(&object.body),
        _ => None,
    }
}

/// The value, if it is an object in its own right.
pub(crate) fn as_object(value: &Value) -> Option<&Object> {
    match value {
        Value::Object(object) if object.content_type != LONG_TEXT => Some(object),
        _ => None,
    }
}

pub(crate) fn with_body(object: &Object, body: ObjectBody) -> Value {
    let (content_type, attributes) = (object.content_type.clone(), object.attributes.clone());
    Value::Object(Arc::new(Object { content_type, attributes, body }))
}
