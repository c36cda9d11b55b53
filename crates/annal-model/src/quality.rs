//! How far a sample can be trusted.

/// An OPC UA status code, kept whole. Its top two bits give the severity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Quality(pub u32);

impl Quality {
    /// Good, with no further detail.
    pub const GOOD: Self = Self(0);
    /// Uncertain, with no further detail.
    pub const UNCERTAIN: Self = Self(0x4000_0000);
    /// Bad, with no further detail.
    pub const BAD: Self = Self(0x8000_0000);

    /// Whether the severity is Good, whatever the other bits say.
    #[inline]
    pub fn is_good(self) -> bool {
        self.0 < Self::UNCERTAIN.0
    }

    /// Whether the severity is Bad, or the reserved one above it.
    #[inline]
    pub fn is_bad(self) -> bool {
        self.0 >= Self::BAD.0
    }
}
