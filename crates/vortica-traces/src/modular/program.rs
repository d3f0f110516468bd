//! An AIR's field expression, compiled for `expression.cu`.
//!
//! The AIR has numbers in byte limbs: inputs, variables and constants. Each variable has a formula, and a
//! constraint that must be a multiple of the modulus. Flags select within both, and follow from the opcode,
//! so each opcode gets a variant with the selections made.

use itertools::Itertools;
use num_bigint::{BigInt, BigUint};
use openvm_circuit_primitives::bigint::{
    OverflowInt, check_carry_to_zero::get_carry_max_abs_and_bits,
};
use openvm_mod_circuit_builder::{FieldExpr, FieldExpressionCoreAir, SymbolicExpr};
use vortica_device::{Ptr, Result, SharedStruct, Stream, shared_struct};

use super::{MAX_WORDS, to_words};

/// What a thread has room for. With more, its local memory would pass what CUDA reserves anyway.
const MAX_NUMBERS: usize = 10;
const MAX_DEPTH: usize = 6;
/// The limbs by which a constraint may be longer than a product of two numbers.
const SPARE_LIMBS: usize = 4;
/// In a term, the number 1.
const ONE: u32 = u32::MAX;

/// The steps of a stack machine over residues.
#[derive(Clone, Copy, Debug)]
enum Operation {
    /// Pushes the number that the step names.
    Load,
    /// Pushes an entry of `residues`.
    Push,
    /// Pops into a variable.
    Store,
    Add,
    Subtract,
    Multiply,
    Divide,
}

shared_struct! {
    pub(super) struct Step {
        pub operation: u32,
        pub operand: u32,
    }

    /// `factor` times the product of two numbers, as polynomials in 256.
    pub(super) struct Term {
        pub factor: i32,
        pub numbers: [u32; 2],
    }

    pub(super) struct Constraint {
        pub first_term: u32,
        pub terms: u32,
        pub quotient_limbs: u32,
        pub carries: u32,
        /// A carry lies in [−2^(this − 1), 2^(this − 1)).
        pub carry_bits: u32,
    }

    pub(super) struct Variant {
        pub opcode: u32,
        /// A bit for each flag.
        pub flags: u32,
        pub first_step: u32,
        pub steps: u32,
        pub first_constraint: u32,
    }

    pub(super) struct Tables {
        /// The last has no flag set. It serves the setup instruction, and padding.
        pub variants: Ptr<Variant>,
        pub steps: Ptr<Step>,
        pub constraints: Ptr<Constraint>,
        pub terms: Ptr<Term>,
        pub constants: Ptr<[u32; MAX_WORDS]>,
        /// In Montgomery form. The first is that of R, by which others get there.
        pub residues: Ptr<[u32; MAX_WORDS]>,
        pub variant_count: u32,
        pub inputs: u32,
        pub variables: u32,
        pub constant_count: u32,
        pub flags: u32,
        /// −1 / modulus, modulo 2^32.
        pub negated_inverse: u32,
    }
}

pub(super) fn definitions() -> String {
    use Operation::*;
    let operations = [Load, Push, Store, Add, Subtract, Multiply, Divide];
    let operations = operations
        .map(|it| format!("{it:?} = {}", it as u32))
        .join(", ");
    [
        format!("enum class Operation : u32 {{ {operations} }};\n"),
        format!("constexpr u32 MAX_NUMBERS = {MAX_NUMBERS}, MAX_DEPTH = {MAX_DEPTH};\n"),
        format!("constexpr u32 SPARE_LIMBS = {SPARE_LIMBS}, ONE = {ONE}u;\n"),
        Step::cpp_definition(),
        Term::cpp_definition(),
        Constraint::cpp_definition(),
        Variant::cpp_definition(),
        Tables::cpp_definition(),
    ]
    .concat()
}

pub(super) struct Program {
    expr: FieldExpr,
    variants: Vec<Variant>,
    steps: Vec<Step>,
    constraints: Vec<Constraint>,
    terms: Vec<Term>,
    residues: Vec<[u32; MAX_WORDS]>,
}

