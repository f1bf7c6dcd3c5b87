//! How the lists grow that make up most of a server's memory, and how they shrink.

/// The room that a list which is filled and emptied over and over keeps in any case, in bytes.
#[cfg(feature = "runtime")]
const KEPT: usize = 4 << 10;

/// Gives back what a burst took. Call it after emptying a list that has just held `used` items: one
/// that is as full every time keeps its room.
#[cfg(feature = "runtime")]
pub(crate) fn relax<T>(list: &mut Vec<T>, used: usize) {
    if list.capacity() * size_of::<T>() > KEPT && list.capacity() > 8 * used {
        list.shrink_to(2 * used);
    }
}

/// Grows by an eighth. Doubling would leave about a third of that memory idle.
#[inline]
pub(crate) fn push_thriftily<T>(list: &mut Vec<T>, item: T) {
    if list.len() == list.capacity() {
        list.reserve_exact(list.len() / 8 + 4);
    }
    list.push(item);
}
