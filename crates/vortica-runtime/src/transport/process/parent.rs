//! The parent's side: starts a child for each device, and starts it again if it ends.

use std::{
    io,
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    process::{Child, Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use crossbeam_channel::{Sender, unbounded};
use parking_lot::Mutex;

use super::{
    dispatch::Dispatcher,
    frames::{self, ToParent},
};
use crate::{
    Cancellation, DeviceInfo, Error, Job, Object, Objects, Reports, Result, Segment, Transport,
    Workers, transport::ObjectMap,
};

/// A child that ends so often in a row without a result has a lasting fault.
const FRUITLESS_STARTS: usize = 3;
const RESTART_DELAY: Duration = Duration::from_secs(2);

/// What becomes of a device whose child keeps ending, or cannot be started again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Restarts {
    /// The device is given up, and with the last device all runs fail.
    Limited,
    /// The device is tried again after a pause, and jobs wait meanwhile.
    Forever,
}

/// A worker pool for each device of this machine, each in a child process. Dropping it ends them.
pub struct ChildProcesses {
    shared: Arc<Shared>,
    devices: Vec<DeviceInfo>,
    supervisors: Vec<JoinHandle<()>>,
}

struct Shared {
    dispatcher: Mutex<Dispatcher>,
    /// Our end of the socket to each child.
    sockets: Mutex<Vec<Option<UnixStream>>>,
    /// The devices that have a child, or will get one.
    supervised: AtomicUsize,
    restarts: Restarts,
    ending: Cancellation,
}

impl ChildProcesses {
    /// Runs each of `commands`, which must call [`serve_parent`](super::serve_parent) on its standard
    /// input. It fails unless all open their devices.
    pub fn start(commands: Vec<Command>, restarts: Restarts) -> Result<Self> {
        let mut this = Self {
            shared: Arc::new(Shared {
                dispatcher: Mutex::default(),
                sockets: Mutex::new(commands.iter().map(|_| None).collect()),
                supervised: AtomicUsize::new(commands.len()),
                restarts,
                ending: Cancellation::default(),
            }),
            devices: Vec::new(),
            supervisors: Vec::new(),
        };
        let mut hellos = Vec::new();
        for (place, command) in commands.into_iter().enumerate() {
            let (shared, (greet, hello)) = (this.shared.clone(), unbounded());
            let supervise = move || shared.supervise(place, command, greet);
            (this.supervisors).push(thread::Builder::new().spawn(supervise)?);
            hellos.push(hello);
        }
        for hello in hellos {
            let info = hello.recv().expect("a supervisor answers before it ends");
            this.devices.push(info?);
        }
        Ok(this)
    }

    /// The children's devices, in the order of their commands.
    pub fn devices(&self) -> &[DeviceInfo] {
        &self.devices
    }
}

impl Drop for ChildProcesses {
    fn drop(&mut self) {
        self.shared.ending.cancel();
        for socket in self.shared.sockets.lock().iter().flatten() {
            let _ = socket.shutdown(std::net::Shutdown::Both);
        }
        (self.supervisors.drain(..)).for_each(|thread| drop(thread.join()));
    }
}

/// Kills and reaps a process when it is dropped.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

impl Shared {
    fn is_ending(&self) -> bool {
        self.ending.wait(Duration::ZERO)
    }

    /// Returns whether to start a child again despite a lasting fault.
    fn pause_after(&self, fault: &str) -> bool {
        if self.restarts == Restarts::Limited || self.is_ending() {
            return false;
        }
        tracing::warn!("{fault}; trying again in {RESTART_DELAY:?}");
        !self.ending.wait(RESTART_DELAY)
    }

    /// `greet` is told how the first start went.
    fn supervise(&self, place: usize, mut command: Command, greet: Sender<Result<DeviceInfo>>) {
        end_with_parent(&mut command);
        let (mut greet, mut fruitless) = (Some(greet), 0);
        let cause = loop {
            let (mut child, socket, info) = match self.spawn(place, &mut command) {
                Ok(started) => started,
                Err(error) => match greet {
                    Some(greet) => return drop(greet.send(Err(error))),
                    None if self.pause_after(&error.to_string()) => continue,
                    None => break error.to_string(),
                },
            };
            let _ = greet.take().map(|greet| greet.send(Ok(info.clone())));
            fruitless += 1;
            while let Ok(frame) = frames::read(&socket) {
                if matches!(frame.0, ToParent::Proved { .. }) {
                    fruitless = 0;
                }
                self.dispatcher.lock().receive(place, frame);
            }
            self.dispatcher.lock().leave(place);
            if self.is_ending() {
                return;
            }
            let ended = format!("the worker on {} has ended ({})", info.id, end(&mut child));
            if fruitless >= FRUITLESS_STARTS {
                let fault = format!("{ended}, {fruitless} times in a row without a proof");
                if self.pause_after(&fault) {
                    continue;
                }
                break fault;
            }
            tracing::warn!("{ended}; starting it again");
        };
        match self.supervised.fetch_sub(1, Ordering::SeqCst) {
            1 => (self.dispatcher.lock()).give_up(&format!("no device is left: {cause}")),
            _ if self.is_ending() => {}
            _ => tracing::warn!("going on with one device fewer: {cause}"),
        }
    }

    fn spawn(
        &self,
        place: usize,
        command: &mut Command,
    ) -> Result<(Running, UnixStream, DeviceInfo)> {
        let (socket, theirs) = UnixStream::pair()?;
        self.sockets.lock()[place] = Some(socket.try_clone()?);
        if self.is_ending() {
            return Err(Error::Fatal("the workers are being stopped".into()));
        }
        let child = command.stdin(OwnedFd::from(theirs)).spawn();
        // The command holds the child's end, which would keep us from seeing the child close it.
        command.stdin(Stdio::null());
        let mut child = Running(child?);
        let problem = match frames::read(&socket) {
            Ok((ToParent::Hello(hello), _)) => {
                let info = hello?;
                let send = frames::writer(&socket)?;
                self.dispatcher.lock().join(place, &info, send);
                return Ok((child, socket, info));
            }
            Err(error) if error.kind() == io::ErrorKind::InvalidData => error.to_string(),
            _ => format!("it has ended ({})", end(&mut child)),
        };
        let problem = format!("cannot start worker process {place}: {problem}");
        Err(Error::Fatal(problem.into()))
    }
}

/// How a child whose socket has closed has ended. One that has not is killed.
fn end(Running(child): &mut Running) -> String {
    let _ = child.kill();
    (child.wait()).map_or_else(|error| error.to_string(), |status| status.to_string())
}

/// Has the kernel kill the process of `command` when the thread that starts it ends.
pub fn end_with_parent(command: &mut Command) {
    // SAFETY: prctl takes no pointers here, and may be called between fork and exec.
    unsafe {
        command.pre_exec(
            || match libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) {
                0 => Ok(()),
                _ => Err(io::Error::last_os_error()),
            },
        );
    }
}

