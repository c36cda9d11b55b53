//! A library to preload into annal. While the folder `ANNAL_SYNC_FAULTS` has a file `hang`, syncs of files wait,
//! and while it has `fail`, they fail.

use std::path::PathBuf;
use std::time::Duration;

const EIO: i32 = 5;

unsafe extern "C" {
    safe fn fsync(descriptor: i32) -> i32;
    safe fn __errno_location() -> &'static mut i32;
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(descriptor: i32) -> i32 {
    let folder = PathBuf::from(std::env::var_os("ANNAL_SYNC_FAULTS").unwrap_or_default());
    while folder.join("hang").exists() {
        std::fs::write(folder.join("hanging"), []).ok();
        std::thread::sleep(Duration::from_millis(50));
    }
    if folder.join("fail").exists() {
        *__errno_location() = EIO;
        return -1;
    }
    fsync(descriptor)
}
