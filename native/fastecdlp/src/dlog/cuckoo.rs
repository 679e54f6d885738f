//! A cuckoo hash table whose buckets are cache lines.
//!
//! A slot holds a 32-bit fingerprint above a non-zero 32-bit value, so zero means empty. A key has
//! two buckets, each of which gives the other through the fingerprint. An entry leaves its first
//! bucket only when that is full, and a full bucket stays full. So most lookups read one line.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::prefetch::prefetch;

pub const SLOTS: usize = 8;
pub type Bucket = [u64; SLOTS];
const RING: usize = 128;
const WAITING: usize = 48;

/// How a key, the low 64 bits of an x-coordinate, is placed.
#[derive(Clone, Copy)]
pub struct Shape {
    pub buckets: u32,
    /// All ones, except in tests that want false matches.
    pub fingerprint_mask: u32,
}

impl Shape {
    #[inline(always)]
    fn spread(self, hash: u32) -> u32 {
        ((u64::from(hash) * u64::from(self.buckets)) >> 32) as u32
    }

    #[inline(always)]
    pub fn first(self, key: u64) -> u32 {
        self.spread((key >> 32) as u32)
    }

    #[inline(always)]
    fn fingerprint(self, key: u64) -> u32 {
        key as u32 & self.fingerprint_mask
    }

    #[inline(always)]
    fn other(self, bucket: u32, fingerprint: u32) -> u32 {
        let difference = self
            .spread(fingerprint.wrapping_mul(0x9e37_79b1))
            .wrapping_sub(bucket);
        difference.min(difference.wrapping_add(self.buckets))
    }

    /// Safe beside other insertions. On failure some entry is lost, and the table is useless.
    #[must_use]
    pub fn insert_vartime(self, slots: &[AtomicU64], key: u64, value: u32) -> bool {
        let mut entry = u64::from(self.fingerprint(key)) << 32 | u64::from(value);
        let (mut bucket, mut dice) = (self.first(key), key);
        for attempt in 0..500 {
            let line = &slots[bucket as usize * SLOTS..][..SLOTS];
            let used = line.iter().filter(|slot| slot.load(Relaxed) != 0).count();
            let claim =
                |slot: &AtomicU64| slot.compare_exchange(0, entry, Relaxed, Relaxed).is_ok();
            // Slots fill from the front, so the last one tells whether a bucket is full.
            if line[used..].iter().any(claim) {
                return true;
            }
            if attempt > 0 {
                dice = dice.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
                entry = line[(dice >> 61) as usize].swap(entry, Relaxed);
            }
            bucket = self.other(bucket, (entry >> 32) as u32);
        }
        false
    }
}

#[derive(Clone, Copy, Default)]
struct Probe {
    bucket: u32,
    fingerprint: u32,
    tag: u32,
    first: bool,
}

/// Lookups that wait in line while their buckets arrive from memory.
pub struct Lookups<'a> {
    shape: Shape,
    buckets: &'a [Bucket],
    ring: [Probe; RING],
    head: usize,
    tail: usize,
    /// The tag and the value of every match so far.
    pub matches: Vec<(u32, u32)>,
}

impl<'a> Lookups<'a> {
    pub fn new(shape: Shape, buckets: &'a [Bucket]) -> Self {
        Self {
            shape,
            buckets,
            ring: [Probe::default(); RING],
            head: 0,
            tail: 0,
            matches: Vec::new(),
        }
    }

    /// Queues up to 64 keys, with tags that count up from `tag`.
    #[inline(always)]
    pub fn ask_vartime(&mut self, keys: &[u64], tag: u32) {
        for (tag, &key) in (tag..).zip(keys) {
            let bucket = self.shape.first(key);
            prefetch(self.buckets.as_ptr().wrapping_add(bucket as usize));
            self.ring[self.tail % RING] = Probe {
                bucket,
                fingerprint: self.shape.fingerprint(key),
                tag,
                first: true,
            };
            self.tail += 1;
        }
        self.answer_all_but_vartime(WAITING);
    }

    #[inline(always)]
    pub fn answer_all_but_vartime(&mut self, waiting: usize) {
        let (mut head, mut tail) = (self.head, self.tail);
        while tail - head > waiting {
            let probe = self.ring[head % RING];
            head += 1;
            let line = &self.buckets[probe.bucket as usize];
            let fits = |slot: &u64| (slot >> 32) as u32 == probe.fingerprint;
            if line.iter().fold(false, |any, slot| any | fits(slot)) {
                let values = line.iter().filter(|slot| fits(slot) && **slot != 0);
                self.matches
                    .extend(values.map(|&slot| (probe.tag, slot as u32)));
            }
            // Written without a branch, which the processor could not predict.
            let again = probe.first & (line[SLOTS - 1] != 0);
            let other = self.shape.other(probe.bucket, probe.fingerprint);
            let bucket = std::hint::select_unpredictable(again, other, probe.bucket);
            prefetch(self.buckets.as_ptr().wrapping_add(bucket as usize));
            self.ring[tail % RING] = Probe {
                bucket,
                first: false,
                ..probe
            };
            tail += usize::from(again);
        }
        (self.head, self.tail) = (head, tail);
    }
}
