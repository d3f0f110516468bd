//! A request's input: the guest's items, and the aggregated proofs that the request rests on.
//!
//! A client may name such a proof by the id of an earlier request. The proof itself is stored with the input, so the request
//! outlives that one.

use std::{borrow::Cow, path::Path};

use axum::body::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use vortica_openvm::{Input, MAX_CHILDREN, StarkProof, files::as_text};

use crate::{
    error::{Kind, Result},
    flags::MAX_BODY,
    request::{ProofKind, State, Submission},
    service::Service,
};

/// An item takes some 50 bytes of memory, even if it is empty.
const TOO_MANY_ITEMS: usize = 1_000_000;

/// The guest's input as it was sent.
#[derive(Clone)]
pub struct RawInput {
    /// Whether it is OpenVM's JSON form, and not the bytes of one item.
    pub is_json: bool,
    pub bytes: Bytes,
}

/// An input that has been read. None of its proofs has been verified.
#[derive(Default)]
pub struct Parsed {
    pub input: Input,
    pub children: Vec<StarkProof>,
    /// The proof to go on from.
    pub earlier: Option<StarkProof>,
}

/// A body in JSON that has proofs, with its parts left as text.
#[derive(Serialize, Deserialize)]
struct WithProofs<'a> {
    #[serde(borrow)]
    input: Option<&'a RawValue>,
    #[serde(default)]
    child_proofs: Vec<Cow<'a, RawValue>>,
    from_proof: Option<Cow<'a, RawValue>>,
}

/// Counts the proofs of a body, and takes no memory for them.
#[derive(Deserialize)]
struct Counted {
    child_proofs: Option<Vec<serde::de::IgnoredAny>>,
    from_proof: Option<serde::de::IgnoredAny>,
}

impl<'a> WithProofs<'a> {
    /// `None` for a body without proofs, and for one that is no JSON, which the reader of items explains.
    fn of(text: &'a str) -> Result<Option<Self>> {
        let malformed = |cause| {
            Kind::Input.because(format_args!(
                "child_proofs must be a list of request ids and proofs: {cause}"
            ))
        };
        let children = match serde_json::from_str(text) {
            Ok(Counted {
                child_proofs: None,
                from_proof: None,
            }) => return Ok(None),
            Ok(counted) => counted.child_proofs.map_or(0, |it| it.len()),
            Err(cause) if cause.is_data() && text.contains("\"child_proofs\"") => {
                return Err(malformed(cause));
            }
            Err(_) => return Ok(None),
        };
        if children > MAX_CHILDREN {
            return Err(Kind::TooLarge.because(format_args!(
                "child_proofs has {children} entries, and a run takes at most {MAX_CHILDREN}"
            )));
        }
        serde_json::from_str(text).map(Some).map_err(malformed)
    }
}

impl RawInput {
    pub fn parse(&self) -> Result<Parsed> {
        let mut parsed = Parsed::default();
        if !self.is_json {
            parsed.input.push_bytes(&self.bytes);
            return Ok(parsed);
        }
        let text = as_text(&self.bytes);
        let body = WithProofs::of(&text)?;
        if body.as_ref().is_none_or(|it| it.input.is_some()) {
            parsed
                .input
                .push_json_if(&self.bytes, Path::new("the body"), admit_items)?;
        }
        if let Some(body) = body {
            let read = |json: &RawValue, name: &str| {
                StarkProof::from_bytes(json.get().as_bytes(), name.as_ref())
            };
            for (json, number) in body.child_proofs.iter().zip(1..) {
                parsed
                    .children
                    .push(read(json, &format!("child proof {number}"))?);
            }
            parsed.earlier = body
                .from_proof
                .map(|it| read(&it, "from_proof"))
                .transpose()?;
        }
        Ok(parsed)
    }
}

fn admit_items(items: usize) -> Result<()> {
    if items >= TOO_MANY_ITEMS {
        return Err(Kind::TooLarge.because(format_args!(
            "the input has {items} items, and the service takes fewer than {TOO_MANY_ITEMS}; have the guest read longer ones"
        )));
    }
    Ok(())
}

impl Service {
    /// The input of `submission` with each proof in place of its request's id, if all of it can be read.
    pub fn complete_input(&self, submission: &Submission) -> Result<RawInput> {
        let mut input = submission.input.clone();
        if !input.is_json {
            return Ok(input);
        }
        let text = as_text(&submission.input.bytes);
        if let Some(mut body) = WithProofs::of(&text)? {
            let mut bytes = text.len() as u64;
            for proof in body.child_proofs.iter_mut().chain(&mut body.from_proof) {
                if let Ok(id) = serde_json::from_str::<String>(proof.get()) {
                    *proof = Cow::Owned(self.aggregated_proof(&id)?);
                    bytes += proof.get().len() as u64;
                }
                if bytes > self.settings.max_body {
                    return Err(Kind::TooLarge.because(format_args!(
                        "with the proofs that it names, the input has more than {} bytes; name fewer, or raise {MAX_BODY}",
                        self.settings.max_body
                    )));
                }
            }
            input.bytes = serde_json::to_vec(&body)
                .expect("its parts are JSON")
                .into();
        }
        let parsed = input.parse()?;
        let is_beyond_stark = matches!(submission.options.kind, ProofKind::Root | ProofKind::Evm);
        let has_input = !parsed.input.items().is_empty() || !parsed.children.is_empty();
        if parsed.earlier.is_some() && (has_input || !is_beyond_stark) {
            return Err(Kind::Input.because(
                "from_proof is for kind=root and kind=evm, and takes no input and no child_proofs",
            ));
        }
        Ok(input)
    }

    /// The proof of the request with this `id`.
    fn aggregated_proof(&self, id: &str) -> Result<Box<RawValue>> {
        let named = |kind: Kind, problem: &str| {
            kind.because(format_args!(
                "the input names the request {id:.64?}, {problem}"
            ))
        };
        let request = self.store.request(id)?;
        let request = request
            .ok_or_else(|| named(Kind::NotFound, "and none has that id; it may have expired"))?;
        match request.state {
            _ if request.kind != ProofKind::Stark => {
                Err(named(Kind::Input, "whose kind is not stark"))
            }
            State::Queued | State::Proving => Err(named(
                Kind::Pending,
                "which is not done yet; wait for it first",
            )),
            State::Failed | State::Cancelled => {
                Err(named(Kind::Conflict, "which has ended without a proof"))
            }
            State::Done => {
                let mut reader = self.store.open_proof(id)?;
                let mut bytes = Vec::new();
                while let Some(piece) = self.store.read_proof(&mut reader)? {
                    bytes.extend(piece);
                }
                serde_json::from_slice(&bytes).map_err(|cause| Kind::Internal.because(cause))
            }
        }
    }
}
