//! Keys.

use fastecdlp::elgamal;
use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::arrays::{Points, PointsMut, read, write};
use crate::runtime::{Runtime, to_python};

#[pyclass(frozen, module = "fastahe._native")]
pub struct PublicKey(elgamal::PublicKey);

#[pymethods]
impl PublicKey {
    #[new]
    fn new(points: Points) -> PyResult<Self> {
        elgamal::PublicKey::new_vartime(read(&points)?)
            .map(Self)
            .map_err(to_python)
    }

    /// Takes the key, then the blinder.
    #[staticmethod]
    fn twisted(points: Points) -> PyResult<Self> {
        let key = match *read(&points)? {
            [key, blinder] => elgamal::PublicKey::twisted_vartime(key, blinder),
            _ => Err(fastecdlp::Error::InvalidArgument("expected two points")),
        };
        key.map(Self).map_err(to_python)
    }

    fn rerandomize(&self, runtime: &Runtime, lanes: usize, mut cells: PointsMut) -> PyResult<()> {
        let (py, cells) = (cells.py(), write(&mut cells)?);
        runtime.run(py, |engine| {
            self.0.rerandomize_vartime(engine, lanes, None, cells)
        })
    }

    /// Only `fastahe.nonces` may call it, which gives no key a nonce twice.
    fn add_kept_noise(
        &self,
        runtime: &Runtime,
        lanes: usize,
        whole: bool,
        seed: [u8; 32],
        first: u64,
        mut cells: PointsMut,
    ) -> PyResult<()> {
        let (py, cells) = (cells.py(), write(&mut cells)?);
        let kept = elgamal::Kept {
            seed: &seed,
            first,
            whole,
        };
        runtime.run(py, |engine| {
            self.0.rerandomize_vartime(engine, lanes, Some(kept), cells)
        })
    }
}

#[pyclass(frozen, module = "fastahe._native")]
pub struct Secret(pub fastecdlp::Secret);

#[pymethods]
impl Secret {
    /// Reads the scalar, or draws one.
    #[new]
    #[pyo3(signature = (data = None))]
    fn new(data: Option<&[u8]>) -> PyResult<Self> {
        let secret = data.map_or_else(fastecdlp::Secret::random, fastecdlp::Secret::from_bytes);
        secret.map(Self).map_err(to_python)
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, &*self.0.to_bytes())
    }

    fn inverse(&self) -> PyResult<Self> {
        self.0.inverse().map(Self).map_err(to_python)
    }

    fn public<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<u64>> {
        PyArray1::from_slice(py, bytemuck::cast_slice(&[self.0.public()]))
    }

    fn multiply(&self, runtime: &Runtime, points: Points, mut out: PointsMut) -> PyResult<()> {
        let (py, points, out) = (points.py(), read(&points)?, write(&mut out)?);
        runtime.run(py, |engine| self.0.multiply(engine, points, out))
    }
}
