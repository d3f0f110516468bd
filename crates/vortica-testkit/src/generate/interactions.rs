//! Random interactions that leave every bus balanced.

use rand::seq::SliceRandom;

use super::Generator;
use crate::Expr;

const BUSES: [u16; 5] = [0, 1, 2, 300, u16::MAX];

/// A message and its count.
type Send = (Vec<Expr>, Expr);

impl Generator<'_> {
    pub(super) fn add_interactions(&mut self) {
        let mut all = Vec::new();
        // Only an arbitrary send is sure to reach the AIR's degree and make its rotation.
        let mut must_reach = self.spec.constraints == 0;
        let may_be_odd = self.spec.rotation || self.spec.free_selectors;
        while all.len() < self.spec.interactions {
            let exported = all.len() < self.spec.exported;
            let room = self.spec.interactions - all.len();
            let group = match self.below(6) {
                _ if exported => vec![self.arbitrary(must_reach)],
                _ if room == 1 => vec![self.telescoping(must_reach)],
                0 if may_be_odd && !must_reach => vec![self.telescoping(false)],
                1 | 2 if self.spec.rotation && !must_reach => self.passed_to_next_row(),
                3 if may_be_odd && room > 2 => self.split_in_two(must_reach),
                _ => {
                    let (message, count) = self.arbitrary(must_reach);
                    vec![(message.clone(), self.air.neg(count)), (message, count)]
                }
            };
            must_reach = false;
            let bus = BUSES[self.below(BUSES.len())];
            all.extend(group.into_iter().map(|send| (bus, send, exported)));
        }
        all.shuffle(self.rng);
        for (bus, (message, count), exported) in all {
            self.air.send(bus, &message, count, exported);
        }
    }

    fn message_len(&mut self) -> usize {
        1 + self.below(self.spec.message_len)
    }

    /// Mostly a cell or linear, as in real AIRs, but sometimes constant or of any degree.
    fn field(&mut self) -> Expr {
        match self.below(10) {
            0 | 1 => self.scalar(),
            2..=5 => self.leaf(),
            6..=8 => self.expression(1),
            _ => {
                let degree = 1 + self.below(self.degree);
                self.expression(degree)
            }
        }
    }

    fn arbitrary(&mut self, full_degree: bool) -> Send {
        let len = self.message_len();
        let full = full_degree.then(|| self.below(len + 1));
        let mut field = |index| match full {
            Some(full) if full == index => self.expression(self.degree),
            _ => self.field(),
        };
        ((0..len).map(&mut field).collect(), field(len))
    }

    /// One message, sent with two counts and received with their sum.
    fn split_in_two(&mut self, full_degree: bool) -> Vec<Send> {
        let (message, first) = self.arbitrary(full_degree);
        let second = self.field();
        let sum = self.air.add(first, second);
        let counts = [first, second, self.air.neg(sum)];
        counts.map(|count| (message.clone(), count)).into()
    }

    /// Each row sends cells of its own, and receives those of the next row.
    fn passed_to_next_row(&mut self) -> Vec<Send> {
        let message: Vec<_> = (0..self.message_len()).map(|_| self.column()).collect();
        let count = self.column();
        let next_message = message.iter().map(|&column| self.rotate(column)).collect();
        let next_count = self.rotate(count);
        vec![(message, count), (next_message, self.air.neg(next_count))]
    }

    /// One message in every row, with counts that sum to zero over the rows.
    fn telescoping(&mut self, full_degree: bool) -> Send {
        let message = (0..self.message_len()).map(|_| self.scalar()).collect();
        let (up, down) = if self.spec.rotation {
            let column = self.column();
            (column, self.rotate(column))
        } else {
            (self.selectors[0], self.selectors[1])
        };
        let power = if full_degree { self.degree } else { 1 };
        let [up, down] = [up, down].map(|base| self.air.product(&vec![base; power]));
        (message, self.air.sub(up, down))
    }
}
