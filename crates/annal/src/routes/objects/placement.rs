//! What an upload says about an object, in its parameters and its headers.

use std::fmt::Display;
use std::str::{self, FromStr};

use annal_model::{Attribute, Quality, Timestamp};
use annal_store::OnConflict;
use annal_wire::objects::attribute_from_json;
use axum::http::HeaderMap;
use percent_encoding::percent_decode_str;
use serde_json::Map;

use super::malformed;
use crate::routes::prometheus::parameters::invalid;
use crate::server::error::ApiError;

#[derive(Clone, Default)]
pub struct Placement {
    pub time: Option<Timestamp>,
    pub quality: Option<Quality>,
    pub attributes: Vec<(String, Attribute)>,
    pub on_conflict: Option<OnConflict>,
}

impl Placement {
    pub fn read(query: &str, headers: &HeaderMap) -> Result<Self, ApiError> {
        let mut placement = Self::default();
        // The parser of forms would put other characters in their place.
        percent_decode_str(query).decode_utf8().map_err(|_| malformed("a parameter is not UTF-8"))?;
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            placement.set(&name, name.strip_prefix("attr."), &value)?;
        }
        for (header, value) in headers {
            let Some(name) = header.as_str().strip_prefix("x-annal-") else { continue };
            let value =
                str::from_utf8(value.as_bytes()).map_err(|_| malformed(format!("{header} is not UTF-8")))?;
            placement.set(name, name.strip_prefix("attr-"), value)?;
        }
        Ok(placement)
    }

    fn set(&mut self, name: &str, attribute: Option<&str>, value: &str) -> Result<(), ApiError> {
        let rule = match (name, value) {
            _ if let Some(attribute) = attribute => {
                self.attributes.push((attribute.into(), Attribute::from_text(value)));
                return Ok(());
            }
            ("attrs", _) => {
                let typed: Map<_, _> = serde_json::from_str(value).map_err(|cause| invalid(name, cause))?;
                for (attribute, value) in typed {
                    self.attributes.push((
                        attribute,
                        attribute_from_json(&value).map_err(|cause| invalid(name, cause))?,
                    ));
                }
                return Ok(());
            }
            ("time", _) => return set_once(&mut self.time, name, value),
            ("quality", _) => return set_once(&mut self.quality, name, value),
            _ => conflict_rule(name, value)?,
        };
        match rule.and_then(|rule| self.on_conflict.replace(rule)) {
            Some(_) => Err(invalid(name, "give overwrite=true or on_conflict=next, and only once")),
            None => Ok(()),
        }
    }

    /// Takes from `common` what this does not say itself.
    pub fn or(mut self, common: &Self) -> Self {
        let is_own = |name: &String| self.attributes.iter().any(|(own, _)| own == name);
        let inherited: Vec<_> = common.attributes.iter().filter(|(name, _)| !is_own(name)).cloned().collect();
        self.attributes.extend(inherited);
        Self { time: self.time.or(common.time), quality: self.quality.or(common.quality), ..self }
    }
}

/// The rule in a query that may say nothing else.
pub fn conflict_rule_in(query: &str) -> Result<OnConflict, ApiError> {
    let mut names = form_urlencoded::parse(query.as_bytes()).map(|(name, _)| name);
    if let Some(name) = names.find(|name| name != "overwrite" && name != "on_conflict") {
        return Err(invalid(&name, "this route takes no parameters but overwrite and on_conflict"));
    }
    Ok(Placement::read(query, &HeaderMap::new())?.on_conflict.unwrap_or(OnConflict::Refuse))
}

fn conflict_rule(name: &str, value: &str) -> Result<Option<OnConflict>, ApiError> {
    match (name, value) {
        ("overwrite", "true") => Ok(Some(OnConflict::Overwrite)),
        ("overwrite", "false") => Ok(None),
        ("overwrite", _) => Err(invalid(name, "it is true or false")),
        ("on_conflict", "next") => Ok(Some(OnConflict::Next)),
        ("on_conflict", _) => Err(invalid(name, "its only value is next")),
        _ => Err(invalid(name, "an upload takes time, quality, attr.NAME, attrs, overwrite and on_conflict")),
    }
}

fn set_once<T: FromStr<Err: Display>>(slot: &mut Option<T>, name: &str, value: &str) -> Result<(), ApiError> {
    match slot.replace(value.parse().map_err(|cause| invalid(name, cause))?) {
        Some(_) => Err(invalid(name, "it is given twice")),
        None => Ok(()),
    }
}
