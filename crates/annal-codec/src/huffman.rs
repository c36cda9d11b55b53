//! Canonical Huffman codes: shorter codes come first, and codes of one length follow the order of their
//! symbols. A code enters a stream with its highest bit first.

use crate::Malformed;

pub(crate) const MAX_SYMBOLS: usize = 256;
pub(crate) const MAX_CODE_BITS: usize = 10;

/// The length of each symbol's code, for 2 to [`MAX_SYMBOLS`] symbols with these counts.
pub(crate) fn lengths(counts: impl ExactSizeIterator<Item = u32>) -> [u8; MAX_SYMBOLS] {
    let symbols = counts.len();
    let mut leaves = [(0, 0u8); MAX_SYMBOLS];
    let leaves = &mut leaves[..symbols];
    counts.zip(0..=u8::MAX).zip(&mut *leaves).for_each(|(leaf, slot)| *slot = leaf);
    leaves.sort_unstable();
    // Rare symbols count as ever more common, until no code is too long.
    let mut least_count = 1;
    loop {
        let mut weights = [u32::MAX; MAX_SYMBOLS];
        let (mut leaf_parents, mut node_parents) = ([0u8; MAX_SYMBOLS], [0u8; MAX_SYMBOLS]);
        let (mut leaf, mut node) = (0, 0);
        for parent in 0..symbols - 1 {
            let mut lightest = || match leaves.get(leaf).map(|leaf| leaf.0.max(least_count)) {
                Some(weight) if weight <= weights[node] => {
                    leaf_parents[leaf] = parent as u8;
                    leaf += 1;
                    weight
                }
                _ => {
                    node_parents[node] = parent as u8;
                    node += 1;
                    weights[node - 1]
                }
            };
            weights[parent] = lightest() + lightest();
        }
        let mut depths = [0u8; MAX_SYMBOLS];
        (0..symbols - 2).rev().for_each(|node| depths[node] = depths[usize::from(node_parents[node])] + 1);
        if usize::from(depths[0]) < MAX_CODE_BITS {
            let mut lengths = [0; MAX_SYMBOLS];
            for (&(_, symbol), parent) in leaves.iter().zip(leaf_parents) {
                lengths[usize::from(symbol)] = depths[usize::from(parent)] + 1;
            }
            return lengths;
        }
        least_count *= 2;
    }
}

/// Gives `each` every symbol with its code as a stream holds it, shortest first.
#[inline(always)]
pub(crate) fn assign(lengths: &[u8], mut each: impl FnMut(usize, u16)) -> Result<(), Malformed> {
    const INCOMPLETE: Malformed = Malformed("code lengths make no Huffman code");
    let mut starts = [0; MAX_CODE_BITS + 2];
    let mut code_space = 0;
    for &length in lengths {
        *starts.get_mut(usize::from(length) + 1).ok_or(INCOMPLETE)? += 1;
        code_space += 1 << MAX_CODE_BITS >> length;
    }
    if code_space != 1 << MAX_CODE_BITS {
        return Err(INCOMPLETE);
    }
    (1..starts.len()).for_each(|length| starts[length] += starts[length - 1]);
    let mut by_length = [0u8; MAX_SYMBOLS];
    for (symbol, &length) in lengths.iter().enumerate() {
        by_length[starts[usize::from(length)]] = symbol as u8;
        starts[usize::from(length)] += 1;
    }
    let mut code = 0u32;
    for &symbol in &by_length[..lengths.len()] {
        each(symbol.into(), (code as u16).reverse_bits());
        code += 1 << 16 >> lengths[usize::from(symbol)];
    }
    Ok(())
}
