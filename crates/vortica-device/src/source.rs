//! The text of a module, as a compiler takes it.

use vortica_cache::{KERNELS, Key};

use crate::Error;

/// The part of the dialect that precedes each back end's own header.
pub(crate) const DIALECT: &str = include_str!("dialect.h");

/// One translation unit in the [kernel dialect](crate#the-kernel-dialect).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    /// What messages call it.
    pub name: String,
    /// The C++ text, without the dialect's header.
    pub text: String,
}

impl Source {
    /// The kernels whose definitions begin a line.
    pub(crate) fn kernel_names(&self) -> impl Iterator<Item = &str> {
        let lines = self.text.lines();
        lines.filter_map(|it| Some(it.strip_prefix("KERNEL(")?.split_once(',')?.0))
    }

    pub(crate) fn cache_key(&self, compiler: &str) -> Key {
        Key::new(KERNELS, &[compiler.as_bytes(), self.text.as_bytes()])
    }

    /// The text after `header`, with its own line numbers.
    pub(crate) fn after(&self, header: &str) -> String {
        format!("{header}\n#line 1 \"source.cu\"\n{}\n", self.text)
    }

    pub(crate) fn failure(&self, log: impl Into<String>) -> Error {
        Error::Compile {
            name: self.name.clone(),
            log: log.into(),
        }
    }
}
