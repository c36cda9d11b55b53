//! Puts damaged files right without loss: by their parity, or with a sound copy from a snapshot or a backup.

use std::path::Path;

use super::repair::Aside;
use super::{Examination, Report};
use crate::backup::Backups;
use crate::contents::{Member, Verdict};
use crate::error::{IoContext, Result, unless_damaged};
use crate::folder::Folder;
use crate::ids::FileId;
use crate::manifest::Manifest;

/// Copies a file to a path, and returns whether it was there.
type Fetch<'a> = Box<dyn Fn(&Member, &Path) -> Result<bool> + 'a>;

/// A snapshot or a backup.
struct Spares<'a> {
    title: String,
    members: foldhash::HashMap<FileId, Member>,
    fetch: Fetch<'a>,
}

impl Examination {
    pub(super) fn mend(
        &mut self,
        folder: &Folder,
        backups: Option<&Backups>,
        aside: &mut Aside,
        report: &mut Report,
    ) -> Result<()> {
        let mut damaged = self.contents.manifest.members();
        damaged.retain(|member| self.is_flawed(member.file()));
        if damaged.is_empty() {
            return Ok(());
        }
        let all_spares = self.spares(folder, backups)?;
        for member in &damaged {
            let (file, path) = (member.file(), member.file().path());
            aside.keep(&path)?;
            let has_parity = !matches!(member, Member::Pack(_));
            if has_parity && self.verdicts[&file.id].flaws.iter().any(|flaw| flaw.is_mendable) {
                file.mend_blocks(member.bytes(), &|_| Ok(()))?;
                self.verdicts.insert(file.id, member.verify(&|_| Ok(()))?);
            }
            for spares in &all_spares {
                if self.is_flawed(file)
                    && let Some(verdict) = spares.replace(member)?
                {
                    self.verdicts.insert(file.id, verdict);
                    report.notes.push(format!("{} was restored from {}", path.display(), spares.title));
                    report.note_mendable(&path);
                }
            }
        }
        Ok(())
    }

    fn spares<'a>(&self, folder: &Folder, backups: Option<&'a Backups>) -> Result<Vec<Spares<'a>>> {
        let (mut all, seed) = (Vec::new(), self.contents.manifest.identity.seed);
        let mut add = |title, manifest: Manifest, fetch| {
            let members = manifest.members().into_iter().map(|member| (member.file().id, member)).collect();
            all.extend((manifest.identity.seed == seed).then_some(Spares { title, members, fetch }));
        };
        for name in folder.snapshot_names()? {
            let files = folder.snapshot(&name)?.files()?;
            if let Ok(Some((manifest, _))) = Manifest::read_as_it_is(&files) {
                let fetch =
                    move |it: &Member, to: &Path| files.link_or_copy(&it.file().path(), to, it.bytes());
                add(format!("the snapshot {name}"), manifest, Box::new(fetch) as Box<_>);
            }
        }
        for (backups, listing) in
            backups.into_iter().map(|it| Ok((it, it.listings_to_restore()?))).collect::<Result<Vec<_>>>()?
        {
            for listing in listing.into_iter().rev() {
                let (title, files) = (format!("the backup {}", listing.name), folder.files()?);
                let manifest = listing.manifest(&files)?;
                let fetch = move |it: &Member, to: &Path| {
                    Ok(backups.fetch(&listing, &it.file().path(), &files, to, &Default::default())?.is_none())
                };
                add(title, manifest, Box::new(fetch));
            }
        }
        Ok(all)
    }
}

impl Spares<'_> {
    /// Gives the verdict on its copy of a file, if that is sound and has taken the file's place.
    fn replace(&self, member: &Member) -> Result<Option<Verdict>> {
        // The ledger may have a missing pack as it was while it grew. Each reference to it is verified later.
        let is_missing_pack =
            matches!(member, Member::Pack(_)) && !member.file().files.exists(&member.file().path())?;
        let is_same = |spare: &&Member| {
            spare.signature() == member.signature() || (is_missing_pack && spare.bytes() >= member.bytes())
        };
        let Some(spare) = self.members.get(&member.file().id).filter(is_same) else { return Ok(None) };
        if let (Member::Pack(pack), Member::Pack(spare)) = (member, spare) {
            pack.grow_to(spare.fill());
        }
        let (files, draft) = (&member.file().files, member.file().draft_beside());
        let path = draft.path();
        files.create_folder(path.parent().expect("a file lies in a folder"))?;
        if !(self.fetch)(spare, &path)? {
            return Ok(None);
        }
        let copy = files.disk.open_uncached(&path).doing("open", &path)?;
        let verdict = unless_damaged(member.verify_copy(&*copy, member.bytes(), &|_| Ok(())))?;
        let verdict = verdict.filter(|verdict| verdict.flaws.is_empty());
        verdict.map(|verdict| member.file().replace_with(&draft).map(|()| verdict)).transpose()
    }
}
