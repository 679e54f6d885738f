//! Points as Python holds them: flat arrays of 64-bit words, eight to a point.

use fastecdlp::Point;
use numpy::{PyReadonlyArray1, PyReadwriteArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

pub type Points<'py> = PyReadonlyArray1<'py, u64>;
pub type PointsMut<'py> = PyReadwriteArray1<'py, u64>;

fn cut_short(_: bytemuck::PodCastError) -> PyErr {
    PyValueError::new_err("a point has eight words")
}

pub fn read<'a>(points: &'a Points) -> PyResult<&'a [Point]> {
    bytemuck::try_cast_slice(points.as_slice()?).map_err(cut_short)
}

pub fn write<'a>(points: &'a mut PointsMut) -> PyResult<&'a mut [Point]> {
    bytemuck::try_cast_slice_mut(points.as_slice_mut()?).map_err(cut_short)
}
