//! Fuzzes the target that `ANNAL_TARGET` names. Without it, this writes the seeds of each to `corpus/NAME`.

#![no_main]

use std::path::Path;
use std::sync::OnceLock;
use std::{env, fs, process};

use annal_fuzz::{Target, targets};

static TARGET: OnceLock<&Target> = OnceLock::new();

fn choose() -> &'static Target {
    let Ok(name) = env::var("ANNAL_TARGET") else {
        for target in targets() {
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target.name);
            fs::create_dir_all(&folder).unwrap();
            for (index, seed) in (target.seeds)().iter().enumerate() {
                fs::write(folder.join(format!("seed-{index}")), seed).unwrap();
            }
        }
        process::exit(0);
    };
    if name.starts_with("parquet") {
        // The importer catches the library's panics. libFuzzer's hook would end the run at those too.
        drop(std::panic::take_hook());
    }
    targets().find(|target| target.name == name).expect("a target has that name")
}

libfuzzer_sys::fuzz_target!(init: { TARGET.get_or_init(choose); }, |input: &[u8]| {
    (TARGET.get_or_init(choose).run)(input).ok();
});
