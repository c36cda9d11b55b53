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
