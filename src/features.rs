//! What the wire has gained since protocol 1.
//!
//! A client names the features that it has in its handshake, and the server accepts with those that
//! it has too. A peer of the first release names none, and ignores the list. Nothing new is sent
//! unless both have named it.

/// Which features a peer has, or a connection uses.
#[derive(Clone, Copy, Default)]
pub(crate) struct Features {
    /// The client says in `ClientReady` how far behind it draws proxies, and lag compensation
    /// follows that.
    pub smoothing: bool,
    /// The client numbers its reliable events, and the server says what became of each.
    pub outcomes: bool,
    /// `LoadLevel` says what stands for the client in predicted GUIDs.
    pub spawners: bool,
    /// The first request for a body can be predicted, and a refusal can have the game's code.
    pub bodies: bool,
    /// Numbers that keep changing travel with poses, lists as edits, and a late record with its
    /// age.
    pub deltas: bool,
}

impl Features {
    pub const ALL: Self = Self {
        smoothing: true,
        outcomes: true,
        spawners: true,
        bodies: true,
        deltas: true,
    };

    /// Those that a peer has named, less any that this release does not know.
    pub fn named(names: &[String]) -> Self {
        let has = |feature| names.iter().any(|name| name == feature);
        Self {
            smoothing: has("smoothing"),
            outcomes: has("outcomes"),
            spawners: has("spawners"),
            bodies: has("bodies"),
            deltas: has("deltas"),
        }
    }

    /// The names of those that are on, as a handshake lists them.
    pub fn names(self) -> Vec<String> {
        let Self {
            smoothing,
            outcomes,
            spawners,
            bodies,
            deltas,
        } = self;
        let all = [
            ("smoothing", smoothing),
            ("outcomes", outcomes),
            ("spawners", spawners),
            ("bodies", bodies),
            ("deltas", deltas),
        ];
        let mut names = Vec::new();
        for (name, is_on) in all {
            if is_on {
                names.push(name.into());
            }
        }
        names
    }
}