impl Program {
    /// Compiles the AIR's field expression, or gives `None` if the kernel cannot run it.
    pub fn compile(air: &FieldExpressionCoreAir) -> Option<Self> {
        let expr = &air.expr;
        let limbs = expr.q_limbs.iter().chain(&expr.carry_limbs);
        let fits = expr.prime.bit(0)
            && expr.needs_setup()
            && expr.limb_bits == 8
            && [32, 48].contains(&expr.num_limbs)
            && expr.num_input + expr.num_variables + expr.constants.len() <= MAX_NUMBERS
            && limbs.max() <= Some(&(2 * expr.num_limbs + SPARE_LIMBS));
        let mut program = fits.then(|| Self {
            expr: expr.clone(),
            variants: Vec::new(),
            steps: Vec::new(),
            constraints: Vec::new(),
            terms: Vec::new(),
            residues: Vec::new(),
        })?;
        program.add_residue(BigInt::from(1) << (8 * expr.num_limbs));
        let flags = air.opcode_flag_idx.iter().map(|flag| 1 << flag).chain([0]);
        for (&opcode, flags) in air.local_opcode_idx.iter().zip(flags) {
            program.add_variant(expr, opcode as u32, flags)?;
        }
        Some(program)
    }

    pub fn upload(&self, stream: &Stream) -> Result<Tables> {
        let expr = &self.expr;
        let constants = expr.constants.iter().map(|(value, _)| to_words(value));
        let word = BigUint::from(1u64 << 32);
        let inverse = expr.prime.modinv(&word).expect("the modulus is odd");
        Ok(Tables {
            variants: stream.table(&self.variants)?.ptr(),
            steps: stream.table(&self.steps)?.ptr(),
            constraints: stream.table(&self.constraints)?.ptr(),
            terms: stream.table(&self.terms)?.ptr(),
            constants: stream.table(&constants.collect_vec())?.ptr(),
            residues: stream.table(&self.residues)?.ptr(),
            variant_count: self.variants.len() as u32,
            inputs: expr.num_input as u32,
            variables: expr.num_variables as u32,
            constant_count: expr.constants.len() as u32,
            flags: expr.num_flags as u32,
            negated_inverse: to_words(&inverse)[0].wrapping_neg(),
        })
    }

    fn add_variant(&mut self, expr: &FieldExpr, opcode: u32, flags: u32) -> Option<()> {
        let first_step = self.steps.len();
        let first_constraint = self.constraints.len();
        for (variable, constraint) in expr.constraints.iter().enumerate() {
            self.add_formula(&expr.computes[variable], flags, 0)?;
            self.add_step(Operation::Store, expr.num_input + variable);
            let terms = self.expand(constraint, flags)?;
            self.constraints.push(Constraint {
                first_term: self.terms.len() as u32,
                terms: terms.len() as u32,
                quotient_limbs: expr.q_limbs[variable] as u32,
                carries: expr.carry_limbs[variable] as u32,
                carry_bits: carry_bits(expr, variable) as u32,
            });
            self.terms.extend(terms);
        }
        self.variants.push(Variant {
            opcode,
            flags,
            first_step: first_step as u32,
            steps: (self.steps.len() - first_step) as u32,
            first_constraint: first_constraint as u32,
        });
        Some(())
    }

    fn add_step(&mut self, operation: Operation, operand: usize) {
        self.steps.push(Step {
            operation: operation as u32,
            operand: operand as u32,
        });
    }

    fn add_residue(&mut self, value: BigInt) -> usize {
        let modulus = &self.expr.prime_bigint;
        let residue = ((value << (8 * self.expr.num_limbs)) % modulus + modulus) % modulus;
        self.residues.push(to_words(residue.magnitude()));
        self.residues.len() - 1
    }

    /// The index of an input, a variable or a constant among a thread's numbers.
    fn number(&self, leaf: &SymbolicExpr) -> Option<usize> {
        let inputs = self.expr.num_input;
        let variables = self.expr.num_variables;
        match leaf {
            SymbolicExpr::Input(index) => Some(*index),
            SymbolicExpr::Var(index) => Some(inputs + index),
            SymbolicExpr::Const(index, ..) => Some(inputs + variables + index),
            _ => None,
        }
    }

