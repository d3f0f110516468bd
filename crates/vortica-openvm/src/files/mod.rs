//! Users' files: reading them, telling their kinds apart, and writing them.

pub(crate) mod keys;
mod kinds;
mod output;
mod reading;
pub(crate) mod vmexe;

pub use keys::KeyKind;
pub(crate) use kinds::FileKind;
pub use output::{DRAFT_PREFIX, OutputFile, Readers, create_folder};
pub use reading::{GIB, as_text, read};
pub(crate) use reading::{MIB, bad_file, read_from, read_or_empty};
pub use vmexe::StoredCode;
