//! What replication's two sides send each other.

use std::io::Read;

use annal_codec::raw::{Reader, put_varint};
use annal_model::{TimeRange, Timestamp, Value};
use annal_store::{Error, Gate, Outbox, Peer, Scope, Store};
use annal_wire::intake::Limits;
use annal_wire::objects::Description;

use crate::{Target, Verdict, join, site, split, writes};

pub const TARGETS: &[Target] = &[
    Target {
        name: "parcel",
        seeds: || exchange().into_iter().map(|[parcel, _]| parcel).collect(),
        run: parcel,
    },
    Target {
        name: "receipt",
        seeds: || exchange().into_iter().map(|[_, receipt]| receipt).collect(),
        run: |input| {
            let mut outbox = outbox(&site::filled());
            let greeting = outbox.next(true, true)?.expect("it insists");
            outbox.delivered(greeting, input)?;
            Ok(outbox.next(true, true).map(drop)?)
        },
    },
];

/// A parcel with nothing in it, for no run of its peer.
const GREETING: [u8; 15] = [1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255];

struct Checks;

impl Gate for Checks {
    fn check_labels(&self, labels: &str) -> Result<(), String> {
        Limits::default().check_encoded(labels)
    }

    fn check_value(&self, value: &Value) -> Result<(), String> {
        match value {
            Value::Histogram(histogram) => histogram.validate().map_err(|invalid| invalid.to_string()),
            Value::Object(it) => Description::new(Some(&it.content_type), it.attributes.clone()).map(drop),
            _ => Ok(()),
        }
    }

    fn max_text_bytes(&self) -> u64 {
        1 << 20
    }

    fn allow(&self, _: &str, _: bool, change: &mut dyn FnMut() -> Result<(), Error>) -> Result<(), Error> {
        change()
    }
}

fn outbox(store: &Store) -> Outbox {
    let peer = Peer { name: "peer".into(), scope: None, scope_text: String::new() };
    store.outboxes(vec![peer]).expect("the disk is sound").remove(0)
}

/// The input is what follows the four numbers that say who sends to whom, and the objects.
fn parcel(input: &[u8]) -> Verdict {
    let (contents, mut objects) = split(input)?;
    writes::written(|store| {
        site::write_round(store, 0)?;
        let (receipt, _) = store.receive(&GREETING, &mut &[][..], &Checks).expect("it is a greeting");
        let mut parcel = vec![1, 1, 1, 2];
        put_varint(&mut parcel, Reader::new(&receipt[1..]).varint()?);
        parcel.extend_from_slice(contents);
        Ok(store.receive(&parcel, &mut objects, &Checks)?)
    })
}

/// Inputs for [`parcel`], with their receipts: history from segments, and then events and the latest commits.
fn exchange() -> Vec<[Vec<u8>; 2]> {
    let (sender, peer, mut all) = (site::filled(), site::empty(), Vec::new());
    let mut outbox = outbox(&sender);
    let mut send = || -> Verdict {
        while let Some(mut parcel) = outbox.next(false, true)? {
            let mut objects = Vec::new();
            parcel.read_to_end(&mut objects)?;
            let (receipt, _) = peer.receive(&parcel.bytes, &mut &objects[..], &Checks)?;
            let mut contents = Reader::new(&parcel.bytes[1..]);
            (0..4).try_for_each(|_| contents.varint().map(drop))?;
            all.push([join(contents.rest(), &objects), receipt.clone()]);
            outbox.delivered(parcel, &receipt)?;
        }
        Ok(())
    };
    let mut run = || -> Verdict {
        sender.flush()?;
        send()?;
        let ids = sender.ids(&Scope::all())?;
        sender.delete(&ids[..3], TimeRange::from_millis(0, 5000))?;
        sender.delete_samples(&[(ids[4], Timestamp(0))])?;
        sender.drop_series(&ids[5..6])?;
        sender.rename(&"root.d".parse()?, &"root.e".parse()?, false)?;
        site::write_round(&sender, 0)?;
        send()?;
        sender.erase(&ids, TimeRange::ALL)?;
        send()
    };
    run().expect("both stores are sound");
    all
}
