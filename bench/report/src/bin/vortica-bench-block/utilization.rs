//! How busy the first card is, by `nvidia-smi`: the share of time in which any kernel runs.

use std::{
    io::{BufRead, BufReader},
    ops::Range,
    process::{Child, Command, Stdio},
    sync::mpsc::{Receiver, channel},
    thread,
    time::SystemTime,
};

use eyre::{Result, WrapErr};

pub struct Sampler {
    child: Child,
    /// Seconds since 1970, and the share then.
    samples: Receiver<(f64, f64)>,
}

impl Sampler {
    pub fn start() -> Result<Self> {
        let mut child = Command::new("nvidia-smi")
            .args(["--id=0", "--query-gpu=utilization.gpu", "--loop-ms=100"])
            .arg("--format=csv,noheader,nounits")
            .stdout(Stdio::piped())
            .spawn()
            .wrap_err("cannot start nvidia-smi")?;
        let lines = BufReader::new(child.stdout.take().expect("it is piped")).lines();
        let (send, samples) = channel();
        thread::spawn(move || {
            for percent in lines
                .map_while(Result::ok)
                .flat_map(|it| it.trim().parse::<f64>())
            {
                let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
                let _ = send.send((now.as_secs_f64(), percent / 100.0));
            }
        });
        Ok(Self { child, samples })
    }

    /// The seconds for which the card was busy, within `window`.
    pub fn busy_seconds(self, window: Range<f64>) -> f64 {
        let samples = self.samples.try_iter().filter(|it| window.contains(&it.0));
        let samples: Vec<_> = samples.collect();
        samples
            .windows(2)
            .map(|it| (it[1].0 - it[0].0) * it[1].1)
            .sum()
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
