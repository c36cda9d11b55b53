//! The camera that inspects the bottles as they leave the filler.

use annal_model::{Attribute, Object, ObjectBody};

use super::canvas::{Canvas, Colour, HEIGHT, WIDTH};
use super::instant;
use super::plant::{DAY, HOUR, MINUTE, Moment, Plant};

pub const NAME: &str = "filler.camera";
pub const DESCRIPTION: &str = "Inspection camera at the filler's outlet";

const BELT: i64 = 226;
const BOTTLE_HEIGHT: i64 = 140;
const BOTTLE_SPACING: i64 = 80;
const INSPECTED: i64 = WIDTH / 2;
/// A pixel is a millimetre.
const FULL_MM: f64 = 112.0;
const LEAST_MM: f64 = 100.0;

/// The nearer the burst or the present, the more frames are kept.
pub fn is_triggered(plant: Plant, at: Moment) -> bool {
    let every = match (at.since_burst.abs(), plant.start - at.second) {
        (..15, _) => 1,
        (_, ..MINUTE) => 5,
        (distance, _) if distance < HOUR => MINUTE,
        (_, ..DAY) => 10 * MINUTE,
        _ => 4 * HOUR,
    };
    at.since_burst % every == 0
}

pub fn frame(at: Moment) -> Object {
    let is_broken = (0..3 * MINUTE).contains(&at.since_burst);
    let shortfall = if at.noise(40) > 0.7 && at.since_burst.abs() > MINUTE { 45.0 } else { 0.0 };
    let fill_mm = (10.0 * (FULL_MM + 3.0 * at.noise(41) - shortfall)).round() / 10.0;
    let (result, fill_mm) = match () {
        () if is_broken => ("burst", None),
        () if !at.is_filling() => ("empty", None),
        () => (if fill_mm < LEAST_MM { "underfilled" } else { "ok" }, Some(fill_mm)),
    };

    let mut canvas = machine(at);
    if at.is_filling() || at.is_jammed() {
        for x in (0..=WIDTH).step_by(BOTTLE_SPACING as usize).filter(|&x| x != INSPECTED) {
            bottle(&mut canvas, x, FULL_MM + 3.0 * at.noise(x as u64), BOTTLE_HEIGHT);
        }
    }
    if is_broken {
        wreck(&mut canvas, at);
    } else if let Some(fill_mm) = fill_mm {
        bottle(&mut canvas, INSPECTED, fill_mm, BOTTLE_HEIGHT);
    }
    if result != "empty" {
        let verdict = if result == "ok" { Colour::Pass } else { Colour::Fail };
        canvas.outline(INSPECTED - 34..INSPECTED + 34, BELT - BOTTLE_HEIGHT - 14..BELT + 6, verdict);
    }

    let attributes = [("batch", Attribute::Int(at.batch()))]
        .into_iter()
        .chain(fill_mm.map(|level| ("fill_mm", Attribute::Float(level))))
        .chain([("result", Attribute::Text(result.into()))]);
    Object {
        content_type: "image/png".into(),
        attributes: attributes.map(|(name, value)| (name.into(), value)).collect(),
        body: ObjectBody::Inline(canvas.into_png().into()),
    }
}

fn machine(at: Moment) -> Canvas {
    let mut canvas = Canvas::blank();
    canvas.fill(0..WIDTH, 0..22, Colour::Shadow);
    canvas.print(&instant(at.second).to_string(), 8, 6, Colour::Foam);
    canvas.fill(WIDTH - 18..WIDTH - 8, 6..16, if at.is_jammed() { Colour::Fail } else { Colour::Pass });
    canvas.fill(0..WIDTH, 22..36, Colour::Steel);
    for x in (0..=WIDTH).step_by(BOTTLE_SPACING as usize) {
        canvas.fill(x - 9..x + 9, 36..52, Colour::Steel);
        canvas.fill(x - 3..x + 3, 52..66, Colour::Steel);
    }
    canvas.fill(0..WIDTH, BELT..HEIGHT, Colour::Shadow);
    canvas.fill(0..WIDTH, BELT..BELT + 12, Colour::Steel);
    let travel = if at.is_filling() { at.second * 7 % 24 } else { 0 };
    for x in (travel..WIDTH).step_by(24) {
        canvas.fill(x..x + 2, BELT..BELT + 12, Colour::Shadow);
    }
    canvas
}

/// Draws the lowest `height` rows of a bottle.
fn bottle(canvas: &mut Canvas, x: i64, fill_mm: f64, height: i64) {
    for level in 0..height {
        let shoulder = ((level - 78) as f64 / 36.0).clamp(0.0, 1.0);
        let radius = 7 + (7.5 * (1.0 + (shoulder * std::f64::consts::PI).cos())) as i64 - (3 - level).max(0);
        let row = BELT - level - 1..BELT - level;
        let is_cap = level >= BOTTLE_HEIGHT - 5;
        canvas.fill(x - radius..x + radius, row.clone(), if is_cap { Colour::Steel } else { Colour::Glass });
        if (3..fill_mm as i64 + 6).contains(&level) {
            let is_white = level >= fill_mm as i64 || (28..54).contains(&level);
            canvas.fill(
                x - radius + 2..x + radius - 2,
                row,
                if is_white { Colour::Foam } else { Colour::Beer },
            );
        }
    }
}

/// A stump in a growing puddle, with shards and beer in the air at first.
fn wreck(canvas: &mut Canvas, at: Moment) {
    bottle(canvas, INSPECTED, 12.0, 26);
    for (x, height) in (INSPECTED - 22..).step_by(4).zip([30, 22, 12, 3, 9, 18, 6, 0, 14, 25, 38]) {
        canvas.fill(x..x + 4, BELT - 26 - height..BELT - 26, Colour::Glass);
    }
    let puddle = (40 + 12 * at.since_burst).min(170);
    canvas.fill(INSPECTED - puddle..INSPECTED + puddle, BELT - 2..BELT + 4, Colour::Beer);
    let colours = [Colour::Foam, Colour::Beer, Colour::Glass].into_iter().cycle();
    for (drop, colour) in (0..600 >> at.since_burst.min(10)).zip(colours) {
        let (reach, size) = (110.0 + 50.0 * at.since_burst as f64, 2 + drop as i64 % 5);
        let x = INSPECTED + (reach * at.noise(1000 + drop)) as i64;
        let y = BELT - 80 + 15 * at.since_burst + (90.0 * at.noise(2000 + drop)) as i64;
        canvas.fill(x..x + size, y..y + size, colour);
    }
}
