//! Reading what the arguments name.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use vortica_openvm::{Children, Config, Error, KeyFile, KeyKind, Keys, Program, Run, StarkProof};

use crate::{
    args::{AggregationKeyArgs, ConfigArgs, GuestArgs, ProgramArgs},
    console::GuestPrints,
    deferrals, project,
};

pub struct Settings {
    pub config: Config,
    key_files: Vec<KeyFile>,
    /// Every file that was read, which the command must not overwrite.
    pub paths: Vec<PathBuf>,
}

impl Settings {
    pub fn read(
        args: &ConfigArgs,
        aggregation: Option<&AggregationKeyArgs>,
        program: Option<&Path>,
    ) -> Result<Self, Error> {
        let mut named = vec![
            (KeyKind::AppPk, &args.app_pk),
            (KeyKind::AppVk, &args.app_vk),
        ];
        if let Some(keys) = aggregation {
            named.extend([
                (KeyKind::AggPrefixPk, &keys.agg_prefix_pk),
                (KeyKind::AggPk, &keys.agg_pk),
                (KeyKind::AggVk, &keys.agg_vk),
            ]);
        }
        let named = named
            .iter()
            .filter_map(|(kind, path)| Some((*kind, path.as_deref()?)));
        let key_files: Vec<_> = named
            .clone()
            .map(|(kind, path)| KeyFile::read(kind, path))
            .collect::<Result<_, _>>()?;

        let mut config = match (&args.config, program) {
            (Some(path), _) => Config::read(path)?,
            (None, Some(program)) => Config::beside(program)?,
            (None, None) => Config::default(),
        };
        if config.path().is_none()
            && let Some(in_key) = key_files.iter().find_map(KeyFile::config)
        {
            config = in_key.clone();
        }
        if config.path().is_none()
            && let Some(path) = program.and_then(project::config)
        {
            config = Config::read(&path)?;
        }
        if let Some(height) = args.log_stacked_height {
            config.set_log_stacked_height(height)?;
        }

        config.set_min_security_bits(args.security.minimum()?);

        let paths = named
            .map(|(_, path)| path)
            .chain(program)
            .chain(config.path());
        Ok(Self {
            paths: paths.map(Path::to_owned).collect(),
            config,
            key_files,
        })
    }

    /// Reads one more key file, of this `kind`.
    pub fn add_key(&mut self, kind: KeyKind, path: &Path) -> Result<(), Error> {
        self.key_files.push(KeyFile::read(kind, path)?);
        self.paths.push(path.to_owned());
        Ok(())
    }

    /// The config's keys, if every key file is one of them.
    pub fn into_keys(self) -> Result<Keys, Error> {
        Keys::matching(self.config, &self.key_files)
    }
}

/// The files of a run, read.
pub struct RunFiles {
    pub settings: Settings,
    /// The run, still without its children.
    run: Run,
    children: Vec<StarkProof>,
}

impl RunFiles {
    pub fn read(program: &ProgramArgs, run: &GuestArgs) -> Result<Self, Error> {
        let mut settings = Settings::read(&program.config, Some(&run.keys), Some(program.path()))?;
        if let Some(size) = run.segment_max_memory {
            settings.config.set_segment_max_memory(size.as_u64());
        }
        settings
            .paths
            .extend(run.input.paths().chain(run.child_proof.iter().cloned()));
        Ok(Self {
            run: Run {
                program: Program::read(program.path(), &settings.config)?,
                input: run.input.read()?,
                max_instructions: run.max_instructions,
                prints: Arc::new(Mutex::new(GuestPrints::new())),
            },
            children: deferrals::read_all(&run.child_proof)?,
            settings,
        })
    }

    /// The keys, and the run with its children verified.
    pub fn into_run(mut self) -> Result<(Keys, Run), Error> {
        let keys = self.settings.into_keys()?;
        self.run
            .input
            .add_children(Children::new(&keys, self.children)?);
        Ok((keys, self.run))
    }
}
