//! Sums of many lists of rows at once, whatever their lengths.
//!
//! Long lists are cut into pieces, and pieces are sorted by length. Round t then adds the t-th row
//! of every piece that has one, and those pieces are a prefix of the batch. So no lane idles, and a
//! skewed input costs what a flat one does. The pieces of a list are summed in the same way.

use std::cmp::Reverse;

use crate::Point;
use crate::curve::batch::{BATCH, Batch, Pick};
use crate::field::Field;

/// Lists of signed rows, stored one after another.
#[derive(Default)]
pub struct Segments {
    pub rows: Vec<Pick>,
    /// Where each list ends in `rows`.
    pub ends: Vec<usize>,
}

struct Piece {
    start: usize,
    len: usize,
    target: usize,
}

impl Segments {
    pub fn clear(&mut self) {
        self.rows.clear();
        self.ends.clear();
    }

    pub fn push(&mut self, rows: impl Iterator<Item = usize>) {
        self.rows.extend(rows.map(|row| Pick::new(row, false)));
        self.ends.push(self.rows.len());
    }

    /// Appends `lists` lists by a counting sort. `skip` sees their lengths, and may name one
    /// whose entries are left out.
    pub fn push_sorted_vartime(
        &mut self,
        lists: usize,
        skip: impl FnOnce(&[usize]) -> Option<usize>,
        entries: impl Iterator<Item = (usize, Pick)> + Clone,
    ) {
        let first = self.ends.len();
        self.ends.resize(first + lists, 0);
        let cursors = &mut self.ends[first..];
        entries.clone().for_each(|(key, _)| cursors[key] += 1);
        let skip = skip(cursors);
        // Skipped entries go past the end and are cut off, which saves a branch for each entry.
        let skipped = skip.map_or(0, |skip| std::mem::take(&mut cursors[skip]));
        let mut end = self.rows.len();
        for cursor in cursors.iter_mut() {
            end += std::mem::replace(cursor, end);
        }
        let emptied = skip.map(|skip| (skip, std::mem::replace(&mut cursors[skip], end)));
        self.rows.resize(end + skipped, Pick::NONE);
        let rows = &mut self.rows[..];
        entries.for_each(|(key, row)| {
            rows[cursors[key]] = row;
            cursors[key] += 1;
        });
        if let Some((skip, place)) = emptied {
            cursors[skip] = place;
        }
        self.rows.truncate(end);
    }

    /// Removes the empty lists, and returns the former positions of the others.
    pub fn drop_empty_vartime(&mut self) -> Vec<usize> {
        let start = |list: usize| if list == 0 { 0 } else { self.ends[list - 1] };
        let lists = 0..self.ends.len();
        let kept: Vec<_> = lists
            .filter(|&list| start(list) < self.ends[list])
            .collect();
        self.ends = kept.iter().map(|&list| self.ends[list]).collect();
        kept
    }

    /// One row for each list.
    pub fn sum_vartime<F: Field>(
        &self,
        batch: &mut Batch<F>,
        points: &[Point],
        width: usize,
    ) -> Vec<Point> {
        assert!(points.len() < Pick::LIMIT, "callers work in blocks");
        let longest = (self.rows.len() * width / BATCH).clamp(3, 64);
        let lists = self.ends.len();
        let (mut pieces, mut cut, mut rejoin) = (Vec::new(), Vec::new(), Self::default());
        let mut start = 0;
        for (target, &end) in self.ends.iter().enumerate() {
            let len = end - start;
            if len > longest {
                let first = rejoin.rows.len();
                pieces.extend((start..end).step_by(longest).zip(lists + first..).map(
                    |(start, target)| {
                        let len = longest.min(end - start);
                        Piece { start, len, target }
                    },
                ));
                rejoin.push(first..first + len.div_ceil(longest));
                cut.push(target);
            } else if len > 0 {
                pieces.push(Piece { start, len, target });
            }
            start = end;
        }
        pieces.sort_unstable_by_key(|piece| Reverse(piece.len));

        let mut sums = vec![Point::IDENTITY; (lists + rejoin.rows.len()) * width];
        let groups = (pieces.len() * width).div_ceil(BATCH).max(1);
        for group in pieces.chunks(pieces.len().div_ceil(groups).max(1)) {
            self.sum_pieces_vartime(batch, group, points, width, &mut sums);
        }
        if !cut.is_empty() {
            let joined = rejoin.sum_vartime(batch, &sums[lists * width..], width);
            for (target, row) in cut.iter().zip(joined.chunks(width)) {
                sums[target * width..][..width].copy_from_slice(row);
            }
        }
        sums.truncate(lists * width);
        sums
    }

    fn sum_pieces_vartime<F: Field>(
        &self,
        batch: &mut Batch<F>,
        pieces: &[Piece],
        points: &[Point],
        width: usize,
        sums: &mut [Point],
    ) {
        let mut picks = Vec::new();
        for round in 0..pieces[0].len {
            let active = pieces.partition_point(|piece| piece.len > round);
            picks.resize(active * width, Pick::NONE);
            let rows = pieces.iter().map(|piece| self.rows[piece.start + round]);
            // The usual widths get a loop of their own, which the compiler unrolls.
            match width {
                1 => spread(rows, 1, &mut picks),
                2 => spread(rows, 2, &mut picks),
                3 => spread(rows, 3, &mut picks),
                _ => spread(rows, width, &mut picks),
            }
            match round {
                0 => batch.start_picks_vartime(points, &picks),
                _ => batch.add_picks_vartime(points, &picks),
            }
        }
        let (mut piece, mut part) = (0, 0);
        batch.finish_vartime(|_, point| {
            sums[pieces[piece].target * width + part] = point;
            part += 1;
            if part == width {
                (piece, part) = (piece + 1, 0);
            }
        });
    }
}

/// Picks every point of each row.
#[inline(always)]
fn spread(rows: impl Iterator<Item = Pick>, width: usize, picks: &mut [Pick]) {
    for (row, picks) in rows.zip(picks.chunks_exact_mut(width)) {
        for (part, pick) in picks.iter_mut().enumerate() {
            *pick = Pick::new(row.index() * width + part, row.is_negative());
        }
    }
}

/// The sum of all rows.
pub fn total_vartime<F: Field>(batch: &mut Batch<F>, points: &[Point], width: usize) -> Vec<Point> {
    let mut all = Segments::default();
    all.push(0..points.len() / width);
    all.sum_vartime(batch, points, width)
}
