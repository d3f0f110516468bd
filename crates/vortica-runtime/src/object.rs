//! The large values of a run: its program, input, checkpoints and proofs.

use std::{any::Any, sync::Arc};

use once_cell::sync::OnceCell;

use crate::{Cause, Failure, Result, caught};

/// Starts every encoded object. It ends in the format's version.
const MAGIC: &[u8] = b"vortica object 3";

/// A value that can go to another process.
pub trait Payload: Any + Send + Sync {
    /// Appends the bytes for [`decode`](Self::decode).
    fn encode(&self, out: &mut Vec<u8>) -> Result<(), Cause>;

    /// Reads bytes that may be damaged.
    fn decode(bytes: &[u8]) -> Result<Self, Cause>
    where
        Self: Sized;
}

/// A value or its bytes. Each is made from the other when it is first asked for, so nothing is encoded
/// for a run that stays in one process. Clones share both.
#[derive(Clone)]
pub struct Object(Arc<Forms>);

#[derive(Default)]
struct Forms {
    value: OnceCell<Arc<dyn Payload>>,
    bytes: OnceCell<Vec<u8>>,
}

impl Object {
    /// Holds `value`.
    pub fn new(value: impl Payload) -> Self {
        Self(Arc::new(Forms {
            value: OnceCell::with_value(Arc::new(value)),
            ..Forms::default()
        }))
    }

    /// Holds what [`bytes`](Self::bytes) gave in another process.
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        Self(Arc::new(Forms {
            bytes: bytes.into(),
            ..Forms::default()
        }))
    }

    /// The encoded value.
    pub fn bytes(&self) -> Result<&[u8]> {
        let encode = || {
            let value = self.0.value.get().expect("an object has one of its forms");
            let mut bytes = MAGIC.to_vec();
            value.encode(&mut bytes).map_err(Failure::fatal)?;
            Ok::<_, Failure>(bytes)
        };
        Ok(self.0.bytes.get_or_try_init(encode)?)
    }

    /// The value. An error calls it `what`.
    pub fn value<T: Payload>(&self, what: &str) -> Result<Arc<T>> {
        let decode = || {
            let contents = self.bytes()?.strip_prefix(MAGIC);
            let value = contents.map_or(Err("unknown format".into()), T::decode);
            Ok(Arc::new(value.map_err(Failure::transient)?) as Arc<dyn Payload>)
        };
        let value = self.0.value.get_or_try_init(|| caught(decode));
        let value: Arc<dyn Any + Send + Sync> =
            value.map_err(|it| Failure::bad_message(what, it))?.clone();
        value
            .downcast()
            .map_err(|_| Failure::bad_message(what, "it holds something else"))
    }
}

/// The objects of one run, by name.
pub trait Objects: Send + Sync {
    /// The object of this name, or `None` if there is none.
    fn get(&self, name: &str) -> Result<Option<Object>>;

    /// An object that a job cannot do without.
    fn require(&self, name: &str) -> Result<Object> {
        let missing = || Failure::bad_message(&described(name), "it is not stored");
        self.get(name)?.ok_or_else(missing)
    }
}

impl dyn Objects + '_ {
    /// The value of an object that a job cannot do without.
    pub fn value<T: Payload>(&self, name: &str) -> Result<Arc<T>> {
        self.require(name)?.value(&described(name))
    }
}

fn described(name: &str) -> String {
    format!("the run's object {name:?}")
}

/// What a worker loads before its first job of a run.
pub struct RunObjects {
    /// Says what to prove, and under which keys.
    pub spec: Object,
    /// The program is apart from the spec, so that a worker that has it need not fetch it.
    pub program: Object,
}

impl RunObjects {
    /// The name of the spec.
    pub const SPEC: &str = "spec";
    /// The name of the program.
    pub const PROGRAM: &str = "program";
    /// The name of the guest's input.
    pub const INPUT: &str = "input";
}
