//! The baby-step table: building it, storing it and mapping it. It depends on no key.
#![allow(unsafe_code)]

use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use bytemuck::{Pod, Zeroable};
use memmap2::{Mmap, MmapMut};
use xxhash_rust::xxh3::xxh3_64;

use super::cuckoo::{Bucket, Lookups, SLOTS, Shape};
use crate::curve::batch::{BATCH, Batch};
use crate::curve::fixed_base::{GENERATOR, multiples_vartime};
use crate::error::require;
use crate::field::{Field, Portable};
use crate::prefetch::prefetch;
use crate::{Engine, Error, Point, Result};

/// Giant steps that are kept with the table.
pub(super) const GIANTS: usize = 256;

/// In the machine's byte order, so a file from another kind of machine fails the version check.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    /// Of all that follows it.
    checksum: u64,
    magic: [u8; 8],
    version: u32,
    bits: u32,
    buckets: u32,
    fingerprint_mask: u32,
    padding: [u64; 4],
}

const HEADER: usize = size_of::<Header>();
const MAGIC: [u8; 8] = *b"FASTECDL";
const VERSION: u32 = 1;

pub struct Table {
    map: Mmap,
    header: Header,
    /// j·2^ℓ₁·G for j from 1.
    pub(super) giants: Vec<Point>,
}

impl Table {
    /// The values that ℓ₁ may take.
    pub const BITS: std::ops::RangeInclusive<u32> = 2..=31;

    /// Builds the table for ℓ₁ = `bits`, with 1.3 slots for each entry.
    pub fn build(engine: &Engine, bits: u32) -> Result<Self> {
        require(Self::BITS.contains(&bits), "table_bits is from 2 to 31")?;
        let buckets = (13u64 << (bits - 1)).div_ceil(10 * SLOTS as u64) as u32;
        let fingerprint_mask = u32::MAX;
        Self::build_from(
            engine,
            bits,
            Shape {
                buckets,
                fingerprint_mask,
            },
        )
    }

    /// Starts with `shape`, and takes more buckets whenever an insertion fails.
    pub(super) fn build_from(engine: &Engine, bits: u32, mut shape: Shape) -> Result<Self> {
        loop {
            let mut map = MmapMut::map_anon(HEADER + shape.buckets as usize * size_of::<Bucket>())?;
            #[cfg(target_os = "linux")]
            map.advise(memmap2::Advice::HugePage).ok();
            let words: &mut [u64] = bytemuck::cast_slice_mut(&mut map[HEADER..]);
            // SAFETY: an atomic has the size of its integer, the words are aligned to a cache line,
            // and they are borrowed exclusively for as long as the atomics are.
            let slots = unsafe { &*(std::ptr::from_mut(words) as *const [AtomicU64]) };
            if with_field!(engine, F => fill::<F>(engine, 1 << (bits - 1), shape, slots))? {
                let mut header = Header {
                    magic: MAGIC,
                    version: VERSION,
                    bits,
                    buckets: shape.buckets,
                    fingerprint_mask: shape.fingerprint_mask,
                    ..Header::zeroed()
                };
                map[..HEADER].copy_from_slice(bytemuck::bytes_of(&header));
                header.checksum = xxh3_64(&map[8..]);
                map[..HEADER].copy_from_slice(bytemuck::bytes_of(&header));
                return Ok(Self::new(map.make_read_only()?, header));
            }
            shape.buckets += shape.buckets / 8 + 1;
        }
    }

    /// Maps a file that holds [`Table::as_bytes`], and checks all of it.
    pub fn open(path: &Path) -> Result<Self> {
        // SAFETY: table files are replaced by renaming and never written in place. Any bytes are
        // valid buckets, and no match is believed until it is checked on the curve.
        let map = unsafe { Mmap::map(&File::open(path)?)? };
        #[cfg(target_os = "linux")]
        map.advise(memmap2::Advice::HugePage).ok();
        let header: Header =
            bytemuck::pod_read_unaligned(map.get(..HEADER).ok_or(Error::DamagedTable)?);
        let sound = (header.magic, header.version) == (MAGIC, VERSION)
            && Self::BITS.contains(&header.bits)
            && (1..1 << 31).contains(&header.buckets)
            && map.len() - HEADER == header.buckets as usize * size_of::<Bucket>()
            && header.checksum == xxh3_64(&map[8..]);
        sound
            .then(|| Self::new(map, header))
            .ok_or(Error::DamagedTable)
    }

    fn new(map: Mmap, header: Header) -> Self {
        let mut batch = Batch::<Portable>::default();
        let mut stride = Point::GENERATOR;
        for _ in 0..header.bits {
            stride = multiples_vartime(&mut batch, stride, 2)[1];
        }
        let giants = multiples_vartime(&mut batch, stride, GIANTS);
        Self {
            map,
            header,
            giants,
        }
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.map
    }

    /// ℓ₁.
    pub fn bits(&self) -> u32 {
        self.header.bits
    }

    pub(super) fn lookups(&self) -> Lookups<'_> {
        let shape = Shape {
            buckets: self.header.buckets,
            fingerprint_mask: self.header.fingerprint_mask,
        };
        Lookups::new(shape, bytemuck::cast_slice(&self.map[HEADER..]))
    }
}

/// Inserts i·G for i from 1 to `entries`, a power of two. Tells whether all found a slot.
fn fill<F: Field>(
    engine: &Engine,
    entries: usize,
    shape: Shape,
    slots: &[AtomicU64],
) -> Result<bool> {
    let first = multiples_vartime(
        &mut Batch::<F>::default(),
        Point::GENERATOR,
        entries.min(BATCH),
    );
    let per_job = entries.min(32 * BATCH);
    let complete = AtomicBool::new(true);
    engine.for_each(
        (0..entries).step_by(per_job),
        |batch: &mut Batch<F>, start| {
            let mut keys = vec![0; first.len()];
            batch.start_vartime(first.len(), |index| &first[index]);
            GENERATOR.add_integers_vartime(batch, std::iter::repeat_n(start as i128, first.len()));
            for done in (start..start + per_job).step_by(first.len()) {
                batch.finish_vartime(|index, point| keys[index] = point.x[0]);
                for (index, &key) in keys.iter().enumerate() {
                    if let Some(&later) = keys.get(index + 16) {
                        prefetch(&slots[shape.first(later) as usize * SLOTS]);
                    }
                    if !shape.insert_vartime(slots, key, (done + index + 1) as u32) {
                        complete.store(false, Relaxed);
                        return Ok(());
                    }
                }
                batch.add_to_all_vartime(&first[first.len() - 1]);
            }
            Ok(())
        },
    )?;
    Ok(complete.into_inner())
}
