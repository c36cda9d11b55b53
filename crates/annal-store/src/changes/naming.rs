//! Finds this store's ids for those of a sender. Between parcels, the name cache remembers them.

use annal_model::Labels;

use super::parcel::Introduction;
use super::receive::Gate;
use crate::error::{Error, Result};
use crate::ids::SeriesId;
use crate::names::NameHash;
use crate::resolve::{Name, Naming, Unnamed};
use crate::store::Store;

/// The protocol number of names that are a sender's run and id.
const PROTOCOL: u8 = 17;

pub(super) struct Namer<'a> {
    store: &'a Store,
    /// The sender's run. Its ids may mean other series after a restore.
    run: NameHash,
    /// Each series that the parcel introduces, with its id here or why it has none.
    pub introduced: foldhash::HashMap<SeriesId, Result<SeriesId, String>>,
}

struct Introducing<'a> {
    series: &'a [Introduction],
    hashes: &'a [NameHash],
    gate: &'a dyn Gate,
    causes: Vec<(usize, String)>,
    /// A cause that will pass.
    failure: Option<Unnamed>,
}

impl Naming for Introducing<'_> {
    fn labels(&mut self, index: usize, name: &mut Name) -> Option<NameHash> {
        let labels = &self.series[index].labels;
        self.gate.check_labels(labels).map_err(|cause| self.causes.push((index, cause))).ok()?;
        name.extend(Labels::decode(labels));
        Some(self.hashes[index])
    }

    fn refused(&mut self, index: usize, why: Unnamed) {
        match why {
            Unnamed::ActiveSeries(_) => self.failure = Some(why),
            why => self.causes.push((index, why.to_string())),
        }
    }
}

impl<'a> Namer<'a> {
    /// Finds or creates the series.
    pub fn new(
        store: &'a Store,
        stream: u64,
        run: u64,
        series: &[Introduction],
        gate: &dyn Gate,
    ) -> Result<Self> {
        let run = store.hasher().hash(PROTOCOL, [stream, run].map(u64::to_le_bytes).as_flattened());
        let (mut namer, mut ids) = (Self { store, run, introduced: Default::default() }, Vec::new());
        let hashes = namer.hashes(series.iter().map(|it| it.id));
        let mut naming = Introducing { series, hashes: &hashes, gate, causes: Vec::new(), failure: None };
        store.resolve(&hashes, &mut naming, &mut ids)?;
        if let Some(cause) = naming.failure {
            return Err(Error::Invalid(format!("a series must wait: {cause}")));
        }
        namer.introduced.extend(series.iter().zip(ids).filter_map(|(series, id)| Some((series.id, Ok(id?)))));
        for (index, cause) in naming.causes {
            let name = Labels::new(Labels::decode(&series[index].labels)).unwrap_or_default();
            namer.introduced.insert(series[index].id, Err(format!("{name}: {cause}")));
        }
        Ok(namer)
    }

    fn hashes(&self, foreign: impl Iterator<Item = SeriesId>) -> Vec<NameHash> {
        foreign.map(|id| self.run.then(self.store.hasher().hash(PROTOCOL, &id.0.to_le_bytes()))).collect()
    }

    /// The id of each, or why it has none. Gives nothing if one is neither introduced nor remembered.
    pub fn find(
        &self,
        foreign: impl Iterator<Item = SeriesId> + Clone,
    ) -> Option<Vec<Result<SeriesId, &str>>> {
        let mut cached = Vec::new();
        self.store.shared.names.look_up(&self.hashes(foreign.clone()), &mut cached);
        let introduced = |id| Some(self.introduced.get(&id)?.as_ref().copied().map_err(String::as_str));
        foreign.zip(cached).map(|(id, cached)| cached.map(Ok).or_else(|| introduced(id))).collect()
    }
}
