//! The plain values that cross the boundary.

use std::{
    ffi::{CStr, CString, c_char, c_void},
    ptr, slice,
    time::Duration,
};

use greenroom::{Entity, Pose, Uuid};

use crate::status::{Failure, Result};

/// An entity's GUID, which is the same on every peer. 0 is none.
pub type gr_entity = u64;

/// A player's id. 0 is the server.
pub type gr_player = u32;

/// An input, a component or an event of the schema, from gr_game_find_type(). 0 is none.
pub type gr_type = u32;

/// UTF-8 with a zero at its end. Text from the library is never null.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct gr_text(*const c_char);

/// `data` may be null if `size` is 0.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct gr_bytes {
    data: *const c_void,
    size: usize,
}

/// A value of one of the schema's types, in protobuf's ordinary encoding.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct gr_message {
    pub r#type: gr_type,
    pub bytes: gr_bytes,
}

/// A UUID, in the order in which it is written. All zeros is none.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct gr_uuid {
    bytes: [u8; 16],
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct gr_pose {
    /// x, y and z in metres. Y is up.
    position: [f32; 3],
    /// A quaternion: x, y, z and w. It need not be normalised, and all zeros is no rotation.
    rotation: [f32; 4],
}

/// The host's own pointer, which is only ever handed back to it.
#[derive(Clone, Copy)]
pub struct User(*mut c_void);

// SAFETY: the library never reads through it, and the header says on which threads it comes back.
unsafe impl Send for User {}
// SAFETY: as for `Send`.
unsafe impl Sync for User {}

impl User {
    pub fn new(pointer: *mut c_void) -> Self {
        Self(pointer)
    }

    pub fn get(self) -> *mut c_void {
        self.0
    }
}

impl Default for gr_text {
    fn default() -> Self {
        Self::of(c"")
    }
}

impl gr_text {
    pub fn of(text: &CStr) -> Self {
        Self(text.as_ptr())
    }

    /// A copy of an argument that may be null.
    pub fn optional(self, name: &str) -> Result<Option<String>> {
        if self.0.is_null() {
            return Ok(None);
        }
        // SAFETY: the header asks for a zero at the end.
        let text = unsafe { CStr::from_ptr(self.0) }.to_str();
        let text = text.map_err(|_| Failure::invalid(format!("`{name}` is not UTF-8")))?;
        Ok(Some(text.into()))
    }

    pub fn required(self, name: &str) -> Result<String> {
        required(self.optional(name)?, name)
    }
}

impl gr_bytes {
    pub fn of(bytes: &[u8]) -> Self {
        Self {
            data: bytes.as_ptr().cast(),
            size: bytes.len(),
        }
    }

    pub fn copy(self, name: &str) -> Result<Vec<u8>> {
        // SAFETY: the header asks for `size` bytes at `data`.
        Ok(unsafe { array(self.data.cast::<u8>(), self.size, name) }?.to_vec())
    }
}

impl gr_uuid {
    pub fn of(uuid: Uuid) -> Self {
        Self {
            bytes: uuid.into_bytes(),
        }
    }

    pub fn get(self) -> Option<Uuid> {
        Some(Uuid::from_bytes(self.bytes)).filter(|uuid| !uuid.is_nil())
    }
}

impl gr_pose {
    pub fn of(pose: Pose) -> Self {
        Self {
            position: pose.position(),
            rotation: pose.rotation(),
        }
    }

    pub fn get(self) -> Result<Pose> {
        if self.rotation == [0.0; 4] {
            return Ok(Pose::at(self.position)?);
        }
        Ok(Pose::new(self.position, self.rotation)?)
    }
}

/// Text for C. A player's own may hold a zero, which would cut it short.
pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}

pub fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| Failure::invalid(format!("`{name}` is null")))
}

/// Gives a result that the caller may have no use for.
pub fn offer<T>(out: Option<&mut T>, value: T) {
    if let Some(out) = out {
        *out = value;
    }
}

pub fn entity_if_any(entity: gr_entity) -> Option<Entity> {
    (entity != 0).then_some(Entity::from_bits(entity))
}

pub fn bits_of(entity: Option<Entity>) -> gr_entity {
    entity.map_or(0, Entity::to_bits)
}

pub fn duration(seconds: f64) -> Result<Duration> {
    Duration::try_from_secs_f64(seconds)
        .map_err(|_| Failure::invalid(format!("{seconds:?} seconds is not a length of time")))
}

/// An array that C gives as a pointer and a count.
///
/// # Safety
///
/// Unless it is null, `items` points to `count` values that stay as they are for `'a`.
pub unsafe fn array<'a, T>(items: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    let items = required(ptr::NonNull::new(items.cast_mut()), name)?;
    // This is what a negative size becomes.
    if count > isize::MAX as usize / size_of::<T>() {
        return Err(Failure::invalid(format!("`{name}` has a size of {count}")));
    }
    // SAFETY: the caller's word.
    Ok(unsafe { slice::from_raw_parts(items.as_ptr(), count) })
}
