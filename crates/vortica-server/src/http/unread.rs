//! The rest of a body that a refused call has left unread.

use std::{task::ready, time::Duration};

use axum::{
    Extension,
    body::{Body, BodyDataStream, HttpBody},
    extract::Request,
    http::header::EXPECT,
};
use futures_util::{StreamExt, stream::poll_fn};
use tokio::{runtime::Handle, time::timeout};

use super::connections::Closing;

const LONGEST_DISCARDING: Duration = Duration::from_secs(10);

/// Has the rest of a refused body read and dropped. Many clients read no answer until they have sent all, and
/// would see a broken connection in place of the reason. This ends early if the connection's place is needed.
pub async fn discard(Extension(closing): Extension<Closing>, request: Request) -> Request {
    if request.body().is_end_stream() {
        return request;
    }
    let is_coming = !request.headers().contains_key(EXPECT);
    request.map(|body| {
        let mut unread = Unread {
            chunks: body.into_data_stream(),
            is_coming,
            closing,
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
    closing: Closing,
}

impl Drop for Unread {
    fn drop(&mut self) {
        if self.is_coming
            && let Ok(runtime) = Handle::try_current()
        {
            let mut rest = std::mem::replace(&mut self.chunks, Body::empty().into_data_stream());
            let discard = async move { while let Some(Ok(_)) = rest.next().await {} };
            let Closing(closing) = self.closing.clone();
            runtime.spawn(closing.run_until_cancelled_owned(timeout(LONGEST_DISCARDING, discard)));
        }
    }
}
