//! From source text to a loaded module, off the caller's thread.

mod kernel;
mod workers;

use std::{
    collections::HashMap,
    fmt,
    panic::{self, AssertUnwindSafe},
    sync::{Arc, OnceLock, Weak},
};

pub use kernel::Kernel;
use parking_lot::{Mutex, RwLock};
use vortica_cache::Key;
use workers::Class;

use crate::{Device, Error, Result, Source, backend::Image};

/// How soon a module is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// Something waits for it. It never queues behind a background compilation.
    Needed,
    /// The module is compiled with spare CPU time, or not at all if it is dropped first.
    Background,
}

/// The kernels of one [`Source`], which may still be compiling.
#[derive(Clone)]
pub struct Module(Arc<Build>);

struct Build {
    device: Device,
    name: String,
    key: Key,
    /// Taken by the worker that builds it.
    source: Mutex<Option<Source>>,
    image: OnceLock<Result<Arc<dyn Image>>>,
    kernels: RwLock<HashMap<String, Kernel>>,
}

impl Module {
    /// Whether the module is loaded, or has failed. Does not block.
    pub fn is_ready(&self) -> bool {
        #[cfg(feature = "emulator")]
        if crate::faults::delays_module() {
            return false;
        }
        self.0.image.get().is_some()
    }

    /// Whether the cache on disk has the module, so that a wait for it is short.
    pub fn is_cached(&self) -> bool {
        self.0.key.is_stored()
    }

    /// Waits until the module is loaded, and makes it [`Priority::Needed`] if it is still queued.
    pub fn wait(&self) -> Result<()> {
        self.image().map(drop)
    }

    /// The kernel of this name, after waiting for the module.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        if let Some(kernel) = self.0.kernels.read().get(name) {
            return Ok(kernel.clone());
        }
        let missing = || Error::NoSuchKernel {
            module: self.0.name.clone(),
            kernel: name.into(),
        };
        let kernel = Kernel::find(&self.0.device, self.image()?, name)?.ok_or_else(missing)?;
        self.0.kernels.write().insert(name.into(), kernel.clone());
        Ok(kernel)
    }

    fn image(&self) -> Result<Arc<dyn Image>> {
        self.enqueue(Class::Needed);
        self.0.image.wait().clone()
    }

    /// A module may be queued several times; the first worker to reach it builds it.
    fn enqueue(&self, class: Class) {
        if self.0.source.lock().is_some() {
            let build = Arc::downgrade(&self.0);
            workers::submit(class, move || {
                if let Some(build) = build.upgrade() {
                    build.run();
                }
            });
        }
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Module({})", self.0.name)
    }
}

impl Build {
    fn run(&self) {
        let Some(source) = self.source.lock().take() else {
            return;
        };
        let _span = tracing::debug_span!("compile", name = source.name).entered();
        let backend = self.device.backend();
        let compile = || backend.compiler().compile(&source);
        let load = || {
            let image = backend.load(&self.key.get_or_make(compile)?)?;
            // The driver loads a kernel when it is first looked up, which would otherwise hold up its first launch. A failure
            // comes again then.
            source.kernel_names().for_each(|it| _ = image.function(it));
            Ok(image)
        };
        // Waiters would hang if a panic left the result unset.
        let image = panic::catch_unwind(AssertUnwindSafe(load))
            .unwrap_or_else(|_| Err(source.failure("the compiling thread panicked")));
        self.image.get_or_init(|| image.map(Arc::from));
    }
}

/// The live modules of a device.
#[derive(Default)]
pub(crate) struct Modules(Mutex<HashMap<Key, Weak<Build>>>);

impl Modules {
    pub(crate) fn get(&self, device: &Device, source: Source, priority: Priority) -> Module {
        let key = source.cache_key(device.backend().compiler().identity());
        let module = Module(self.share(device, key, source));
        module.enqueue(match priority {
            Priority::Needed => Class::Needed,
            Priority::Background if key.is_stored() => Class::Cached,
            Priority::Background => Class::Background,
        });
        module
    }

    fn share(&self, device: &Device, key: Key, source: Source) -> Arc<Build> {
        let mut live = self.0.lock();
        // A failure is tried again: its cause may have been a full card or disk.
        if let Some(build) = live.get(&key).and_then(Weak::upgrade)
            && !matches!(build.image.get(), Some(Err(_)))
        {
            return build;
        }
        let build = Arc::new(Build {
            device: device.clone(),
            name: source.name.clone(),
            key,
            source: Mutex::new(Some(source)),
            image: OnceLock::new(),
            kernels: RwLock::default(),
        });
        live.retain(|_, build| build.strong_count() > 0);
        live.insert(key, Arc::downgrade(&build));
        build
    }
}
