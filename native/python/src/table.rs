//! The baby-step table and its searches.

use std::path::PathBuf;

use fastecdlp::{dlog, single};
use numpy::PyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::arrays::{Points, read};
use crate::keys::Secret;
use crate::runtime::{Runtime, to_python};

/// The values, which of them were found, and the lookups that it took.
type Found<'py> = (Bound<'py, PyArray1<i64>>, Bound<'py, PyArray1<bool>>, u64);

#[pyclass(frozen, module = "fastahe._native")]
pub struct Table(dlog::Table);

#[pymethods]
impl Table {
    #[staticmethod]
    fn build(py: Python, runtime: &Runtime, bits: u32) -> PyResult<Self> {
        runtime
            .run(py, |engine| dlog::Table::build(engine, bits))
            .map(Self)
    }

    #[staticmethod]
    fn open(py: Python, path: PathBuf) -> PyResult<Self> {
        py.detach(|| dlog::Table::open(&path))
            .map(Self)
            .map_err(to_python)
    }

    fn write(&self, py: Python, path: PathBuf) -> PyResult<()> {
        Ok(py.detach(|| std::fs::write(path, self.0.as_bytes()))?)
    }

    #[getter]
    fn bits(&self) -> u32 {
        self.0.bits()
    }

    /// Searches outward within the budget if there is one, and otherwise scans the whole range.
    fn solve<'py>(
        &self,
        runtime: &Runtime,
        points: Points<'py>,
        limit: i64,
        budget: Option<u64>,
    ) -> PyResult<Found<'py>> {
        let (py, points) = (points.py(), read(&points)?);
        let found = runtime.run(py, |engine| match budget {
            Some(budget) => dlog::solve_outward_vartime(engine, &self.0, points, limit, budget),
            None => dlog::solve_bounded_vartime(engine, &self.0, points, limit),
        })?;
        let values = PyArray1::from_iter(py, found.values.iter().map(|value| value.unwrap_or(0)));
        let solved = PyArray1::from_iter(py, found.values.iter().map(Option::is_some));
        Ok((values, solved, found.steps))
    }

    /// Decrypts a weighted sum of ciphertexts, each the words of two points, in one call. Gives the
    /// value if the budget reaches it, its point, and the lookups that it took.
    fn decrypt_sum<'py>(
        &self,
        py: Python<'py>,
        runtime: &Runtime,
        secret: &Secret,
        terms: Vec<(Bound<'py, PyBytes>, i64)>,
        limit: i64,
        budget: u64,
    ) -> PyResult<(Option<i64>, Bound<'py, PyBytes>, u64)> {
        let terms = terms.iter().map(|(pair, weight)| {
            bytemuck::try_pod_read_unaligned(pair.as_bytes()).map(|pair| (pair, *weight))
        });
        let terms: Result<Vec<single::Term>, _> = terms.collect();
        let terms = terms.map_err(|_| PyValueError::new_err("a ciphertext has two points"))?;
        let (point, found) = runtime.run(py, |engine| {
            let point = single::unmask_vartime(engine, &secret.0, &terms)?;
            let found = dlog::solve_outward_vartime(engine, &self.0, &[point], limit, budget)?;
            Ok((point, found))
        })?;
        let point = PyBytes::new(py, bytemuck::bytes_of(&point));
        Ok((found.values[0], point, found.steps))
    }
}
