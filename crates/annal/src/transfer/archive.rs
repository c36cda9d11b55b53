//! `annal put --tar`: stores the objects of a tar from annal as they were, with path, time, quality and description.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::num::NonZeroUsize;
use std::path::Path;

use annal_model::{Timestamp, TreePath};
use annal_wire::objects::{DESCRIPTION_SUFFIX, url};
use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::{Job, copy_all, upload};
use crate::client::Session;

/// The zeros that end a tar.
pub const END_BYTES: u64 = 1024;
const MAX_DESCRIPTION_BYTES: u64 = 1 << 20;

#[derive(Deserialize)]
struct Described {
    path: String,
    t: String,
    q: String,
    v: Description,
}

#[derive(Deserialize)]
struct Description {
    size: u64,
    content_type: String,
    attrs: serde_json::Value,
}

struct Member {
    name: String,
    url: String,
    content_type: String,
    offset_bytes: u64,
    size_bytes: u64,
}

pub fn put(archive: &Path, overwrite: bool, jobs: NonZeroUsize, session: &Session) -> Result<()> {
    let members = members(archive, overwrite);
    let members =
        members.with_context(|| format!("nothing was stored: {archive:?} is no whole tar from annal"))?;
    copy_all(&members, jobs, "stored", |member, advance| {
        let mut file = File::open(archive)?;
        file.seek(SeekFrom::Start(member.offset_bytes))?;
        upload(session, &member.url, &member.content_type, file.take(member.size_bytes), advance)
    })
}

fn members(archive: &Path, overwrite: bool) -> Result<Vec<Member>> {
    let file = File::open(archive)?;
    let (mut by_stem, mut end_bytes) = (BTreeMap::<String, (Option<Member>, Option<[u64; 2]>)>::new(), 0);
    for entry in tar::Archive::new(&file).entries_with_seek()? {
        let entry = entry?;
        let (name, place) = (entry.path()?.display().to_string(), [entry.raw_file_position(), entry.size()]);
        end_bytes = place[0].saturating_add(place[1]);
        if let Some(stem) = name.strip_suffix(DESCRIPTION_SUFFIX) {
            let member = describe(stem, entry, overwrite).with_context(|| format!("cannot read {name:?}"))?;
            by_stem.entry(stem.into()).or_default().0 = Some(member);
        } else if !entry.header().entry_type().is_dir() {
            by_stem.entry(name.rsplit_once('.').map_or(&*name, |it| it.0).into()).or_default().1 =
                Some(place);
        }
    }
    ensure!(end_bytes.saturating_add(END_BYTES) <= file.metadata()?.len(), "it is cut short");
    let paired = by_stem.into_iter().map(|(stem, (member, place))| {
        let member = member.with_context(|| format!("{stem:?} has no {DESCRIPTION_SUFFIX}"))?;
        let [offset_bytes, size_bytes] = place.with_context(|| format!("{stem:?} has no bytes"))?;
        ensure!(size_bytes == member.size_bytes, "{stem:?} does not have the size in its description");
        Ok(Member { offset_bytes, ..member })
    });
    paired.collect()
}

fn describe(name: &str, json: impl Read, overwrite: bool) -> Result<Member> {
    let Described { path, t, q, v } =
        serde_json::from_reader(BufReader::new(json.take(MAX_DESCRIPTION_BYTES)))?;
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.append_pair("quality", &q).append_pair("attrs", &v.attrs.to_string());
    query.extend_pairs(overwrite.then_some(("overwrite", "true")));
    let url = format!("{}&{}", url(&path.parse::<TreePath>()?, t.parse::<Timestamp>()?), query.finish());
    Ok(Member { name: name.into(), url, content_type: v.content_type, offset_bytes: 0, size_bytes: v.size })
}

impl Job for Member {
    fn name(&self) -> &str {
        &self.name
    }

    fn size_bytes(&self) -> u64 {
        self.size_bytes
    }
}
