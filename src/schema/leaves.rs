//! Cuts a value into leaves, the units in which it changes and is sent, and puts it together again.
//!
//! A leaf is a top-level field. A singular message that is neither in a oneof nor recursive is
//! flattened instead: into a leaf for its presence, and the leaves of its own fields. Leaves are
//! numbered depth first, by field number.

use bytes::Bytes;
use smallvec::{SmallVec, smallvec};

#[cfg(feature = "runtime")]
use super::Form;
use super::{
    Type,
    layout::{Field, LayoutId, Layouts, Shape, Value},
    malformed::Result,
    options::Audience,
    read::Reader,
};

/// The leaves of one type.
pub(super) struct Leaves {
    /// A leaf's number indexes this.
    list: Vec<Leaf>,
    /// These are the branches of the type's own fields.
    top: Vec<Branch>,
}

/// The stored leaves of one value, by number. One that is absent or an implicit default is empty.
pub(crate) type Slices<'a> = SmallVec<[&'a [u8]; 8]>;

pub(crate) struct Leaf {
    /// This is the leaf's field, with its audience narrowed by the fields that hold it. For a
    /// presence leaf, its type is a message with no fields.
    pub(super) field: Field,
    /// This is the depth of the message that has the field.
    pub(super) depth: usize,
    /// This is the leaf's path, such as `stats.hp`.
    name: String,
    /// The audiences that are narrower than everyone, of the field and of all within it.
    #[cfg_attr(
        not(feature = "runtime"),
        expect(dead_code, reason = "only a server filters")
    )]
    private_to: Vec<Audience>,
    /// Something in the leaf has a quantum.
    #[cfg_attr(
        not(feature = "runtime"),
        expect(dead_code, reason = "only a server quantises")
    )]
    quantised: bool,
}

#[cfg(feature = "runtime")]
impl Leaf {
    /// Who may see it, or at least a part of it.
    #[inline]
    pub fn audience(&self) -> Audience {
        self.field.audience
    }

    pub fn is_interpolated(&self) -> bool {
        self.field.way.is_some()
    }

    /// Whether some clients may see something of it that others may not.
    pub fn is_private(&self) -> bool {
        !self.private_to.is_empty()
    }

    /// Whether its exact form can differ from its usual one.
    #[inline]
    pub fn is_quantised(&self) -> bool {
        self.quantised
    }

    /// `form`, without what makes no difference to this leaf. So two forms in which it looks the
    /// same come out equal, and one encoding serves both.
    pub fn narrow(&self, form: Form) -> Form {
        let admitted = self
            .private_to
            .iter()
            .filter(|&&private| form.admits(private));
        Form {
            audience: admitted.copied().max().unwrap_or_default(),
            exact: form.exact && self.quantised && form.admits(self.audience()),
        }
    }
}

/// A field's place among the leaves. Siblings are in the order in which prost writes them.
struct Branch {
    /// This is the number of the field's leaf, or of its presence leaf if it is flattened.
    leaf: usize,
    /// This is set if the field is a message whose own fields are leaves.
    flattened: Option<Flattened>,
}

struct Flattened {
    /// This is the presence leaf when the message is there: its tag and a length of zero.
    present: Bytes,
    /// These are the branches of the message's fields.
    branches: Vec<Branch>,
}

impl Leaves {
    pub fn new(layouts: &Layouts, root: LayoutId) -> Self {
        let mut leaves = Self {
            list: Vec::new(),
            top: Vec::new(),
        };
        leaves.top = leaves.add(layouts, root, None);
        leaves
    }

    pub fn get(&self, leaf: usize) -> Option<&Leaf> {
        self.list.get(leaf)
    }

    /// Adds the leaves of a message whose presence leaf is `parent`.
    fn add(&mut self, layouts: &Layouts, message: LayoutId, parent: Option<usize>) -> Vec<Branch> {
        let mut prefix = String::new();
        let mut audience = Audience::Everyone;
        let mut depth = 0;
        if let Some(parent) = parent {
            let parent = &self.list[parent];
            prefix = format!("{}.", parent.name);
            audience = parent.field.audience;
            depth = parent.depth + 1;
        }

        let mut branches = Vec::new();
        for field in layouts[message].by_number() {
            let nested = flattens_into(layouts, field);
            let value = if nested.is_some() {
                Value::Message(LayoutId::EMPTY)
            } else {
                field.value
            };
            let field = Field {
                value,
                audience: field.audience.max(audience),
                ..field.clone()
            };
            let short_name = field.name.rsplit('.').next().unwrap_or_default();
            let mut present = Vec::new();
            field.put_text(&[], &mut present);

            let leaf = self.list.len();
            self.list.push(Leaf {
                name: format!("{prefix}{short_name}"),
                private_to: private_to(layouts, &field),
                quantised: is_quantised(layouts, &field),
                field,
                depth,
            });
            let mut flattened = None;
            if let Some(nested) = nested {
                flattened = Some(Flattened {
                    present: present.into(),
                    branches: self.add(layouts, nested, Some(leaf)),
                });
            }
            branches.push(Branch { leaf, flattened });
        }
        branches.sort_by_key(|branch| self.list[branch.leaf].field.slot);
        branches
    }

    /// Fills in the leaves of the message in `body`, which is canonical.
    fn split<'a>(
        &'a self,
        branches: &'a [Branch],
        body: &'a [u8],
        leaves: &mut [&'a [u8]],
    ) -> Result {
        let mut reader = Reader::new(body);
        for branch in branches {
            let field = &self.list[branch.leaf].field;
            let run = reader.run_of(field.number)?;
            match &branch.flattened {
                None => leaves[branch.leaf] = run,
                Some(Flattened { present, branches }) => {
                    if let Some(message) = field.single(run)? {
                        leaves[branch.leaf] = present;
                        self.split(branches, message.body, leaves)?;
                    }
                }
            }
        }
        reader.finish()
    }

