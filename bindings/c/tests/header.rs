//! The header is committed, so that C needs no generator. This keeps it current.

use std::path::Path;

use cbindgen::{Builder, Config};

#[test]
fn the_header_is_that_of_the_source() {
    let binding = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let header = Builder::new()
        .with_config(Config::from_file(binding.join("cbindgen.toml")).unwrap())
        .with_src(binding.join("src/lib.rs"))
        .generate()
        .unwrap();
    let has_changed = header.write_to_file(binding.join("include/greenroom.h"));
    assert!(
        !has_changed,
        "include/greenroom.h was stale, and is written anew: commit it"
    );
}
