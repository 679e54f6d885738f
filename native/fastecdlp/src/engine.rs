//! Where work runs: the field kernel, the threads, and the way to stop.

use std::sync::Mutex;

use rayon::ThreadPool;

use crate::{Error, Result};

/// A field kernel that this CPU can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kernel(pub(crate) Instructions);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Instructions {
    #[cfg(target_arch = "x86_64")]
    Ifma,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    Plain,
}

impl Kernel {
    /// The kernels of this CPU, fastest first. The portable one may come in two forms.
    pub fn available() -> Vec<Self> {
        let all = [
            #[cfg(target_arch = "x86_64")]
            crate::field::Ifma::detected().then_some(Instructions::Ifma),
            #[cfg(target_arch = "x86_64")]
            crate::field::Avx2::detected().then_some(Instructions::Avx2),
            Some(Instructions::Plain),
        ];
        all.into_iter().flatten().map(Self).collect()
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Instructions::Ifma => "avx512ifma",
            _ => "portable",
        }
    }
}

/// Evaluates `$body` with `$field` naming the engine's kernel. No code outside `field` names `Ifma`
/// or `Avx2`, so their instructions run only on a CPU that has them.
macro_rules! with_field {
    ($engine:expr, $field:ident => $body:expr) => {
        match $engine.kernel.0 {
            #[cfg(target_arch = "x86_64")]
            crate::engine::Instructions::Ifma => {
                type $field = crate::field::Ifma;
                $body
            }
            #[cfg(target_arch = "x86_64")]
            crate::engine::Instructions::Avx2 => {
                type $field = crate::field::Avx2;
                $body
            }
            crate::engine::Instructions::Plain => {
                type $field = crate::field::Portable;
                $body
            }
        }
    };
}

pub struct Engine<'a> {
    pub kernel: Kernel,
    /// Threads that work beside the calling one.
    pub pool: Option<&'a ThreadPool>,
    /// Polled between jobs, on the calling thread only.
    pub interrupted: &'a dyn Fn() -> bool,
}

impl Engine<'_> {
    /// An engine that uses the calling thread alone and is never interrupted.
    pub fn serial(kernel: Kernel) -> Self {
        Self {
            kernel,
            pool: None,
            interrupted: &|| false,
        }
    }

    pub(crate) fn threads(&self) -> usize {
        1 + self.pool.map_or(0, ThreadPool::current_num_threads)
    }

    /// A job size within `least..=most` that shares `total` items evenly among the threads.
    pub(crate) fn job_size(&self, total: usize, least: usize, most: usize) -> usize {
        let jobs = total.div_ceil(most).max(1).next_multiple_of(self.threads());
        total.div_ceil(jobs).max(least).min(most)
    }

    /// Runs `work` on every job, with one scratch value per thread. Stops at the first error.
    pub(crate) fn for_each<Scratch: Default, Job>(
        &self,
        jobs: impl Iterator<Item = Job> + Send,
        work: impl Fn(&mut Scratch, Job) -> Result<()> + Sync,
    ) -> Result<()> {
        let several = jobs.size_hint().1.is_none_or(|count| count > 1);
        let queue = Mutex::new(Ok(jobs));
        let lock = || queue.lock().expect("no job runs under the lock");
        let drain = |interrupted: &dyn Fn() -> bool| {
            let mut scratch = Scratch::default();
            let next = || lock().as_mut().ok().and_then(Iterator::next);
            while let Some(job) = next() {
                let outcome = if interrupted() {
                    Err(Error::Interrupted)
                } else {
                    work(&mut scratch, job)
                };
                if let Err(error) = outcome {
                    *lock() = Err(error);
                }
            }
        };
        match self.pool {
            Some(pool) if several => pool.in_place_scope(|scope| {
                for _ in 0..pool.current_num_threads() {
                    scope.spawn(|_| drain(&|| false));
                }
                drain(self.interrupted);
            }),
            _ => drain(self.interrupted),
        }
        let outcome = queue.into_inner().expect("no job runs under the lock");
        outcome.map(drop)
    }
}
