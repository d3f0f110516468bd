//! What the phantom instructions do: they print, or give the guest a new hint to read.
//!
//! No AIR constrains those effects, and each hint has the value that OpenVM gives it. A hint that cannot be made is a
//! fault that names the hint and the cause.

mod bls12_381;
mod bn254;
mod pairing;
mod powers;

use std::sync::{Arc, atomic::AtomicBool};

use num_bigint::BigUint;
use once_cell::sync::OnceCell;
use openvm_algebra_circuit::{find_non_qr, mod_sqrt};
use openvm_sdk_config::SdkVmConfig;
use openvm_stark_backend::p3_field::PrimeCharacteristicRing;
use rand::{SeedableRng, rngs::StdRng};
use vortica_executor::Space;

use self::pairing::{Bls12_381, Bn254};
use super::{
    Budget, Guest, Work,
    hints::{WORD, hinted_length},
};
use crate::{Error, F, Prints, Program, checkpoint::Hint, program::Phantom};

/// What the hints need of a config.
pub struct Phantoms {
    moduli: Vec<BigUint>,
    /// A number that is no square, for each modulus.
    non_residues: OnceCell<Vec<BigUint>>,
}

impl Phantoms {
    pub(crate) fn new(config: &SdkVmConfig) -> Self {
        let moduli = config.modular.iter().flat_map(|it| &it.supported_moduli);
        Self {
            moduli: moduli.cloned().collect(),
            non_residues: OnceCell::new(),
        }
    }

    /// Gives the phantom instruction at `pc` of `program` its effect. A print has none without `prints`. It returns the hint, if
    /// that is of a kind that is computed. The work is taken from the `budget` first, and is given up once `stop` is set.
    pub fn run(
        &self,
        program: &Program,
        pc: u32,
        guest: &mut Guest,
        prints: Option<&Prints>,
        (budget, stop): (&mut Budget, &AtomicBool),
    ) -> Result<Option<Arc<[F]>>, Error> {
        let instruction = program.instruction_at(pc);
        let fault = |cause| Error::guest_fault(pc, cause);
        let operands = || [instruction.a, instruction.b].map(|it| guest.register(it));
        let memory = guest.bytes(Space::Memory);
        let made = match Phantom::of(instruction.c).expect("the program was checked") {
            Phantom::Idle => return Ok(None),
            Phantom::Panic => return Err(fault("it executes OpenVM's DebugPanic".into())),
            Phantom::Print => {
                let [address, length] = operands();
                let start = if length == 0 { 0 } else { address as usize };
                let Some(message) = memory.get(start..start + length as usize) else {
                    return Err(fault(format!(
                        "it prints {length} bytes at address {address:#x}, and memory ends at {:#x}",
                        memory.len()
                    )));
                };
                if let Some(prints) = prints {
                    budget.spend(Work::Print {
                        bytes: message.len(),
                    })?;
                    let _ = prints.lock().write_all(message);
                }
                return Ok(None);
            }
            Phantom::NextItem => {
                let position = &mut guest.position;
                let item = guest.input.items().get(position.items_read);
                position.hint_left = hinted_length(item.ok_or(Error::InputExhausted { pc })?);
                position.hint = Hint::Item;
                position.items_read += 1;
                return Ok(None);
            }
            Phantom::Random => {
                let words = guest.register(instruction.a);
                let bytes = WORD * words as usize;
                if bytes > memory.len() {
                    return Err(fault(format!(
                        "it asks for {words} random words, which is more than memory holds"
                    )));
                }
                let position = &mut guest.position;
                position.hint = Hint::Random;
                position.hint_left = bytes;
                position.random_words += bytes as u64;
                return Ok(None);
            }
            _ if !guest.known_hints.is_empty() => {
                let known = guest.known_hints.pop_front();
                return Ok(known.inspect(|it| guest.position.begin_hint(it)));
            }
            Phantom::Bn254Pairing => pairing::hint::<Bn254>(memory, operands(), pc, budget, stop)?,
            Phantom::Bls12_381Pairing => {
                pairing::hint::<Bls12_381>(memory, operands(), pc, budget, stop)?
            }
            Phantom::NonResidue { modulus } => {
                let (modulus, non_residue) = self.modulus(modulus);
                limbs(non_residue, modulus)
            }
            Phantom::SquareRoot { modulus } => {
                budget.spend(Work::SquareRoot)?;
                self.square_root(modulus, memory, guest.register(instruction.a))
                    .map_err(fault)?
            }
        };
        let hint = made.into_iter().map(F::from_u8).collect();
        guest.position.begin_hint(&hint);
        Ok(Some(hint))
    }

    /// The modulus of this number, and its non-residue.
    fn modulus(&self, number: u32) -> (&BigUint, &BigUint) {
        let non_residues = self.non_residues.get_or_init(|| {
            // OpenVM draws them in the order of the moduli, from one generator with this seed.
            let mut generator = StdRng::from_seed([0; 32]);
            self.moduli
                .iter()
                .map(|it| find_non_qr(it, &mut generator))
                .collect()
        });
        (
            &self.moduli[number as usize],
            &non_residues[number as usize],
        )
    }

    /// A word that says whether the value at `address` is a square, and then a root of it, or else a root of its
    /// product with the non-residue.
    fn square_root(&self, number: u32, memory: &[u8], address: u32) -> Result<Vec<u8>, String> {
        let (modulus, non_residue) = self.modulus(number);
        let refused = |cause: &str| {
            format!(
                "it asks for the hint of a square root of the value at address {address:#x}, and {cause}"
            )
        };
        let value = memory
            .get(address as usize..)
            .and_then(|it| it.get(..limb_count(modulus)));
        let value = value.ok_or_else(|| refused(&format!("memory ends at {:#x}", memory.len())))?;
        let value = BigUint::from_bytes_le(value);
        let root_of = |value: &BigUint| mod_sqrt(value, modulus, non_residue);
        let (is_square, root) = root_of(&value)
            .map(|root| (true, root))
            .or_else(|| Some((false, root_of(&(&value * non_residue))?)))
            .ok_or_else(|| {
                refused(&format!(
                    "none is found, since modulus {} is not prime",
                    number + 1
                ))
            })?;
        Ok([
            &u32::from(is_square).to_le_bytes()[..],
            &limbs(&root, modulus),
        ]
        .concat())
    }
}

/// The bytes of a number under this `modulus`.
fn limb_count(modulus: &BigUint) -> usize {
    if modulus.bits() <= 256 { 32 } else { 48 }
}

fn limbs(value: &BigUint, modulus: &BigUint) -> Vec<u8> {
    let mut bytes = value.to_bytes_le();
    bytes.resize(limb_count(modulus), 0);
    bytes
}
