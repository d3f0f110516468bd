//! Sums and doubles of points, by the formulas of the chord and the tangent. Points need not be on the curve.
//!
//! Each takes an inversion, which costs as much as 40 products. But a guest that multiplies a point doubles its latest result
//! several times in a row. So the doubles that are likely to follow a step are computed with it, in Jacobian coordinates, where
//! one inversion serves them all. A wrong guess costs only time, since a double is handed out only for the point that it is of.

use ruint::Uint;

use super::{Modulus, Pair};

/// The most doubles that are computed ahead.
const MOST_AHEAD: usize = 15;
/// So many at least are computed after one that was not foreseen.
const LEAST_AHEAD: usize = 3;
/// The limbs of the longest modulus.
const MOST_LIMBS: usize = 6;

/// The doubles that have been computed ahead, and the habits of the guest that tell how many to compute.
#[derive(Default)]
pub(crate) struct Doublings {
    /// The number of the curve of `points`.
    curve: usize,
    /// The latest result is last, and each of the others is the double of the one after it.
    points: Vec<[[u64; MOST_LIMBS]; 2]>,
    /// The latest additions in a row, as far as `habits` tells them apart, and the doublings since.
    additions: usize,
    doublings: usize,
    /// By the additions in a row, the doublings that last followed so many.
    habits: [usize; 4],
}

/// The point (x/z², y/z³). All are factors.
#[derive(Clone, Copy, Default)]
struct Jacobian<const BITS: usize, const LIMBS: usize> {
    x: Uint<BITS, LIMBS>,
    y: Uint<BITS, LIMBS>,
    z: Uint<BITS, LIMBS>,
}

impl Doublings {
    /// The sum of `p` and `q` on the `curve` of this number. `None` if the chord has no slope.
    #[inline(never)]
    pub fn add<const BITS: usize, const LIMBS: usize>(
        &mut self,
        (curve, modulus): (usize, &Modulus<BITS, LIMBS>),
        p: Pair<BITS, LIMBS>,
        q: Pair<BITS, LIMBS>,
    ) -> Option<Pair<BITS, LIMBS>> {
        self.habits[self.additions] = std::mem::take(&mut self.doublings).min(MOST_AHEAD);
        let has_doubled = self.habits[self.additions] > 0;
        let before = if has_doubled { 0 } else { self.additions };
        self.additions = (before + 1).min(self.habits.len() - 1);
        let sum = modulus.chord(p, q);
        self.finish((curve, modulus), sum, self.habits[self.additions])
    }

    /// The double of `p`. `None` if the tangent has no slope.
    #[inline(never)]
    pub fn double<const BITS: usize, const LIMBS: usize>(
        &mut self,
        (curve, modulus): (usize, &Modulus<BITS, LIMBS>),
        p: Pair<BITS, LIMBS>,
    ) -> Option<Pair<BITS, LIMBS>> {
        self.doublings += 1;
        if let [.., double, latest] = self.points[..]
            && self.curve == curve
            && narrowed(latest) == p
        {
            self.points.pop();
            return Some(narrowed(double));
        }
        let [x, y, z] = [p[0], p[1], Uint::ONE].map(|it| modulus.factor(it));
        let double = modulus.tangent(Jacobian { x, y, z });
        // A guest that passes over the doubles at hand begins a new row, and one that has used them all goes on with its own.
        if self.points.len() > 1 {
            self.doublings = 0;
        }
        let ahead = match self.doublings {
            0 => 0,
            so_far => so_far.clamp(LEAST_AHEAD, MOST_AHEAD),
        };
        self.finish((curve, modulus), double, ahead)
    }

