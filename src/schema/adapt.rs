//! Carries a value from one version of its type to another, by protobuf's own rules.
//!
//! The two versions must have no [conflicts](super::conflicts).

use bytes::Bytes;

use super::{
    Audience, Type,
    layout::{Field, Layout, Layouts, Value, deeper},
    malformed::Result,
    read::{Encoding, Reader},
};

/// Which of the other version's fields its values have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    /// Every one, as in a save.
    Whole,
    /// Those that a server sends.
    Sent,
}

impl Type {
    /// Whether the two versions differ in nothing that concerns their values.
    pub fn is_like(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }

    /// The value of this type that another version has written, less the fields that this one lacks.
    pub fn adapt(&self, foreign: &[u8]) -> Result<Bytes> {
        let mut known = Vec::with_capacity(foreign.len());
        copy_known(&self.layouts, self.layout(), foreign, 0, &mut known)
            .map_err(|error| error.within(&self.layout().name))?;
        self.canonical(&known.into())
    }

    /// The value with the fields that `other` has from `shared`, and the rest from `own`. Both are
    /// canonical values of this type.
    pub fn graft(&self, other: &Self, extent: Extent, own: &[u8], shared: &[u8]) -> Result<Bytes> {
        let graft = Graft {
            ours: &self.layouts,
            theirs: &other.layouts,
            extent,
        };
        let mut out = Vec::with_capacity(own.len().max(shared.len()));
        graft.message(self.layout(), other.layout(), own, shared, &mut out)?;
        self.canonical(&out.into())
    }
}

fn copy_known(
    layouts: &Layouts,
    layout: &Layout,
    body: &[u8],
    depth: usize,
    out: &mut Vec<u8>,
) -> Result {
    let mut reader = Reader::new(body);
    let mut start = 0;
    while let Some(record) = reader.record()? {
        let end = body.len() - reader.left();
        if let Ok(field) = layout.field(record.number) {
            match (field.value, record.encoding) {
                (Value::Message(nested), Encoding::Delimited) => field.put_body(out, |out| {
                    copy_known(
                        layouts,
                        &layouts[nested],
                        record.payload.body,
                        deeper(depth)?,
                        out,
                    )
                })?,
                _ => out.extend_from_slice(&body[start..end]),
            }
        }
        start = end;
    }
    Ok(())
}

struct Graft<'a> {
    ours: &'a Layouts,
    theirs: &'a Layouts,
    extent: Extent,
}

impl Graft<'_> {
    /// It goes no deeper than `shared` does, which has been checked.
    fn message(
        &self,
        ours: &Layout,
        theirs: &Layout,
        own: &[u8],
        shared: &[u8],
        out: &mut Vec<u8>,
    ) -> Result {
        // Where the other version has chosen a member of a oneof, none of this one's replaces it.
        let mut chosen = Vec::new();
        let mut records = Reader::new(shared);
        while let Some(record) = records.record()? {
            let field = ours.field(record.number).ok();
            let is_theirs = theirs.field(record.number).is_ok();
            chosen.extend(
                field
                    .filter(|it| it.in_oneof && is_theirs)
                    .map(|it| it.slot),
            );
        }

        let (mut own, mut shared) = (Reader::new(own), Reader::new(shared));
        for field in &ours.fields {
            let own = own.run_of(field.number)?;
            let shared = shared.run_of(field.number)?;
            let counterpart = theirs.field(field.number).ok();
            match (
                field.value,
                counterpart
                    .filter(|it| self.is_given(field, it))
                    .map(|it| it.value),
            ) {
                (_, None) if field.in_oneof && chosen.contains(&field.slot) => {}
                (_, None) => out.extend_from_slice(own),
                (Value::Message(ours), Some(Value::Message(theirs))) => {
                    let (mut own, shared) = (bodies(field, own)?, bodies(field, shared)?);
                    // The elements of a list have no names, so only lists of one length pair up.
                    if own.len() != shared.len() {
                        own = vec![&[]; shared.len()];
                    }
                    for (own, shared) in own.into_iter().zip(shared) {
                        field.put_body(out, |out| {
                            self.message(&self.ours[ours], &self.theirs[theirs], own, shared, out)
                        })?;
                    }
                }
                _ => out.extend_from_slice(shared),
            }
        }
        Ok(())
    }

    /// A field that the server has come to keep to itself is as one that it lacks.
    fn is_given(&self, ours: &Field, theirs: &Field) -> bool {
        self.extent == Extent::Whole
            || theirs.audience != Audience::Server
            || ours.audience == Audience::Server
    }
}

fn bodies<'a>(field: &Field, run: &'a [u8]) -> Result<Vec<&'a [u8]>> {
    let mut bodies = Vec::new();
    field.values(run, |value| {
        bodies.push(value.body);
        Ok(())
    })?;
    Ok(bodies)
}
