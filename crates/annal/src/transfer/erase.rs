//! `annal erase`: has a server remove objects from its disk for good.

use annal_model::PathPattern;
use anyhow::{Context, Result};

use super::Choice;
use crate::client::Connection;
use crate::routes::objects::ERASE;

#[derive(clap::Args)]
#[command(mut_arg("where", |condition| condition.required(true)))]
pub struct Args {
    /// The series to look in
    #[arg(default_value = "root.**")]
    series: PathPattern,
    #[command(flatten)]
    choice: Choice,
    /// Only count the objects
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args, connection: &Connection) -> Result<()> {
    let mut fields = args.choice.fields(&args.series.to_string());
    fields.push(("dry_run", args.dry_run.to_string()));
    let reply: serde_json::Value = serde_json::from_str(&connection.post_form(ERASE, &fields)?)?;
    let count = reply["count"].as_u64().context("the reply has no count")?;
    let objects = if count == 1 { "object" } else { "objects" };
    println!("{count} {objects} {}", if args.dry_run { "would be erased" } else { "erased" });
    for file in reply["kept_files"].as_array().into_iter().flatten() {
        eprintln!("annal: the server keeps {file}, which is damaged and may hold them; remove it by hand");
    }
    for name in reply["snapshots"].as_array().into_iter().flatten() {
        eprintln!(
            "annal: the snapshot {name} still holds whatever it had of them; `annal snapshot delete` removes it"
        );
    }
    Ok(())
}
