//! The versions of the backend that the drop-in serves.

/// Each version of the backend that is served, and the folder of its drop-in.
pub const DROP_INS: [(&str, &str); 2] = [("2.0.0", "compat/2.0.0"), ("2.0.1", "compat")];

pub fn served() -> String {
    DROP_INS.map(|(version, _)| version).join(" and ")
}
