//! `vortica keygen`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Serialize;
use vortica_openvm::{Baseline, KeyKind, OutputFile, Program};
use vortica_pipeline::WorkerOptions;
use vortica_sdk::{Client, Control};

use crate::{
    Result,
    args::{KeygenArgs, named_after},
    console::Bar,
    report::{ConfigReport, Report, Table, path_text},
    settings::Settings,
};

#[derive(Serialize)]
pub struct Written {
    files: Vec<String>,
    #[serde(flatten)]
    config: ConfigReport,
}

pub fn run(args: &KeygenArgs) -> Result<Written> {
    let settings = Settings::read(&args.config, Some(&args.keys), args.program.as_deref())?;
    let read = |path| Program::read(path, &settings.config).map(|program| (path, program));
    let program = args.program.as_deref().map(read).transpose()?;

    // Every file is known to be writable before any key is made.
    let mut files = Vec::new();
    let in_use: Vec<_> = settings.paths.iter().map(PathBuf::as_path).collect();
    let mut claim = |name: &Path| {
        let path = args.output_dir.join(name);
        files.push(path_text(&path));
        OutputFile::new(&path, &in_use)
    };
    let aggregation = if args.app_only {
        &[]
    } else {
        KeyKind::AGGREGATION
    };
    let mut key_files = Vec::new();
    for &kind in KeyKind::APP
        .iter()
        .chain(aggregation)
        .chain(args.root.then_some(&KeyKind::RootPk))
    {
        key_files.push((kind, claim(kind.file_name().as_ref())?));
    }
    let mut exe_file = None;
    let mut commit_files = None;
    if let Some((path, program)) = &program {
        let mut claim = |ending| claim(&named_after(path, ending));
        if path.extension().is_none_or(|ending| ending != "vmexe") {
            exe_file = Some((program, claim(".vmexe")?));
        }
        if !args.app_only {
            commit_files = Some((program, claim(".commit.json")?, claim(".baseline.json")?));
        }
    }

    let bar = Bar::new("keys");
    bar.doing("making keys");
    let keys = Arc::new(settings.into_keys()?);
    if args.app_only {
        keys.app_security_bits()?;
    } else {
        keys.stark_security_bits()?;
    }
    if args.root {
        keys.root_security_bits()?;
        let (worker, _) = args.device.device.open(WorkerOptions::default())?;
        Client::on_device(keys.clone(), Arc::new(worker)).root_heights(&Control::default())?;
    }
    // The keys that can fail come last in the list, and are written first.
    for (kind, file) in key_files.iter().rev() {
        keys.write(*kind, file)?;
    }
    if let Some((program, file)) = exe_file {
        program.write(&file)?;
    }
    if let Some((program, commit_file, baseline_file)) = commit_files {
        bar.doing("committing");
        let baseline = Baseline::new(&keys, program)?;
        baseline.write_commit(&commit_file)?;
        baseline.write(&baseline_file)?;
    }
    Ok(Written {
        files,
        config: ConfigReport::new(keys.config()),
    })
}

impl Report for Written {
    fn table(&self) -> Table {
        let mut table = Table::default();
        self.config.add_to(&mut table);
        self.files.iter().for_each(|file| table.row("wrote", file));
        table
    }
}
