//! `vortica fetch-nvrtc`: NVIDIA's kernel compiler, from the wheels that NVIDIA publishes for Python.

use std::{
    env::{self, consts::ARCH},
    fmt::Display,
    fs::{self, File, Permissions},
    io::{self, Read, Seek},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use clap::Args;
use serde::Serialize;
use sha2::{Digest, Sha256};
use vortica::device::{self, installed_libraries};

use crate::{
    Error, Result,
    console::say,
    report::{Report, Table, path_text},
};

/// One release of NVRTC for one kind of processor.
struct Wheel {
    cuda: u32,
    processor: &'static str,
    url: &'static str,
    sha256: &'static str,
}

/// NVRTC 12.9 serves drivers from 525 on, and 13.0 those from 580 on.
const WHEELS: [Wheel; 4] = [
    Wheel {
        cuda: 12,
        processor: "x86_64",
        url: "https://files.pythonhosted.org/packages/b8/85/e4af82cc9202023862090bfca4ea827d533329e925c758f0cde964cb54b7/nvidia_cuda_nvrtc_cu12-12.9.86-py3-none-manylinux2010_x86_64.manylinux_2_12_x86_64.whl",
        sha256: "210cf05005a447e29214e9ce50851e83fc5f4358df8b453155d5e1918094dcb4",
    },
    Wheel {
        cuda: 12,
        processor: "aarch64",
        url: "https://files.pythonhosted.org/packages/64/eb/c2295044b8f3b3b08860e2f6a912b702fc92568a167259df5dddb78f325e/nvidia_cuda_nvrtc_cu12-12.9.86-py3-none-manylinux2014_aarch64.manylinux_2_17_aarch64.whl",
        sha256: "096d4de6bda726415dfaf3198d4f5c522b8e70139c97feef5cd2ca6d4cd9cead",
    },
    Wheel {
        cuda: 13,
        processor: "x86_64",
        url: "https://files.pythonhosted.org/packages/c3/68/483a78f5e8f31b08fb1bb671559968c0ca3a065ac7acabfc7cee55214fd6/nvidia_cuda_nvrtc-13.0.88-py3-none-manylinux2010_x86_64.manylinux_2_12_x86_64.whl",
        sha256: "ad9b6d2ead2435f11cbb6868809d2adeeee302e9bb94bcf0539c7a40d80e8575",
    },
    Wheel {
        cuda: 13,
        processor: "aarch64",
        url: "https://files.pythonhosted.org/packages/b7/dc/6bb80850e0b7edd6588d560758f17e0550893a1feaf436807d64d2da040f/nvidia_cuda_nvrtc-13.0.88-py3-none-manylinux2014_aarch64.manylinux_2_17_aarch64.whl",
        sha256: "d27f20a0ca67a4bb34268a5e951033496c5b74870b868bacd046b1b8e0c3267b",
    },
];

/// Each wheel has less than 100 MB.
const MOST_BYTES: u64 = 1 << 30;
/// The longest wait for the server's next bytes.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Args)]
pub struct FetchArgs {
    /// Fetch NVRTC of this release of CUDA, 12 or 13, even if another is found [default: the driver's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(12..=13))]
    cuda: Option<u32>,
    /// Take the wheel from this URL or file, and not from PyPI
    #[arg(long, value_name = "WHEEL", env = "VORTICA_NVRTC_WHEEL")]
    from: Option<String>,
    /// The checksum of that wheel, if it is of another version
    #[arg(
        long,
        value_name = "HEX",
        requires = "from",
        env = "VORTICA_NVRTC_SHA256"
    )]
    sha256: Option<String>,
}

#[derive(Serialize)]
pub struct Fetched {
    /// The library, or the folder that it has been put in.
    nvrtc: String,
    fetched: bool,
}

