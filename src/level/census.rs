//! Counts a level file's entities without parsing it, which takes some 80 times its size in memory.

use toml_parser::{Source, lexer::TokenKind};

/// The `[[entity]]` headers, or the tables in the list `entity = [...]`. It is never more than
/// parsing would find.
pub(crate) fn count_entities(text: &str) -> usize {
    let mut count = 0;
    // How many square and curly brackets are open.
    let mut depth = 0usize;
    // The first tokens of the present line, outside any value. Four tell what kind of line it is.
    let mut line: Vec<&str> = Vec::new();
    // No header has come yet, so `entity = [...]` is a key of the level itself.
    let mut is_top_table = true;
    for token in Source::new(text).lex() {
        match token.kind() {
            TokenKind::Whitespace | TokenKind::Comment => continue,
            TokenKind::Newline if depth == 0 => {
                if line.first() == Some(&"[") {
                    is_top_table = false;
                }
                line.clear();
                continue;
            }
            TokenKind::LeftCurlyBracket
                if depth == 1 && is_top_table && line.starts_with(&["entity", "=", "["]) =>
            {
                count += 1;
                depth += 1;
            }
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => depth += 1,
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => {
                depth = depth.saturating_sub(1);
            }
            _ => {}
        }
        if line.len() < 4 {
            let word = text
                .get(token.span().start()..token.span().end())
                .unwrap_or_default();
            line.push(word.trim_matches(['"', '\'']));
            if line == ["[", "[", "entity", "]"] {
                count += 1;
            }
        }
    }
    count
}