    /// Returns the `result` of a step as a plain point, and keeps so many of its doubles.
    fn finish<const BITS: usize, const LIMBS: usize>(
        &mut self,
        (curve, it): (usize, &Modulus<BITS, LIMBS>),
        result: Jacobian<BITS, LIMBS>,
        ahead: usize,
    ) -> Option<Pair<BITS, LIMBS>> {
        self.curve = curve;
        self.points.clear();
        let mut chain = [Jacobian::default(); MOST_AHEAD + 1];
        chain[0] = result;
        for at in 0..ahead {
            chain[at + 1] = it.tangent(chain[at]);
        }
        let Some(mut inverse) = it.inverse(it.times(chain[ahead].z, Uint::ONE)) else {
            // The step without a slope may be one that the guest never takes.
            return (ahead > 0).then(|| self.finish((curve, it), result, 0))?;
        };
        for (at, point) in chain[..=ahead].iter().enumerate().rev() {
            if at < ahead {
                // Doubling has multiplied z by 2y.
                inverse = it.times(it.add(point.y, point.y), inverse);
            }
            let factor = it.factor(inverse);
            let square = it.times(factor, inverse);
            let cube = it.times(factor, square);
            let plain = [it.times(point.x, square), it.times(point.y, cube)];
            self.points.push(widened(plain));
        }
        self.points.last().copied().map(narrowed)
    }
}

fn widened<const BITS: usize, const LIMBS: usize>(p: Pair<BITS, LIMBS>) -> [[u64; MOST_LIMBS]; 2] {
    p.map(|it| std::array::from_fn(|at| it.as_limbs().get(at).copied().unwrap_or(0)))
}

fn narrowed<const BITS: usize, const LIMBS: usize>(p: [[u64; MOST_LIMBS]; 2]) -> Pair<BITS, LIMBS> {
    p.map(|it| Uint::from_limbs(std::array::from_fn(|at| it[at])))
}

impl<const BITS: usize, const LIMBS: usize> Modulus<BITS, LIMBS> {
    /// The slope is `rise`/z.
    fn chord(&self, p: Pair<BITS, LIMBS>, q: Pair<BITS, LIMBS>) -> Jacobian<BITS, LIMBS> {
        let z = self.factor(self.sub(q[0], p[0]));
        let rise = self.factor(self.sub(q[1], p[1]));
        let square = self.times(z, z);
        let cube = self.times(square, z);
        let start_x = self.times(square, self.factor(p[0]));
        let start_y = self.times(cube, self.factor(p[1]));
        let both_xs = self.add(self.add(start_x, start_x), cube);
        self.third_point(rise, z, [start_x, start_y], both_xs)
    }

    /// The slope is (3x² + az⁴)/2yz.
    fn tangent(&self, Jacobian { x, y, z }: Jacobian<BITS, LIMBS>) -> Jacobian<BITS, LIMBS> {
        let square = self.times(x, x);
        let mut rise = self.add(self.add(square, square), square);
        if !self.a.is_zero() {
            let square = self.times(z, z);
            let a = self.a_as_factor;
            rise = self.add(rise, self.times(self.times(square, square), a));
        }
        let scale = self.add(y, y);
        let half_square = self.times(scale, y);
        let square = self.add(half_square, half_square);
        let start = [self.times(square, x), self.times(square, half_square)];
        let both_xs = self.add(start[0], start[0]);
        self.third_point(rise, self.times(scale, z), start, both_xs)
    }

    /// The mirror image of the third point on the line through `start` with the slope `rise`/z. The x of the other two add up
    /// to `both_xs`. All coordinates are over this `z`.
    #[inline(always)]
    fn third_point(
        &self,
        rise: Uint<BITS, LIMBS>,
        z: Uint<BITS, LIMBS>,
        start: Pair<BITS, LIMBS>,
        both_xs: Uint<BITS, LIMBS>,
    ) -> Jacobian<BITS, LIMBS> {
        let x = self.sub(self.times(rise, rise), both_xs);
        let y = self.sub(self.times(rise, self.sub(start[0], x)), start[1]);
        Jacobian { x, y, z }
    }

    /// What the setup of doubling gives. Its point is (0, a), and it takes a for the slope.
    #[cold]
    pub fn double_in_setup(&self) -> Pair<BITS, LIMBS> {
        let a = self.a % self.value;
        let x = self.mul(a, a);
        [x, self.sub(Uint::ZERO, self.add(self.mul(a, x), a))]
    }
}
