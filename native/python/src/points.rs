//! Operations that need no key.

use fastecdlp::{POINT_BYTES, elgamal, linear};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

use crate::arrays::{Points, PointsMut, read, write};
use crate::runtime::{Runtime, to_python};

#[pyfunction]
pub fn add(
    runtime: &Runtime,
    a: Points,
    b: Points,
    subtract: bool,
    mut out: PointsMut,
) -> PyResult<()> {
    let (py, a, b, out) = (a.py(), read(&a)?, read(&b)?, write(&mut out)?);
    runtime.run(py, |engine| {
        linear::add_vartime(engine, a, b, subtract, out)
    })
}

#[pyfunction]
pub fn running_sums(runtime: &Runtime, mut rows: PointsMut, width: usize) -> PyResult<()> {
    let (py, rows) = (rows.py(), write(&mut rows)?);
    runtime.run(py, |engine| {
        linear::running_sums_vartime(engine, rows, width)
    })
}

#[pyfunction]
pub fn negate(mut points: PointsMut) -> PyResult<()> {
    write(&mut points).map(linear::negate)
}

#[pyfunction]
pub fn scale(
    runtime: &Runtime,
    rows: Points,
    width: usize,
    factors: PyReadonlyArray1<i64>,
    mut out: PointsMut,
) -> PyResult<()> {
    let (py, rows, factors, out) = (
        rows.py(),
        read(&rows)?,
        factors.as_slice()?,
        write(&mut out)?,
    );
    runtime.run(py, |engine| {
        linear::scale_vartime(engine, rows, width, factors, out)
    })
}

#[derive(FromPyObject)]
pub enum Weights<'py> {
    Narrow(PyReadonlyArray1<'py, i16>),
    Wide(PyReadonlyArray1<'py, i64>),
}

#[pyfunction]
pub fn matmul(
    runtime: &Runtime,
    weights: Weights,
    rows: Points,
    width: usize,
    mut out: PointsMut,
) -> PyResult<()> {
    let (py, rows, out) = (rows.py(), read(&rows)?, write(&mut out)?);
    match weights {
        Weights::Narrow(weights) => {
            let weights = weights.as_slice()?;
            runtime.run(py, |engine| {
                linear::matmul_vartime(engine, weights, rows, width, out)
            })
        }
        Weights::Wide(weights) => {
            let weights = weights.as_slice()?;
            runtime.run(py, |engine| {
                linear::matmul_vartime(engine, weights, rows, width, out)
            })
        }
    }
}

#[derive(FromPyObject)]
pub enum Bins<'py> {
    Narrow(PyReadonlyArray1<'py, u8>),
    Wide(PyReadonlyArray1<'py, u32>),
}

#[pyfunction]
pub fn bucket_sum(
    runtime: &Runtime,
    rows: Points,
    width: usize,
    bins: Bins,
    n_bins: usize,
    mut out: PointsMut,
) -> PyResult<()> {
    let (py, rows, out) = (rows.py(), read(&rows)?, write(&mut out)?);
    match bins {
        Bins::Narrow(bins) => {
            let bins = bins.as_slice()?;
            runtime.run(py, |engine| {
                linear::bucket_sum_vartime(engine, rows, width, bins, n_bins, out)
            })
        }
        Bins::Wide(bins) => {
            let bins = bins.as_slice()?;
            runtime.run(py, |engine| {
                linear::bucket_sum_vartime(engine, rows, width, bins, n_bins, out)
            })
        }
    }
}

#[pyfunction]
pub fn embed(
    runtime: &Runtime,
    values: PyReadonlyArray1<i64>,
    lanes: usize,
    whole: bool,
    mut out: PointsMut,
) -> PyResult<()> {
    let (py, values, out) = (values.py(), values.as_slice()?, write(&mut out)?);
    runtime.run(py, |engine| {
        elgamal::embed_vartime(engine, values, lanes, whole, out)
    })
}

#[pyfunction]
pub fn compress(points: Points<'_>) -> PyResult<Bound<'_, PyBytes>> {
    let (py, points) = (points.py(), read(&points)?);
    PyBytes::new_with(py, points.len() * POINT_BYTES, |out| {
        fastecdlp::compress_vartime(points, out).map_err(to_python)
    })
}

#[pyfunction]
pub fn decompress(
    runtime: &Runtime,
    data: PyReadonlyArray1<u8>,
    mut out: PointsMut,
) -> PyResult<()> {
    let (py, data, out) = (data.py(), data.as_slice()?, write(&mut out)?);
    runtime.run(py, |engine| {
        fastecdlp::decompress_vartime(engine, data, out)
    })
}

#[pyfunction]
pub fn hash_to_curve(
    runtime: &Runtime,
    tag: &[u8],
    messages: Vec<PyBackedBytes>,
    mut out: PointsMut,
) -> PyResult<()> {
    let messages: Vec<&[u8]> = messages.iter().map(AsRef::as_ref).collect();
    let (py, out) = (out.py(), write(&mut out)?);
    runtime.run(py, |engine| {
        fastecdlp::hash_to_curve_vartime(engine, tag, &messages, out)
    })
}