impl Workers for ChildProcesses {
    fn segment_bytes(&self) -> Result<u64> {
        let least = self.devices.iter().map(|it| it.segment_bytes).min();
        least.ok_or_else(|| Error::Fatal("there is no device".into()))
    }

    fn count(&self) -> usize {
        self.shared.dispatcher.lock().children()
    }

    fn transport(&self, _: &dyn Fn() -> Result<[u8; 32]>) -> Result<Box<dyn Transport + '_>> {
        Ok(Box::new(ChildRun {
            shared: &self.shared,
            id: self.shared.dispatcher.lock().new_id(),
            objects: Arc::default(),
        }))
    }
}

/// One run on the children.
struct ChildRun<'a> {
    shared: &'a Shared,
    id: u64,
    objects: Arc<ObjectMap>,
}

impl Objects for ChildRun<'_> {
    fn get(&self, name: &str) -> Result<Option<Object>> {
        self.objects.get(name)
    }
}

impl Transport for ChildRun<'_> {
    fn put(&self, name: &str, object: Object) -> Result<()> {
        self.objects.put(name, object);
        Ok(())
    }

    fn remove(&self, name: &str) {
        self.objects.remove(name);
    }

    fn open(&self, _: &Segment, reports: Reports) -> Result<()> {
        let (loaded, answers) = unbounded();
        (self.shared.dispatcher.lock()).open(self.id, self.objects.clone(), reports, loaded);
        if self.shared.supervised.load(Ordering::SeqCst) == 0 {
            return Err(Error::Fatal("no device is left".into()));
        }
        answers.iter().collect()
    }

    fn submit(&self, job: &Job) -> Result<()> {
        self.shared.dispatcher.lock().submit(self.id, job.clone());
        Ok(())
    }

    fn slots(&self) -> usize {
        self.shared.dispatcher.lock().slots()
    }

    fn is_trusted(&self) -> bool {
        true
    }

    fn close(&self, _: Option<&Error>) {
        self.shared.dispatcher.lock().close(self.id);
    }
}
