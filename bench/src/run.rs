//! The benchmark's loop: for each segment, make the traces once and let both provers prove them.

use std::{
    fs::File,
    io::{BufWriter, Write},
    time::Instant,
};

use eyre::{Result, WrapErr, ensure};
use incumbent::{F, Incumbent, Program, Segment, Verifier, app_params};
use vortica::device::{Device, Target, Timeline};
use vortica_bench_report::{self as report, Measurement, Report, Settings, VERSION};
use vortica_testkit::{Case, CaseSpec};

use crate::{
    args::Args,
    measure::{Runs, guarded, permutations, time},
    ours::Ours,
};

const SYNTHETIC_AIRS: usize = 600;
/// The 30 million cells of the synthetic AIRs fill about 15 stacked columns of this height.
const SYNTHETIC_LOG_HEIGHT: usize = 21;

pub struct Bench<'a> {
    args: &'a Args,
    incumbent: Incumbent,
    verifier: Verifier,
    /// Loaded when the first traces are there, so that the time to the first proof is ours alone.
    ours: Option<Ours>,
    first_proof_seconds: Option<f64>,
    trace: Option<(Timeline, File)>,
    segments: Vec<report::Segment>,
}

pub fn load(args: &Args) -> Result<Incumbent> {
    let log_stacked_height = args.log_stacked_height.map(usize::from);
    let Some(path) = &args.program else {
        let params = app_params(log_stacked_height.unwrap_or(SYNTHETIC_LOG_HEIGHT));
        let case = Case::new(&CaseSpec::many_airs(params, SYNTHETIC_AIRS));
        return Ok(Incumbent::for_traces(
            case.pk,
            &case.ctx,
            !args.no_codeword_cache,
        ));
    };
    let program = Program {
        path: path.clone(),
        config: args.config.clone(),
        input: args.input.clone(),
        input_file: args.input_file.clone(),
        log_stacked_height,
        segment_max_memory: args.segment_max_memory.map(|size| size.as_u64() as usize),
    };
    Incumbent::for_program(&program, !args.no_codeword_cache)
}

impl<'a> Bench<'a> {
    pub fn new(args: &'a Args) -> Result<Self> {
        let trace = args
            .trace
            .as_ref()
            .map(|path| {
                File::create(path).wrap_err_with(|| format!("cannot write {}", path.display()))
            })
            .transpose()?;
        let incumbent = load(args)?;
        Ok(Self {
            args,
            verifier: Verifier::new(incumbent.key()),
            incumbent,
            ours: None,
            first_proof_seconds: None,
            trace: trace.map(|file| (Timeline::new(), file)),
            segments: Vec::new(),
        })
    }

    /// Stops at the first failure, which the report names beside all that was measured.
    pub fn run(&mut self) -> Report {
        let args = self.args;
        let total_segments = self.incumbent.segments();
        let (limit, runs) = if args.cold {
            (1, 1)
        } else {
            (
                args.segments.map_or(usize::MAX, usize::from),
                args.runs.get(),
            )
        };
        let measured = (0..total_segments.min(limit)).try_for_each(|index| {
            guarded(|| self.segment(runs)).wrap_err_with(|| format!("segment {index}"))
        });
        let outcome = measured.and(self.write_timeline());
        let device = Device::open(Target::Cuda(0));
        Report {
            version: VERSION,
            name: args.name(),
            device: device.map_or("unknown card".into(), |device| device.info().name.clone()),
            settings: Settings {
                log_stacked_height: self.incumbent.key().params.log_stacked_height(),
                runs,
                keep_codeword: !args.no_codeword_cache,
                generated: format!("{:?}", args.generated()).to_lowercase(),
                cold: args.cold,
                segment_max_memory: args.segment_max_memory.map(|size| size.as_u64()),
            },
            total_segments,
            segments: self.segments.clone(),
            first_proof_seconds: self.first_proof_seconds,
            failure: outcome.err().map(|error| format!("{error:#}")),
        }
    }

