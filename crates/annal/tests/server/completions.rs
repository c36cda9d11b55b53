//! `annal completions` gives a script that a real shell completes with.

use std::process::Command;

use crate::BINARY;

#[test]
fn bash_completes_commands_flags_and_values() {
    let script = r#"
        source <("$0" completions bash)
        COMP_WORDS=(annal "$@") COMP_CWORD=$#
        _annal annal "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}""#;
    for (typed, offered) in
        [("snap", "snapshot"), ("serve --max-bo", "--max-body"), ("serve --when-full d", "drop-oldest")]
    {
        let output =
            Command::new("bash").args(["-c", script, BINARY]).args(typed.split(' ')).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), offered, "{output:?}");
    }
}
