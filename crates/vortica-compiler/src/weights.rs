//! Weights that are linear combinations of others. The given ones change with each proof, and the
//! combinations do not.

use openvm_stark_backend::p3_field::PrimeCharacteristicRing;

use crate::{EF, F};

/// A multiple of a given weight, or of a sum in a [`WeightSums`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Weight {
    /// The given weights come first, and the sums follow.
    slot: usize,
    factor: F,
}

impl Weight {
    pub(crate) fn given(slot: usize) -> Self {
        Self {
            slot,
            factor: F::ONE,
        }
    }

    pub(crate) fn times(mut self, factor: F) -> Self {
        self.factor *= factor;
        self
    }

    fn value(self, slots: &[EF]) -> EF {
        match self.factor {
            F::ONE => slots[self.slot],
            factor => slots[self.slot] * factor,
        }
    }
}

/// Sums of given weights and of earlier sums.
pub(crate) struct WeightSums {
    given: usize,
    summands: Vec<Weight>,
    /// Where the summands of each sum end.
    ends: Vec<usize>,
}

impl WeightSums {
    pub(crate) fn new(given: usize) -> Self {
        Self {
            given,
            summands: Vec::new(),
            ends: Vec::new(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    /// Forgets all but the first `len` sums.
    pub(crate) fn truncate(&mut self, len: usize) {
        self.ends.truncate(len);
        self.summands
            .truncate(self.ends.last().copied().unwrap_or(0));
    }

    pub(crate) fn add(&mut self, summands: &[Weight]) -> Weight {
        if let &[only] = summands {
            return only;
        }
        self.summands.extend(summands);
        self.ends.push(self.summands.len());
        Weight::given(self.given + self.ends.len() - 1)
    }

    /// The values of the `wanted` weights.
    pub(crate) fn values(&self, given: impl Iterator<Item = EF>, wanted: &[Weight]) -> Vec<EF> {
        let mut slots = Vec::with_capacity(self.given + self.ends.len());
        slots.extend(given.take(self.given));
        assert_eq!(slots.len(), self.given, "too few weights are given");
        let mut start = 0;
        for &end in &self.ends {
            let summands = &self.summands[std::mem::replace(&mut start, end)..end];
            slots.push(summands.iter().map(|it| it.value(&slots)).sum());
        }
        wanted.iter().map(|it| it.value(&slots)).collect()
    }
}
