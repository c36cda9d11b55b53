//! `annal snapshot`, through a server or on a data folder.

use std::path::PathBuf;

use annal_store::Error;
use anyhow::{Context, Result};
use bytesize::ByteSize;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Place, folder, say, with_progress};
use crate::client::Connection;
use crate::routes::keeping::{Listed, Listing, SNAPSHOTS};
use crate::table;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Take a snapshot, and print its name
    Create {
        /// Its name [default: the time, and some random digits]
        name: Option<String>,
        #[command(flatten)]
        store: Reach,
    },
    /// List the snapshots
    List(Reach),
    /// Delete a snapshot
    Delete {
        name: String,
        #[command(flatten)]
        store: Reach,
    },
    /// Take a stopped store back to a snapshot. What it holds now is kept as another
    Restore {
        name: String,
        #[command(flatten)]
        place: Place,
    },
    /// Make a new, writable store of a snapshot
    Clone {
        name: String,
        /// The new store's data folder
        #[arg(long, value_name = "DIR")]
        to: PathBuf,
        /// The new store's folder of packs [default: packs, in its data folder]
        #[arg(long, value_name = "DIR")]
        to_objects_dir: Option<PathBuf>,
        #[command(flatten)]
        place: Place,
    },
}

/// A store's folder if one is given, and otherwise its server.
#[derive(clap::Args)]
pub struct Reach {
    #[command(flatten)]
    pub place: Place,
    #[command(flatten)]
    connection: Connection,
}

impl Reach {
    /// Asks the server, even if a folder is given.
    pub fn ask_to_create(&self, name: Option<&str>) -> Result<Listed> {
        let fields = Vec::from_iter(name.map(|name| ("name", name.to_owned())));
        Ok(serde_json::from_str(&self.connection.post_form(SNAPSHOTS, &fields)?)?)
    }

    pub fn ask_to_delete(&self, name: &str) -> Result<()> {
        let (session, name) = (self.connection.open()?, utf8_percent_encode(name, NON_ALPHANUMERIC));
        session.run(session.request("DELETE", &format!("{SNAPSHOTS}/{name}")), ()).map(drop)
    }

    /// For a folder that a server has open.
    pub fn create_through_server(&self, name: Option<&str>) -> Result<Listed> {
        let store = self.place.folder()?;
        let data = store.data.display();
        let made = self
            .ask_to_create(name)
            .with_context(|| format!("{data} is in use, so give its server's --url"))?;
        if !store.snapshot_names()?.contains(&made.name) {
            self.ask_to_delete(&made.name)?;
            anyhow::bail!("{data} is in use, but not by {}; give its server's --url", self.connection.url);
        }
        Ok(made)
    }

    fn create(&self, name: Option<&str>) -> Result<String> {
        match self.place.is_given().then(|| self.place.folder()).transpose()?.map(|it| it.take_snapshot(name))
        {
            None => Ok(self.ask_to_create(name)?.name),
            Some(Err(Error::Locked { .. })) => Ok(self.create_through_server(name)?.name),
            Some(taken) => Ok(taken?.name),
        }
    }

    pub fn list(&self) -> Result<Vec<Listed>> {
        if self.place.is_given() {
            return Ok(self.place.folder()?.snapshots()?.into_iter().map(Listed::from).collect());
        }
        Ok(serde_json::from_str::<Listing>(&self.connection.get(SNAPSHOTS)?)?.snapshots)
    }

    pub fn delete(&self, name: &str) -> Result<()> {
        if self.place.is_given() {
            Ok(self.place.folder()?.delete_snapshot(name)?)
        } else {
            self.ask_to_delete(name)
        }
    }
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Create { name, store } => say(store.create(name.as_deref())?),
        Command::List(store) => {
            let row = |Listed { name, created, bytes, own_bytes, .. }| {
                vec![
                    name,
                    created.unwrap_or_default(),
                    ByteSize(bytes).to_string(),
                    ByteSize(own_bytes).to_string(),
                ]
            };
            let headings = [("name", false), ("created", false), ("size", true), ("not shared", true)];
            table::print(&headings, store.list()?.into_iter().map(row))?;
        }
        Command::Delete { name, store } => {
            store.delete(&name).map(|()| say(format_args!("deleted {name}")))?
        }
        Command::Restore { name, place } => {
            let kept = place.folder()?.restore_snapshot(&name)?;
            say(format_args!("restored {name}"));
            kept.into_iter()
                .for_each(|kept| say(format_args!("what the store held before is the snapshot {kept}")));
        }
        Command::Clone { name, to, to_objects_dir, place } => {
            let (source, target) = (place.folder()?.snapshot(&name)?, folder(to, to_objects_dir)?);
            with_progress(|progress| source.clone_to(&target, progress))?;
            say(format_args!("cloned {name} to {}", target.data.display()));
        }
    }
    Ok(())
}
