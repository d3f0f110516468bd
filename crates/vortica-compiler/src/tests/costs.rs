//! Common shapes of constraints compile to few operations.

use itertools::Itertools;
use openvm_stark_backend::p3_field::PrimeCharacteristicRing;

use crate::{
    Chunk, F, FusedCode,
    chunk::Op,
    cluster::cluster,
    factor::Term,
    graph::{Graph, Id, Node},
    regroup::Regrouper,
    rewrite::rewrite,
    weights::Weight,
};

fn with_cells(count: u32) -> (Graph, Vec<Id>) {
    let mut graph = Graph::default();
    let cells = (0..count).map(|it| graph.intern(Node::Variable(it)));
    let cells = cells.collect();
    (graph, cells)
}

fn sum(graph: &mut Graph, nodes: &[Id]) -> Id {
    let zero = graph.constant(F::ZERO);
    nodes.iter().fold(zero, |sum, &node| graph.add(sum, node))
}

/// The function of three `bits` with this truth `table`, as a sum of minterms.
fn minterms(graph: &mut Graph, bits: &[Id], table: u8) -> Id {
    let one = graph.constant(F::ONE);
    let minterm = |row: u8| {
        (0..3).fold(one, |product, bit| {
            let literal = match row >> bit & 1 {
                0 => graph.sub(one, bits[bit]),
                _ => bits[bit],
            };
            graph.mul(product, literal)
        })
    };
    let rows = (0..8).filter(|row| table >> row & 1 == 1);
    let minterms = rows.map(minterm).collect_vec();
    sum(graph, &minterms)
}

fn products(graph: &Graph, roots: &[Id]) -> usize {
    let all = roots.iter().flat_map(|&root| graph.operations(root));
    all.unique()
        .filter(|&id| matches!(graph.node(id), Node::Mul(..)))
        .count()
}

fn regrouped(graph: Graph, roots: &[Id]) -> Vec<Chunk> {
    let terms = roots.iter().copied().zip((0..).map(Weight::given));
    Regrouper::new(graph, roots.len(), 128).chunks(terms.collect())
}

const XOR: u8 = 0b1001_0110;

#[test]
fn xor_and_majority_take_two_products_and_choice_takes_one() {
    for (table, expected) in [(XOR, 2), (0b1110_1000, 2), (0b1101_1000, 1)] {
        let (mut graph, bits) = with_cells(3);
        let root = minterms(&mut graph, &bits, table);
        let roots = rewrite(&mut graph, &[root]);
        assert_eq!(products(&graph, &roots), expected, "{table:#b}");
    }
}

#[test]
fn xors_with_the_same_two_bits_share_a_product() {
    let (mut graph, bits) = with_cells(7);
    let xor = |own: usize| minterms(&mut graph, &[bits[2], bits[own], bits[4]], XOR);
    let roots = [0, 1, 3, 5, 6].map(xor);
    let roots = rewrite(&mut graph, &roots);
    assert_eq!(products(&graph, &roots), 1 + 5);
}

#[test]
fn a_product_of_two_limbs_is_one_term() {
    const LIMBS: usize = 32;
    let (mut graph, cells) = with_cells(2 * LIMBS as u32);
    let mut columns = vec![Vec::new(); 2 * LIMBS - 1];
    for (i, j) in (0..LIMBS).cartesian_product(0..LIMBS) {
        columns[i + j].push(graph.mul(cells[i], cells[LIMBS + j]));
    }
    let roots = columns.iter().map(|it| sum(&mut graph, it)).collect_vec();
    let ops = regrouped(graph, &roots).into_iter().flat_map(|it| it.ops);
    let (terms, others): (Vec<_>, Vec<_>) = ops.partition(|op| matches!(op, Op::Term(..)));
    assert_eq!(terms.len(), LIMBS * LIMBS);
    assert!(others.iter().all(|op| matches!(op, Op::Select(_))));
    assert!(others.len() < 2 * LIMBS);
}

#[test]
fn the_check_of_a_bit_is_one_instruction() {
    let (mut graph, cells) = with_cells(1);
    let one = graph.constant(F::ONE);
    let less_one = graph.sub(cells[0], one);
    let root = graph.mul(cells[0], less_one);
    let chunks = regrouped(graph, &[root]);
    assert_eq!(FusedCode::new(&chunks[0], 8).instructions.len(), 1);
}

#[test]
fn terms_on_the_same_cells_follow_each_other() {
    let (mut graph, cells) = with_cells(30);
    let (shared, own) = cells.split_at(24);
    let term = |(weight, &own): (usize, &Id)| {
        let common = sum(&mut graph, &shared[weight % 3 * 8..][..8]);
        let node = graph.mul(common, own);
        Term { node, weight }
    };
    let terms = own.iter().enumerate().map(term).collect_vec();
    let order = cluster(&graph, &terms, 100).into_iter().map(|it| it.weight);
    assert_eq!(order.collect_vec(), [0, 3, 1, 4, 2, 5]);
}
