//! Makes text from a file or a peer safe to show.
//!
//! The command mounts this file too, so it uses nothing else of the crate.

/// Whether a character can move a terminal's cursor, begin a line of a log, or turn the text around
/// it backwards.
pub(crate) fn is_unsafe(char: char) -> bool {
    let is_directional = matches!(
        char,
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
    );
    let is_separator = matches!(char, '\u{2028}' | '\u{2029}');
    char.is_control() || is_directional || is_separator
}

/// The first `max` characters, with the unsafe ones as escapes that TOML and JSON both read.
pub(crate) fn printable(text: &str, max: usize) -> String {
    let mut chars = text.chars();
    let mut shown = String::new();
    for char in chars.by_ref().take(max) {
        if is_unsafe(char) {
            shown += &format!("\\u{:04x}", u32::from(char));
        } else {
            shown.push(char);
        }
    }
    if chars.next().is_some() {
        shown.push('…');
    }
    shown
}
