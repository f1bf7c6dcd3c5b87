//! What the wire has gained since protocol 1.
//!
//! A client names the features that it has in its handshake, and the server accepts with those that it has too.
//! A peer of the first release names none, and ignores the list. Nothing new is sent unless both have named it.

/// The client says in `ClientReady` how far behind it draws proxies, and lag compensation follows that.
pub(crate) const SMOOTHING: &str = "smoothing";

const ALL: [&str; 1] = [SMOOTHING];

/// What a client names.
pub(crate) fn offered() -> Vec<String> {
    ALL.map(String::from).into()
}

/// What a server names, to a client that has offered these.
pub(crate) fn agreed(offered: &[String]) -> Vec<String> {
    ALL.into_iter().filter(|feature| has(offered, feature)).map(String::from).collect()
}

pub(crate) fn has(features: &[String], feature: &str) -> bool {
    features.iter().any(|named| named == feature)
}
