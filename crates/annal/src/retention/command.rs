//! `annal retention`: shows, tries and changes a running server's rules.

use annal_model::TreePath;
use anyhow::Result;
use bytesize::ByteSize;
use serde_json::Value;

use crate::client::Connection;
use crate::routes::retention::{RULES, TRUST_CLOCK};
use crate::table;

#[derive(clap::Args)]
#[command(mut_args(|arg| arg.global(true)))]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the default, the rules and the quota [default]
    List,
    /// Store a rule
    Set {
        #[command(flatten)]
        change: Change,
        /// Such as 90d, 10y or forever
        keep: String,
    },
    /// Take a stored rule away
    Unset(Change),
    /// Let retention go by the server's clock again, after that has jumped ahead
    TrustClock,
}

#[derive(clap::Args)]
struct Change {
    /// A path pattern such as 'root.road.**', or a selector such as '{job="node"}'
    series: String,
    /// Only show what would expire
    #[arg(long)]
    dry_run: bool,
}

pub fn run(Args { action, connection }: Args) -> Result<()> {
    match action.unwrap_or(Action::List) {
        Action::List => list(&serde_json::from_str(&connection.get(RULES)?)?),
        Action::Set { change, keep } => change.send(&connection, Some(keep)),
        Action::Unset(change) => change.send(&connection, None),
        Action::TrustClock => {
            let reply: Value = serde_json::from_str(&connection.post_form(TRUST_CLOCK, &[])?)?;
            println!("Retention's clock has moved ahead by {:.1} days.", days(&reply["advanced_seconds"]));
            Ok(())
        }
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn days(seconds: &Value) -> f64 {
    seconds.as_f64().unwrap_or(0.0) / 86_400.0
}

fn size(bytes: &Value) -> ByteSize {
    ByteSize(bytes.as_u64().unwrap_or(0))
}

fn list(reply: &Value) -> Result<()> {
    let rules = reply["rules"].as_array().into_iter().flatten().map(|rule| {
        vec![text(rule.get("path").unwrap_or(&rule["match"])), text(&rule["keep"]), text(&rule["source"])]
    });
    let default = vec!["(all others)".to_owned(), text(&reply["default"]), "configuration".to_owned()];
    table::print(&[("Series", false), ("Keep", true), ("Source", false)], rules.chain([default]))?;
    if let Some(quota) = reply["quota"].as_object() {
        let (used, limit) = (size(&reply["stored_bytes"]), size(&quota["bytes"]));
        println!("\nQuota: {used} of {limit}; when full, {}", text(&quota["when_full"]));
    }
    if reply["clock_doubt_seconds"] != 0 {
        println!(
            "\nRetention goes by a time {:.1} days behind the server's clock, which has jumped.",
            days(&reply["clock_doubt_seconds"])
        );
        println!("If that clock is right, run: annal retention trust-clock");
    }
    Ok(())
}

impl Change {
    fn send(self, connection: &Connection, keep: Option<String>) -> Result<()> {
        let is_path = self.series.split('.').next() == Some(TreePath::root().as_str());
        let mut query = form_urlencoded::Serializer::for_suffix(format!("{RULES}?"), RULES.len() + 1);
        query.append_pair("dry_run", &self.dry_run.to_string());
        query.append_pair(if is_path { "path" } else { "match" }, &self.series);
        let (method, session) = (if keep.is_some() { "POST" } else { "DELETE" }, connection.open()?);
        let request = session.request(method, &query.extend_pairs(keep.map(|keep| ("keep", keep))).finish());
        let reply: Value = serde_json::from_reader(session.run(request, ())?.into_body().into_reader())?;
        let expired = &reply["expired"];
        let rows = expired["largest"].as_array().into_iter().flatten();
        let rows: Vec<_> = rows
            .map(|row| ["path", "keep", "samples", "first", "last"].map(|key| text(&row[key])).into())
            .collect();
        if !rows.is_empty() {
            table::print(
                &[("Series", false), ("Keep", true), ("Samples", true), ("First", false), ("Last", false)],
                rows,
            )?;
            println!();
        }
        println!(
            "The rule matches {} series. {} of {} series {}, among them {} ({}).",
            reply["matched"],
            table::counted(&expired["samples"], "sample"),
            expired["series"],
            if self.dry_run { "would expire now" } else { "expired" },
            table::counted(&expired["objects"], "object"),
            size(&expired["object_bytes"]),
        );
        Ok(())
    }
}
