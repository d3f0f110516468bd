//! Where runs are cut, and what is counted for each segment.

use openvm_circuit::arch::execution_mode::Segment;
use openvm_sdk::config::AppConfig;
use openvm_sdk_config::SdkVmConfig;
use vortica_openvm::{
    Config, Cutter, Error, Input, Keys, Program, ProofKind, Run, SegmentSpec, Segmenter,
};
use vortica_pipeline::{LARGEST_SEGMENT, segment_sizer};
use vortica_sdk::{Client, Control};

use crate::{
    checkpoints::reader,
    guests::{KECCAK_F, SHA_256, SHA_512, input, instruction, looping, reading},
    quick::{FIBONACCI, config_from, device, program, prover, segments, text_with},
};

fn fibonacci(steps: u32) -> (Program, Input) {
    let mut input = Input::default();
    input.push_bytes(&steps.to_le_bytes());
    (program(FIBONACCI), input)
}

fn cuts(prover: &Client, (program, input): &(Program, Input)) -> Vec<Segment> {
    let segments = segments(prover, &Run::new(program, input), &[]);
    segments.into_iter().map(|(spec, _)| spec.segment).collect()
}

/// A limit, and the segments that OpenVM's meter cut under it.
fn stored_plan() -> (u64, Vec<Segment>) {
    let plan = include_bytes!("../../../vortica-cli/tests/cli/work_folder_1/plan");
    let contents = &plan["vortica work 1".len() + 32..];
    bitcode::deserialize(contents).unwrap()
}

#[test]
fn a_limit_from_the_user_cuts_where_openvms_meter_did() {
    let (limit, expected) = stored_plan();
    let mut config = config_from(&text_with(""));
    config.set_segment_max_memory(limit);
    let found = cuts(&prover(config, "cpu"), &fibonacci(600));
    assert_eq!(format!("{found:?}"), format!("{expected:?}"));
}

#[test]
fn the_sdks_config_brings_its_limit_unless_that_is_the_default() {
    let text = text_with("");
    let (app, run): (AppConfig<SdkVmConfig>, _) = (toml::from_str(&text).unwrap(), fibonacci(600));
    let cut = |config| format!("{:?}", cuts(&prover(config, "cpu"), &run));
    let from_sdk = |app| cut(Config::new(app, Default::default()).unwrap());
    let unlimited = from_sdk(app.clone());
    assert_eq!(unlimited, cut(config_from(&text)));

    let (limit, _) = stored_plan();
    let mut limited = app.clone();
    let mut expected = config_from(&text);
    limited.app_vm_config.system.config.segmentation_max_memory = limit as usize;
    expected.set_segment_max_memory(limit);
    let found = from_sdk(limited);
    assert!(found == cut(expected) && found != unlimited);

    let mut wrong = app;
    wrong.system_params.logup.pow_bits = 31;
    assert!(matches!(
        Config::new(wrong, Default::default()),
        Err(Error::BadParams(_))
    ));
}

#[test]
fn without_a_limit_segments_start_short_and_end_where_a_tall_trace_is_full() {
    let run = fibonacci(2_000_000);
    let on_device = cuts(&prover(Config::default(), &device()), &run);
    let lengths = Vec::from_iter(on_device.iter().map(|it| it.num_insns));
    assert!(
        lengths[0] <= 2_000_000 && lengths.iter().any(|&it| it > 4_000_000),
        "{lengths:?}"
    );
    // The CPU prover overlaps nothing, so short segments would only cost it time.
    let on_cpu = cuts(&prover(Config::default(), "cpu"), &run);
    assert!(on_cpu[0].num_insns > 4_000_000);

    for segment in [&on_device, &on_cpu]
        .iter()
        .flat_map(|it| &it[..it.len() - 1])
    {
        let is_full = |&rows: &u32| {
            rows > 1 << 18 && u64::from(rows) * 100 > u64::from(rows.next_power_of_two()) * 99
        };
        // The last two AIRs are tables.
        let growing = &segment.trace_heights[..segment.trace_heights.len() - 2];
        assert!(growing.iter().any(is_full), "{segment:?}");
    }
}

#[test]
fn segments_stay_short_while_cards_are_idle_and_resume_alike() {
    let (program, input) = fibonacci(4_000_000);
    let keys = Keys::new(Config::default());
    let cut = |devices, stored: &[SegmentSpec]| {
        let cutter = Cutter {
            sizer: segment_sizer(&keys, ProofKind::App).unwrap(),
            devices,
            max_memory: LARGEST_SEGMENT,
        };
        let segmenter = Segmenter::new(&Run::new(&program, &input), cutter, stored.to_vec());
        let segments = segmenter.unwrap().cut_all(&Default::default()).unwrap();
        Vec::from_iter(segments.into_iter().map(|(spec, _)| spec))
    };
    let lengths =
        |specs: &[SegmentSpec]| Vec::from_iter(specs.iter().map(|it| it.segment.num_insns));
    let (one, many) = (cut(1, &[]), cut(16, &[]));
    assert!(lengths(&one)[1] > 2 * lengths(&many)[1] && many.len() > one.len());
    assert_eq!(lengths(&cut(1, &one[..1])), lengths(&one));
    assert_eq!(lengths(&cut(16, &many[..3])), lengths(&many));
}

#[test]
fn segments_keep_to_the_keys_limits_and_have_the_rows_that_were_counted() {
    let run = (reader(), input(&[9_000, 3, 20_001]));
    let text = text_with("");
    assert_eq!(cuts(&prover(config_from(&text), "cpu"), &run).len(), 1);
    for (usual, tight) in [
        ("w_stack = 2048", "w_stack = 40"),
        ("2013265921", "1200000"),
    ] {
        let prover = prover(config_from(&text.replace(usual, tight)), "cpu");
        assert!(compare_rows_with_the_proof(&prover, &run) > 1, "{tight}");
    }
}

#[test]
fn hashes_have_the_rows_that_were_counted() {
    let config = config_from(&text_with("[app_vm_config.keccak]\n[app_vm_config.sha2]\n"));
    let hashes = vec![
        instruction(KECCAK_F, [4, 0, 0, 1, 2]),
        instruction(SHA_256, [4, 4, 4, 1, 2]),
        instruction(SHA_512, [4, 4, 4, 1, 2]),
    ];
    let program = looping(&[reading(), hashes].concat(), 11, &config);
    let run = (program, input(&[400]));
    assert_eq!(compare_rows_with_the_proof(&prover(config, "cpu"), &run), 1);
}

/// Proves the `run`, whose traces must have the heights that were counted. It returns the number of segments.
fn compare_rows_with_the_proof(prover: &Client, run: &(Program, Input)) -> usize {
    let counted = cuts(prover, run);
    let proof = prover
        .prove_app(&Run::new(&run.0, &run.1), &Control::default())
        .unwrap()
        .proof
        .0;
    assert_eq!(proof.per_segment.len(), counted.len());
    for (proof, segment) in proof.per_segment.iter().zip(&counted) {
        let poseidon2 = segment.trace_heights.len() - 2;
        for (air, (trace, &rows)) in proof
            .trace_vdata
            .iter()
            .zip(&segment.trace_heights)
            .enumerate()
        {
            let height = trace.as_ref().map_or(0, |it| 1 << it.log_height);
            let padded = rows.next_power_of_two() * u32::from(rows > 0);
            // Equal compressions share a row, which is not known until they are made.
            assert!(
                height == padded || air == poseidon2 && height < padded,
                "AIR {air}: {height} for {rows}"
            );
        }
    }
    counted.len()
}
