//! Every AIR whose kernel is fixed, with what that kernel expects of it.

use super::Unit::{self, Hashes, Int256, Rv32, System};

/// Where an AIR's rows come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    /// One row from each of the AIR's records, which have so many words.
    Records(usize),
    /// One row from each word of each of the AIR's records, whose lengths vary.
    Hints,
    /// So many `rows` from each record of the AIR whose kernel is `of`. Those have so many `words`.
    Rounds {
        of: &'static str,
        rows: usize,
        words: usize,
    },
    /// One row for each instruction of the program.
    Frequencies,
    /// A row for the segment's start, and one for its end.
    Ends,
    /// The counts of the lookups that all other AIRs have made in this table.
    Counts(Table),
}

/// A hint's record has a head that starts with the number of its words, and then a part for each of those.
pub(super) const HINT_HEAD_WORDS: usize = 8;
pub(super) const HINT_ROW_WORDS: usize = 3;

impl Source {
    /// The most words of the AIR's own records for each row.
    pub fn words_per_row(self) -> usize {
        match self {
            Self::Records(words) => words,
            Self::Hints => HINT_HEAD_WORDS + HINT_ROW_WORDS,
            Self::Rounds { .. } | Self::Frequencies | Self::Ends | Self::Counts(_) => 0,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Table {
    Range,
    BytePairs,
    Tuples,
}

pub(crate) struct Entry {
    /// A part of the AIR's name in the key.
    name: &'static str,
    /// The columns of its common trace.
    pub width: usize,
    pub source: Source,
    pub unit: Unit,
    /// The kernels that write the trace, one after the other.
    pub kernels: &'static [&'static str],
}

impl Entry {
    /// The entry for the AIR of this `name` and `width`. Another version's AIR with other columns has none.
    pub fn find(name: &str, width: usize) -> Option<&'static Self> {
        ENTRIES
            .iter()
            .find(|it| name.contains(it.name) && it.width == width)
    }
}

const fn entry(
    name: &'static str,
    width: usize,
    source: Source,
    unit: Unit,
    kernels: &'static [&'static str],
) -> Entry {
    Entry {
        name,
        width,
        source,
        unit,
        kernels,
    }
}

#[rustfmt::skip]
static ENTRIES: &[Entry] = {
    use Source::*;
    &[
        entry("ProgramAir",                 1,    Frequencies,                     System, &["program"]),
        entry("VmConnectorAir",             6,    Ends,                            System, &["connector"]),
        entry("PhantomAir",                 6,    Records(5),                      System, &["phantom"]),
        entry("VariableRangeCheckerAir",    4,    Counts(Table::Range),            System, &["range_table"]),
        entry("BitwiseOperationLookupAir",  18,   Counts(Table::BytePairs),        System, &["byte_pair_table"]),
        entry("RangeTupleCheckerAir",       3,    Counts(Table::Tuples),           System, &["tuple_table"]),
        entry("BaseAluCoreAir<4,",          36,   Records(13),                     Rv32,   &["alu"]),
        entry(" LessThanCoreAir<4,",        37,   Records(13),                     Rv32,   &["less_than"]),
        entry("ShiftCoreAir<4,",            53,   Records(13),                     Rv32,   &["shift"]),
        entry("MultiplicationCoreAir<4,",   31,   Records(11),                     Rv32,   &["multiply_low"]),
        entry("MulHCoreAir<4,",             39,   Records(12),                     Rv32,   &["multiply_high"]),
        entry("DivRemCoreAir<4,",           59,   Records(12),                     Rv32,   &["divide"]),
        entry("BranchEqualCoreAir<4>",      26,   Records(10),                     Rv32,   &["branch_equal"]),
        entry("BranchLessThanCoreAir<4,",   32,   Records(10),                     Rv32,   &["branch_less"]),
        entry("Rv32JalLuiCoreAir",          18,   Records(8),                      Rv32,   &["jal_lui"]),
        entry("Rv32JalrCoreAir",            28,   Records(11),                     Rv32,   &["jalr"]),
        entry("Rv32AuipcCoreAir",           20,   Records(7),                      Rv32,   &["auipc"]),
        entry("LoadStoreCoreAir<4>",        41,   Records(15),                     Rv32,   &["load_store"]),
        entry("LoadSignExtendCoreAir<4,",   36,   Records(12),                     Rv32,   &["load_signed"]),
        entry("Rv32HintStoreAir",           32,   Hints,                           Rv32,   &["hints"]),
        entry("BaseAluCoreAir<32,",         231,  Records(60),                     Int256, &["alu_256"]),
        entry(" LessThanCoreAir<32,",       232,  Records(60),                     Int256, &["less_than_256"]),
        entry("ShiftCoreAir<32,",           304,  Records(60),                     Int256, &["shift_256"]),
        entry("MultiplicationCoreAir<32,",  227,  Records(59),                     Int256, &["multiply_256"]),
        entry("BranchEqualCoreAir<32>",     166,  Records(42),                     Int256, &["branch_equal_256"]),
        entry("BranchLessThanCoreAir<32,",  172,  Records(42),                     Int256, &["branch_less_256"]),
        entry("KeccakfOpAir",               561,  Records(105),                    Hashes, &["keccak"]),
        entry("KeccakfPermAir",             2634, Rounds { of: "keccak", rows: 24, words: 105 }, Hashes, &["keccak_rounds"]),
        entry("XorinVmAir",                 914,  Records(215),                    Hashes, &["absorb"]),
        entry("Sha2MainAir",                284,  Records(84),                     Hashes, &["sha256"]),
        entry("Sha2BlockHasherVmAir",       456,  Rounds { of: "sha256", rows: 17, words: 84 },  Hashes, &["sha256_rounds", "sha256_helpers"]),
        entry("Sha2MainAir",                540,  Records(156),                    Hashes, &["sha512"]),
        entry("Sha2BlockHasherVmAir",       903,  Rounds { of: "sha512", rows: 21, words: 156 }, Hashes, &["sha512_rounds", "sha512_helpers"]),
    ]
};
