//! Who may do what: the tokens in force, and what each grants.

pub mod audit;
pub mod entries;
pub mod reload;

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::sync::Arc;

use annal_store::{Confinement, Store};
use parking_lot::RwLock;
use tokio::sync::watch;

use self::entries::{Entry, Right};
use crate::server::error::{ApiError, Reason};
use crate::token::Token;

/// What a request asks of its token.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Nothing,
    AnyToken,
    Read,
    Write,
    /// To remove or rename series or samples, which a confined admin may do to its own. It is audited.
    Delete,
    /// To read figures that cover the whole store.
    Observe,
    /// To work on the whole store, without changing any data.
    Upkeep,
    /// Anything else. It is audited.
    Administer,
}

impl Need {
    pub fn is_audited(self) -> bool {
        matches!(self, Self::Delete | Self::Administer)
    }

    /// The right, and whether the token must also be unconfined.
    fn parts(self) -> Option<(Right, bool)> {
        match self {
            Self::Nothing | Self::AnyToken => None,
            Self::Read => Some((Right::Read, false)),
            Self::Write => Some((Right::Write, false)),
            Self::Delete => Some((Right::Admin, false)),
            Self::Observe => Some((Right::Read, true)),
            Self::Upkeep | Self::Administer => Some((Right::Admin, true)),
        }
    }
}

/// What one token allows. It never changes: a reload revokes it instead.
pub struct Grant {
    pub entry: Entry,
    pub store: Store,
    is_revoked: watch::Sender<bool>,
}

/// Who sent a request.
#[derive(Clone)]
pub struct Caller {
    pub grant: Arc<Grant>,
    /// Missing for what the server does by itself.
    pub address: Option<SocketAddr>,
}

impl Grant {
    fn new(entry: Entry, whole: &Store) -> Arc<Self> {
        let store = entry.confinement.clone().map_or_else(|| whole.clone(), |to| whole.confined(to));
        Arc::new(Self { entry, store, is_revoked: watch::Sender::new(false) })
    }

    pub fn check(&self, need: Need) -> Result<(), ApiError> {
        let lack = match need.parts() {
            Some((right, _)) if !self.entry.has(right) => format!("lacks the right \"{right}\""),
            Some((_, true)) if self.entry.confinement.is_some() => {
                "is confined, and this concerns the whole store".to_owned()
            }
            _ => return Ok(()),
        };
        Err(ApiError::new(Reason::Forbidden, format!("the token {:?} {lack}", self.entry.name)))
    }

    /// For those who go on long after they were admitted.
    pub fn check_in_force(&self) -> Result<(), ApiError> {
        if *self.is_revoked.borrow() {
            return Err(ApiError::new(Reason::Unauthorized, "the token has been revoked or changed"));
        }
        Ok(())
    }

    pub async fn revoked(&self) {
        self.is_revoked.subscribe().wait_for(|&is_revoked| is_revoked).await.expect("the sender is here");
    }
}

pub struct Tokens {
    /// By a keyed hash of the token, so that the time of a look-up tells nothing about one.
    grants: RwLock<HashMap<u64, Arc<Grant>>>,
    hasher: RandomState,
    whole: Store,
    /// Everybody's, while there is no token.
    anonymous: Arc<Grant>,
    /// For those who have yet to show a token. It allows nothing, and sees no series.
    pub stranger: Arc<Grant>,
    /// The server's own.
    pub own: Arc<Grant>,
}

impl Tokens {
    pub fn new(entries: Vec<Entry>, whole: Store) -> Self {
        let stranger = Entry { confinement: Some(Confinement::default()), ..Entry::default() };
        let tokens = Self {
            grants: RwLock::default(),
            hasher: RandomState::new(),
            anonymous: Grant::new(Entry::admin(entries::ANONYMOUS, None), &whole),
            stranger: Grant::new(stranger, &whole),
            own: Grant::new(Entry::admin(entries::OWN, None), &whole),
            whole,
        };
        tokens.replace(entries);
        tokens
    }

    fn is_empty(&self) -> bool {
        self.grants.read().is_empty()
    }

    /// The grant of the first of these that is a token. With no tokens set, all are admitted.
    pub fn find(&self, shown: impl IntoIterator<Item: AsRef<[u8]>>) -> Option<Arc<Grant>> {
        let grants = self.grants.read();
        if grants.is_empty() {
            return Some(self.anonymous.clone());
        }
        shown.into_iter().find_map(|shown| {
            let grant = grants.get(&self.hasher.hash_one(shown.as_ref()))?;
            grant.entry.token.as_ref()?.matches(shown.as_ref()).then(|| grant.clone())
        })
    }

    fn key(&self, entry: &Entry) -> u64 {
        self.hasher.hash_one(entry.token.as_ref().map_or(&[][..], Token::as_bytes))
    }

    /// Says in words what [`Self::replace`] would change.
    fn compare(&self, entries: &[Entry]) -> String {
        let grants = self.grants.read();
        let (mut revoked, mut granted) =
            (BTreeSet::from_iter(grants.values().map(|it| &it.entry.name)), Vec::new());
        for entry in entries {
            match grants.get(&self.key(entry)) {
                Some(grant) if grant.entry.is_like(entry) => _ = revoked.remove(&entry.name),
                _ => granted.push(&entry.name),
            }
        }
        format!("tokens: {}; granted: {granted:?}; revoked: {:?}", entries.len(), Vec::from_iter(revoked))
    }

    /// Puts these in force, and revokes all others.
    fn replace(&self, entries: Vec<Entry>) {
        let mut grants = self.grants.write();
        let mut earlier = std::mem::take(&mut *grants);
        for entry in entries {
            let key = self.key(&entry);
            let is_kept = earlier.get(&key).is_some_and(|grant| grant.entry.is_like(&entry));
            let kept = is_kept.then(|| earlier.remove(&key)).flatten();
            grants.insert(key, kept.unwrap_or_else(|| Grant::new(entry, &self.whole)));
        }
        for grant in earlier.values().chain((!grants.is_empty()).then_some(&self.anonymous)) {
            grant.is_revoked.send_replace(true);
        }
    }
}
