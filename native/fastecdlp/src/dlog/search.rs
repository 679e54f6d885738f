//! Which tiles to scan, and in what order.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Mutex;

use super::Table;
use super::scan::{Scanner, Tile};
use super::table::GIANTS;
use crate::curve::batch::BATCH;
use crate::error::require;
use crate::field::Field;
use crate::{Engine, Error, Point, Result};

/// The |j| up to which points that are too few to fill the lanes are still sought in rings.
const NEAR: u64 = 64;

/// What a search has found.
pub struct Partial {
    pub values: Vec<Option<i64>>,
    /// The table lookups that it took.
    pub steps: u64,
}

struct Search<'a> {
    engine: &'a Engine<'a>,
    table: &'a Table,
    points: &'a [Point],
    limit: i64,
    found: Partial,
}

impl<'a> Search<'a> {
    fn new(engine: &'a Engine, table: &'a Table, points: &'a [Point], limit: i64) -> Result<Self> {
        require(limit >= 0, "the limit is negative")?;
        let values = vec![None; points.len()];
        let found = Partial { values, steps: 0 };
        Ok(Self {
            engine,
            table,
            points,
            limit,
            found,
        })
    }

    /// The largest |j| that a value within the limit needs.
    fn radius(&self) -> u64 {
        let stride = 1 << self.table.bits();
        (self.limit as u64)
            .saturating_sub(stride / 2)
            .div_ceil(stride)
    }

    /// How many tiles of this reach cover the range beyond |j| = `covered`.
    fn tiles(&self, covered: u64, reach: u64) -> u64 {
        2 * self
            .radius()
            .saturating_sub(covered)
            .div_ceil(2 * reach + 1)
    }

    fn is_open(&self, target: usize) -> bool {
        self.found.values[target].is_none()
    }

    /// Scans the ring around each of `count` pairs of a target and a j.
    fn scan_vartime(
        &mut self,
        ring: RangeInclusive<u64>,
        count: u64,
        pair: impl Fn(u64) -> (usize, i128) + Sync,
    ) -> Result<()> {
        let (table, points, limit) = (self.table, self.points, self.limit);
        let (inner, reach) = ring.into_inner();
        let tile = |(target, j): (usize, i128)| {
            let centre = j << table.bits();
            Tile { target, centre }
        };
        let most = if reach - inner < 8 { BATCH } else { 512 };
        let size = self
            .engine
            .job_size(count as usize, most / 64, most)
            .next_multiple_of(8);
        let values = Mutex::new(&mut self.found.values);
        let jobs = (0..count).step_by(size);
        with_field!(self.engine, F => self.engine.for_each(jobs, |scanner: &mut Scanner<F>, first| {
            let tiles: Vec<_> = (first..count).take(size).map(&pair).map(tile).collect();
            let ring = inner as usize..=reach as usize;
            let found = scanner.scan_vartime(table, points, &tiles, ring, limit);
            let mut values = values.lock().expect("no job fails under the lock");
            found.into_iter().for_each(|(target, value)| values[target] = Some(value));
            Ok(())
        }))?;
        self.found.steps += count * (2 * (reach + 1 - inner) - u64::from(inner == 0));
        Ok(())
    }

    /// Widens a ring around zero for as long as the points that are left fill the lanes, and at
    /// least to `NEAR`. That stops sooner than tiles do, and needs no new centre. Returns the |j|
    /// that it has covered.
    fn widen_vartime(&mut self, left: &mut Vec<usize>, budget: u64) -> Result<u64> {
        let lanes = with_field!(self.engine, F => F::LANES);
        let (mut covered, most) = (0, self.radius().min(GIANTS as u64));
        while covered < most && !left.is_empty() && self.found.steps < budget {
            if covered >= NEAR && left.len() <= 4 * (lanes - 1) {
                break;
            }
            // Wide enough to pay for its inversion. A few points start narrow, since they often
            // are small.
            let mut width = (128 * lanes / left.len()).max(16) as u64;
            if left.len() <= 4 * lanes {
                width = width.min((3 * covered).max(4));
            }
            let outer = most.min(covered + width);
            self.scan_vartime(covered + 1..=outer, left.len() as u64, |index| {
                (left[index as usize], 0)
            })?;
            left.retain(|&target| self.is_open(target));
            covered = outer;
        }
        Ok(covered)
    }

