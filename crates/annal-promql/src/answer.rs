//! What a query gives.

use std::ops::Range;
use std::sync::Arc;

use annal_model::Labels;

use crate::column::{Column, is_present, overlap};
use crate::histogram::Histogram;
use crate::memory::Charge;

/// A query's result. Its memory counts against the engine's limit until it is dropped.
#[derive(Debug)]
pub struct Answer {
    /// The result itself.
    pub value: Value,
    /// Signs that the result is not what was meant.
    pub warnings: Vec<String>,
    /// Milder ones.
    pub infos: Vec<String>,
    pub(crate) charge: Charge,
}

impl Answer {
    /// How much of the engine's limit it takes.
    pub fn memory_bytes(&self) -> usize {
        self.charge.bytes()
    }
}

/// Prometheus's four result types. Times are Unix milliseconds.
#[derive(Debug)]
pub enum Value {
    /// A number at a time.
    Scalar(i64, f64),
    /// A string at a time.
    String(i64, String),
    /// Series of one point each, in the order that the query gave them.
    Vector(Vec<Series>),
    /// Series in order of their labels.
    Matrix(Vec<Series>),
}

/// A series with at least one point.
#[derive(Debug)]
pub struct Series {
    pub(crate) labels: Labels,
    pub(crate) times: Arc<[i64]>,
    pub(crate) column: Column,
}

impl Series {
    /// Its labels.
    pub fn labels(&self) -> &Labels {
        &self.labels
    }

    /// The ascending Unix milliseconds at which it may have points. Series that share times mostly share
    /// this list too, so a writer need format it only once.
    pub fn times(&self) -> &Arc<[i64]> {
        &self.times
    }

    /// Its floats in order of time, each with an index into [`Self::times`].
    pub fn floats(&self) -> impl Iterator<Item = (usize, f64)> {
        self.column.present_floats()
    }

    /// Like [`Self::floats`], for a part of [`Self::times`]. The indexes count from the start of that part.
    pub fn floats_in(&self, part: Range<usize>) -> impl Iterator<Item = (usize, f64)> {
        let inside = overlap(part.clone(), self.column.floats.steps());
        let values = self.column.floats.slice(inside.clone()).iter().copied();
        (inside.start - part.start..).zip(values).filter(|&(_, value)| is_present(value))
    }

    /// Its histograms in order of time, each with an index into [`Self::times`].
    pub fn histograms(&self) -> impl Iterator<Item = (usize, &Histogram)> {
        self.column.histograms.iter().map(|(index, histogram)| (*index, &***histogram))
    }
}
