//! The words by which exports name their columns, units and failed readings.

use annal_model::Quality;

/// A set of words, each in lower case with only its letters and digits, and a space between them.
#[derive(Clone, Copy)]
pub struct Words(pub &'static str);

impl Words {
    /// Whether `name` is one of them, whatever its case, spaces and punctuation.
    pub fn has(self, name: &str) -> bool {
        self.position(name).is_some()
    }

    pub fn position(self, name: &str) -> Option<usize> {
        let name = letters(name);
        self.0.split(' ').position(|word| word == name)
    }

    /// Whether one of them is a word of `name`, or its end after a capital, as in `BatchID`.
    pub fn are_among(self, name: &str) -> bool {
        let from_capitals = name.match_indices(char::is_uppercase).map(|(at, _)| &name[at..]);
        name.split(|it: char| !it.is_alphanumeric()).chain(from_capitals).any(|word| self.has(word))
    }

    pub fn occur_in(self, name: &str) -> bool {
        let name = letters(name);
        self.0.split(' ').any(|word| name.contains(word))
    }
}

/// The ASCII that a full-width form stands for.
#[inline]
pub fn narrow(char: char) -> char {
    if ('！'..='～').contains(&char) { char::from((char as u32 - 0xfee0) as u8) } else { char }
}

pub fn letters(name: &str) -> String {
    name.chars().map(narrow).filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Names that call a column the time, and say no more.
pub const TIME: Words = Words(
    "time timestamp datetime dateandtime date ts t dt tstamp timestring datum zeit uhrzeit zeitstempel datumzeit \
     datumuhrzeit zeitpunkt heure dateheure horodatage fecha hora fechahora data ora dataora tijd tid czas \
     时间 日期 日時 時刻 日付 время дата epoch unixtime unixtimestamp unix utc",
);
pub const IN_TIME: Words = Words("time date stamp epoch unix zeit datum fecha heure 时间 日時 время");
pub const DATE_PARTS: [Words; 3] = [
    Words("year yr yyyy yy jahr année año"),
    Words("month mo mm monat mois mes"),
    Words("day dy dd tag jour día"),
];
/// Columns that add to a time, with the nanoseconds in their unit.
pub const CLOCK_PARTS: [(Words, i64); 4] = [
    (Words("hour hr hh stunde hourending he hourbeginning hourofday"), 3_600_000_000_000),
    (Words("minute mn mi"), 60_000_000_000),
    (Words("second sec ss sekunde"), 1_000_000_000),
    (Words("millitm ms msec millis millisecond milliseconds"), 1_000_000),
];
pub const COUNTER: Words = Words(
    "record recordnumber recno row rownumber index indexlevel0 unnamed0 no nr n id line scan sample seq lfdnr",
);
/// Names of a column that says which point a row belongs to.
pub const NAME: Words = Words(
    "name tag tagname tagpath tagid tagindex varname variable variablename point pointname pointid pipoint path \
     metric signal signalname parameter series item itemid nodeid key field attribute channel topic entityid \
     tags messstelle datenpunkt 名称 点名",
);
/// Names of a column that says where a row's points lie.
pub const BRANCH: Words = Words(
    "site station stationid location host device deviceid devicename sensor sensorid sensorname machine machineid \
     asset assetid equipment meter meterid measurement",
);
/// Where a table has several of these, a row's value is in the first that is filled.
pub const VALUE: Words = Words(
    "value val varvalue tagvalue valuey reading wert messwert valeur valor valore waarde 值 数值 значение \
     floatvalue realvalue doublevalue numericvalue intvalue boolvalue stringvalue textvalue vvalue datevalue",
);
/// The better a column tells the quality, the earlier it comes.
pub const QUALITY: Words = Words(
    "opcquality qualitydetail qualitycode quality dataquality dataintegrity statuscode qualität qualité calidad \
     质量 validity valid isgood good q qc status sts flag",
);
pub const IN_QUALITY: Words = Words("qualit calidad status valid flag");
/// Quality columns in which 1 or true is Good.
pub const VALIDITY: Words = Words("validity valid isgood good");
pub const UNIT: Words = Words("unit units uom engunits engineeringunits eu einheit unité unidad 单位");
pub const DESCRIPTION: Words = Words("description descriptor desc beschreibung");
pub const REMARK: Words = Words("remark remarks comment comments note notes annotation message marker");
/// Words in the name of a column whose digits are a name, so that leading zeros matter.
pub const IDENTIFIER: Words =
    Words("id no nr number nummer code batch lot charge serial order part barcode zip");
pub const DOUBT: Words = Words("questionable isquestionable");
/// What tells a reader that a cell is empty.
pub const NULL: [&str; 3] = ["NULL", "null", "\\N"];

const FAILURE: Words = Words(
    "nan na nat none nil nd missing invalid error err fault fail failed undefined unavailable unknown offline novalue \
     timeout commerror shutdown configure notconnected outofserv outofservice equipfail doubtful questionable \
     overflow ovf over under fehler ungültig keinwert",
);
/// States that no plant gives a name of its own, so that they are failed readings even among text.
const SYSTEM_STATE: Words = Words(
    "nodata badinput badvalue badtotal baddata iotimeout commfail ptcreated scanoff calcfailed calcoff intfshut \
     notconnect overrange underrange arcoffline noresult nosample nogooddataforcalculation",
);
const UNITS: &str =
    "m g s A V W J N Pa Hz l L Wh VA var VAr VAR varh VAh Ah S Ω ohm Ohm bar mol B bit bps lx Nm t eV Sv";
const UNPREFIXED_UNITS: Words = Words(
    "c f k h hr min sec d day kw kwh mw mwh kva kvar kpa hpa mbar barg bara psi psig psia atm torr mmhg inhg inh2o \
     mmh2o rpm ppm ppb ppt pct percent rh deg degc degf degrees celsius fahrenheit kelvin rad volt volts amp amps \
     watt watts meter meters ft in mi mph kph kmh knots kn lb lbs gal gpm gph lpm mgd cfm scfm cfs bbl btu hp db dba \
     dbm ntu fnu psu lux count counts kib mib gib usd eur",
);

pub fn boolean(word: &str) -> Option<bool> {
    let is_among = |words: [&str; 5]| words.iter().any(|known| word.eq_ignore_ascii_case(known));
    let is_true = is_among(["true", "wahr", "vrai", "verdadero", "vero"]);
    (is_true || is_among(["false", "falsch", "faux", "falso", "onwaar"])).then_some(is_true)
}

pub fn infinity(word: &str) -> Option<f64> {
    word.replace('∞', "inf").parse().ok().filter(|value: &f64| value.is_infinite())
}

/// Whether a word is a historian's or a spreadsheet's own, such as `I/O Timeout` or `#DIV/0!`.
pub fn is_system_state(word: &str) -> bool {
    let is_error = word.starts_with('#') && (word.ends_with(['!', '?']) || Words("na nv nd nb").has(word));
    is_error || word.contains(' ') && word.len() < 40 && SYSTEM_STATE.has(word)
}

/// The quality of a word that no program writes but for a failed reading.
pub fn failure(word: &str) -> Option<Quality> {
    let is_mark = word.starts_with('#') || !word.contains(char::is_alphanumeric) || word.contains(".#");
    // PI puts its error's number first, as in "[-11059] No Good Data For Calculation".
    if is_mark || word.starts_with("[-") || FAILURE.has(word) || SYSTEM_STATE.has(word) {
        return Some(Quality::BAD);
    }
    letters(word)
        .parse::<Quality>()
        .ok()
        .filter(|quality| !quality.is_good() && word.starts_with(char::is_alphabetic))
}

/// Whether `text` is made of units of measure, as `m³/h` and `% RH` are.
pub fn is_unit(text: &str) -> bool {
    let is_known = |part: &str| {
        let part = part.trim_end_matches(|it: char| it.is_numeric() || "^-⁻".contains(it));
        let is_si = |unit: &str| UNITS.split(' ').any(|known| known == unit);
        is_si(part)
            || part.strip_prefix(|it| "kMGmcdhnuµμ".contains(it)).is_some_and(is_si)
            || UNPREFIXED_UNITS.has(part)
    };
    let mut parts = text.split(['/', '·', '*', ' ', '.']).filter(|part| !["", "1"].contains(part)).peekable();
    let has_sign = text.contains(['°', 'º', '%', '‰', '℃', '℉', '²', '³', '$', '€', '£', '¥']);
    has_sign && text.chars().count() <= 8 || parts.peek().is_some() && parts.all(is_known)
}
