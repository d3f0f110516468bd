//! The parent's side: starts a child for each device, and starts it again if it ends.

use std::{
    io,
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::{Child, Command, Stdio},
    sync::Arc,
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
    Cancellation, Device, Failure, Job, Life, Need, Object, Objects, Reports, Restarts, Result,
    Transport, WorkerInfo, Workers, supervise, transport::ObjectMap,
};

/// A child is replaced if its device is not open after so long, if it sends no heartbeat, or if it holds jobs and ends none.
const LONGEST_START: Duration = Duration::from_secs(600);
const LONGEST_SILENCE: Duration = Duration::from_secs(15);
const LONGEST_STALL_OF_CARD: Duration = Duration::from_secs(300);
const LONGEST_STALL: Duration = Duration::from_secs(3600);
/// The pause after a device has failed at the very start.
const SECOND_TRY: Duration = Duration::from_secs(5);

/// A worker pool for each device of this machine, each in a child process. Dropping it ends them.
pub struct ChildProcesses {
    shared: Arc<Shared>,
    devices: Vec<WorkerInfo>,
    supervisors: Vec<JoinHandle<()>>,
}

struct Shared {
    dispatcher: Mutex<Dispatcher>,
    /// Our end of the socket to each child.
    sockets: Mutex<Vec<Option<UnixStream>>>,
    ending: Cancellation,
}

impl ChildProcesses {
    /// Runs each of `commands`, which must call [`serve_parent`](super::serve_parent) on its standard
    /// input. It fails unless all open their devices or, where they are started again for ever, unless one does.
    pub fn start(commands: Vec<Command>, restarts: Restarts) -> Result<Self> {
        let mut this = Self {
            shared: Arc::new(Shared {
                dispatcher: Mutex::default(),
                sockets: Mutex::new(commands.iter().map(|_| None).collect()),
                ending: Cancellation::default(),
            }),
            devices: Vec::new(),
            supervisors: Vec::new(),
        };
        let mut hellos = Vec::new();
        for (place, command) in commands.into_iter().enumerate() {
            let shared = this.shared.clone();
            let (greet, hello) = unbounded();
            let mut greet = Some(greet);
            this.supervisors.push(thread::Builder::new().spawn(move || {
                let live = |command: &mut _| shared.live(place, command, greet.take(), restarts);
                if let Some(cause) = supervise(command, restarts, &shared.ending, live) {
                    shared.dispatcher.lock().give_up(place, cause);
                }
            })?);
            hellos.push(hello);
        }
        let mut failures = Vec::new();
        for hello in hellos {
            match hello.recv().expect("a supervisor answers before it ends") {
                Ok(info) => this.devices.push(info),
                Err(failure) => failures.push(failure),
            }
        }
        if !failures.is_empty() && (restarts == Restarts::Limited || this.devices.is_empty()) {
            return Err(failures.swap_remove(0));
        }
        for failure in failures {
            tracing::warn!("going on without a device, until it can be opened: {failure}");
        }
        Ok(this)
    }
}

