//! Identities in files.

use std::fs;

use super::*;

#[test]
fn kept_identity_is_private_and_outlasts_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("identity");
    let fingerprint = Identity::load_or_create(&path).unwrap().fingerprint();
    assert_eq!(fingerprint.len(), 64);
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777,
        0o600
    );

    fs::write(
        &path,
        format!(
            "\u{feff}{}",
            fs::read_to_string(&path).unwrap().replace('\n', "\r\n")
        ),
    )
    .unwrap();
    assert_eq!(
        Identity::load_or_create(&path).unwrap().fingerprint(),
        fingerprint
    );
    assert_eq!(
        Identity::from_pem_files(&path, &path)
            .unwrap()
            .fingerprint(),
        fingerprint
    );
}

#[test]
fn errors_name_the_file_and_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let [one, other, newer, missing] =
        ["one", "other", "newer", "missing"].map(|name| folder.path().join(name));
    Identity::load_or_create(&one).unwrap();
    Identity::load_or_create(&other).unwrap();
    fs::write(&newer, "greenroom identity 2\n").unwrap();
    for (result, wanted) in [
        (Identity::from_pem_files(&one, &other), "other: not the key"),
        (
            Identity::from_pem_files(&missing, &one),
            "missing: cannot read",
        ),
        (
            Identity::from_pem_files(&newer, &one),
            "newer: expected a certificate",
        ),
        (
            Identity::from_pem_files(&one, &newer),
            "newer: expected an unencrypted private key",
        ),
        (
            Identity::load_or_create(&newer),
            "newer: its format is version 2",
        ),
        (
            Identity::load_or_create(missing.join("file")),
            "file: cannot create",
        ),
    ] {
        let error = result.unwrap_err().to_string();
        assert!(error.contains(wanted), "{error}");
    }
}
