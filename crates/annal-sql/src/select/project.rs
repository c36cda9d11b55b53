//! Keeps the rows that pass, and computes the result's columns from them.

use std::sync::Arc;

use super::aggregate::Aggregation;
use super::formula::Formula;
use super::join::Join;
use crate::block::Block;
use crate::context::Context;
use crate::error::Result;
use crate::rows::Source;

#[derive(Clone)]
pub(super) enum Input {
    Joined(Join),
    Aggregated(Aggregation),
}

/// A copy is cheap, and goes on by itself.
#[derive(Clone)]
pub(super) struct Projection {
    input: Input,
    conditions: Arc<[Formula]>,
    outputs: Arc<[Formula]>,
}

impl Projection {
    pub fn new(input: Input, conditions: Vec<Formula>, outputs: Vec<Formula>) -> Self {
        Self { input, conditions: conditions.into(), outputs: outputs.into() }
    }

    pub fn memory_bytes(&self) -> usize {
        match &self.input {
            Input::Joined(join) => join.memory_bytes,
            Input::Aggregated(aggregation) => aggregation.memory_bytes,
        }
    }
}

impl Source for Projection {
    fn next(&mut self, cx: &mut Context<'_>) -> Result<Option<Block>> {
        let block = match &mut self.input {
            Input::Joined(join) => join.next(cx)?,
            Input::Aggregated(aggregation) => aggregation.next(cx)?,
        };
        let Some(mut block) = block.map(|block| passing(block, &self.conditions)) else { return Ok(None) };
        let is_own =
            |(index, output): (usize, &Formula)| matches!(output, Formula::Input(input) if *input == index);
        if self.outputs.iter().enumerate().all(is_own) {
            block.columns.truncate(self.outputs.len());
        } else {
            block.columns = self.outputs.iter().map(|output| output.column(&block)).collect();
        }
        Ok(Some(block))
    }
}

pub(super) fn passing(block: Block, conditions: &[Formula]) -> Block {
    if conditions.is_empty() {
        return block;
    }
    let passes = |&row: &usize| conditions.iter().all(|condition| condition.truth(&block, row) == Some(true));
    let rows: Vec<_> = (0..block.len()).filter(passes).collect();
    if rows.len() == block.len() { block } else { block.picked(&rows) }
}