    /// Writes the body of the message that has these branches.
    fn join(&self, branches: &[Branch], leaves: &[impl AsRef<[u8]>], out: &mut Vec<u8>) -> Result {
        let mut last_slot = None;
        let mut slot_start = out.len();
        for branch in branches {
            let leaf = leaves.get(branch.leaf).map_or(&[][..], AsRef::as_ref);
            if leaf.is_empty() {
                continue;
            }
            let field = &self.list[branch.leaf].field;
            // A peer can set several members of a oneof, and prost would keep the last.
            if last_slot == Some(field.slot) {
                out.truncate(slot_start);
            }
            last_slot = Some(field.slot);
            slot_start = out.len();
            match &branch.flattened {
                None => out.extend_from_slice(leaf),
                Some(nested) => {
                    field.put_body(out, |out| self.join(&nested.branches, leaves, out))?;
                }
            }
        }
        Ok(())
    }
}

/// The message whose fields become leaves of their own, if `field` is to be flattened.
fn flattens_into(layouts: &Layouts, field: &Field) -> Option<LayoutId> {
    let Value::Message(nested) = field.value else {
        return None;
    };
    if field.shape != Shape::Optional || field.in_oneof {
        return None;
    }
    let inner_fields = layouts.fields_under(nested, |_| true);
    let is_recursive = inner_fields
        .iter()
        .any(|inner| matches!(inner.value, Value::Message(id) if id == nested));
    if is_recursive { None } else { Some(nested) }
}

/// The audiences for which this field has something that wider ones may not see.
fn private_to(layouts: &Layouts, field: &Field) -> Vec<Audience> {
    let mut audiences = vec![field.audience];
    if let Value::Message(nested) = field.value
        && field.audience != Audience::Server
    {
        let within = layouts.fields_under(nested, |inner| inner.audience != Audience::Server);
        audiences.extend(
            within
                .iter()
                .map(|inner| inner.audience.max(field.audience)),
        );
    }
    audiences.retain(|audience| matches!(audience, Audience::Group | Audience::Owner));
    audiences.sort();
    audiences.dedup();
    audiences
}

fn is_quantised(layouts: &Layouts, field: &Field) -> bool {
    match field.value {
        Value::Message(nested) => layouts
            .fields_under(nested, |_| true)
            .iter()
            .any(|inner| inner.value.is_quantised()),
        value => value.is_quantised(),
    }
}

impl Type {
    pub fn leaf_count(&self) -> usize {
        self.leaves.list.len()
    }

    /// A leaf's path, such as `stats.hp`. It is empty if there is no such leaf.
    pub fn leaf_name(&self, leaf: usize) -> &str {
        self.leaves.get(leaf).map_or("", |leaf| &leaf.name)
    }

    /// Its leaves, by number.
    #[inline]
    pub fn leaves(&self) -> &[Leaf] {
        &self.leaves.list
    }

    /// Each leaf's canonical records, which are empty if it is absent. They share `stored` if prost
    /// wrote it.
    pub fn split(&self, stored: &Bytes) -> Result<Vec<Bytes>> {
        let whole = self.canonical(stored)?;
        let slices = self.leaves_in(&whole)?;
        let shared = self.leaves().iter().zip(slices).map(|(leaf, slice)| {
            // A presence leaf is no part of the value's bytes.
            if matches!(leaf.field.value, Value::Message(LayoutId::EMPTY)) {
                Bytes::copy_from_slice(slice)
            } else {
                whole.slice_ref(slice)
            }
        });
        Ok(shared.collect())
    }

    /// As [`split`](Self::split), with no copy, for a value that is canonical already.
    #[inline]
    pub fn leaves_in<'a>(&'a self, canonical: &'a [u8]) -> Result<Slices<'a>> {
        let mut leaves = smallvec![&[][..]; self.leaf_count()];
        self.leaves
            .split(&self.leaves.top, canonical, &mut leaves)?;
        Ok(leaves)
    }

    /// The value that has these leaves, as prost would encode it. Leaves under an absent message
    /// are ignored.
    pub fn join(&self, leaves: &[impl AsRef<[u8]>]) -> Bytes {
        let mut out = Vec::with_capacity(leaves.iter().map(|leaf| leaf.as_ref().len()).sum());
        match self.leaves.join(&self.leaves.top, leaves, &mut out) {
            Ok(()) => out.into(),
            Err(_) => Bytes::new(),
        }
    }

    /// Writes a canonical value with some leaves replaced onto the end of `out`. `replace` is shown
    /// each leaf's number, the leaf and what is stored for it, and returns whether it has written
    /// another.
    pub fn rewrite(
        &self,
        canonical: &[u8],
        scratch: &mut Vec<u8>,
        out: &mut Vec<u8>,
        mut replace: impl FnMut(usize, &Leaf, &[u8], &mut Vec<u8>) -> Result<bool>,
    ) -> Result {
        scratch.clear();
        let mut slices = self.leaves_in(canonical)?;
        let mut replaced = SmallVec::<[_; 8]>::new();
        for (index, leaf) in self.leaves().iter().enumerate() {
            let start = scratch.len();
            let is_replaced = replace(index, leaf, slices[index], scratch)
                .map_err(|error| error.within(&leaf.field.name))?;
            if is_replaced {
                replaced.push((index, start..scratch.len()));
            }
        }
        for (index, range) in replaced {
            slices[index] = &scratch[range];
        }
        self.leaves.join(&self.leaves.top, &slices, out)
    }
}
