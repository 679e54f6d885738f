//! BFV. Python holds coefficients as C-ordered arrays of 64-bit words, three to a coefficient.

use bfv::{Coefficient, Nonces};
use numpy::{
    PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArrayDyn, PyReadwriteArray1,
    PyReadwriteArrayDyn,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::runtime::Runtime;

type Coefficients<'py> = PyReadonlyArrayDyn<'py, u64>;
type CoefficientsMut<'py> = PyReadwriteArrayDyn<'py, u64>;

fn read<'a>(array: &'a Coefficients) -> PyResult<&'a [Coefficient]> {
    Ok(bytemuck::cast_slice(array.as_slice()?))
}

fn write<'a>(array: &'a mut CoefficientsMut) -> PyResult<&'a mut [Coefficient]> {
    Ok(bytemuck::cast_slice_mut(array.as_slice_mut()?))
}

/// The parameters, and the arithmetic that needs no key. Results are added to `target`.
#[pyclass(frozen, module = "fastahe._native")]
pub struct Lattice;

#[pymethods]
impl Lattice {
    #[classattr]
    const DEGREE: usize = bfv::DEGREE;
    #[classattr]
    const PRIMES: [u64; 3] = bfv::PRIMES;
    #[classattr]
    const COEFFICIENT_BYTES: usize = bfv::COEFFICIENT_BYTES;
    #[classattr]
    const SWITCHED_BYTES: usize = bfv::SWITCHED_BYTES;
    #[classattr]
    const ERROR_BOUND: u32 = bfv::ERROR_BOUND;
    #[classattr]
    const FLOOD_BITS: u32 = bfv::FLOOD_BITS;

    #[staticmethod]
    fn add(mut target: CoefficientsMut, terms: Coefficients) -> PyResult<()> {
        bfv::add(write(&mut target)?, read(&terms)?);
        Ok(())
    }

    #[staticmethod]
    fn scale(mut target: CoefficientsMut, factor: i64) -> PyResult<()> {
        bfv::scale(write(&mut target)?, factor);
        Ok(())
    }

    #[staticmethod]
    fn embed(values: PyReadonlyArray1<i64>, mut out: CoefficientsMut) -> PyResult<()> {
        bfv::embed(values.as_slice()?, write(&mut out)?);
        Ok(())
    }

    /// With no `firsts`, the results get none.
    #[staticmethod]
    fn multiply(
        py: Python<'_>,
        runtime: &Runtime,
        weights: PyReadonlyArray2<i16>,
        vector: (Coefficients, Coefficients),
        mut target: (CoefficientsMut, CoefficientsMut),
    ) -> PyResult<()> {
        let matrix = weights.as_array();
        let rows = matrix.rows().into_iter().map(|row| row.to_slice());
        let rows: Option<Vec<_>> = rows.collect();
        let rows = rows.ok_or_else(|| PyValueError::new_err("a row must be contiguous"))?;
        let (firsts, seconds) = (read(&vector.0)?, read(&vector.1)?);
        let (new_firsts, new_seconds) = (write(&mut target.0)?, write(&mut target.1)?);
        runtime.share(py, |workers| {
            if !firsts.is_empty() {
                bfv::multiply_firsts(workers, &rows, firsts, new_firsts);
            }
            bfv::multiply_seconds(workers, &rows, seconds, new_seconds);
        });
        Ok(())
    }

    #[staticmethod]
    fn to_bytes<'py>(py: Python<'py>, array: Coefficients) -> PyResult<Bound<'py, PyBytes>> {
        encode(py, read(&array)?, bfv::COEFFICIENT_BYTES, bfv::to_bytes)
    }

    #[staticmethod]
    fn switch<'py>(py: Python<'py>, array: Coefficients) -> PyResult<Bound<'py, PyBytes>> {
        encode(py, read(&array)?, bfv::SWITCHED_BYTES, bfv::switch)
    }

    /// Whether the bytes were valid.
    #[staticmethod]
    fn from_bytes(data: PyReadonlyArray1<u8>, mut out: CoefficientsMut) -> PyResult<bool> {
        Ok(bfv::from_bytes(data.as_slice()?, write(&mut out)?))
    }
}

fn encode<'py>(
    py: Python<'py>,
    coefficients: &[Coefficient],
    size: usize,
    fill: fn(&[Coefficient], &mut [u8]),
) -> PyResult<Bound<'py, PyBytes>> {
    PyBytes::new_with(py, coefficients.len() * size, |out| {
        fill(coefficients, out);
        Ok(())
    })
}

#[pyclass(frozen, module = "fastahe._native")]
pub struct LatticeKey(bfv::PublicKey);

#[pymethods]
impl LatticeKey {
    #[new]
    fn new(polynomial: Coefficients) -> PyResult<Self> {
        Ok(Self(bfv::PublicKey::new(read(&polynomial)?)))
    }

    fn add_zeros(
        &self,
        py: Python<'_>,
        runtime: &Runtime,
        nonces: (Bound<PyBytes>, Bound<PyBytes>, u64),
        flood: bool,
        width: usize,
        mut target: (CoefficientsMut, CoefficientsMut),
    ) -> PyResult<()> {
        let (kept, once, first) = (nonces.0.as_bytes(), nonces.1.as_bytes(), nonces.2);
        let nonces = Nonces { kept, once, first };
        let (firsts, seconds) = (write(&mut target.0)?, write(&mut target.1)?);
        runtime.share(py, |workers| {
            self.0
                .add_zeros(workers, &nonces, flood, width, firsts, seconds);
        });
        Ok(())
    }
}

#[pyclass(frozen, module = "fastahe._native")]
pub struct LatticeSecret(bfv::Secret);

#[pymethods]
impl LatticeSecret {
    #[new]
    fn new(seed: [u8; 32]) -> Self {
        Self(bfv::Secret::new(&seed))
    }

    fn public<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        encode(py, self.0.public(), bfv::COEFFICIENT_BYTES, bfv::to_bytes)
    }

    /// The coefficients of s.
    fn digits<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i32>> {
        PyArray1::from_slice(py, self.0.digits())
    }

    fn decrypt(
        &self,
        py: Python<'_>,
        runtime: &Runtime,
        width: usize,
        ciphertexts: (Coefficients, Coefficients),
        mut out: PyReadwriteArray1<i64>,
    ) -> PyResult<()> {
        let (firsts, seconds) = (read(&ciphertexts.0)?, read(&ciphertexts.1)?);
        let out = out.as_slice_mut()?;
        runtime.share(py, |workers| {
            self.0.decrypt(workers, width, firsts, seconds, out)
        });
        Ok(())
    }

    fn open(
        &self,
        py: Python<'_>,
        runtime: &Runtime,
        width: usize,
        request: PyReadonlyArray1<u8>,
        mut out: PyReadwriteArray1<u64>,
    ) -> PyResult<()> {
        let (request, out) = (request.as_slice()?, out.as_slice_mut()?);
        runtime.share(py, |workers| self.0.open(workers, width, request, out));
        Ok(())
    }
}
