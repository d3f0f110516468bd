//! The child's side: one pool, which does the jobs that arrive on the socket.

use std::{
    collections::HashMap,
    os::unix::net::UnixStream,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::Duration,
};

use crossbeam_channel::{Sender, bounded, select_biased, unbounded};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::frames::{self, Frame, ToChild, ToParent};
use crate::{Failure, Object, Objects, OpenRun, Result, Retry, Update, WorkerPool};

const HEARTBEAT: Duration = Duration::from_secs(1);

struct Parent {
    send: Sender<Frame<ToParent>>,
    requests: AtomicU64,
    /// Who waits for which request. `None` once the parent has gone.
    waiting: Mutex<Option<HashMap<u64, Sender<Option<Object>>>>>,
}

impl Parent {
    fn tell(&self, message: ToParent) {
        let _ = self.send.send((message, None));
    }
}

/// The objects of one run, which the parent holds.
struct ParentObjects {
    parent: Arc<Parent>,
    run: u64,
}

impl Objects for ParentObjects {
    fn get(&self, name: &str) -> Result<Option<Object>> {
        let (give, answer) = bounded(1);
        let request = self.parent.requests.fetch_add(1, Ordering::Relaxed);
        self.parent
            .waiting
            .lock()
            .as_mut()
            .map(|it| it.insert(request, give));
        self.parent.tell(ToParent::Get {
            run: self.run,
            request,
            name: name.into(),
        });
        answer
            .recv()
            .map_err(|_| Failure::fatal("the parent process has ended"))
    }
}

/// A run of the parent's, which is loaded when it is first needed.
struct ParentRun {
    pool: Arc<WorkerPool>,
    objects: Arc<ParentObjects>,
    opened: OnceCell<Arc<dyn OpenRun>>,
}

impl ParentRun {
    fn open(&self) -> Result<&Arc<dyn OpenRun>> {
        self.opened
            .get_or_try_init(|| self.pool.open(self.objects.clone()))
    }
}

/// Does the jobs of the [`ChildProcesses`](super::ChildProcesses) at the other end of `socket`, or tells
/// it why there is no pool. It returns when the parent has gone, and fails when the device has.
pub fn serve_parent(socket: UnixStream, pool: Result<Arc<WorkerPool>>) -> Result<()> {
    let greet = |hello| frames::write(&socket, &(ToParent::Hello(hello), None));
    let pool = match pool {
        Ok(pool) => pool,
        Err(failure) => return Ok(greet(Err(failure))?),
    };
    greet(Ok(pool.info().clone()))?;
    // Dropping the pool would wait for a card that hangs. The process ends instead.
    std::mem::forget(pool.clone());
    let parent = Arc::new(Parent {
        send: frames::writer(&socket)?,
        requests: AtomicU64::new(0),
        waiting: Mutex::new(Some(HashMap::new())),
    });
    let heart = parent.send.clone();
    thread::Builder::new().spawn(move || {
        while heart.send((ToParent::Alive, None)).is_ok() {
            thread::sleep(HEARTBEAT);
        }
    })?;
    let (order, orders) = unbounded();
    let (alarm, alarms) = unbounded();
    let reader = parent.clone();
    thread::Builder::new().spawn(move || {
        while let Ok((message, object)) = frames::read(&socket) {
            match message {
                ToChild::Object { request } => {
                    let waiter = reader
                        .waiting
                        .lock()
                        .as_mut()
                        .and_then(|it| it.remove(&request));
                    let _ = waiter.map(|give| give.send(object));
                }
                other => drop(order.send(other)),
            }
        }
        *reader.waiting.lock() = None;
    })?;

    let mut runs = HashMap::<u64, Arc<ParentRun>>::new();
    let new_run = |run| {
        Arc::new(ParentRun {
            pool: pool.clone(),
            objects: Arc::new(ParentObjects {
                parent: parent.clone(),
                run,
            }),
            opened: OnceCell::new(),
        })
    };
    loop {
        let message = select_biased! {
            recv(alarms) -> error => return Err(error.expect("this function holds a sender")),
            recv(orders) -> message => message,
        };
        match message {
            // Loading may take minutes, during which the jobs of other runs must still arrive.
            Ok(ToChild::Open { run }) => {
                let entry = runs.entry(run).or_insert_with(|| new_run(run)).clone();
                let parent = parent.clone();
                let alarm = alarm.clone();
                thread::Builder::new().spawn(move || match entry.open() {
                    Err(lost) if lost.retry == Retry::AfterRestart => drop(alarm.send(lost)),
                    opened => {
                        let failure = opened.map(|it| it.wait_until_ready()).err();
                        parent.tell(ToParent::Opened { run, failure });
                    }
                })?;
            }
            Ok(ToChild::Job { run, id, job }) => {
                let observe = observer(parent.clone(), id, alarm.clone());
                match runs.entry(run).or_insert_with(|| new_run(run)).open() {
                    Ok(opened) => opened.submit(job, Box::new(observe)),
                    Err(error) => observe(Update::Failed(error)),
                }
            }
            Ok(ToChild::Close { run }) => {
                if let Some(opened) = runs.remove(&run).as_ref().and_then(|it| it.opened.get()) {
                    opened.cancel();
                }
            }
            Ok(ToChild::Object { .. }) => {}
            Err(_parent_has_gone) => return Ok(()),
        }
    }
}

fn observer(parent: Arc<Parent>, id: u64, alarm: Sender<Failure>) -> impl Fn(Update) + Send {
    move |update| match update {
        Update::Traced => {}
        Update::FirstProof => parent.tell(ToParent::FirstProof { id }),
        Update::Proved(proof, times) => {
            let _ = parent
                .send
                .send((ToParent::Proved { id, times }, Some(proof)));
        }
        // The job loses no attempt: the parent delivers it again once this process has ended.
        Update::Failed(lost) if lost.retry == Retry::AfterRestart => drop(alarm.send(lost)),
        Update::Failed(failure) => parent.tell(ToParent::Failed { id, failure }),
    }
}
