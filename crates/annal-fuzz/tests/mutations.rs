//! Every target on its seeds, and on seeded mutations of them. `ANNAL_MUTATIONS=100000` tries more of each,
//! and `ANNAL_TARGETS="log sql"` only those.

use annal_fuzz::{Target, targets};
use fastrand::Rng;
use rustix::process::{Resource, Rlimit, setrlimit};

const MOST_BYTES: Option<u64> = Some(4 << 30);

const EXTREMES: [&[u8]; 8] = [
    &[0; 4],
    &[0xff; 8],
    &[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1],
    &[0xff, 0xff, 0xff, 0xff, 7],
    b"9223372036854775807",
    b"e308",
    b"-",
    "炉".as_bytes(),
];

fn mutate(random: &mut Rng, seeds: &[Vec<u8>]) -> Vec<u8> {
    let mut input = random.choice(seeds).unwrap().clone();
    for _ in 0..random.choice([1, 1, 1, 2, 4]).unwrap() {
        let (start, donor) = (random.usize(..=input.len()), random.choice(seeds).unwrap());
        let piece = match random.u8(..6) {
            0 | 1 => vec![input.get(start).unwrap_or(&0) ^ 1 << random.u8(..8)],
            2 => vec![random.u8(..)],
            3 => random.choice(EXTREMES).unwrap().to_vec(),
            _ => donor.iter().skip(random.usize(..=donor.len())).take(random.usize(..12)).copied().collect(),
        };
        // Most formats are read further if the length stays.
        let replaced = if random.u8(..4) == 0 { random.usize(..4) } else { piece.len() };
        input.splice(start..input.len().min(start + replaced), piece);
    }
    input
}

/// Returns whether it passed.
fn try_mutations(target: &Target, count: usize) -> bool {
    let (seeds, mut random, name) = ((target.seeds)(), Rng::with_seed(1), target.name);
    for seed in &seeds {
        (target.run)(seed).unwrap_or_else(|error| panic!("{name} refuses {}: {error}", seed.escape_ascii()));
    }
    let (mut refused, mut faults) = (0, 0);
    for input in (0..count).map(|_| mutate(&mut random, &seeds)) {
        match std::panic::catch_unwind(|| (target.run)(&input).is_err()) {
            Ok(is_refused) => refused += usize::from(is_refused),
            Err(_) => {
                println!("{name} panicked at {}", input.escape_ascii());
                faults += 1;
            }
        }
    }
    println!("{name} refused {refused} of {count}");
    faults == 0 && (1..count).contains(&refused)
}

#[test]
fn no_input_is_a_fault() {
    setrlimit(Resource::Data, Rlimit { current: MOST_BYTES, maximum: MOST_BYTES }).unwrap();
    let count = std::env::var("ANNAL_MUTATIONS").map_or(150, |count| count.parse().unwrap());
    let names = std::env::var("ANNAL_TARGETS").ok();
    let chosen = targets()
        .filter(|it| names.as_ref().is_none_or(|names| names.split(' ').any(|name| name == it.name)));
    let failed = std::thread::scope(|scope| {
        let runs = Vec::from_iter(chosen.map(|it| (it.name, scope.spawn(move || try_mutations(it, count)))));
        Vec::from_iter(
            runs.into_iter().filter_map(|(name, run)| (!run.join().unwrap_or(false)).then_some(name)),
        )
    });
    assert!(failed.is_empty(), "{failed:?} failed");
}
