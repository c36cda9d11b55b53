//! The aggregates by name, and what each needs of the samples.

use std::str::FromStr;

use super::Aggregate;
use crate::error::{Error, Result};
use crate::statistics::Detail;
use crate::tally::{Joining, Rules};

macro_rules! functions {
    ($($name:ident)*) => {
        /// An aggregate of OPC UA Part 13, or one of annal's own: `Sum`, `Percentile`, `Median` and `Increase`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(missing_docs, reason = "docs/history.md defines each")]
        pub enum Function { $($name),* }

        impl Function {
            /// Every function.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// Its name in a request.
            pub fn name(self) -> &'static str {
                match self { $(Self::$name => stringify!($name)),* }
            }
        }
    };
}

functions! {
    TimeAverage2 Total2 TimeAverage Total Average Sum Count Increase Interpolative
    Minimum Maximum Range MinimumActualTime MaximumActualTime
    Minimum2 Maximum2 Range2 MinimumActualTime2 MaximumActualTime2
    Start End Delta StartBound EndBound DeltaBounds
    DurationInStateZero DurationInStateNonZero NumberOfTransitions
    DurationGood DurationBad PercentGood PercentBad WorstQuality WorstQuality2
    StandardDeviationSample StandardDeviationPopulation VarianceSample VariancePopulation
    Percentile Median
}

impl FromStr for Function {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::ALL.iter().copied().find(|function| function.name().eq_ignore_ascii_case(text)).ok_or_else(
            || {
                let names: Vec<_> = Self::ALL.iter().map(|function| function.name()).collect();
                Error::Invalid(format!("there is no aggregate {text:?}; there are {}", names.join(", ")))
            },
        )
    }
}

impl Aggregate {
    pub(super) fn rules(&self, stepped: Option<bool>) -> Rules {
        use Function::*;
        let (needs_numbers, detail, joining) = match self.function {
            Interpolative | Count | Start | End | StartBound | EndBound | WorstQuality | WorstQuality2 => {
                (false, Detail::Counts, Joining::Nothing)
            }
            DurationGood | DurationBad | PercentGood | PercentBad => (false, Detail::Counts, Joining::States),
            NumberOfTransitions => (false, Detail::Counts, Joining::Transitions),
            Delta | DeltaBounds | Percentile | Median => (true, Detail::Counts, Joining::Nothing),
            DurationInStateZero | DurationInStateNonZero => (true, Detail::Counts, Joining::States),
            Increase => (true, Detail::Counts, Joining::Increase),
            Average | Sum | Minimum | Maximum | Range | MinimumActualTime | MaximumActualTime => {
                (true, Detail::Values, Joining::Nothing)
            }
            TimeAverage2 | Total2 | Minimum2 | Maximum2 | Range2 | MinimumActualTime2
            | MaximumActualTime2 => (true, Detail::Values, Joining::Simple),
            TimeAverage | Total => (true, Detail::Values, Joining::Bridged),
            StandardDeviationSample | StandardDeviationPopulation | VarianceSample | VariancePopulation => {
                (true, Detail::Spread, Joining::Nothing)
            }
        };
        let (uncertain_is_bad, gathers_uncertain) = (self.uncertain_is_bad, joining == Joining::Simple);
        Rules { uncertain_is_bad, gathers_uncertain, needs_numbers, stepped, detail, joining }
    }

    /// Whether it is about the value between samples too, and so goes on after the last of a series that holds.
    pub fn uses_value_in_force(&self) -> bool {
        use Function::*;
        !matches!(self.rules(None).joining, Joining::Nothing | Joining::Transitions)
            || matches!(self.function, Interpolative | StartBound | EndBound | DeltaBounds | WorstQuality2)
    }

    /// Whether it looks past the samples that it cannot use, outside an interval.
    pub(super) fn bridges(&self) -> bool {
        use Function::*;
        matches!(self.function, Interpolative | TimeAverage | Total | NumberOfTransitions | Increase)
    }
}
