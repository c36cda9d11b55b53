//! The OpenAPI file that a server gives is true of that server.

use annal_testkit::run_python;

use crate::start;

#[test]
fn its_methods_parameters_and_replies_are_the_servers() {
    let annal = start(&[]);
    run_python("tests/server/openapi/check.py", &[annal.url(), env!("CARGO_PKG_VERSION")]);
}
