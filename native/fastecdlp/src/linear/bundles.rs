//! Which columns of bins are summed in one pass over the rows.
//!
//! The columns of a *bundle* span a table, with a *cell* for each combination of their bins. A row
//! is added to one cell, however many columns there are, and each cell then costs two additions.

/// The most cells of a bundle of several columns.
const MOST_CELLS: usize = 1 << 16;
/// The rows from which a column's fullest bin is estimated.
const SAMPLE: usize = 128;

/// A matrix of bins, one column after another.
pub struct Bins<'a, Bin> {
    pub values: &'a [Bin],
    pub rows: usize,
}

#[derive(Clone, Copy)]
pub struct Column {
    pub index: usize,
    /// All its bins are below this.
    pub size: usize,
    /// About the share of the rows that are in its fullest bin.
    usual: f64,
}

pub type Bundle = Vec<Column>;

pub fn cells(columns: &[Column]) -> usize {
    columns.iter().map(|column| column.size).product()
}

/// About the share of the rows that are in the fullest cell.
pub fn usual_share(columns: &[Column]) -> f64 {
    columns.iter().map(|column| column.usual).product()
}

/// In additions of rows. Sorting does not depend on a row's width, and so counts less in wide ones.
fn cost(columns: &[Column], rows: usize, width: usize) -> f64 {
    let (rows, cells) = (rows as f64, cells(columns) as f64);
    let added = rows * (1.0 - usual_share(columns));
    let margins = match columns.len() {
        1 => 0.0,
        _ => 2.5 * cells.min(added),
    };
    added + margins + (0.1 * rows + 0.2 * cells) / width as f64
}

impl<Bin: Copy + Into<u32>> Bins<'_, Bin> {
    fn column(&self, index: usize) -> &[Bin] {
        &self.values[index * self.rows..][..self.rows]
    }

    fn describe_vartime(&self, index: usize, size: usize, counts: &mut Vec<u32>) -> Column {
        let step = self.rows.div_ceil(SAMPLE);
        counts.clear();
        counts.resize(size.min(MOST_CELLS), 0);
        for &bin in self.column(index).iter().step_by(step) {
            counts[bin.into() as usize % MOST_CELLS] += 1;
        }
        let fullest = counts.iter().copied().max().unwrap_or(0);
        let usual = f64::from(fullest) / self.rows.div_ceil(step) as f64;
        Column { index, size, usual }
    }

    /// Takes the columns from the narrowest up. A bundle grows for as long as that raises the
    /// share of the work that it saves.
    pub fn bundles_vartime(&self, sizes: &[usize], width: usize) -> Vec<Bundle> {
        let mut counts = Vec::new();
        let mut columns: Vec<Column> = (sizes.iter().enumerate())
            .map(|(index, &size)| self.describe_vartime(index, size, &mut counts))
            .collect();
        columns.sort_by_key(|column| column.size);

        let price = |columns: &[Column]| cost(columns, self.rows, width);
        let relative_price = |columns: &[Column]| {
            let apart: f64 = columns.chunks(1).map(price).sum();
            price(columns) / apart
        };
        let (mut bundles, mut rest) = (Vec::new(), &columns[..]);
        while !rest.is_empty() {
            let mut count = 1;
            while let Some(larger) = rest.get(..=count)
                && cells(larger) <= MOST_CELLS
                && relative_price(larger) < relative_price(&rest[..count])
            {
                count += 1;
            }
            bundles.push(rest[..count].to_vec());
            rest = &rest[count..];
        }
        bundles
    }

    /// Each row's cell. The first column is the most significant.
    pub fn find_cells(&self, bundle: &[Column], out: &mut Vec<u32>) {
        out.clear();
        out.resize(self.rows, 0);
        for column in bundle {
            for (cell, &bin) in out.iter_mut().zip(self.column(column.index)) {
                *cell = *cell * column.size as u32 + bin.into();
            }
        }
    }
}
