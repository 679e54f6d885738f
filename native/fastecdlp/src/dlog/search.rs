//! Which tiles to scan, and in what order.

use std::collections::VecDeque;
use std::sync::Mutex;

use super::Table;
use super::scan::{Scanner, Tile};
use super::table::GIANTS;
use crate::curve::batch::BATCH;
use crate::error::require;
use crate::{Engine, Error, Point, Result};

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

    /// How many tiles of this reach cover the range.
    fn tiles(&self, reach: u64) -> u64 {
        1 + 2 * self.radius().saturating_sub(reach).div_ceil(2 * reach + 1)
    }

    /// Scans `count` pairs of a target and a tile number. Tiles go outward, on alternate sides.
    fn scan(
        &mut self,
        reach: u64,
        count: u64,
        pair: impl Fn(u64) -> (usize, u64) + Sync,
    ) -> Result<()> {
        let (table, points, limit) = (self.table, self.points, self.limit);
        let tile = |(target, number): (usize, u64)| {
            let distance =
                (i128::from(number.div_ceil(2)) * i128::from(2 * reach + 1)) << table.bits();
            let centre = if number % 2 == 1 { distance } else { -distance };
            Tile { target, centre }
        };
        let most = if reach < 8 { BATCH } else { 512 };
        let size = self
            .engine
            .job_size(count as usize, most / 64, most)
            .next_multiple_of(8);
        let values = Mutex::new(&mut self.found.values);
        let jobs = (0..count).step_by(size);
        with_field!(self.engine, F => self.engine.for_each(jobs, |scanner: &mut Scanner<F>, first| {
            let tiles: Vec<_> = (first..count).take(size).map(&pair).map(tile).collect();
            let found = scanner.scan(table, points, &tiles, reach as usize, limit);
            let mut values = values.lock().expect("no job fails under the lock");
            found.into_iter().for_each(|(target, value)| values[target] = Some(value));
            Ok(())
        }))?;
        self.found.steps += count * (2 * reach + 1);
        Ok(())
    }
}

/// Scans all of ±`bound` for every point, so the work does not depend on the values.
pub fn solve_bounded(
    engine: &Engine,
    table: &Table,
    points: &[Point],
    bound: i64,
) -> Result<Partial> {
    let mut search = Search::new(engine, table, points, bound)?;
    let tiles = search.tiles(GIANTS as u64);
    let reach = (2 * search.radius() + 1).div_ceil(tiles) / 2;
    let count = tiles.checked_mul(points.len() as u64);
    let count = count.ok_or(Error::InvalidArgument(
        "the table is too small for this bound",
    ))?;
    search.scan(reach, count, |index| {
        ((index / tiles) as usize, index % tiles)
    })?;
    match search.found.values.iter().position(Option::is_none) {
        Some(index) => Err(Error::OutOfRange(index)),
        None => Ok(search.found),
    }
}

/// Searches outward from zero. It fails at the first point that is not within ±`limit`, and gives
/// up once it has used `budget` lookups, so that the caller can go on with a larger table.
pub fn solve_outward(
    engine: &Engine,
    table: &Table,
    points: &[Point],
    limit: i64,
    budget: u64,
) -> Result<Partial> {
    let mut search = Search::new(engine, table, points, limit)?;
    search.scan(0, points.len() as u64, |index| (index as usize, 0))?;
    let unsolved = (0..points.len()).filter(|&target| search.found.values[target].is_none());
    let mut waiting: VecDeque<(usize, u64)> = unsolved.map(|target| (target, 0)).collect();
    let reach = search
        .radius()
        .min(if waiting.len() < 32 { 128 } else { 64 });
    let (tiles, threads) = (search.tiles(reach), engine.threads());

    // The points at the front get ever more tiles in a round, so one that is out of range is found
    // out before much is spent on the rest.
    while !waiting.is_empty() && search.found.steps < budget {
        let (mut pairs, mut started) = (Vec::new(), Vec::new());
        let share = (32 * threads).div_ceil(waiting.len()) as u64;
        let room = 2048 * threads;
        while pairs.len() < room {
            let Some((target, done)) = waiting.pop_front() else {
                break;
            };
            let end = tiles.min(done + (done / 8).max(share).min(room as u64));
            pairs.extend((done..end).map(|number| (target, number)));
            started.push((target, end));
        }
        search.scan(reach, pairs.len() as u64, |index| pairs[index as usize])?;
        started.retain(|&(target, _)| search.found.values[target].is_none());
        if let Some(&(target, _)) = started.iter().find(|&&(_, done)| done == tiles) {
            return Err(Error::OutOfRange(target));
        }
        started
            .into_iter()
            .rev()
            .for_each(|entry| waiting.push_front(entry));
    }
    Ok(search.found)
}
