//! What may name a world or a hub.

/// The longest name of a hub or a world, in bytes.
const MAX_NAME: usize = 256;

/// Says why `name` cannot be that of a `what`.
pub(crate) fn check_name(what: &str, name: &str) -> Result<(), String> {
    if name.trim().is_empty() || name.len() > MAX_NAME || name.contains(char::is_control) {
        return Err(format!(
            "{name:.64?} is no name for a {what}: it takes 1 to {MAX_NAME} bytes of text"
        ));
    }
    Ok(())
}
