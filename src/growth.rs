//! How the lists grow that make up most of a server's memory.

/// Grows by an eighth. Doubling would leave about a third of that memory idle.
#[inline]
pub(crate) fn push_thriftily<T>(list: &mut Vec<T>, item: T) {
    if list.len() == list.capacity() {
        list.reserve_exact(list.len() / 8 + 4);
    }
    list.push(item);
}
