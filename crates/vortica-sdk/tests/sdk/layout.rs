//! The AIRs that are found by their names, against what OpenVM's chips say of themselves.

use openvm_circuit::arch::{
    CONNECTOR_AIR_ID, PROGRAM_AIR_ID, VmBuilder, VmCircuitConfig, VmExecutionConfig,
};
use openvm_sdk_config::SdkVmCpuBuilder;
use vortica_openvm::{F, Keys, SC, StockEngine};

use crate::quick::{config_from, text_with};

const EVERY_EXTENSION: &str = include_str!("../../../vortica-executor/tests/executor/openvm.toml");
const PARAMS: &str = include_str!("../../../vortica-cli/tests/cli/quick_params.toml");

#[test]
fn each_opcode_has_the_air_of_its_chip_and_each_table_its_height() {
    let deferral = "[app_vm_config.deferral]\ncircuits = []\n";
    for text in [
        text_with(""),
        text_with("[app_vm_config.sha2]\n[app_vm_config.bigint]\n"),
        text_with(deferral),
        format!("{EVERY_EXTENSION}{PARAMS}"),
    ] {
        let keys = Keys::new(config_from(&text));
        let layout = keys.layout().unwrap();
        let vm = keys.config().vm();
        let airs = VmCircuitConfig::<SC>::create_airs(vm).unwrap();
        let chips = VmBuilder::<StockEngine>::create_chip_complex(&SdkVmCpuBuilder, vm, airs, &());
        let chips = chips.unwrap().inventory;

        let airs = chips.executor_idx_to_air_idx();
        let opcodes = VmExecutionConfig::<F>::create_executors(vm)
            .unwrap()
            .instruction_lookup;
        let expected = opcodes
            .iter()
            .map(|(opcode, &id)| (opcode.as_usize() as u32, airs[id as usize]));
        assert_eq!(layout.isa.airs, expected.collect(), "{text}");
        for hash in [0x310, 0x320, 0x321] {
            let after_the_hash = layout.isa.airs.get(&hash).map(|air| air + 1);
            assert_eq!(layout.isa.round_airs.get(&hash).copied(), after_the_hash);
        }

        let mut heights = chips.constant_trace_heights();
        heights[PROGRAM_AIR_ID] = Some(0);
        heights[CONNECTOR_AIR_ID] = Some(2);
        let heights = Vec::from_iter(heights.iter().map(|it| it.map(|rows| rows as u32)));
        assert_eq!(layout.fixed_heights, heights, "{text}");
        assert_eq!(layout.poseidon2_air, heights.len() - 2);
    }
}
