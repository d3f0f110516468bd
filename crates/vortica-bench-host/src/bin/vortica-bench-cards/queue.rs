//! A queue of requests, which are started by the service's own rule.

use std::{
    collections::HashMap,
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use vortica_runtime::{Counts, Progress, Result, Underway, needs_another_run, share_of_workers};

const TICK: Duration = Duration::from_millis(2);

/// Proves the request of a number, cut for so many workers, and tells how far it has come.
type Prove<'a> = dyn Fn(usize, usize, &mut dyn FnMut(Progress)) -> Result<()> + Sync + 'a;

/// The time for so many `requests`, which are all there from the start.
pub fn work_off(requests: usize, workers: usize, prove: &Prove) -> Result<Duration> {
    let start = Instant::now();
    let running = &Mutex::new(HashMap::<usize, (Instant, Counts)>::new());
    let underway = || {
        let of = |&(started, counts): &(Instant, Counts)| Underway {
            age: started.elapsed(),
            is_loading: false,
            counts,
        };
        Vec::from_iter(running.lock().values().map(of))
    };
    thread::scope(|scope| {
        let threads = Vec::from_iter((0..requests).map(|number| {
            while !needs_another_run(&underway(), workers) {
                thread::sleep(TICK);
            }
            let share = share_of_workers(workers, running.lock().len() + requests - number);
            let started = Instant::now();
            running.lock().insert(number, (started, Counts::default()));
            scope.spawn(move || {
                let proved = prove(number, share, &mut |step| {
                    if let Progress::Proving(counts) = step {
                        running.lock().insert(number, (started, counts));
                    }
                });
                running.lock().remove(&number);
                proved
            })
        }));
        threads
            .into_iter()
            .try_for_each(|it| it.join().expect("a run catches its panics"))
    })?;
    Ok(start.elapsed())
}