    /// Adds the steps that push `formula` onto a stack of this `depth`.
    fn add_formula(&mut self, formula: &SymbolicExpr, flags: u32, depth: usize) -> Option<()> {
        use SymbolicExpr::*;
        let formula = selected(formula, flags);
        (depth + 1 < MAX_DEPTH).then_some(())?;
        match formula {
            Add(left, right) | Sub(left, right) | Mul(left, right) | Div(left, right) => {
                self.add_formula(left, flags, depth)?;
                self.add_formula(right, flags, depth + 1)?;
            }
            IntAdd(left, integer) | IntMul(left, integer) => {
                self.add_formula(left, flags, depth)?;
                let residue = self.add_residue((*integer).into());
                self.add_step(Operation::Push, residue);
            }
            _ => {}
        }
        match formula {
            Add(..) | IntAdd(..) => self.add_step(Operation::Add, 0),
            Sub(..) => self.add_step(Operation::Subtract, 0),
            Mul(..) | IntMul(..) => self.add_step(Operation::Multiply, 0),
            Div(..) => self.add_step(Operation::Divide, 0),
            leaf => self.add_step(Operation::Load, self.number(leaf)?),
        }
        Some(())
    }

    /// `constraint` as a sum of terms, if its degree is at most 2.
    fn expand(&self, constraint: &SymbolicExpr, flags: u32) -> Option<Vec<Term>> {
        use SymbolicExpr::*;
        let expand = |part| self.expand(part, flags);
        let term = |factor: isize, number| {
            let factor = factor.try_into().ok()?;
            let numbers = [number, ONE];
            Some(vec![Term { factor, numbers }])
        };
        match selected(constraint, flags) {
            Add(left, right) => Some([expand(left)?, expand(right)?].concat()),
            Sub(left, right) => {
                Some([expand(left)?, product(&expand(right)?, &term(-1, ONE)?)?].concat())
            }
            Mul(left, right) => product(&expand(left)?, &expand(right)?),
            IntAdd(left, integer) => Some([expand(left)?, term(*integer, ONE)?].concat()),
            IntMul(left, integer) => product(&expand(left)?, &term(*integer, ONE)?),
            leaf => term(1, self.number(leaf)? as u32),
        }
    }
}

fn selected(expr: &SymbolicExpr, flags: u32) -> &SymbolicExpr {
    match expr {
        SymbolicExpr::Select(flag, set, _) if flags >> flag & 1 == 1 => selected(set, flags),
        SymbolicExpr::Select(_, _, unset) => selected(unset, flags),
        other => other,
    }
}

/// In each term, a `ONE` comes last.
fn product(left: &[Term], right: &[Term]) -> Option<Vec<Term>> {
    let terms = left.iter().cartesian_product(right).map(|(left, right)| {
        let mut numbers = [left.numbers, right.numbers].concat();
        numbers.sort_unstable();
        (numbers[2] == ONE).then_some(Term {
            factor: left.factor.checked_mul(right.factor)?,
            numbers: [numbers[0], numbers[1]],
        })
    });
    terms.collect()
}

/// The bits to which the AIR checks a constraint's carries. They follow from the bounds on its limbs.
fn carry_bits(expr: &FieldExpr, variable: usize) -> usize {
    let bytes = |count| OverflowInt::from_unsigned_limbs(vec![0isize; count], 8);
    let numbers = |count| vec![bytes(expr.num_limbs); count];
    let constraint = expr.constraints[variable].evaluate_overflow_isize(
        &numbers(expr.num_input),
        &numbers(expr.num_variables),
        &numbers(expr.constants.len()),
        &vec![false; expr.num_flags],
    );
    let quotient = OverflowInt::from_signed_limbs(vec![0; expr.q_limbs[variable]], 8);
    let remainder = constraint - quotient * bytes(expr.prime_limbs.len());
    get_carry_max_abs_and_bits(remainder.max_overflow_bits(), 8).1
}
