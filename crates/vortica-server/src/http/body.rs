//! Reading the bodies of calls, within a bound on their size, their sum and their pauses.

use std::{sync::Arc, task::ready, time::Duration};

use axum::{
    body::{Body, BodyDataStream, Bytes, HttpBody},
    extract::Request,
    http::{
        HeaderMap,
        header::{CONTENT_LENGTH, EXPECT},
    },
};
use bytesize::ByteSize;
use futures_util::{StreamExt, stream::poll_fn};
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use crate::error::{Error, Kind, Result};
use crate::flags::MAX_BODY;

/// The bodies in memory take no more than this many of the largest. Further calls wait.
const LARGEST_AT_ONCE: u64 = 8;
/// The unit in which that is counted.
const KIB: u64 = 1 << 10;
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_DISCARDING: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Uploads {
    max_body: u64,
    room: Arc<Semaphore>,
}

impl Uploads {
    pub fn new(max_body: u64) -> Self {
        let room = Semaphore::new((LARGEST_AT_ONCE * max_body.div_ceil(KIB)) as usize);
        Self {
            max_body,
            room: Arc::new(room),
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

    /// The whole `body`, and its part of the room, which is to be held as long.
    pub async fn read(
        &self,
        body: Body,
        length: Option<u64>,
    ) -> Result<(Bytes, OwnedSemaphorePermit)> {
        let units = length.unwrap_or(self.max_body).div_ceil(KIB) as u32;
        let permit = self
            .room
            .clone()
            .acquire_many_owned(units)
            .await
            .expect("it is never closed");
        let mut chunks = body.into_data_stream();
        let mut bytes = Vec::with_capacity(length.unwrap_or(0) as usize);
        let stalled = |_| {
            Kind::Input.because(format_args!(
                "timeout: none of the body has come for {LONGEST_PAUSE:?}"
            ))
        };
        while let Some(chunk) = timeout(LONGEST_PAUSE, chunks.next())
            .await
            .map_err(stalled)?
        {
            let chunk = chunk.map_err(|cause| {
                Kind::Input.because(format_args!("the body is cut short: {cause}"))
            })?;
            if (bytes.len() + chunk.len()) as u64 > self.max_body {
                return Err(self.too_large());
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok((bytes.into(), permit))
    }

    fn too_large(&self) -> Error {
        let limit = ByteSize::b(self.max_body);
        Kind::TooLarge.because(format_args!(
            "the body is larger than {limit}; send less, or raise {MAX_BODY}"
        ))
    }
}

/// Has the rest of a refused body read and dropped. Many clients read no answer until they have sent all, and
/// would see a broken connection in place of the reason.
pub async fn discard_unread(request: Request) -> Request {
    if request.body().is_end_stream() {
        return request;
    }
    let is_coming = !request.headers().contains_key(EXPECT);
    request.map(|body| {
        let mut unread = Unread {
            chunks: body.into_data_stream(),
            is_coming,
        };
        Body::from_stream(poll_fn(move |context| {
            let unread = &mut unread;
            unread.is_coming = true;
            let chunk = ready!(unread.chunks.poll_next_unpin(context));
            unread.is_coming = matches!(chunk, Some(Ok(_)));
            chunk.into()
        }))
    })
}

struct Unread {
    chunks: BodyDataStream,
    /// Whether more of the body is coming: not at its end, nor while the client waits to be told to go on.
    is_coming: bool,
}

impl Drop for Unread {
    fn drop(&mut self) {
        if self.is_coming
            && let Ok(runtime) = Handle::try_current()
        {
            let mut rest = std::mem::replace(&mut self.chunks, Body::empty().into_data_stream());
            let discard = async move { while let Some(Ok(_)) = rest.next().await {} };
            runtime.spawn(timeout(LONGEST_DISCARDING, discard));
        }
    }
}