impl Drop for ChildProcesses {
    fn drop(&mut self) {
        self.shared.ending.cancel();
        for socket in self.shared.sockets.lock().iter().flatten() {
            let _ = socket.shutdown(std::net::Shutdown::Both);
        }
        self.supervisors
            .drain(..)
            .for_each(|thread| drop(thread.join()));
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
    /// Starts a child, and serves it until it ends. `greet` hears how the first start goes.
    fn live(
        &self,
        place: usize,
        command: &mut Command,
        greet: Option<Sender<Result<WorkerInfo>>>,
        restarts: Restarts,
    ) -> Option<Life> {
        let mut has_proved = false;
        let ending = match (self.spawn(place, command), greet) {
            (Err(failure), Some(greet)) => {
                let _ = greet.send(Err(failure));
                // The caller says what has failed, and ends the supervisors if it gives up.
                (restarts == Restarts::Forever && !self.ending.wait(SECOND_TRY)).then_some(())?;
                format!("worker process {place} had no device")
            }
            (Err(failure), None) => failure.to_string(),
            (Ok((mut child, socket, info)), greet) => {
                let _ = greet.map(|greet| greet.send(Ok(info.clone())));
                let hang = self.listen(place, &socket, info.device, &mut has_proved);
                self.dispatcher.lock().leave(place);
                let status = end(&mut child);
                let what = hang.unwrap_or_else(|| format!("has ended ({status})"));
                format!("the worker on {} {what}", info.device)
            }
        };
        Some(Life { ending, has_proved })
    }

    /// Passes on what a child says until it ends or hangs, and returns how it has hung.
    fn listen(
        &self,
        place: usize,
        socket: &UnixStream,
        device: Device,
        has_proved: &mut bool,
    ) -> Option<String> {
        loop {
            let frame = match frames::read(socket) {
                Ok(frame) => frame,
                Err(error) => {
                    let is_silent = error.kind() == io::ErrorKind::WouldBlock;
                    return is_silent.then(|| format!("has been silent for {LONGEST_SILENCE:?}"));
                }
            };
            *has_proved |= matches!(frame.0, ToParent::Proved { .. });
            let mut dispatcher = self.dispatcher.lock();
            dispatcher.receive(place, frame);
            let longest_stall = match device {
                Device::Cuda(_) if !dispatcher.holds(place, Need::EVM) => LONGEST_STALL_OF_CARD,
                _ => LONGEST_STALL,
            };
            if dispatcher.stalled_for(place) > longest_stall {
                return Some(format!("has ended no job for {longest_stall:?}"));
            }
        }
    }

    fn spawn(
        &self,
        place: usize,
        command: &mut Command,
    ) -> Result<(Running, UnixStream, WorkerInfo)> {
        let (socket, theirs) = UnixStream::pair()?;
        self.sockets.lock()[place] = Some(socket.try_clone()?);
        if self.ending.wait(Duration::ZERO) {
            return Err(Failure::cancelled());
        }
        let child = command.stdin(OwnedFd::from(theirs)).spawn();
        // The command holds the child's end, which would keep us from seeing the child close it.
        command.stdin(Stdio::null());
        let mut child = Running(child?);
        socket.set_read_timeout(Some(LONGEST_START))?;
        let problem = match frames::read(&socket) {
            Ok((ToParent::Hello(hello), _)) => {
                let info = hello?;
                socket.set_read_timeout(Some(LONGEST_SILENCE))?;
                let send = frames::writer(&socket)?;
                self.dispatcher.lock().join(place, &info, send);
                return Ok((child, socket, info));
            }
            Err(error) if error.kind() == io::ErrorKind::InvalidData => error.to_string(),
            _ => format!("it has ended ({})", end(&mut child)),
        };
        let problem = format!("cannot start worker process {place}: {problem}");
        Err(Failure::fatal(problem))
    }
}

/// How a child whose socket has closed has ended. One that has not is killed.
fn end(Running(child): &mut Running) -> String {
    let _ = child.kill();
    child
        .wait()
        .map_or_else(|error| error.to_string(), |status| status.to_string())
}

impl Workers for ChildProcesses {
    fn segment_bytes(&self) -> Result<u64> {
        let least = self.devices.iter().map(|it| it.segment_bytes).min();
        // A card that has shrunk since then leaves long segments to the others, if there are any that have not.
        let most = self.shared.dispatcher.lock().most_segment_bytes();
        let bytes = least.map(|it| it.min(most.unwrap_or(it)));
        bytes.ok_or_else(|| Failure::fatal("there is no device"))
    }

    fn count(&self) -> usize {
        self.shared.dispatcher.lock().children()
    }

    fn local(&self) -> Vec<WorkerInfo> {
        self.devices.clone()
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

    fn open(&self, reports: Reports) -> Result<()> {
        let (loaded, answers) = unbounded();
        self.shared
            .dispatcher
            .lock()
            .open(self.id, self.objects.clone(), reports, loaded);
        answers.recv().unwrap_or(Ok(()))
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

    fn close(&self, _: Option<&Failure>) {
        self.shared.dispatcher.lock().close(self.id);
    }
}
