//! Does here what an [event](super::event) says was done at its sender.

use annal_codec::raw::put_varint;
use annal_model::TreePath;

use super::event::{Deed, Event, Subject, name};
use super::journal::{STAMP, numbered};
use super::receive::Gate;
use super::skipped::Shortfall;
use crate::catalog::Note;
use crate::error::{Remedy, Result};
use crate::ids::{IdSet, SeriesId};
use crate::store::Store;

impl Store {
    pub(super) fn enact(
        &self,
        event: &Event,
        stream: u64,
        gate: &dyn Gate,
        refused: &mut Shortfall,
    ) -> Result<()> {
        let (shared, mut stamp) = (&self.shared, (numbered(STAMP, stream), Vec::new()));
        put_varint(&mut stamp.1, event.stamp);
        if shared.catalog.view().note(&stamp.0, |reader| reader.varint())? >= Some(event.stamp) {
            return Ok(());
        }
        let (view, what, mut found) = (shared.catalog.view(), event.describe(), Vec::new());
        for subject in event.subjects.iter().filter(|subject| self.allows(&subject.labels)) {
            found.extend(view.find(&subject.labels, shared.catalog.identity)?.map(|id| (id, subject)));
        }
        drop(view);
        let ids: Vec<_> = found.iter().map(|found| found.0).collect();
        if matches!(event.deed, Deed::Rename | Deed::Drop) {
            // Even if this is refused, the sender's ids no longer mean these names.
            shared.names.forget(&ids.iter().map(|id| id.0).collect());
        }
        let is_erase = matches!(event.deed, Deed::Erase(_));
        let mut change = || match event.deed {
            Deed::Delete(range) => self.delete(&ids, range),
            Deed::Drop => self.drop_series(&ids),
            Deed::Erase(range) => self.erase(&ids, range).map(drop),
            Deed::DeleteSamples => {
                let samples = found.iter().flat_map(|&(id, it)| it.times.iter().map(move |&time| (id, time)));
                self.delete_samples(&samples.collect::<Vec<_>>())
            }
            Deed::Rename => self.enact_rename(&found, stamp.clone(), gate, refused),
        };
        let done =
            if is_erase || !found.is_empty() { gate.allow(&what, is_erase, &mut change) } else { Ok(()) };
        match done {
            Ok(()) => {}
            // With no stamp it is refused again, should the receipt be lost.
            Err(error) if matches!(error.remedy(), Remedy::FixRequest | Remedy::Forbidden) => {
                refused.add(1, || format!("{what}: {error}"));
                return Ok(());
            }
            Err(error) => return Err(error),
        }
        shared.wait_for_room_in_catalog()?;
        shared.catalog.writer().put_notes(vec![stamp]);
        shared.commit(None)
    }

    /// The stamp is logged with it, since doing it twice could move a series that has since taken the old name.
    fn enact_rename(
        &self,
        found: &[(SeriesId, &Subject)],
        stamp: Note,
        gate: &dyn Gate,
        refused: &mut Shortfall,
    ) -> Result<()> {
        let shared = &self.shared;
        shared.wait_for_room_in_catalog()?;
        let (_turn, mut writer) = (shared.journal.turn(), shared.catalog.writer());
        let (mut renames, mut vacated, mut claimed) =
            (Vec::new(), IdSet::new(), foldhash::HashSet::default());
        for &(id, Subject { labels, renamed, .. }) in found {
            let holder = writer.view.find(renamed, shared.catalog.identity)?;
            let checked = if renamed.is_empty() {
                Err("a series needs a name".into())
            } else if !self.allows(renamed) {
                Err("the token is confined to other series".into())
            } else if holder.is_some_and(|it| !vacated.contains(it.0))
                || vacated.contains(id.0)
                || !claimed.insert(renamed)
            {
                Err("that name is taken, so the history stays under the old one".into())
            } else {
                gate.check_labels(renamed.encoded())
            };
            let checked = checked.and_then(|()| match TreePath::of_point(renamed.encoded()) {
                Some(path) => shared.check_rename(id, &path, renamed).map_err(|error| error.to_string()),
                None => Ok(()),
            });
            match checked {
                Ok(()) => renames.extend(vacated.insert(id.0).then_some((id, renamed.encoded()))),
                Err(cause) => {
                    refused.add(1, || format!("rename {} to {}: {cause}", name(labels), name(renamed)))
                }
            }
        }
        shared.rename_noted(&mut writer, renames, vec![stamp])?;
        shared.names.forget(&vacated);
        shared.retention.forget_groups();
        Ok(())
    }
}
