//! Finding the messages that are not received as often as they are sent.
//!
//! Sorting all messages would take as much memory as the proof. Instead each scan adds every message's
//! count to a bucket that some bits of its hash choose. A bucket that is not zero holds an unbalanced
//! message, and the next scan splits a few such buckets by further bits. After 54 bits one message is
//! left in each, and a last scan notes its rows.

use itertools::Itertools;
use openvm_stark_backend::p3_field::{PrimeCharacteristicRing, PrimeField32};
use vortica_device::{Arena, Buffer};

use super::{
    Occurrence, Subject, UnbalancedMessage,
    expression::signed,
    launch::{SPOTS, Scanner, Sieve, Spot},
};
use crate::{
    Result,
    field::{F, Fp},
    runtime::Session,
};

/// The messages that are followed to their rows.
const MESSAGES: usize = 8;
/// The bits that each scan adds. The first has one prefix, and the others up to `MESSAGES`.
const BITS: [u32; 3] = [20, 17, 17];

pub(super) struct Buffers {
    buckets: Buffer<u64>,
    spots: Buffer<Spot>,
    spot_counts: Buffer<u32>,
}

impl Buffers {
    pub fn carve(arena: &mut Arena) -> Result<Self> {
        Ok(Self {
            buckets: arena.take((1 << BITS[0]).max(MESSAGES << BITS[1]))?,
            spots: arena.take(2 * MESSAGES * SPOTS)?,
            spot_counts: arena.take(2 * MESSAGES)?,
        })
    }
}

pub(super) fn unbalanced(
    session: &Session,
    subjects: &[Subject],
    scanners: &[Scanner],
    values: &Buffer<Fp>,
    buffers: &Buffers,
) -> Result<Vec<UnbalancedMessage>> {
    let stream = &session.stream;
    let scan = |prefixes: &[u64], known_bits: u32, next_bits: u32| -> Result<Vec<F>> {
        let buckets = buffers.buckets.slice(..prefixes.len() << next_bits);
        stream.fill_bytes(&buckets, 0)?;
        let sieve = Sieve {
            prefixes: stream.table(prefixes)?.ptr(),
            buckets: buckets.ptr(),
            spots: buffers.spots.ptr(),
            spot_counts: buffers.spot_counts.ptr(),
            prefix_count: prefixes.len() as u64,
            known_bits,
            next_bits,
        };
        for scanner in scanners {
            // SAFETY: these scanners are of messages, and there are at most `MESSAGES` prefixes.
            unsafe { scanner.count_messages(session, values, sieve) }?;
        }
        Ok(stream
            .download(&buckets)?
            .into_iter()
            .map(F::from_u64)
            .collect())
    };

    let mut prefixes = vec![0];
    let mut known_bits = 0;
    for bits in BITS {
        let sums = scan(&prefixes, known_bits, bits)?;
        prefixes = sums
            .iter()
            .positions(|&sum| sum != F::ZERO)
            .map(|at| prefixes[at >> bits] | (at as u64 % (1 << bits)) << known_bits)
            .take(MESSAGES)
            .collect();
        known_bits += bits;
        if prefixes.is_empty() {
            return Ok(Vec::new());
        }
    }

    stream.fill_bytes(&buffers.spot_counts, 0)?;
    stream.fill_bytes(&buffers.spots, 0)?;
    let surpluses = scan(&prefixes, known_bits, 0)?;
    let counts = stream.download(&buffers.spot_counts)?;
    let spots = stream.download(&buffers.spots)?;
    let side = |side: usize| &spots[side * SPOTS..][..SPOTS.min(counts[side] as usize)];
    let mut messages = Vec::new();
    for (k, surplus) in surpluses.into_iter().enumerate() {
        let mut message = UnbalancedMessage {
            bus: 0,
            fields: Vec::new(),
            surplus: signed(surplus),
            occurrences: Vec::new(),
            omitted: counts[2 * k] as usize + counts[2 * k + 1] as usize,
        };
        for spot in side(2 * k).iter().chain(side(2 * k + 1)) {
            note(session, &subjects[spot.trace as usize], spot, &mut message)?;
        }
        message
            .occurrences
            .sort_by_key(|it| (it.count < 0, it.place.air, it.place.row, it.interaction));
        messages.push(message);
    }
    messages.sort_by(|a, b| (a.bus, &a.fields).cmp(&(b.bus, &b.fields)));
    Ok(messages)
}

fn note(
    session: &Session,
    subject: &Subject,
    spot: &Spot,
    message: &mut UnbalancedMessage,
) -> Result<()> {
    let row = spot.row as usize;
    let index = spot.interaction as usize;
    let interaction = &subject.dag.interactions[index];
    let fields = || interaction.message.iter().copied();
    let values = subject.evaluate(session, row, fields().chain([interaction.count]))?;
    message.bus = interaction.bus_index;
    message.fields = fields()
        .map(|node| values[&node].as_canonical_u32())
        .collect();
    message.omitted -= 1;
    message.occurrences.push(Occurrence {
        place: subject.place(row),
        interaction: index,
        count: signed(values[&interaction.count]),
    });
    Ok(())
}
