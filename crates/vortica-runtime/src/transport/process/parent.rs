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
    Cancellation, Failure, Job, Life, Object, Objects, Reports, Restarts, Result, Transport,
    WorkerInfo, Workers, supervise, transport::ObjectMap,
};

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
    /// input. It fails unless all open their devices.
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
                let live = |command: &mut _| shared.live(place, command, greet.take());
                if let Some(cause) = supervise(command, restarts, &shared.ending, live) {
                    shared.dispatcher.lock().give_up(place, cause);
                }
            })?);
            hellos.push(hello);
        }
        for hello in hellos {
            let info = hello.recv().expect("a supervisor answers before it ends");
            this.devices.push(info?);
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
    /// Starts a child, and serves it until it ends. `greet` hears how the first start goes, and a failure of that
    /// start is the last.
    fn live(
        &self,
        place: usize,
        command: &mut Command,
        greet: Option<Sender<Result<WorkerInfo>>>,
    ) -> Option<Life> {
        let mut has_proved = false;
        let ending = match (self.spawn(place, command), greet) {
            (Err(failure), Some(greet)) => {
                let _ = greet.send(Err(failure));
                return None;
            }
            (Err(failure), None) => failure.to_string(),
            (Ok((mut child, socket, info)), greet) => {
                let _ = greet.map(|greet| greet.send(Ok(info.clone())));
                while let Ok(frame) = frames::read(&socket) {
                    has_proved |= matches!(frame.0, ToParent::Proved { .. });
                    self.dispatcher.lock().receive(place, frame);
                }
                self.dispatcher.lock().leave(place);
                format!(
                    "the worker on {} has ended ({})",
                    info.device,
                    end(&mut child)
                )
            }
        };
        Some(Life { ending, has_proved })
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
        least.ok_or_else(|| Failure::fatal("there is no device"))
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

    fn close(&self, _: Option<&Failure>) {
        self.shared.dispatcher.lock().close(self.id);
    }
}
