//! Kernels generated for one AIR.

use std::ops::Range;

use itertools::Itertools;
use vortica_device::{Buffer, Module, Priority, Source, Target};

use super::{
    Item, Listing, Mode, Program, ROWS_SOURCE,
    batch::{MACHINE_SOURCE, definitions},
};
use crate::{
    GeneratedKernels, Result, Tuning,
    runtime::{Session, Unit, kernel_file},
};

static FRAME: Unit = Unit {
    name: "generated",
    definitions,
    files: &[
        ROWS_SOURCE,
        MACHINE_SOURCE,
        kernel_file!("program/generated.cuh"),
    ],
};

/// A module, and the items whose chunks it holds.
pub(super) struct ModuleItems {
    pub module: Module,
    pub items: Buffer<Item>,
}

impl Program {
    /// Starts to compile the program's kernels if they are worth having for 2^`log_points` points,
    /// and tells whether they are.
    pub(crate) fn request(&self, session: &Session, log_points: usize) -> bool {
        let allowed = match session.options.generated_kernels {
            GeneratedKernels::Background => session.runtime.device.target() != Target::Emulated,
            GeneratedKernels::Never => false,
            GeneratedKernels::Blocking => true,
        };
        let wanted = allowed
            && self
                .listing
                .is_worth_kernels(&session.options.tuning, log_points);
        if wanted {
            // An error stays in the cell, for `ready_parts`.
            _ = self.parts(session);
        }
        wanted
    }

    /// The modules of the program's kernels, which start to compile now if they have not yet.
    pub(crate) fn modules(&self, session: &Session) -> Result<Vec<Module>> {
        Ok(self
            .parts(session)?
            .iter()
            .map(|part| part.module.clone())
            .collect())
    }

    /// The program's kernels, if they are worth having and all compiled.
    pub(super) fn ready_parts(
        &self,
        session: &Session,
        log_points: usize,
    ) -> Result<Option<&[ModuleItems]>> {
        if !self.request(session, log_points) {
            return Ok(None);
        }
        let parts = self.parts(session)?;
        if session.options.generated_kernels == GeneratedKernels::Blocking {
            parts.iter().try_for_each(|part| part.module.wait())?;
        }
        // The interpreter gives the same sums, so a failed compile in the background costs only time.
        let usable = |part: &ModuleItems| part.module.is_ready() && part.module.wait().is_ok();
        Ok(parts.iter().all(usable).then_some(parts))
    }

    fn parts(&self, session: &Session) -> Result<&[ModuleItems]> {
        let start = || {
            let priority = match session.options.generated_kernels {
                GeneratedKernels::Blocking => Priority::Needed,
                _ => Priority::Background,
            };
            let part = |(source, items): (Source, Range<usize>)| ModuleItems {
                module: session.runtime.device.compile(source, priority),
                items: self.items.slice(items),
            };
            Ok(self
                .listing
                .sources(&session.options.tuning)?
                .into_iter()
                .map(part)
                .collect())
        };
        self.generated
            .get_or_init(start)
            .as_deref()
            .map_err(Clone::clone)
    }
}

impl Listing {
    /// Whether generated kernels are worth having for 2^`log_points` points.
    pub(crate) fn is_worth_kernels(&self, tuning: &Tuning, log_points: usize) -> bool {
        let is_too_long = self.mode.is_extension() && self.size > tuning.generated_extension_size;
        self.work << log_points >= tuning.generated_work && !is_too_long
    }

    /// The source of each module, and the items that it runs.
    pub(crate) fn sources(&self, tuning: &Tuning) -> Result<Vec<(Source, Range<usize>)>> {
        let frame = FRAME.source()?;
        let sizes = self
            .chunks
            .iter()
            .map(|chunk| chunk.size() * self.mode.cost())
            .collect_vec();
        let total: usize = sizes.iter().sum();
        let even_share = total
            .div_ceil(total.div_ceil(tuning.module_size).max(1))
            .max(1);
        let mut before = 0;
        let modules = (0..sizes.len()).chunk_by(|&chunk| {
            before += sizes[chunk];
            (before - 1) / even_share
        });
        let first_item = |chunk: usize| {
            self.items
                .partition_point(|item| (item.chunk as usize) < chunk)
        };
        let module = |(_, chunks)| {
            let chunks: Vec<usize> = Iterator::collect(chunks);
            let source = Source {
                name: self.mode.generated_kernel().to_owned(),
                text: frame.text.clone() + &self.kernel(&chunks),
            };
            (
                source,
                first_item(chunks[0])..first_item(chunks[chunks.len() - 1] + 1),
            )
        };
        Ok(modules.into_iter().map(module).collect())
    }

    fn kernel(&self, chunks: &[usize]) -> String {
        let source = match self.mode {
            Mode::Fractions | Mode::Rows => "Rows",
            Mode::Cosets => "Cosets",
            Mode::NearPairs => "NearPairs",
            Mode::FarPairs => "FarPairs",
        };
        let functions = chunks.iter().format_with("\n", |&chunk, write| {
            let body = self.chunks[chunk].to_cuda(self.variables);
            write(&format_args!("CHUNK(chunk_{chunk}, {source},\n{body})"))
        });
        let cases = chunks.iter().format_with("\n", |chunk, write| {
            write(&format_args!(
                "case {chunk}: return chunk_{chunk}(job, weights, plane, point);"
            ))
        });
        let name = self.mode.generated_kernel();
        let sums = self.mode != Mode::Fractions;
        format!(
            "{functions}
INLINE Ext run_chunk(u32 chunk, const ProgramTask *job, const Ext *weights, u32 plane, u32 point) {{
switch (chunk) {{
{cases}
}}
return {{}};
}}
KERNEL({name}, Run, 128, GENERATED_BLOCKS) {{ run_generated<{sums}>(p); }}
"
        )
    }
}

impl Mode {
    pub(super) fn generated_kernel(self) -> &'static str {
        match self {
            Self::Fractions => "generated_fractions",
            Self::Rows => "generated_rows",
            Self::Cosets => "generated_cosets",
            Self::NearPairs | Self::FarPairs => "generated_pairs",
        }
    }
}
