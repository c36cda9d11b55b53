//! The secret that clients show to the server.

use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use subtle::ConstantTimeEq;

const VARIABLE: &str = "ANNAL_TOKEN";

/// Not empty, and fit for an HTTP header. It has no `Debug` or `Display`, so that no log can show it.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Token(String);

impl Token {
    /// The token in `file` if that is given, and otherwise the one in the environment, if any.
    pub fn find(file: Option<&Path>) -> Result<Option<Self>> {
        match (file, env::var_os(VARIABLE)) {
            (Some(path), _) => Self::read(path).map(Some),
            (None, Some(text)) => {
                Self::try_from(text.to_string_lossy().into_owned()).map(Some).context(VARIABLE)
            }
            (None, None) => Ok(None),
        }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let read = || Self::try_from(fs::read_to_string(path)?);
        read().with_context(|| path.display().to_string())
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    /// Takes as long however much of `shown` is right.
    pub fn matches(&self, shown: &[u8]) -> bool {
        self.0.as_bytes().ct_eq(shown).into()
    }

    /// The value of an `Authorization` header that shows it.
    pub fn authorization(&self) -> String {
        format!("Bearer {}", self.0)
    }
}

impl TryFrom<String> for Token {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        let token = text.trim();
        ensure!(!token.is_empty(), "the token is empty");
        ensure!(token.bytes().all(|byte| matches!(byte, b' '..=b'~')), "the token is not printable ASCII");
        Ok(Self(token.to_owned()))
    }
}