pub fn run(args: &FetchArgs) -> Result<Fetched> {
    let found = device::probe();
    match found.nvrtc {
        Ok(nvrtc) if args.cuda.is_none() => {
            return Ok(Fetched {
                nvrtc: path_text(&nvrtc.path),
                fetched: false,
            });
        }
        Err(unfit @ device::Error::CardTooOld { .. }) if args.cuda.is_none() => {
            return Err(unfit.into());
        }
        _ => {}
    }
    let cuda = args
        .cuda
        .unwrap_or(found.driver.map_or(12, |it| it.major.clamp(12, 13)));
    let wheel = WHEELS
        .iter()
        .find(|it| (it.cuda, it.processor) == (cuda, ARCH))
        .ok_or_else(|| Error::machine(format_args!("NVIDIA publishes no NVRTC for {ARCH}")))?;

    let folder = installed_libraries(&env::current_exe()?);
    let unwritable = |cause: io::Error| {
        let folder = folder.display();
        Error::machine(format_args!(
            "cannot write to {folder}: {cause}; run this as the user who installed vortica"
        ))
    };
    let mut archive = fs::create_dir_all(&folder)
        .and_then(|()| tempfile::tempfile_in(&folder))
        .map_err(unwritable)?;
    let source = args.from.as_deref().unwrap_or(wheel.url);
    say(
        "note",
        format_args!("fetching NVRTC for CUDA {cuda}, which is under NVIDIA's licence"),
    );
    let unusable = |cause: &dyn Display| {
        Error::machine(format_args!(
            "cannot fetch NVRTC from {source}: {cause}; try again, or name a copy with --from"
        ))
    };
    let sha256 = download(source, &mut archive).map_err(|cause| unusable(&cause))?;
    if !sha256.eq_ignore_ascii_case(args.sha256.as_deref().unwrap_or(wheel.sha256).trim()) {
        return Err(unusable(&format_args!(
            "its SHA-256 is {sha256}, which is not the expected one"
        )));
    }
    match unpack(archive, &folder).map_err(unwritable)? {
        0 => Err(unusable(&"it holds no libnvrtc")),
        _ => Ok(Fetched {
            nvrtc: path_text(&folder),
            fetched: true,
        }),
    }
}

/// Copies a URL or a file `to` another, and gives its SHA-256.
fn download(source: &str, to: &mut File) -> io::Result<String> {
    let from: Box<dyn Read> = if source.contains("://") {
        let client = reqwest::blocking::Client::builder()
            .timeout(PATIENCE)
            .build();
        let response = client.and_then(|it| it.get(source).send()?.error_for_status());
        Box::new(response.map_err(|cause| io::Error::other(cause.without_url()))?)
    } else {
        Box::new(File::open(source)?)
    };
    io::copy(&mut from.take(MOST_BYTES), to)?;
    to.rewind()?;
    let mut hasher = Sha256::new();
    io::copy(to, &mut hasher)?;
    Ok(hex::encode(hasher.finalize()))
}

/// Puts the wheel's libraries and their licence into `folder`, and counts the libraries.
fn unpack(wheel: File, folder: &Path) -> io::Result<usize> {
    let mut wheel = zip::ZipArchive::new(wheel)?;
    let mut drafts: Vec<(PathBuf, _)> = Vec::new();
    let mut libraries = 0;
    for index in 0..wheel.len() {
        let mut entry = wheel.by_index(index)?;
        let path = entry.enclosed_name().unwrap_or_default();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_library = ["libnvrtc.so.", "libnvrtc-builtins.so."]
            .iter()
            .any(|it| name.starts_with(it));
        if is_library || name == "License.txt" {
            let mut draft = tempfile::Builder::new()
                .permissions(Permissions::from_mode(0o644))
                .tempfile_in(folder)?;
            io::copy(&mut entry, &mut draft)?;
            drafts.push((folder.join(&*name), draft));
            libraries += usize::from(is_library);
        }
    }
    // The library that is searched for comes after the one that it needs, so that no search finds half of NVRTC.
    drafts.sort_by(|first, second| first.0.cmp(&second.0));
    for (path, draft) in drafts {
        draft.persist(path)?;
    }
    Ok(libraries)
}

impl Report for Fetched {
    fn table(&self) -> Table {
        let mut table = Table::default();
        table.row(
            if self.fetched {
                "NVRTC put in"
            } else {
                "NVRTC found"
            },
            &self.nvrtc,
        );
        table
    }
}
