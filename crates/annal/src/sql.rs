//! `annal sql`: sends tree SQL to a server, from an argument, a script or a shell.

use std::env;
use std::io::{self, IsTerminal};

use annal_sql::{DataType, Statement};
use anyhow::{Context, Result, bail};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::client::Connection;
use crate::routes::iotdb::{NON_QUERY, QUERY};
use crate::table;

const HISTORY_FILE: &str = ".annal_history";
const HISTORY_LINES: usize = 1000;
const SUCCESS: i32 = 200;

#[derive(clap::Args)]
pub struct Args {
    /// The statement [default: a shell, or each line of the standard input]
    statement: Option<String>,
    /// The most rows of a result; 0 for no limit
    #[arg(long, value_name = "N", default_value = "10000")]
    row_limit: u32,
}

#[derive(Deserialize)]
struct Reply {
    code: Option<i32>,
    message: Option<String>,
    expressions: Option<Vec<String>>,
    column_names: Option<Vec<String>>,
    data_types: Option<Vec<String>>,
    timestamps: Option<Vec<i64>>,
    #[serde(default)]
    values: Vec<Vec<Value>>,
}

pub fn run(args: &Args, connection: &Connection) -> Result<()> {
    let execute = |statement: &str| execute(statement, args.row_limit, connection);
    if let Some(statement) = &args.statement {
        return execute(statement);
    } else if io::stdin().is_terminal() {
        return shell(execute);
    }
    for (number, line) in (1..).zip(io::stdin().lines()) {
        let line = line?;
        if !line.trim().is_empty() && !line.trim_start().starts_with("--") {
            execute(&line).with_context(|| format!("the statement on line {number}"))?;
        }
    }
    Ok(())
}

fn shell(execute: impl Fn(&str) -> Result<()>) -> Result<()> {
    let config = rustyline::Config::builder().auto_add_history(true).max_history_size(HISTORY_LINES)?;
    let mut editor = DefaultEditor::with_config(config.build())?;
    let mut history = env::home_dir().map(|home| home.join(HISTORY_FILE));
    if let Some(path) = history.as_ref().filter(|path| path.exists()) {
        editor.load_history(path).with_context(|| path.display().to_string())?;
    }
    loop {
        let line = match editor.readline("annal> ") {
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            line => line?,
        };
        if let Some(Err(error)) = history.as_ref().map(|path| editor.append_history(path)) {
            eprintln!("annal: the history is not saved: {error}");
            history = None;
        }
        match line.trim().trim_end_matches(';').to_ascii_lowercase().as_str() {
            "" => {}
            "exit" | "quit" => return Ok(()),
            _ => execute(&line).unwrap_or_else(|error| eprintln!("annal: {error:#}")),
        }
    }
}

fn execute(statement: &str, row_limit: u32, connection: &Connection) -> Result<()> {
    let route =
        if Statement::parse(statement, jiff::tz::TimeZone::UTC)?.is_query() { QUERY } else { NON_QUERY };
    let body = connection.post_json(route, &json!({"sql": statement, "row_limit": row_limit}))?;
    let reply: Reply = serde_json::from_str(&body).context("the reply is not IoTDB's")?;
    match reply.code {
        None => print(reply),
        Some(SUCCESS) => Ok(()),
        Some(_) => bail!("{}", table::printable(&reply.message.unwrap_or_default())),
    }
}

fn print(Reply { expressions, column_names, data_types, timestamps, values, .. }: Reply) -> Result<()> {
    let Some(rows) = values.first().map(Vec::len) else {
        eprintln!("annal: the result is empty");
        return Ok(());
    };
    let names = expressions.or(column_names).unwrap_or_default();
    let mut headings = Vec::from_iter(timestamps.is_some().then_some(("Time", false)));
    headings.extend(
        names.iter().zip(&values).map(|(name, column)| (name.as_str(), column.iter().any(Value::is_number))),
    );
    let types: Vec<_> = data_types.iter().flatten().map(|name| DataType::named(name)).collect();
    let time = |millis: i64| table::time(millis).unwrap_or(millis.to_string());
    let cell =
        |column: usize, value: &Value| match (value, value.as_i64(), types.get(column).copied().flatten()) {
            (Value::String(text), ..) => text.clone(),
            (_, Some(millis), Some(DataType::Timestamp)) => time(millis),
            (_, Some(date), Some(DataType::Date)) => {
                DataType::Date.spell(&annal_model::Value::Int(date)).to_string()
            }
            _ => value.to_string(),
        };
    let row = |row: usize| {
        let cells =
            values.iter().enumerate().filter_map(|(column, values)| Some(cell(column, values.get(row)?)));
        timestamps
            .iter()
            .filter_map(|times| times.get(row))
            .map(|&millis| time(millis))
            .chain(cells)
            .collect()
    };
    Ok(table::print(&headings, (0..rows).map(row))?)
}
