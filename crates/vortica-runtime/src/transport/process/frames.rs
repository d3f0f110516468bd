//! The messages between a parent and its child.
//!
//! A frame has three little-endian `u64`: the version, the length of a JSON message, and the length of the
//! object that follows the message, which is 0 for none.

use std::{
    io::{self, Read, Write},
    os::unix::net::UnixStream,
    thread,
};

use crossbeam_channel::{Sender, unbounded};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Failure, Job, Object, Times, WorkerInfo};

const VERSION: u64 = 3;

/// The parent numbers its runs and its jobs, and the child its requests for objects.
#[derive(Serialize, Deserialize)]
pub(super) enum ToChild {
    Open {
        run: u64,
    },
    Job {
        run: u64,
        id: u64,
        job: Job,
    },
    /// The answer to a request for an object, which comes with the frame if there is one.
    Object {
        request: u64,
    },
    Close {
        run: u64,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) enum ToParent {
    /// The first message.
    Hello(Result<WorkerInfo, Failure>),
    /// Comes every second, whatever the pool is doing.
    Alive,
    Opened {
        run: u64,
        failure: Option<Failure>,
    },
    Get {
        run: u64,
        request: u64,
        name: String,
    },
    FirstProof {
        id: u64,
    },
    /// A job is done, and its proof comes with the frame.
    Proved {
        id: u64,
        times: Times,
    },
    Failed {
        id: u64,
        failure: Failure,
    },
}

pub(super) type Frame<M> = (M, Option<Object>);

pub(super) fn write(mut socket: &UnixStream, frame: &Frame<impl Serialize>) -> io::Result<()> {
    let message = serde_json::to_vec(&frame.0)?;
    let object = frame.1.as_ref().map(Object::bytes).transpose();
    let object = object.map_err(io::Error::other)?.unwrap_or_default();
    let head = [VERSION, message.len() as u64, object.len() as u64].map(u64::to_le_bytes);
    socket.write_all(&[head.as_flattened(), &message].concat())?;
    socket.write_all(object)
}

pub(super) fn read<M: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<Frame<M>> {
    let mut head = [[0; 8]; 3];
    socket.read_exact(head.as_flattened_mut())?;
    let [version, message, object] = head.map(u64::from_le_bytes);
    if version != VERSION {
        let problem = "it is of another release; start the command again";
        return Err(io::Error::new(io::ErrorKind::InvalidData, problem));
    }
    let take = |length| {
        let mut bytes = Vec::new();
        if socket.take(length).read_to_end(&mut bytes)? as u64 == length {
            Ok(bytes)
        } else {
            Err(io::Error::from(io::ErrorKind::UnexpectedEof))
        }
    };
    let message = serde_json::from_slice(&take(message)?)?;
    let object = (object > 0).then(|| take(object)).transpose()?;
    Ok((message, object.map(Object::from_bytes)))
}

/// Starts a thread that encodes and writes frames, so that no sender waits for the other process. If that
/// fails it shuts the socket, which both readers see.
pub(super) fn writer<M: Serialize + Send + 'static>(
    socket: &UnixStream,
) -> io::Result<Sender<Frame<M>>> {
    let socket = socket.try_clone()?;
    let (send, frames) = unbounded();
    thread::Builder::new().spawn(move || {
        if frames
            .iter()
            .try_for_each(|it| write(&socket, &it))
            .is_err()
        {
            let _ = socket.shutdown(std::net::Shutdown::Both);
        }
    })?;
    Ok(send)
}