    fn segment(&mut self, runs: usize) -> Result<()> {
        let segment = self.incumbent.next_segment()?;
        let theirs = self
            .args
            .times_incumbent()
            .then(|| guarded(|| self.time_incumbent(&segment, runs)));
        let ours = guarded(|| self.time_ours(&segment, runs));

        let [their_proof, our_proof] = [theirs.as_ref(), Some(&ours)]
            .map(|outcome| Some(&outcome?.as_ref().ok()?.runs[0].proof));
        let params = &self.incumbent.key().params;
        let permutations = their_proof
            .or(our_proof)
            .map_or(0, |proof| permutations(params, proof));
        let same_traces = their_proof.zip(our_proof).is_none_or(|(theirs, ours)| {
            theirs.common_main_commit == ours.common_main_commit
                && theirs.trace_vdata == ours.trace_vdata
        });

        let (incumbent, their_outcome) =
            theirs.map_or((None, Ok(())), |runs| self.judge(runs, &segment));
        let (vortica, our_outcome) = self.judge(ours, &segment);
        let show = |prover: Option<Measurement>| {
            prover.map_or("-".into(), |prover| format!("{:.1} ms", prover.prove_ms))
        };
        let index = self.segments.len();
        eprintln!(
            "segment {index}: incumbent {}, Vortica {}",
            show(incumbent),
            show(vortica)
        );
        self.segments.push(report::Segment {
            cells: segment.cells as u64,
            fractions: segment.fractions as u64,
            permutations,
            estimate_bytes: segment.estimate_bytes as u64,
            incumbent,
            vortica,
        });

        let outcome = their_outcome
            .wrap_err("the incumbent")
            .and(our_outcome.wrap_err("Vortica"));
        if outcome.is_err() {
            // Freeing its buffers panics if the card has faulted, and would hide the cause.
            std::mem::forget(segment);
        }
        outcome?;
        ensure!(same_traces, "the provers committed to different traces");
        Ok(())
    }

    /// Times of proofs that do not verify are kept, marked as such.
    fn judge(&self, runs: Result<Runs>, segment: &Segment) -> (Option<Measurement>, Result<()>) {
        match runs {
            Ok(runs) => {
                let outcome = runs.verify(&self.verifier);
                let trace_bytes = (segment.cells * size_of::<F>()) as u64;
                (Some(runs.summary(trace_bytes, outcome.is_ok())), outcome)
            }
            Err(error) => (None, Err(error)),
        }
    }

    fn time_incumbent(&self, segment: &Segment, runs: usize) -> Result<Runs> {
        // This proof also warms the prover up.
        let prover_bytes = self.incumbent.peak_bytes_of_proving(segment)? as u64;
        let runs = (0..runs).map(|_| time(|| self.incumbent.prove(segment)));
        Ok(Runs {
            runs: runs.collect::<Result<_>>()?,
            prover_bytes,
        })
    }

    fn time_ours(&mut self, segment: &Segment, runs: usize) -> Result<Runs> {
        let start = Instant::now();
        let ours = match &mut self.ours {
            Some(ours) => ours,
            empty => empty.insert(Ours::new(self.incumbent.key(), self.args)?),
        };
        let loaded = ours.load(segment)?;
        // Blocks kept from an earlier segment are not this one's peak.
        let device = ours.device()?;
        device.trim();
        device.reset_peak();
        let first = time(|| loaded.prove())?;
        self.first_proof_seconds
            .get_or_insert(start.elapsed().as_secs_f64());

        let runs = if self.args.cold {
            vec![first]
        } else {
            (0..runs)
                .map(|_| time(|| loaded.prove()))
                .collect::<Result<_>>()?
        };
        let prover_bytes = device.memory().peak;
        if let Some((timeline, _)) = &self.trace {
            loaded.trace(timeline)?;
        }
        Ok(Runs { runs, prover_bytes })
    }

    fn write_timeline(&self) -> Result<()> {
        let Some((timeline, file)) = &self.trace else {
            return Ok(());
        };
        let mut writer = BufWriter::new(file);
        timeline
            .write_json(&mut writer)
            .and_then(|()| writer.flush())
            .wrap_err("cannot write the timeline")
    }

    /// The time of each kernel over the traced proofs, if there are any.
    pub fn kernel_totals(&self) -> String {
        let Some((timeline, _)) = &self.trace else {
            return String::new();
        };
        let rows: String = timeline
            .totals()
            .iter()
            .map(|(name, launches, ms)| format!("| {name:<40} | {launches:>8} | {ms:>9.3} |\n"))
            .collect();
        let kernel = "Kernel";
        let rule = "-".repeat(40);
        format!(
            "\n| {kernel:<40} | Launches |        ms |\n| {rule} | -------: | --------: |\n{rows}"
        )
    }
}
