//! `annal sql`.

use std::fs::File;
use std::io::{Seek, Write};
use std::process::Command;

use annal_testkit::{Annal, run_python};

use crate::{BINARY, start};

/// Whether it succeeded, and all that it printed.
fn sql(annal: &Annal, arguments: &[&str], input: &str) -> (bool, String) {
    let mut script: File = tempfile::tempfile().unwrap();
    script.write_all(input.as_bytes()).and_then(|()| script.rewind()).unwrap();
    let mut command = Command::new(BINARY);
    let output = command.args(["sql", "--url", annal.url()]).args(arguments).stdin(script).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn a_script_runs_until_it_fails_and_a_statement_prints_a_table() {
    let annal = start(&[]);
    let script = "-- set up\ncreate timeseries root.d.day DATE;\n\n\
                  insert into root.d(time, v, s, day) values (0, 0.30000000000000004, 'a\x1b', '2024-02-29'), (1500, 20, null, null)\n\
                  create timeseries root.d.v INT32\n\
                  delete from root.**\n";
    assert_eq!(
        sql(&annal, &[], script),
        (false, "annal: the statement on line 5: root.d.v already exists\n".into())
    );
    let table = "Time                                 root.d.v  root.d.s  root.d.day\n\
                 1970-01-01T00:00:00Z      0.30000000000000004  a\\u{1b}   2024-02-29\n\
                 1970-01-01T00:00:01.500Z                 20.0  null            null\n";
    assert_eq!(sql(&annal, &["select v, s, day from root.d"], ""), (true, table.into()));
    let (succeeded, printed) = sql(&annal, &["--row-limit", "1", "select v from root.d"], "");
    assert!(!succeeded && printed.contains("row_limit of 1"), "{printed}");
}

#[test]
fn the_shell_goes_on_after_errors_and_keeps_its_history() {
    let (annal, home) = (start(&[]), tempfile::TempDir::new().unwrap());
    run_python("tests/server/iotdb/shell.py", &[BINARY, annal.url(), home.path().to_str().unwrap()]);
}
