//! Bounded decompression of snappy blocks and zstd frames.

use annal_wire::compression::{Compressed, Decompressor, Error};

fn every_form(plain: &[u8]) -> [Vec<u8>; 4] {
    let sized = |part: &[u8]| zstd::bulk::compress(part, 1).unwrap();
    let (front, back) = plain.split_at(plain.len() / 2);
    [
        snap::raw::Encoder::new().compress_vec(plain).unwrap(),
        sized(plain),
        zstd::encode_all(plain, 1).unwrap(),
        [sized(front), sized(back)].concat(),
    ]
}

fn decompress(decompressor: &mut Decompressor, body: &[u8], limit_bytes: usize) -> Result<Vec<u8>, Error> {
    decompressor.decompress(Compressed::inspect(body, limit_bytes)?).map(<[u8]>::to_vec)
}

#[test]
fn one_buffer_serves_every_codec_and_size_up_to_the_limit() {
    let mut decompressor = Decompressor::default();
    for len in [5000, 0, 300_000, 17] {
        let plain: Vec<u8> = (0..len).map(|index| (index % 251) as u8).collect();
        for body in every_form(&plain) {
            assert_eq!(decompress(&mut decompressor, &body, len).as_ref(), Ok(&plain));
        }
    }
}

#[test]
fn a_body_past_the_limit_is_refused_before_it_takes_memory() {
    for (len, limit_bytes) in [(1001, 1000), (1 << 20, 1000)] {
        for body in every_form(&vec![0; len]) {
            let mut decompressor = Decompressor::default();
            let refused = decompress(&mut decompressor, &body, limit_bytes);
            assert_eq!(refused, Err(Error::TooLarge { limit_bytes }));
            assert!(decompressor.capacity_bytes() < 2 * limit_bytes);
        }
    }
}

#[test]
fn a_snappy_header_cannot_claim_more_than_its_block_could_hold() {
    assert!(matches!(Compressed::inspect(&[0xff, 0xff, 0xff, 0x0f, 0], 1 << 30), Err(Error::Snappy(_))));
}

#[test]
fn a_truncated_body_is_an_error() {
    for body in every_form(b"a historian keeps what it is given, a historian keeps it") {
        for len in [0, 1, 5, body.len() - 1] {
            assert!(decompress(&mut Decompressor::default(), &body[..len], 1000).is_err());
        }
    }
}

/// Every kind of element, also those that no encoder picks, with a length that may be wrong.
fn random_snappy_block(random: &mut fastrand::Rng) -> Vec<u8> {
    let (mut elements, mut size) = (Vec::new(), 0);
    for _ in 0..random.usize(1..60) {
        let (kind, short_len) = (if size == 0 { 0 } else { random.u8(..5) }, random.u8(..64));
        let reach = size.min(random.choice([3, 70, 2047]).unwrap());
        let offset = (random.usize(..=reach).max(1) as u32).to_le_bytes();
        let (header, len) = match kind {
            0 => (vec![(short_len % 60) << 2], short_len % 60 + 1),
            1 => (vec![offset[1] << 5 | (short_len % 8) << 2 | 1, offset[0]], short_len % 8 + 4),
            2 => ([&[short_len << 2 | 2], &offset[..2]].concat(), short_len + 1),
            3 => ([&[short_len << 2 | 3], &offset[..]].concat(), short_len + 1),
            _ => {
                let (extra, len) = (short_len % 4, random.u8(..255));
                ([(60 + extra) << 2, len, 0, 0, 0][..usize::from(extra) + 2].to_vec(), len + 1)
            }
        };
        elements.extend(header);
        elements.extend((0..len).filter(|_| kind % 4 == 0).map(|_| random.u8(..)));
        size += usize::from(len);
    }
    let mut block = Vec::new();
    prost::encode_length_delimiter(size, &mut block).unwrap();
    block.extend(elements);
    let place = random.usize(..block.len());
    match random.u8(..4) {
        0 => block[place] = random.u8(..),
        1 => block.truncate(place + 1),
        _ => {}
    }
    block
}

#[test]
fn snappy_blocks_decode_as_the_snap_crate_decodes_them() {
    let (mut random, mut decompressor, mut valid) = (fastrand::Rng::with_seed(1), Decompressor::default(), 0);
    for round in 0..100_000 {
        let block = random_snappy_block(&mut random);
        let Ok(compressed) = Compressed::inspect(&block, 1 << 20) else { continue };
        let expected = snap::raw::Decoder::new().decompress_vec(&block).ok();
        assert_eq!(decompressor.decompress(compressed).ok(), expected.as_deref(), "round {round}");
        valid += usize::from(expected.is_some());
    }
    assert!((50_000..90_000).contains(&valid));
}
