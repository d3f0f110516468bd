//! Reading the bodies of calls, within a bound on their size, their sum and their number.
//!
//! A body takes room only as it comes, so a slow client holds little. Where room is short, one body at a time may go on without
//! any, so that those which are half read cannot wait for each other, and those that have slowed down are refused.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use axum::{
    body::{Body, Bytes},
    http::{HeaderMap, header::CONTENT_LENGTH},
};
use bytesize::ByteSize;
use futures_util::{FutureExt, StreamExt};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::unconstrained,
    time::{Instant, timeout, timeout_at},
};

use crate::{
    error::{Error, Kind, Result},
    flags::MAX_BODY,
};

/// The bodies in memory take no more than this many of the largest.
const LARGEST_AT_ONCE: u64 = 8;
/// A body must bring so many bytes in each such time, and more while others wait.
const SLOWEST: (usize, Duration) = (16 << 10, Duration::from_secs(30));
const SLOWEST_IF_SHORT: (usize, Duration) = (128 << 10, Duration::from_secs(2));
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub struct Uploads {
    max_body: u64,
    places: Arc<Semaphore>,
    /// A permit for each byte.
    room: Arc<Semaphore>,
    beyond_room: Arc<Semaphore>,
    waiting: AtomicUsize,
}

/// What a body has taken, which is to be held as long as its bytes.
pub struct Taken {
    _place: OwnedSemaphorePermit,
    room: OwnedSemaphorePermit,
    beyond_room: Option<OwnedSemaphorePermit>,
}

/// When a body will have been too slow, unless it has so many bytes by then.
struct Pace {
    bytes: usize,
    by: Instant,
}

impl Pace {
    fn after(length: usize, (bytes, time): (usize, Duration)) -> Self {
        Self {
            bytes: length + bytes,
            by: Instant::now() + time,
        }
    }
}

impl Uploads {
    /// For up to so many bodies `at_once`.
    pub fn new(max_body: u64, at_once: usize) -> Self {
        let permits = |count| Arc::new(Semaphore::new(count));
        Self {
            max_body,
            places: permits(at_once),
            room: permits(((LARGEST_AT_ONCE - 1) * max_body) as usize),
            beyond_room: permits(1),
            waiting: AtomicUsize::new(0),
        }
    }

    /// The length that a body is said to have, if that is within the limit.
    pub fn length(&self, headers: &HeaderMap) -> Result<Option<u64>> {
        match headers
            .get(CONTENT_LENGTH)
            .and_then(|it| it.to_str().ok()?.parse().ok())
        {
            Some(length) if length > self.max_body => Err(self.too_large()),
            length => Ok(length),
        }
    }

    /// The whole `body`.
    pub async fn read(&self, body: Body) -> Result<(Bytes, Taken)> {
        let mut taken = Taken {
            _place: self.wait_for(take(&self.places, 1)).await?,
            room: take(&self.room, 0).await,
            beyond_room: None,
        };
        let mut chunks = body.into_data_stream();
        let mut bytes = Vec::new();
        let [mut always, mut if_short] = [SLOWEST, SLOWEST_IF_SHORT].map(|it| Pace::after(0, it));
        loop {
            match timeout_at(if_short.by, chunks.next()).await {
                Ok(None) => return Ok((bytes.into(), taken)),
                Ok(Some(Err(cause))) => {
                    return Err(Kind::Input.because(format_args!("the body is cut short: {cause}")));
                }
                Ok(Some(Ok(chunk))) if (bytes.len() + chunk.len()) as u64 > self.max_body => {
                    return Err(self.too_large());
                }
                Ok(Some(Ok(chunk))) => {
                    let start = Instant::now();
                    self.make_room(&mut taken, chunk.len()).await?;
                    // That wait is not the client's fault.
                    always.by += start.elapsed();
                    if_short.by += start.elapsed();
                    bytes.extend_from_slice(&chunk);
                }
                Err(_) if self.waiting.load(Ordering::Relaxed) > 0 => {
                    return Err(Kind::Busy.because(
                        "the body comes slowly, and other uploads wait for its room; try again",
                    ));
                }
                Err(_) => if_short = Pace::after(bytes.len(), SLOWEST_IF_SHORT),
            }
            for (pace, slowest) in [(&mut always, SLOWEST), (&mut if_short, SLOWEST_IF_SHORT)] {
                if bytes.len() >= pace.bytes {
                    *pace = Pace::after(bytes.len(), slowest);
                }
            }
            if Instant::now() >= always.by {
                let (least, time) = (ByteSize::b(SLOWEST.0 as u64), SLOWEST.1);
                return Err(Kind::Input.because(format_args!(
                    "timeout: less than {least} of the body has come in {time:?}"
                )));
            }
        }
    }

    async fn make_room(&self, taken: &mut Taken, bytes: usize) -> Result<()> {
        if taken.beyond_room.is_some() {
            return Ok(());
        }
        self.wait_for(async {
            tokio::select! {
                biased;
                room = take(&self.room, bytes) => taken.room.merge(room),
                permit = take(&self.beyond_room, 1) => taken.beyond_room = Some(permit),
            }
        })
        .await
    }

    async fn wait_for<T>(&self, turn: impl Future<Output = T>) -> Result<T> {
        let mut turn = pin!(turn);
        if let Some(at_once) = turn.as_mut().now_or_never() {
            return Ok(at_once);
        }
        self.waiting.fetch_add(1, Ordering::Relaxed);
        scopeguard::defer! { self.waiting.fetch_sub(1, Ordering::Relaxed); }
        let busy =
            |_| Kind::Busy.because("other uploads take all of the service's room; try again");
        timeout(LONGEST_WAIT, turn).await.map_err(busy)
    }

    fn too_large(&self) -> Error {
        let limit = ByteSize::b(self.max_body);
        Kind::TooLarge.because(format_args!(
            "the body is larger than {limit}; send less, or raise {MAX_BODY}"
        ))
    }
}

async fn take(permits: &Arc<Semaphore>, count: usize) -> OwnedSemaphorePermit {
    // Tokio would otherwise have a busy task wait although there are permits.
    let taken = unconstrained(permits.clone().acquire_many_owned(count as u32)).await;
    taken.expect("it is never closed")
}