    /// Scans tiles beyond |j| = `covered`. The points at the front get ever more of them in a
    /// round, so one that is out of range is found out before much is spent on the rest.
    fn wander_vartime(&mut self, left: &[usize], covered: u64, budget: u64) -> Result<()> {
        let reach = ((self.radius() - covered) / 2).min(if left.len() < 32 { 128 } else { 64 });
        let (tiles, threads) = (self.tiles(covered, reach), self.engine.threads());
        let mut waiting: VecDeque<(usize, u64)> = left.iter().map(|&target| (target, 0)).collect();
        while !waiting.is_empty() && self.found.steps < budget {
            let (mut pairs, mut started) = (Vec::new(), Vec::new());
            let (share, room) = ((8 * threads).div_ceil(waiting.len()) as u64, 2048 * threads);
            while pairs.len() < room {
                let Some((target, done)) = waiting.pop_front() else {
                    break;
                };
                let more = (done / 8 + 1).next_multiple_of(share).min(room as u64);
                let end = tiles.min(done + more);
                pairs.extend((done..end).map(|number| (target, centre(covered, reach, number))));
                started.push((target, end));
            }
            self.scan_vartime(0..=reach, pairs.len() as u64, |index| pairs[index as usize])?;
            started.retain(|&(target, _)| self.is_open(target));
            if let Some(&(target, _)) = started.iter().find(|&&(_, done)| done == tiles) {
                return Err(Error::OutOfRange(target));
            }
            started
                .into_iter()
                .rev()
                .for_each(|entry| waiting.push_front(entry));
        }
        Ok(())
    }
}

/// The j at the centre of a tile. Tiles go outward from |j| = `covered`, on alternate sides.
fn centre(covered: u64, reach: u64, number: u64) -> i128 {
    let distance =
        i128::from(covered + 1 + reach) + i128::from(number / 2) * i128::from(2 * reach + 1);
    if number.is_multiple_of(2) {
        distance
    } else {
        -distance
    }
}

/// Scans all of ±`bound` for every point, so the number of giant steps does not depend on the
/// values. Which buckets of the table it reads still does.
pub fn solve_bounded_vartime(
    engine: &Engine,
    table: &Table,
    points: &[Point],
    bound: i64,
) -> Result<Partial> {
    let mut search = Search::new(engine, table, points, bound)?;
    let tiles = 1 + search.tiles(GIANTS as u64, GIANTS as u64);
    let reach = (2 * search.radius() + 1).div_ceil(tiles) / 2;
    let count = tiles.checked_mul(points.len() as u64);
    let count = count.ok_or(Error::InvalidArgument(
        "the table is too small for this bound",
    ))?;
    search.scan_vartime(0..=reach, count, |index| {
        let outer = (index % tiles).checked_sub(1);
        (
            (index / tiles) as usize,
            outer.map_or(0, |number| centre(reach, reach, number)),
        )
    })?;
    match search.found.values.iter().position(Option::is_none) {
        Some(index) => Err(Error::OutOfRange(index)),
        None => Ok(search.found),
    }
}

/// Searches outward from zero. It fails at the first point that is not within ±`limit`, and gives
/// up once it has used `budget` lookups, so that the caller can go on with a larger table.
pub fn solve_outward_vartime(
    engine: &Engine,
    table: &Table,
    points: &[Point],
    limit: i64,
    budget: u64,
) -> Result<Partial> {
    let mut search = Search::new(engine, table, points, limit)?;
    search.scan_vartime(0..=0, points.len() as u64, |index| (index as usize, 0))?;
    let open: Vec<_> = (0..points.len())
        .filter(|&target| search.is_open(target))
        .collect();
    for block in open.chunks(BATCH * engine.threads()) {
        let mut left = block.to_vec();
        let covered = search.widen_vartime(&mut left, budget)?;
        search.wander_vartime(&left, covered, budget)?;
    }
    Ok(search.found)
}
