//! The `annal` command: the server, and the clients that talk to it.

mod access;
mod bulk;
mod client;
mod config;
mod demo;
mod export;
mod import;
mod iotdb;
mod keeping;
mod machine;
mod migrate;
mod query;
mod reading;
mod replication;
mod retention;
mod routes;
mod server;
mod shipping;
mod sql;
mod table;
mod tls;
mod token;
mod transfer;
mod when;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(version, about)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve(config::Flags),
    /// Run a server on a scratch store, with a simulated plant to look at
    Demo(demo::Args),
    /// Ask a server a PromQL query, and print a table
    Query {
        #[command(flatten)]
        query: query::Args,
        #[command(flatten)]
        connection: client::Connection,
    },
    /// Run tree SQL: one statement, a script, or a shell
    Sql {
        #[command(flatten)]
        sql: sql::Args,
        #[command(flatten)]
        connection: client::Connection,
    },
    /// Save history as CSV or Parquet
    Export {
        #[command(flatten)]
        history: export::Args,
        #[command(flatten)]
        connection: client::Connection,
    },
    /// Bring history in from CSV, xlsx, Parquet or line protocol, or from Prometheus or VictoriaMetrics
    Import {
        #[command(flatten)]
        files: import::Args,
        #[command(flatten)]
        server: Box<migrate::Args>,
        #[command(flatten)]
        connection: client::Connection,
    },
    /// Store files as objects
    Put {
        #[command(flatten)]
        files: transfer::put::Args,
        #[command(flatten)]
        connection: client::Connection,
    },
    /// Fetch objects as files
    Get {
        #[command(flatten)]
        objects: transfer::get::Args,
        #[command(flatten)]
        connection: client::Connection,
    },
    /// Remove objects, with their attributes, from a server's disk for good
    Erase {
        #[command(flatten)]
        objects: transfer::erase::Args,
        #[command(flatten)]
        connection: client::Connection,
    },
    /// Show, try and change how long a server keeps data
    Retention(retention::command::Args),
    /// Take, list, delete, restore and clone snapshots
    #[command(subcommand)]
    Snapshot(keeping::snapshot::Command),
    /// Copy what is new in a store to a folder of backups
    Backup(keeping::backup::Args),
    /// Make a store of a backup, in a new folder
    Restore(keeping::backup::Restore),
    /// Verify every file of a stopped store, and repair it
    Check(keeping::check::Args),
    /// Explain one of a store's files
    Inspect(keeping::check::Inspect),
    /// Show a running server's figures and timings
    Stats(client::Connection),
    /// Send a made-up load to a server, then read it back and compare every bit
    Bench {
        #[command(flatten)]
        connection: client::Connection,
        #[command(flatten)]
        load: annal_load::Args,
    },
    /// Print the script that makes a shell complete annal's commands and flags
    Completions { shell: clap_complete::Shell },
}

fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Serve(flags) => server::run(flags.load()?),
        Command::Demo(args) => demo::run(&args),
        Command::Query { query, connection } => query::run(query, &connection),
        Command::Sql { sql, connection } => sql::run(&sql, &connection),
        Command::Export { history, connection } => export::run(&history, &connection),
        Command::Import { server, connection, .. } if server.is_asked() => migrate::run(&server, &connection),
        Command::Import { files, connection, .. } => import::run(&files, &connection),
        Command::Put { files, connection } => transfer::put::run(files, &connection),
        Command::Get { objects, connection } => transfer::get::run(objects, &connection),
        Command::Erase { objects, connection } => transfer::erase::run(objects, &connection),
        Command::Retention(args) => retention::command::run(args),
        Command::Snapshot(command) => keeping::snapshot::run(command),
        Command::Backup(args) => keeping::backup::run(&args),
        Command::Restore(args) => keeping::backup::restore(&args),
        Command::Check(args) => keeping::check::run(&args),
        Command::Inspect(args) => keeping::check::inspect(&args),
        Command::Stats(connection) => Ok(io::stdout().write_all(connection.get(routes::STATS)?.as_bytes())?),
        Command::Bench { connection, load } => annal_load::run(
            &load,
            &connection.url,
            connection.authorization()?.as_deref(),
            &connection.tls()?,
        ),
        Command::Completions { shell } => {
            // The generator would panic at a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "annal", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
}

fn main() -> ExitCode {
    match run(Arguments::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("annal: {error:#}");
            ExitCode::FAILURE
        }
    }
}
