//! Any bytes as an ELF.

#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};

fuzz_target!(|file: &[u8]| -> Corpus {
    if !file.starts_with(b"\x7fELF") {
        return Corpus::Reject;
    }
    vortica_fuzz::read_and_execute(file);
    Corpus::Keep
});
