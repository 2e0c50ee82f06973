//! The names of the files in a data directory.

pub(crate) const MANIFEST: &str = "manifest";
pub(crate) const NEW_LOG: &str = "wal.new";

pub(crate) fn log(first_index: u64) -> String {
    format!("{first_index:020}.wal")
}

pub(crate) fn segment(id: u64) -> String {
    format!("{id:020}.seg")
}

pub(crate) fn log_index(name: &str) -> Option<u64> {
    name.strip_suffix(".wal")?.parse().ok().filter(|&index| log(index) == name)
}

/// The first index of each log file among `names`, in order.
pub(crate) fn logs(names: &[String]) -> Vec<u64> {
    let mut firsts: Vec<u64> = names.iter().filter_map(|name| log_index(name)).collect();
    firsts.sort_unstable();
    firsts
}

pub(crate) fn segment_id(name: &str) -> Option<u64> {
    name.strip_suffix(".seg")?.parse().ok().filter(|&id| segment(id) == name)
}
